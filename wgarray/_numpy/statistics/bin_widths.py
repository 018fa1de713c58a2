"""The rules that choose a histogram's bin width. Each reads back a few statistics of the sample.

A rule takes the flattened sample and the histogram's outer edges. It returns a width as a host
scalar, or 0 if it finds none.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy

from wgarray._array.convert import download
from wgarray._array.core import wrap
from wgarray._array.index_bounds import read_extremes
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import FLOAT64, DType, is_integer
from wgarray._engine.apply import stream_for
from wgarray._errors import warn
from wgarray._numpy.maths import differences
from wgarray._numpy.sorting import searching
from wgarray._numpy.statistics import quantiles
from wgarray._primitives.elementwise import iota
from wgarray._primitives.search import insertion_points
from wgarray._primitives.sort import sorted_along

# The outer edges of a histogram. They are host scalars, whose dtypes decide how NumPy rounds.
Ends: TypeAlias = tuple[Any, Any]

# Stone's rule tries up to this many bins, or the square root of the sample's size if that is more.
STONE_CANDIDATES = 100


def extremes(x: ndarray) -> Ends:
    """Read the smallest and the largest element back from the device, in one transfer."""
    low, high = read_extremes(x)
    return low, high


def distance(low: Any, high: Any) -> Any:
    """Return `high - low` for host scalars, without overflow if they are integers."""
    if is_integer(numpy.result_type(low, high)):
        return numpy.float64(int(high) - int(low))
    return numpy.subtract(high, low)


def edge_dtype(x: ndarray, ends: Ends) -> DType:
    """Return the dtype that NumPy gives to the edges of evenly spaced bins."""
    dtype = numpy.result_type(*ends, x.dtype)
    return FLOAT64 if is_integer(dtype) else dtype


def _read(x: ndarray) -> Any:
    """Read a device scalar back as a NumPy scalar."""
    return download(x)[()]


def _span(x: ndarray) -> Any:
    """Return the largest element minus the smallest, as a host scalar."""
    return distance(*extremes(x))


def _sqrt(x: ndarray, ends: Ends) -> float:
    return _span(x) / numpy.sqrt(x.size)


def _sturges(x: ndarray, ends: Ends) -> float:
    return _span(x) / (numpy.log2(x.size) + 1)


def _rice(x: ndarray, ends: Ends) -> float:
    return _span(x) / (2 * x.size ** (1 / 3))


def _scott(x: ndarray, ends: Ends) -> float:
    return (24 * math.pi**0.5 / x.size) ** (1 / 3) * _read(x.std())


def _freedman_diaconis(x: ndarray, ends: Ends) -> float:
    lower, upper = download(quantiles.quantile(x, [0.25, 0.75]))
    return 2 * (upper - lower) * x.size ** (-1 / 3)


def _auto(x: ndarray, ends: Ends) -> float:
    return min(max(_freedman_diaconis(x, ends), _sqrt(x, ends) / 2), _sturges(x, ends))


def _doane(x: ndarray, ends: Ends) -> float:
    n, deviation = x.size, x.std()
    if n < 3 or not deviation > 0:
        return 0
    skewness = _read((((x - x.mean()) / deviation) ** 3).mean())
    error = numpy.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return _span(x) / (1 + numpy.log2(n) + numpy.log2(1 + abs(skewness) / error))


def _stone(x: ndarray, ends: Ends) -> float:
    """Return the width that minimises a cross-validation estimate of the squared error.

    All candidates are tried at once: row k of a square table holds the histogram with k + 1 bins.
    """
    n, span, stream = x.size, _span(x), stream_for([x])
    if n < 2 or not span:
        return 0
    most, work = max(STONE_CANDIDATES, math.isqrt(n)), numpy.result_type(*ends, 1.0)
    places = wrap(iota((most + 1,), stream))
    bins, (low, high) = places[1:], map(work.type, ends)
    edges = places.astype(work) * ((high - low) / bins[:, None].astype(work)) + low
    below = wrap(insertion_points(sorted_along(x, 0), edges.astype(edge_dtype(x, ends))))
    shares = differences.diff(searching.where(places < bins[:, None], below, n)) / n
    risks = (2 - (n + 1) * (shares * shares).sum(1)) / (span / bins.astype(span.dtype))
    best = int(risks.argmin()) + 1
    if best == most:
        warn("The number of bins estimated may be suboptimal.", RuntimeWarning)
    return span / best


ESTIMATORS: dict[str, Callable[[ndarray, Ends], float]] = {
    "auto": _auto,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": _rice,
    "scott": _scott,
    "sqrt": _sqrt,
    "stone": _stone,
    "sturges": _sturges,
}
