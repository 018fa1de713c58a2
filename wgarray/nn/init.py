"""Initialisers for parameters. Each writes to an array in place, and returns that array.

The random ones draw on the device, from the generator that `nn.manual_seed` seeds. For a weight of
shape (out, in, *window), fan_in is in * prod(window), and fan_out is out * prod(window).
"""

import math as _math

from wgarray._array import core as _core
from wgarray._array.ndarray import ndarray as _ndarray
from wgarray._dtypes import FLOAT32 as _FLOAT32
from wgarray._dtypes import FLOAT64 as _FLOAT64
from wgarray._dtypes import is_float as _is_float
from wgarray._numpy.creation import from_shape as _from_shape
from wgarray._numpy.linalg import decompositions as _decompositions
from wgarray._numpy.maths import clip as _clip
from wgarray._numpy.sorting import searching as _searching
from wgarray._primitives.elementwise import MathValue as _MathValue
from wgarray._primitives.scalar import special as _special
from wgarray.nn import _rng

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def __dir__() -> list[str]:
    return __all__


_GAINS = {
    **dict.fromkeys(("linear", "sigmoid"), 1.0),
    **{f"{kind}{n}d": 1.0 for kind in ("conv", "conv_transpose") for n in (1, 2, 3)},
    "tanh": 5 / 3,
    "relu": _math.sqrt(2),
    "selu": 3 / 4,
}

# A truncated normal is drawn by inverting erf, whose values crowd together near 1. Each constant is
# the distance from the mean, in standard deviations, beyond which that dtype has too few digits.
_FLOAT32_REACH = 2
_FLOAT64_REACH = 7


def _checked_shape(tensor: _ndarray, least_axes: int = 0) -> tuple[int, ...]:
    """Return the shape of `tensor`. Raise unless it is writeable and has enough axes."""
    if not isinstance(tensor, _core.Array):
        raise TypeError(f"an initializer writes to a wgarray array, not to {type(tensor)}")
    _core.require_writeable(tensor)
    if tensor.ndim < least_axes:
        raise ValueError(f"this needs at least {least_axes} axes, but got shape {tensor.shape}")
    return tensor.shape


def _standard_draws(kind: str, tensor: _ndarray, wide: bool = False) -> _MathValue:
    """Return "unit" (uniform) or "normal" draws of the shape of `tensor`, in float32 or wider."""
    shape = _checked_shape(tensor)
    if not _is_float(tensor.dtype):
        raise TypeError(f"random weights must be floating-point, not {tensor.dtype}")
    dtype = _FLOAT64 if wide or tensor.dtype == _FLOAT64 else _FLOAT32
    return getattr(_rng.random_source_for(tensor), kind)(shape, dtype)


def _written(tensor: _ndarray, values: _ndarray | float) -> _ndarray:
    _checked_shape(tensor)
    tensor[...] = values
    return tensor


def constant_(tensor: _ndarray, val: float) -> _ndarray:
    """Fill `tensor` with `val`, and return it."""
    return _written(tensor, val)


def zeros_(tensor: _ndarray) -> _ndarray:
    """Fill `tensor` with zeros, and return it."""
    return _written(tensor, 0)


def ones_(tensor: _ndarray) -> _ndarray:
    """Fill `tensor` with ones, and return it."""
    return _written(tensor, 1)


def eye_(tensor: _ndarray) -> _ndarray:
    """Fill a matrix with 1 on its diagonal and 0 elsewhere, and return it."""
    if len(_checked_shape(tensor)) != 2:
        raise ValueError(f"eye_ needs a matrix, but got shape {tensor.shape}")
    rows, columns = tensor.shape
    return _written(tensor, _from_shape.eye(rows, columns, 0, tensor.dtype, device=tensor.device))


def uniform_(tensor: _ndarray, a: float = 0.0, b: float = 1.0) -> _ndarray:
    """Fill `tensor` with uniform draws from `a` to `b`, and return it."""
    if not a <= b:
        raise ValueError(f"a must not exceed b, but they are {a} and {b}")
    return _written(tensor, _core.wrap(_standard_draws("unit", tensor) * (b - a) + a))


def normal_(tensor: _ndarray, mean: float = 0.0, std: float = 1.0) -> _ndarray:
    """Fill `tensor` with normal draws of a mean and a standard deviation, and return it."""
    if not std >= 0:
        raise ValueError(f"std must not be negative, but is {std}")
    return _written(tensor, _core.wrap(_standard_draws("normal", tensor) * std + mean))


