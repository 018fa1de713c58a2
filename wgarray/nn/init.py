"""Ways to give parameters their first values. Each writes an array in place, and returns it.

The random ones draw on the device, from the stream that `nn.manual_seed` starts.
"""

import math as _math
from typing import Any

from wgarray._array import core as _core
from wgarray._dtypes import FLOAT32 as _FLOAT32
from wgarray._dtypes import FLOAT64 as _FLOAT64
from wgarray._dtypes import is_float as _is_float
from wgarray._numpy.creation import from_shape as _from_shape
from wgarray._numpy.linalg import decompositions as _decompositions
from wgarray._numpy.maths import clip as _clip
from wgarray._numpy.sorting import searching as _searching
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

# A truncated normal is drawn by inverting erf, whose values crowd together near 1. A range that
# starts this many deviations out leaves them too few digits in float32, and then in float64.
_FLOAT32_REACH = 2
_FLOAT64_REACH = 7


def _checked_shape(tensor: Any, least_axes: int = 0) -> Any:
    if not isinstance(tensor, _core.Array):
        raise TypeError(f"an initializer writes to a wgarray array, not to {type(tensor)}")
    _core.require_writeable(tensor)
    if tensor.ndim < least_axes:
        raise ValueError(f"this needs at least {least_axes} axes, but got shape {tensor.shape}")
    return tensor.shape


def _standard_draws(kind: str, tensor: Any, wide: bool = False) -> Any:
    """Standard variates of a tensor's shape, in float32 or wider."""
    shape = _checked_shape(tensor)
    if not _is_float(tensor.dtype):
        raise TypeError(f"random weights must be floating-point, not {tensor.dtype}")
    dtype = _FLOAT64 if wide or tensor.dtype == _FLOAT64 else _FLOAT32
    return getattr(_rng.random_source_for(tensor), kind)(shape, dtype)


def _written(tensor: Any, values: Any) -> Any:
    _checked_shape(tensor)
    tensor[...] = values
    return tensor


def constant_(tensor: Any, val: float) -> Any:
    """`val` throughout."""
    return _written(tensor, val)


def zeros_(tensor: Any) -> Any:
    """0 throughout."""
    return _written(tensor, 0)


def ones_(tensor: Any) -> Any:
    """1 throughout."""
    return _written(tensor, 1)


def eye_(tensor: Any) -> Any:
    """1 on a matrix's diagonal, and 0 elsewhere."""
    if len(_checked_shape(tensor)) != 2:
        raise ValueError(f"eye_ needs a matrix, but got shape {tensor.shape}")
    rows, columns = tensor.shape
    return _written(tensor, _from_shape.eye(rows, columns, 0, tensor.dtype, device=tensor.device))


def uniform_(tensor: Any, a: float = 0.0, b: float = 1.0) -> Any:
    """Uniform from a to b."""
    if not a <= b:
        raise ValueError(f"a must not exceed b, but they are {a} and {b}")
    return _written(tensor, _core.wrap(_standard_draws("unit", tensor) * (b - a) + a))


def normal_(tensor: Any, mean: float = 0.0, std: float = 1.0) -> Any:
    """Normal, with a mean and a standard deviation."""
    if not std >= 0:
        raise ValueError(f"std must not be negative, but is {std}")
    return _written(tensor, _core.wrap(_standard_draws("normal", tensor) * std + mean))


def trunc_normal_(
    tensor: Any, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Any:
    """The part of a normal distribution from a to b, which are values and not multiples of std."""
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
    """The factor that makes up for a nonlinearity's shrinking. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        return _math.sqrt(2 / (1 + (0.01 if param is None else float(param)) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"there is no gain for {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _deviation(tensor: Any, gain: float, mode: str) -> float:
    """gain / sqrt(fan), for a weight of shape (out, in, ...)."""
    outputs, inputs, *window = _checked_shape(tensor, 2)
    channels = {"fan_in": inputs, "fan_out": outputs, "mean": (inputs + outputs) / 2}[mode]
    return gain / _math.sqrt(channels * _math.prod(window) or 1)


def _uniform_with(tensor: Any, deviation: float) -> Any:
    bound = _math.sqrt(3) * deviation
    return uniform_(tensor, -bound, bound)


def xavier_uniform_(tensor: Any, gain: float = 1.0) -> Any:
    """Uniform within gain * sqrt(6 / (fan_in + fan_out))."""
    return _uniform_with(tensor, _deviation(tensor, gain, "mean"))


def xavier_normal_(tensor: Any, gain: float = 1.0) -> Any:
    """Normal, with deviation gain * sqrt(2 / (fan_in + fan_out))."""
    return normal_(tensor, 0, _deviation(tensor, gain, "mean"))


def _kaiming(tensor: Any, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return _deviation(tensor, calculate_gain(nonlinearity, a), mode)


def kaiming_uniform_(
    tensor: Any, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Any:
    """Uniform within calculate_gain(nonlinearity, a) * sqrt(3 / fan)."""
    return _uniform_with(tensor, _kaiming(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Any, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Any:
    """Normal, with deviation calculate_gain(nonlinearity, a) / sqrt(fan)."""
    return normal_(tensor, 0, _kaiming(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: Any, gain: float = 1) -> Any:
    """`gain` times a random matrix with orthonormal rows or columns, whichever are fewer.

    All axes after the first count as one.
    """
    rows, *rest = _checked_shape(tensor, 2)
    draws = _core.wrap(_standard_draws("normal", tensor)).reshape(rows, _math.prod(rest))
    is_wide = rows < draws.shape[1]
    q, r = _decompositions.qr(draws.T if is_wide else draws)
    q = _searching.where(r.diagonal() < 0, -q, q) * float(gain)  # QR's own signs are biased
    return _written(tensor, (q.T if is_wide else q).reshape(tensor.shape))
