"""Histograms. A value's bin is found by comparing it with the edges, so it agrees with them."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias

import numpy

from wgarray import _layouts
from wgarray._array.convert import download, stream_among, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any
from wgarray._codegen.scalar.value import Expr, select, smaller
from wgarray._core.trace import requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    UINT32,
    DType,
    is_float,
    is_integer,
)
from wgarray._engine.apply import stream_for
from wgarray._errors import warn
from wgarray._numpy.arguments.aliases import AnyArray, Arrays
from wgarray._numpy.arguments.common import require_cast
from wgarray._numpy.arguments.operands import as_parameter, require_vector
from wgarray._numpy.creation import ranges
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.maths import differences
from wgarray._numpy.sorting import searching
from wgarray._numpy.statistics.bin_widths import ESTIMATORS, Ends, distance, edge_dtype, extremes
from wgarray._numpy.statistics.bincount import tally
from wgarray._primitives import views
from wgarray._primitives.elementwise import evaluate, fill
from wgarray._primitives.gather import gather
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._primitives.search import insertion_points
from wgarray._types import ArrayLike, HostArray

Bins: TypeAlias = SupportsIndex | ArrayLike | str  # a count, the edges, or the name of a rule
Range: TypeAlias = Sequence[SupportsFloat] | AnyArray  # the first and the last edge
# A grid takes one count for all its axes, or the bins and the range of each axis.
GridBins: TypeAlias = SupportsIndex | Sequence[SupportsIndex | ArrayLike] | AnyArray
GridRange: TypeAlias = Sequence[Range | None] | AnyArray


# Evenly spaced bins need no search if their width is at least this many times the rounding of an
# edge, and is within this factor of 1. Arithmetic then comes within half a bin of the answer.
MIN_WIDTH_ULPS = 64
MAX_WIDTH_FACTOR = 1e30


def _nearest_edge(x: Expr, low: Expr, density: Expr, last: Expr) -> Expr:
    """Return the number of the nearest of some evenly spaced edges, from 0 to `last`."""
    place = (x - low) * density + 0.5
    return smaller(select(place >= 1, smaller(place, 2.0**30), 0).to(UINT32), last)


def _bin_beside(x: Expr, edge: Expr, number: Expr) -> Expr:
    """Return the number of the bin on the side of an edge where `x` lies, or at least 0."""
    if x.dtype == FLOAT32:  # a device may compare subnormal floats as zeros
        sizes = [(y.bits() & (1 << 31) - 1).to(INT32) for y in (x, edge)]
        x, edge = (select(y.bits() >> 31 != 0, -size, size) for y, size in zip((x, edge), sizes))
    return number - ((x < edge) & (number != 0)).to(UINT32)


_NEAREST_EDGE = ScalarFunction("nearest_edge", {"f": _nearest_edge}, cost=6, closed=True)
_BIN_BESIDE = ScalarFunction("bin_beside", {"f": _bin_beside}, cost=4, closed=True)


class _AxisBins(NamedTuple):
    """The bins along one axis of a histogram."""

    edges: ndarray
    ends: Ends | None = None  # the outer edges before any rounding to the dtype of `edges`
    spacing: tuple[float, float] | None = None  # the answer of `_even_spacing`

    @property
    def size(self) -> int:
        """The number of bins."""
        return max(len(self.edges) - 1, 0)

    def locate(self, x: ndarray) -> tuple[ndarray, ndarray]:
        """Return the uint32 number of each value's nearest bin, and whether it is in that bin."""
        low, high = self.ends or (self.edges[0], self.edges[-1])
        return wrap(self._numbers(x)), (x >= low) & (x <= high)

    def _numbers(self, x: ndarray) -> Value:
        work = numpy.result_type(x.dtype, self.edges.dtype, FLOAT32)
        if self.spacing is None or not x.size or not is_float(work):
            return insertion_points(self.edges[1:-1], x, right=True)
        arguments = (x, *self.spacing, self.size - 1)
        nearest = evaluate(_NEAREST_EDGE, arguments, (work, work, work, UINT32), UINT32)
        edge = gather(views.restride(self.edges, x.shape, (0,)), nearest, distinct=False)
        return evaluate(_BIN_BESIDE, (x, edge, nearest), (work, work, UINT32), UINT32)


def _even_spacing(edges: HostArray) -> tuple[float, float] | None:
    """Return the first of some even edges and the bins in a unit, or None to search the edges."""
    if not is_float(edges.dtype):
        return None
    low, high, info = float(edges[0]), float(edges[-1]), numpy.finfo(edges.dtype)
    width, reach = (high - low) / (len(edges) - 1), max(-low, high, float(info.tiny))
    least = max(MIN_WIDTH_ULPS * float(info.eps) * reach, 1 / MAX_WIDTH_FACTOR)
    return (low, 1 / width) if least <= width <= MAX_WIDTH_FACTOR else None


