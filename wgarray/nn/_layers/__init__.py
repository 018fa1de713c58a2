"""The layers, one family to a file."""

from wgarray.nn._layers.basic import Linear, ReLU, Sequential

__all__ = ["Linear", "ReLU", "Sequential"]
