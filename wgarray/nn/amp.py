"""Training in half precision."""

__all__: list[str] = []
