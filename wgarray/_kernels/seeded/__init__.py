"""Kernels that follow the random sequences of NumPy's seeded generators."""
