"""Lets einops work on wgarray's arrays."""
