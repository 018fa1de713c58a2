"""The distributions that are simple transforms of standard variates.

Each public function takes a source of variates, and then the arguments of the `Generator` method of
the same name.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy

from wgarray._array.convert import as_dtype, to_device
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._core.node import IndexFacts
from wgarray._dtypes import INT64, ON_DEVICE, UINT64, DType, is_bool, is_exact
from wgarray._layouts import Shape
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table, transcendental
from wgarray._random.arguments import (
    Size,
    as_array,
    finish,
    leave_scalars_to_host,
    provided,
    require,
    shape_for,
    standard,
    transformed,
)
from wgarray._random.sources import DeviceSource, VariateSource
from wgarray._types import ArrayLike, DTypeLike


def _is_not_negative(x: Any) -> Any:
    """Return where the sign bit is clear. NumPy refuses -0.0 as a scale too."""
    return ~numpy.signbit(x)


def _is_positive(x: Any) -> Any:
    return x > 0


def _location_scale(
    source: VariateSource,
    loc: ArrayLike,
    scale: ArrayLike,
    size: Size,
    draw: Callable[[Shape], MathValue],
) -> ndarray:
    """Draw `loc + scale * draw(shape)`."""
    return transformed(
        source,
        size,
        (loc, scale),
        lambda loc, scale: _is_not_negative(scale),
        lambda shape, loc, scale: loc + scale * draw(shape),
    )


def _of_exponential(
    source: VariateSource,
    parameter: ArrayLike,
    size: Size,
    is_valid: Callable[[Any], Any],
    transform: Callable[[MathValue, MathValue], MathValue],
) -> ndarray:
    """Draw `transform(e, parameter)`, where `e` is a standard exponential variate."""
    return transformed(
        source,
        size,
        (parameter,),
        is_valid,
        lambda shape, x: transform(source.exponential(shape), x),
    )


# Given NumPy's variates, these give NumPy's results bit for bit.


def random(
    source: VariateSource,
    size: Size = None,
    dtype: DTypeLike = numpy.float64,
    out: ndarray | None = None,
) -> ndarray:
    return standard(source.unit, size, dtype, out)


def standard_normal(
    source: VariateSource,
    size: Size = None,
    dtype: DTypeLike = numpy.float64,
    out: ndarray | None = None,
) -> ndarray:
    return standard(source.normal, size, dtype, out)


def uniform(
    source: VariateSource, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return transformed(
        source,
        size,
        (low, high),
        lambda low, high: numpy.isfinite(high - low) & _is_not_negative(high - low),
        lambda shape, low, high: low + (high - low) * source.unit(shape),
    )


def normal(
    source: VariateSource, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return _location_scale(source, loc, scale, size, source.normal)


def exponential(source: VariateSource, scale: ArrayLike = 1.0, size: Size = None) -> ndarray:
    return _of_exponential(source, scale, size, _is_not_negative, lambda e, scale: scale * e)


# The rest use other methods than NumPy does, and so take only the device's variates.


def standard_exponential(
    source: DeviceSource,
    size: Size = None,
    dtype: DTypeLike = numpy.float64,
    method: str = "zig",
    out: ndarray | None = None,
) -> ndarray:
    """Draw by inversion whatever the `method`, since both methods give the same distribution."""
    return standard(source.exponential, size, dtype, out)


def standard_cauchy(source: DeviceSource, size: Size = None) -> ndarray:
    def draw(shape: Shape, dtype: DType) -> MathValue:
        return transcendental.tan(math.pi * (source.positive_unit(shape) - 0.5))

    return standard(draw, size, numpy.float64, None)


def lognormal(
    source: DeviceSource, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return finish(transcendental.exp(MathValue.of(normal(source, mean, sigma, size))), size)


def laplace(
    source: DeviceSource, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    def draw(shape: Shape) -> MathValue:
        signed = 2 * source.positive_unit(shape) - 1
        return table.copysign(transcendental.log(table.absolute(signed)), signed)

    return _location_scale(source, loc, scale, size, draw)


def logistic(
    source: DeviceSource, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    def draw(shape: Shape) -> MathValue:
        u = source.positive_unit(shape)
        return transcendental.log(u / (1 - u))

    return _location_scale(source, loc, scale, size, draw)


def gumbel(
    source: DeviceSource, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return _location_scale(
        source, loc, scale, size, lambda shape: -transcendental.log(source.exponential(shape))
    )


def rayleigh(source: DeviceSource, scale: ArrayLike = 1.0, size: Size = None) -> ndarray:
    return _of_exponential(
        source, scale, size, _is_not_negative, lambda e, scale: scale * table.sqrt(2 * e)
    )


def weibull(source: DeviceSource, a: ArrayLike, size: Size = None) -> ndarray:
    def transform(e: MathValue, a: MathValue) -> MathValue:
        return table.where(table.equal(a, 0), 0, transcendental.exp(transcendental.log(e) / a))

    return _of_exponential(source, a, size, _is_not_negative, transform)


def pareto(source: DeviceSource, a: ArrayLike, size: Size = None) -> ndarray:
    return _of_exponential(source, a, size, _is_positive, lambda e, a: transcendental.expm1(e / a))


def power(source: DeviceSource, a: ArrayLike, size: Size = None) -> ndarray:
    return _of_exponential(source, a, size, _is_positive, lambda e, a: transcendental.exp(-e / a))


def triangular(
    source: DeviceSource, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
) -> ndarray:
    def transform(shape: Shape, left: MathValue, mode: MathValue, right: MathValue) -> MathValue:
        u, width = source.unit(shape), right - left
        rising = table.less(u * width, mode - left)
        reach = table.sqrt(width * table.where(rising, u * (mode - left), (1 - u) * (right - mode)))
        return table.where(rising, left + reach, right - reach)

    def is_valid(left: Any, mode: Any, right: Any) -> object:
        return (left <= mode) & (mode <= right) & (left < right)

    return transformed(source, size, (left, mode, right), is_valid, transform)


def geometric(source: DeviceSource, p: ArrayLike, size: Size = None) -> ndarray:
    def transform(e: MathValue, p: MathValue) -> MathValue:
        trials = table.floor(e / -transcendental.log1p(-p)) + 1
        fits = table.less(trials, 2.0**63)
        return table.where(fits, trials.astype(INT64), numpy.iinfo(INT64).max)

    return _of_exponential(source, p, size, lambda p: (p > 0) & (p <= 1), transform)


def _bound(x: object) -> Any:
    """Convert a bound of `integers` to a Python integer or an integer array."""
    if isinstance(x, int | float | numpy.integer | numpy.floating):
        return int(x)
    return as_array(x, "iu")


def range_of(dtype: DType) -> tuple[int, int]:
    """Return the least and the greatest value of an integer or boolean dtype."""
    return (0, 1) if is_bool(dtype) else (numpy.iinfo(dtype).min, numpy.iinfo(dtype).max)


def integers(
    source: DeviceSource,
    low: Any,
    high: Any = None,
    size: Size = None,
    dtype: DTypeLike = numpy.int64,
    endpoint: bool = False,
) -> ndarray:
    if high is None:
        low, high = 0, low
    leave_scalars_to_host(size, (low, high))
    dtype = as_dtype(dtype)
    require(dtype in ON_DEVICE and is_exact(dtype))
    dtype, (low, high), extra = ON_DEVICE[dtype], map(_bound, (low, high)), int(bool(endpoint))
    shape = shape_for(size, (low, high))
    least, most = range_of(dtype)
    ordered = low <= high if extra else low < high
    is_valid = ordered & (low >= least) & (high <= most + 1 - extra)
    if isinstance(low, Array):
        low = provided(is_valid, low)
    else:
        high = provided(is_valid, high)

    def wrapped(x: Any, shift: int = 0) -> Any:
        """Return `x + shift` modulo 2 ** 64, as a Python integer or as uint64 on the device."""
        if isinstance(x, int):
            return (x + shift) % 2**64
        x = x.astype(UINT64)
        return (
            MathValue.of(x if isinstance(x, Array) else to_device(x, None, source.stream)) + shift
        )

    first = wrapped(low)
    span = wrapped(high, extra) - first
    found = source.integers(shape, first, span % 2**64 if isinstance(span, int) else span, dtype)
    if isinstance(span, int) and found.size and not is_bool(dtype):
        found._storage.node.facts = IndexFacts(low, high - 1 + extra, False)
    return finish(found, size)