def _outer_edges(x: ndarray, given: Iterable[Any] | None) -> Ends:
    """Return the first and last edge on the host, from a `range` argument or from the sample."""
    if given is not None:
        low, high = (download(end)[()] if isinstance(end, Array) else end for end in given)
        if low > high:
            raise ValueError("max must be larger than min in range parameter.")
    else:
        low, high = extremes(x) if x.size else (0, 1)
    if not (numpy.isfinite(low) and numpy.isfinite(high)):
        source = "autodetected" if given is None else "supplied"
        raise ValueError(f"{source} range of [{low}, {high}] is not finite")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _upload_edges(edges: HostArray, x: ndarray, given: Any) -> ndarray:
    """Upload evenly spaced edges, and give them the derivatives of the two ends.

    The ends are those of the `range` argument `given`, or else the extremes of the sample.
    """
    found = to_device(edges, None, stream_for([x]))
    if given is None:
        given = (x.min(), x.max()) if requires_grad(x) and x.size else ()
    followed = [isinstance(end, Array) and requires_grad(end) for end in given]
    if not any(followed):
        return found
    low, high = (end - download(end) if moves else 0.0 for end, moves in zip(given, followed))
    return found + ranges.linspace(low, high, len(edges), dtype=found.dtype)


def _listed_bins(edges: ArrayLike, x: Array, name: str) -> _AxisBins:
    """Check the edges that the caller gave in the argument `name`, and return their bins."""
    edges = as_parameter(edges, stream_for([x]))
    if edges.ndim != 1:
        raise ValueError(f"`{name}` must be 1d, when an array")
    message = f"`{name}` must increase monotonically, when an array"
    edges = unless_any(edges, edges[:-1] > edges[1:], ValueError, message)
    return _AxisBins(to_device(edges, None, stream_for([x])))


def _estimated_count(x: ndarray, rule: str, ends: Ends, has_range: bool) -> int:
    """Return the number of bins that a named rule chooses.

    If `has_range` is true, the rule sees only the values that lie within `ends`.
    """
    if has_range:
        x = x[(x >= ends[0]) & (x <= ends[1])]
    width = ESTIMATORS[rule](x, ends) if x.size else 0
    if not width:
        return 1
    return int(numpy.ceil(distance(*ends) / (max(width, 1) if is_integer(x.dtype) else width)))


def _bins(x: ndarray, bins: Any, range: Range | None, is_weighted: bool) -> _AxisBins:
    """Return the bins of `histogram`, where `bins` is a rule's name, some edges or a count."""
    if isinstance(bins, str):
        if bins not in ESTIMATORS:
            raise ValueError(f"{bins!r} is not a valid estimator for `bins`")
        if is_weighted:
            raise TypeError(
                "Automated estimation of the number of bins is not supported for weighted data"
            )
        ends = _outer_edges(x, range)
        count = _estimated_count(x, bins, ends, range is not None)
    elif shapes.ndim(bins):
        return _listed_bins(bins, x, "bins")
    else:
        try:
            count = operator.index(bins)
        except TypeError:
            raise TypeError("`bins` must be an integer, a string, or an array") from None
        if count < 1:
            raise ValueError("`bins` must be positive, when an integer")
        ends = _outer_edges(x, range)
    edges = numpy.linspace(*ends, count + 1, dtype=edge_dtype(x, ends))
    if numpy.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return _AxisBins(_upload_edges(edges, x, range), ends, _even_spacing(edges))


def _flat_sample(
    a: ArrayLike, bins: object, weights: ArrayLike | None
) -> tuple[ndarray, ndarray | None]:
    """Return the sample and its weights, if it has any, as vectors on the device."""
    stream = stream_among([a, weights, bins])
    x = to_device(a, None, stream)
    if x.dtype == BOOL:
        warn("Converting input from bool to uint8 for compatibility.", RuntimeWarning)
        x = x.astype(UINT8)
    if weights is not None:
        weights = to_device(weights, None, stream)
        if weights.shape != x.shape:
            raise ValueError("weights should have the same shape as a.")
        weights = weights.reshape(-1)
    return x.reshape(-1), weights


def _totals(
    columns: list[ndarray], axes: list[_AxisBins], weights: ndarray | None, dtype: DType
) -> ndarray:
    """Return the count or the total weight in each bin, given each axis's coordinates and bins.

    Points outside the grid are counted in one extra bin, which is then dropped.
    """
    shape = tuple(bins.size for bins in axes)
    size = math.prod(shape)
    if not size:
        return wrap(fill(shape, 0, dtype, stream_for(columns)))
    stream_for(columns).check_size(_layouts.dense(shape, dtype))
    numbers, is_inside = axes[0].locate(columns[0])
    for x, bins in zip(columns[1:], axes[1:]):
        own, fits = bins.locate(x)
        numbers, is_inside = numbers * bins.size + own, is_inside & fits
    totals = tally(searching.where(is_inside, numbers, size), size + 1, weights, dtype)
    return totals[:size].reshape(shape).copy()


