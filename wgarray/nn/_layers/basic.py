"""Layers and containers."""

import math
from collections.abc import Iterator
from typing import Any

from wgarray.nn import functional
from wgarray.nn._module import Module
from wgarray.nn._seed import uniform


class Linear(Module):
    """y = x @ weight.T + bias, with weight of shape (out_features, in_features).

    Both start uniform within 1 / sqrt(in_features). The dtype defaults to float32.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.in_features = in_features
        self.out_features = out_features
        bound = 1 / math.sqrt(in_features) if in_features > 0 else 0
        self.weight = uniform(bound, (out_features, in_features), dtype, device)
        self.bias = uniform(bound, (out_features,), dtype, device) if bias else None

    def forward(self, input: Any) -> Any:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class ReLU(Module):
    """max(x, 0). With `inplace`, the result is also written to the input."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Any) -> Any:
        return functional.relu(input, self.inplace)


class Sequential(Module):
    """Calls its modules in order. They are named "0", "1" and so on, or by the keys of a dict."""

    def __init__(self, *modules: Any) -> None:
        is_named = len(modules) == 1 and isinstance(modules[0], dict)
        for name, module in modules[0].items() if is_named else enumerate(modules):
            if not isinstance(module, Module):
                raise TypeError(f"Sequential takes modules, not {type(module).__name__}")
            setattr(self, str(name), module)

    def __iter__(self) -> Iterator[Module]:
        return (x for x in vars(self).values() if isinstance(x, Module))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        modules = list(iter(self))
        return Sequential(*modules[index]) if isinstance(index, slice) else modules[index]

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input
