"""Minibatches."""

__all__: list[str] = []
