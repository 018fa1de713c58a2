"""Checkpoints as safetensors files."""

__all__: list[str] = []
