"""Models with int8 weights."""

from collections.abc import Callable
from typing import Any, TypeVar

from wgarray._numpy.creation.from_shape import zeros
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
    """A `Linear` whose weight is two buffers: int8 `values`, and `scales` for blocks of its rows.

    It starts at zero, to be loaded from a state dict. Gradients reach its input and its bias.
    """

    _uncast = frozenset({"scales"})  # in float16, those of small weights would be subnormal
    values: Any
    scales: Any

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        block_size: int = BLOCK_SIZE,
        device: Any = None,
        dtype: Any = None,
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
    def weight(self) -> Any:
        """A read-only float copy, for code that uses a layer's weight without calling the layer."""
        dtype = (self.scales if self.bias is None else self.bias).dtype
        found = dequantize(Quantized(self.values, self.scales, self.block_size), dtype)
        found.flags.writeable = False
        return found

    def forward(self, input: Any) -> Any:
        weight = Quantized(self.values, self.scales, self.block_size)
        return quantized_linear(input, weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, block_size={self.block_size}"


def quantize_model(
    model: _Model, block_size: int = BLOCK_SIZE, where: Callable[[str, Module], bool] | None = None
) -> _Model:
    """Turn a model's `Linear` layers into `QuantizedLinear` ones in place, and return the model.

    `where(name, layer)` may pick just some. Subclasses of `Linear` are left as they are, and so is
    any other use of a tied weight.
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
