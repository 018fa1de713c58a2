"""Activation functions and dropout, as layers."""

from __future__ import annotations

from wgarray._array.ndarray import ndarray
from wgarray._numpy.manipulation.shapes import ndim
from wgarray.nn._functions import activations
from wgarray.nn._functions.dropout import checked_probability, dropout
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _InPlaceActivation(Module):
    """The base of the activations whose only setting is `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, inplace=False))


class ReLU(_InPlaceActivation):
    """The rectifier max(x, 0), applied to each element of an array of any shape.

    Args:
        inplace: Whether to write the result to the input, and return that.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.ReLU()(np.asarray([-1, 0, 2], "float32")).tolist()
    [0.0, 0.0, 2.0]
    """

    def forward(self, input: ndarray) -> ndarray:
        return activations.relu(input, self.inplace)


class SiLU(_InPlaceActivation):
    """The function x * sigmoid(x), applied to each element of an array of any shape.

    Args:
        inplace: Whether to write the result to the input, and return that.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> [round(y, 2) for y in nn.SiLU()(np.asarray([-1, 0, 2], "float32")).tolist()]
    [-0.27, 0.0, 1.76]
    """

    def forward(self, input: ndarray) -> ndarray:
        return activations.silu(input, self.inplace)


class LeakyReLU(Module):
    """A rectifier with a slope below zero, applied to each element of an array of any shape.

        y = x if x > 0 else negative_slope * x

    Args:
        negative_slope: The slope below zero.
        inplace: Whether to write the result to the input, and return that.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.LeakyReLU(0.5)(np.asarray([-1, 0, 2], "float32")).tolist()
    [-0.5, 0.0, 2.0]
    """

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope
        self.inplace = inplace

    def forward(self, input: ndarray) -> ndarray:
        return activations.leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "negative_slope", inplace=False))


class GELU(Module):
    """The Gaussian error linear unit, applied to each element of an array of any shape.

        y = x * (1 + erf(x / sqrt(2))) / 2

    Args:
        approximate: "none" for that formula, or "tanh" for the usual estimate of it by tanh.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> [round(y, 2) for y in nn.GELU()(np.asarray([-1, 0, 2], "float32")).tolist()]
    [-0.16, 0.0, 1.95]
    """

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: ndarray) -> ndarray:
        return activations.gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "approximate"))


class Sigmoid(Module):
    """The function 1 / (1 + exp(-x)), applied to each element of an array of any shape.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> [round(y, 2) for y in nn.Sigmoid()(np.asarray([-1, 0, 2], "float32")).tolist()]
    [0.27, 0.5, 0.88]
    """

    def __init__(self) -> None:
        pass

    def forward(self, input: ndarray) -> ndarray:
        return activations.sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent, applied to each element of an array of any shape.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> [round(y, 2) for y in nn.Tanh()(np.asarray([-1, 0, 2], "float32")).tolist()]
    [-0.76, 0.0, 0.96]
    """

    def __init__(self) -> None:
        pass

    def forward(self, input: ndarray) -> ndarray:
        return activations.tanh(input)


class _SoftmaxBase(Module):
    """The base of the layers that normalise along the axis `dim`."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def _axis(self, input: ndarray) -> int:
        if self.dim is None and ndim(input) > 2:  # PyTorch's guess would not be the last axis
            raise ValueError(f"{type(self).__name__} needs a dim for more than two axes")
        return -1 if self.dim is None else self.dim

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "dim"))


class Softmax(_SoftmaxBase):
    """A layer that turns scores into probabilities: exp(x) / sum(exp(x)) along an axis.

    The output has the shape of the input.

    Args:
        dim: The axis. For a vector or a matrix it defaults to the last, and otherwise it must be
            given.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.Softmax(dim=-1)(np.ones((2, 4), "float32")).shape
    (2, 4)
    """

    def forward(self, input: ndarray) -> ndarray:
        return activations.softmax(input, self._axis(input))


class LogSoftmax(_SoftmaxBase):
    """The logarithm of `Softmax`, computed without overflow or underflow.

    The output has the shape of the input.

    Args:
        dim: The axis. For a vector or a matrix it defaults to the last, and otherwise it must be
            given.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.LogSoftmax(dim=-1)(np.ones((2, 4), "float32")).shape
    (2, 4)
    """

    def forward(self, input: ndarray) -> ndarray:
        return activations.log_softmax(input, self._axis(input))


class Dropout(Module):
    """A layer that zeroes random elements in training, and divides the others by 1 - p.

    In evaluation it returns its input. The output has the shape of the input.

    Args:
        p: The probability that an element is zeroed.
        inplace: Whether to write the result to the input, and return that.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> layer, x = nn.Dropout(0.5), np.ones((2, 4), "float32")
    >>> layer(x).shape
    (2, 4)
    >>> layer.eval()(x) is x
    True
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = checked_probability("p", p)
        self.inplace = inplace

    def forward(self, input: ndarray) -> ndarray:
        return dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "p inplace"))
