"""Devices, buffers, pipelines and the queue. No other package imports wgpu."""
