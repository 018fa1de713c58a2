"""Neural networks, with PyTorch's names and weight layouts, trained through `wgarray.grad`."""

# ruff: noqa: F401, F403
from wgarray.nn import amp, functional, init, losses, optim
from wgarray.nn._batches import *
from wgarray.nn._files import *
from wgarray.nn._functions.quantization import Quantized, dequantize, quantize
from wgarray.nn._layers import *
from wgarray.nn._module import Module, Parameter
from wgarray.nn._quantized import QuantizedLinear, quantize_model
from wgarray.nn._seed import *
