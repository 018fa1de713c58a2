"""A runner for the test files in NumPy's wheel. `conformance/README.md` explains the method."""
