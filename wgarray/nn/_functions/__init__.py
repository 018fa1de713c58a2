"""The layers as functions, one family to a file."""

__all__: list[str] = []
