"""Kernels that users write in WGSL."""
