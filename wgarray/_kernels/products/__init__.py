"""Kernels of matrix products, convolutions and attention."""