def trunc_normal_(
    tensor: _ndarray, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> _ndarray:
    """Fill `tensor` with normal draws that are restricted to [a, b], and return it.

    `a` and `b` are values, not multiples of `std`. The range must come within 7 standard deviations
    of the mean.
    """
    if not (a <= b and std > 0):
        raise ValueError(f"this needs a <= b and std > 0, but got a={a}, b={b} and std={std}")
    distance = max(a - mean, mean - b) / std
    if distance > _FLOAT64_REACH:
        raise ValueError(f"[{a}, {b}] is more than {_FLOAT64_REACH} deviations from the mean")
    scale = std * _math.sqrt(2)
    low, high = (_math.erf((end - mean) / scale) for end in (a, b))
    unit = _standard_draws("unit", tensor, wide=distance > _FLOAT32_REACH)
    edge = 1 - 2.0 ** (-53 if unit.dtype == _FLOAT64 else -24)  # erfinv(1) is infinite
    inside = _clip.clip(_core.wrap(unit * (high - low) + low), -edge, edge)
    found = _core.wrap(unit.apply(_special.erfinv, [inside]) * scale + mean)
    return _written(tensor, _clip.clip(found, float(a), float(b)))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor for initial weights that makes up for a nonlinearity's loss of variance.

    `nonlinearity` is a name such as "linear", "tanh", "relu" or "leaky_relu". `param` is the
    negative slope of the last, by default 0.01.
    """
    if nonlinearity == "leaky_relu":
        return _math.sqrt(2 / (1 + (0.01 if param is None else float(param)) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"there is no gain for {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _deviation(tensor: _ndarray, gain: float, mode: str) -> float:
    """Return gain / sqrt(fan), where `mode` is "fan_in", "fan_out", or "mean" for their mean."""
    outputs, inputs, *window = _checked_shape(tensor, 2)
    channels = {"fan_in": inputs, "fan_out": outputs, "mean": (inputs + outputs) / 2}[mode]
    return gain / _math.sqrt(channels * _math.prod(window) or 1)


def _uniform_with(tensor: _ndarray, deviation: float) -> _ndarray:
    """Fill `tensor` with uniform draws that have mean 0 and a standard deviation."""
    bound = _math.sqrt(3) * deviation
    return uniform_(tensor, -bound, bound)


def xavier_uniform_(tensor: _ndarray, gain: float = 1.0) -> _ndarray:
    """Fill `tensor` uniformly within gain * sqrt(6 / (fan_in + fan_out)) of 0, and return it."""
    return _uniform_with(tensor, _deviation(tensor, gain, "mean"))


def xavier_normal_(tensor: _ndarray, gain: float = 1.0) -> _ndarray:
    """Fill `tensor` normally with std = gain * sqrt(2 / (fan_in + fan_out)), and return it."""
    return normal_(tensor, 0, _deviation(tensor, gain, "mean"))


def _kaiming(tensor: _ndarray, a: float, mode: str, nonlinearity: str) -> float:
    """Return the standard deviation of the Kaiming initialisers."""
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return _deviation(tensor, calculate_gain(nonlinearity, a), mode)


def kaiming_uniform_(
    tensor: _ndarray, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> _ndarray:
    """Fill `tensor` uniformly within gain * sqrt(3 / fan) of 0, and return it.

    The gain is `calculate_gain(nonlinearity, a)`. `mode` picks the fan: "fan_in" keeps the variance
    of the activations, and "fan_out" that of the gradients.
    """
    return _uniform_with(tensor, _kaiming(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: _ndarray, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> _ndarray:
    """Fill `tensor` normally with std = gain / sqrt(fan), and return it.

    The gain and the fan are as in `kaiming_uniform_`.
    """
    return normal_(tensor, 0, _kaiming(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: _ndarray, gain: float = 1) -> _ndarray:
    """Fill `tensor` with `gain` times a random orthogonal matrix, and return it.

    All axes after the first count as one. The rows or the columns, whichever are fewer, are
    orthonormal before the gain.
    """
    rows, *rest = _checked_shape(tensor, 2)
    draws = _core.wrap(_standard_draws("normal", tensor)).reshape(rows, _math.prod(rest))
    is_wide = rows < draws.shape[1]
    q, r = _decompositions.qr(draws.T if is_wide else draws)
    q = _searching.where(r.diagonal() < 0, -q, q) * float(gain)  # QR's signs are not uniform
    return _written(tensor, (q.T if is_wide else q).reshape(tensor.shape))
