"""Neural networks, with PyTorch's names and weight layouts, trained through `wgarray.grad`."""

from wgarray.nn import functional, losses, optim
from wgarray.nn._layers import Linear, ReLU, Sequential
from wgarray.nn._module import Module
from wgarray.nn._seed import manual_seed

__all__ = ["Linear", "Module", "ReLU", "Sequential", "functional", "losses", "manual_seed", "optim"]
