"""`python -m wgarray --check`, which runs every family of kernel beside NumPy."""
