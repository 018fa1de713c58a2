"""The linear layer with int8 weights, and the conversion of a model to use it."""

from __future__ import annotations

from collections.abc import (
    Callable,
)
from typing import Any, TypeVar

from wgarray._array.ndarray import ndarray
from wgarray._numpy.creation.from_shape import zeros
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import DTypeLike
from wgarray.nn._functions.quantization import (
    BLOCK_SIZE,
    Quantized,
    dequantize,
    quantize,
    quantized_linear,
)
from wgarray.nn._layers.linear import Linear
from wgarray.nn._module import Module

_Model = TypeVar("_Model", bound=Module)


class QuantizedLinear(Module):
    """A `Linear` whose weight is stored as int8: y = x @ dequantize(weight).T + bias.

    The weight is two buffers, `values` and `scales`, so gradients reach only the input and the
    bias. A new layer is all zeros, ready to load a state dict. `quantize_model` converts trained
    layers.

    Args:
        in_features: The length of the input's last axis.
        out_features: The length of the output's last axis.
        bias: Whether to add a bias.
        block_size: The number of neighbouring values in a row that share a scale.
        device: The device of the arrays.
        dtype: The dtype of the bias, by default float32.

    Shapes:
        input: (..., in_features).
        output: (..., out_features).
        values: (out_features, in_features).
        scales: (out_features, ceil(in_features / block_size)).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> layer = nn.QuantizedLinear(4, 3, block_size=2)
    >>> layer(np.ones((2, 4), "float32")).shape, layer.scales.shape
    ((2, 3), (3, 2))
    """

    _uncast = frozenset({"scales"})  # in float16, the scales of small weights would be subnormal
    values: ndarray
    scales: ndarray
    bias: ndarray | Any

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        block_size: int = BLOCK_SIZE,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self._set_weight(
            quantize(zeros((out_features, in_features), "f4", device=device), block_size)
        )
        self.bias = zeros(out_features, dtype or "float32", device=device) if bias else None

    def _set_weight(self, weight: Quantized) -> None:
        self.register_buffer("values", weight.values)
        self.register_buffer("scales", weight.scales)
        self.block_size = weight.block_size

    @property
    def weight(self) -> ndarray:
        """A read-only float copy of the weight, for code that uses it without calling the layer."""
        dtype = (self.scales if self.bias is None else self.bias).dtype
        found = dequantize(Quantized(self.values, self.scales, self.block_size), dtype)
        found.flags.writeable = False
        return found

    def forward(self, input: ndarray) -> ndarray:
        weight = Quantized(self.values, self.scales, self.block_size)
        return quantized_linear(input, weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, block_size={self.block_size}"


def quantize_model(
    model: _Model, block_size: int = BLOCK_SIZE, where: Callable[[str, Module], bool] | None = None
) -> _Model:
    """Turn a model's `Linear` layers into `QuantizedLinear` ones in place, and return the model.

    Subclasses of `Linear` are left as they are, and so is any other use of a tied weight.

    Args:
        model: The module to change.
        block_size: The number of neighbouring values in a row of a weight that share a scale.
        where: A function of a layer's dotted name and the layer, which says whether to convert it.
            By default all are converted.

    >>> from wgarray import nn
    >>> model = nn.quantize_model(nn.Sequential(nn.Linear(4, 3), nn.ReLU()))
    >>> model[0]
    QuantizedLinear(in_features=4, out_features=3, bias=True, block_size=64)
    """
    if not isinstance(model, Module):
        raise TypeError(f"expected a Module, not {type(model).__name__}")
    layers: list[Any] = [
        layer
        for name, layer in model.named_modules()
        if type(layer) is Linear and (where is None or where(name, layer))
    ]
    weights = {id(layer.weight): quantize(layer.weight, block_size) for layer in layers}
    for layer in layers:  # each keeps its identity, wherever it is held
        weight = weights[id(vars(layer).pop("weight"))]
        layer.__class__ = QuantizedLinear
        layer._set_weight(weight)
    return model