@implements(numpy.histogram_bin_edges, creates=True)
def histogram_bin_edges(
    a: ArrayLike, bins: Bins = 10, range: Range | None = None, weights: ArrayLike | None = None
) -> ndarray:
    """Return the edges of the bins that `histogram` would use.

    Without a `range` or explicit edges, the call waits for the device to find the smallest and
    largest values, so it cannot be made inside `jit` or `vmap`. It also waits if `range` or the
    edges are on the device, or if `bins` names a rule.
    """
    x, weights = _flat_sample(a, bins, weights)
    return _bins(x, bins, range, weights is not None).edges


@implements(numpy.histogram, creates=True)
def histogram(
    a: ArrayLike,
    bins: Bins = 10,
    range: Range | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[ndarray, ndarray]:
    """Return how many values fall in each bin, and the bins' edges.

    Weights are added in another order than in NumPy, so the last bits may differ.

    Without a `range` or explicit edges, the call waits for the device to find the smallest and
    largest values, so it cannot be made inside `jit` or `vmap`. It also waits if `range` or the
    edges are on the device, or if `bins` names a rule.
    """
    x, weights = _flat_sample(a, bins, weights)
    axis = _bins(x, bins, range, weights is not None)
    found = _totals([x], [axis], weights, INT64 if weights is None else weights.dtype)
    if density:
        found = found / differences.diff(axis.edges).astype(FLOAT64) / found.sum()
    return found, axis.edges


def _grid_axis_bins(x: ndarray, bins: Any, range: Range | None, name: str) -> _AxisBins:
    """Return the bins along one axis of `histogramdd`, where `bins` is some edges or a count."""
    if shapes.ndim(bins):
        if not len(bins):
            raise IndexError(f"`{name}` has no edges")
        return _listed_bins(bins, x, name)
    if bins < 1:
        raise ValueError(f"`{name}` must be positive, when an integer")
    edges = numpy.linspace(*_outer_edges(x, range), operator.index(bins) + 1)
    return _AxisBins(_upload_edges(edges, x, range), None, _even_spacing(edges))


def _columns(sample: ArrayLike, weights: ArrayLike | None) -> list[ndarray]:
    """Return the sample of `histogramdd` as a vector of coordinates for each axis.

    A matrix has one point in each row, but a list has one axis's coordinates in each item.
    """
    x = to_device(sample, None, stream_among([sample, weights]))
    x = x.T if len(getattr(sample, "shape", ())) == 2 else shapes.atleast_2d(x)
    if x.ndim != 2 or not len(x):
        raise ValueError("the sample must be a matrix, or a sequence of coordinates")
    return list(x)


@implements(numpy.histogramdd, creates=True)
def histogramdd(
    sample: ArrayLike,
    bins: GridBins = 10,
    range: GridRange | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[ndarray, list[ndarray]]:
    """Return how many points fall in each bin of a grid, and a list of each axis's edges.

    Weights are added in another order than in NumPy, so the last bits may differ.

    Without a `range` or explicit edges, the call waits for the device to find the smallest and
    largest values, so it cannot be made inside `jit` or `vmap`. It also waits if `range` or the
    edges are on the device.
    """
    columns = _columns(sample, weights)
    bins = bins if numpy.iterable(bins) else [bins] * len(columns)
    range = [None] * len(columns) if range is None else range
    if len(bins) != len(columns):
        raise ValueError("The dimension of bins must be equal to the dimension of the sample x.")
    if len(range) != len(columns):
        raise ValueError("range argument must have one entry per dimension")
    axes = [_grid_axis_bins(x, bins[i], range[i], f"bins[{i}]") for i, x in enumerate(columns)]
    if weights is not None:
        weights = to_device(weights, None, stream_for(columns))
        require_vector(weights)
        require_cast(weights.dtype, FLOAT64, "safe")
        if weights.shape != columns[0].shape:
            raise ValueError("The weights and list don't have the same length.")
    found = _totals(columns, axes, weights, FLOAT64)
    if density:
        total = found.sum()
        for axis, (edges, *_) in enumerate(axes):
            found = found / differences.diff(edges)[:, *[None] * (len(axes) - 1 - axis)]
        found = found / total
    return found, [x[...] if x is given else x for (x, *_), given in zip(axes, bins)]


@implements(numpy.histogram2d, creates=True)
def histogram2d(
    x: Arrays,
    y: Arrays,
    bins: GridBins = 10,
    range: GridRange | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[ndarray, ndarray, ndarray]:
    """Return how many points (x, y) fall in each bin of a grid, and the edges along x and y.

    Weights are added in another order than in NumPy, so the last bits may differ.

    Without a `range` or explicit edges, the call waits for the device to find the smallest and
    largest values, so it cannot be made inside `jit` or `vmap`. It also waits if `range` or the
    edges are on the device.
    """
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    grid: Any = bins
    if numpy.iterable(bins) and len(grid) not in (1, 2):  # one list of edges serves both axes
        grid = [bins, bins]
    sample = to_device([x, y], None, stream_among([x, y, weights]))
    if sample.ndim != 2:
        raise ValueError("x and y must have one dimension")
    found, (x_edges, y_edges) = histogramdd(shapes.transpose(sample), grid, range, density, weights)
    return found, x_edges, y_edges
