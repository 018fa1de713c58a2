"""Kernels that sort and search."""
