"""Kernels of the discrete Fourier transform."""
