"""Kernels of the matrix factorisations."""
