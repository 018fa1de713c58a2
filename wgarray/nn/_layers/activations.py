"""Activations, and dropout. With `inplace`, a result is also written to the input."""

from typing import Any

from wgarray._numpy.manipulation.shapes import ndim
from wgarray.nn._functions import activations
from wgarray.nn._functions.dropout import checked_probability, dropout
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _InPlaceActivation(Module):
    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, inplace=False))


class ReLU(_InPlaceActivation):
    """max(x, 0)"""

    def forward(self, input: Any) -> Any:
        return activations.relu(input, self.inplace)


class SiLU(_InPlaceActivation):
    """x * sigmoid(x)"""

    def forward(self, input: Any) -> Any:
        return activations.silu(input, self.inplace)


class LeakyReLU(Module):
    """x where it is positive, and elsewhere negative_slope * x."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope
        self.inplace = inplace

    def forward(self, input: Any) -> Any:
        return activations.leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "negative_slope", inplace=False))


class GELU(Module):
    """x times the normal distribution's share below x, or with "tanh" an estimate of that."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: Any) -> Any:
        return activations.gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "approximate"))


class Sigmoid(Module):
    """1 / (1 + exp(-x))"""

    def __init__(self) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return activations.sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def __init__(self) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return activations.tanh(input)


class _SoftmaxBase(Module):
    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def _axis(self, input: Any) -> int:
        if self.dim is None and ndim(input) > 2:  # PyTorch's guess would not be the last axis
            raise ValueError(f"{type(self).__name__} needs a dim for more than two axes")
        return -1 if self.dim is None else self.dim

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "dim"))


class Softmax(_SoftmaxBase):
    """exp(x) / sum(exp(x)) along `dim`, which for a vector or a matrix defaults to the last."""

    def forward(self, input: Any) -> Any:
        return activations.softmax(input, self._axis(input))


class LogSoftmax(_SoftmaxBase):
    """The logarithm of `Softmax`, without overflow or underflow."""

    def forward(self, input: Any) -> Any:
        return activations.log_softmax(input, self._axis(input))


class Dropout(Module):
    """In training, zeroes each element with probability p, and divides the others by 1 - p."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = checked_probability("p", p)
        self.inplace = inplace

    def forward(self, input: Any) -> Any:
        return dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "p inplace"))
