"""Choosing and shuffling. Only positions are drawn, so an array's elements stay on the device."""

import itertools
import math
import operator
from typing import Any, SupportsIndex

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray import _orders
from wgarray._array import core, indexing
from wgarray._array.convert import to_device
from wgarray._array.core import Array, require_writeable
from wgarray._array.ndarray import ndarray
from wgarray._codegen.step import ceil_div
from wgarray._core.node import IndexFacts
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, INT64, UINT32, UINT64, is_float, is_integer
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_shape, require_cast
from wgarray._numpy.sorting.sort import as_indices
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MathValue, copy
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan
from wgarray._primitives.search import insertion_points
from wgarray._primitives.sort import reordered, sorting_order
from wgarray._random import host
from wgarray._random.arguments import (
    Size,
    as_array,
    finish,
    leave_scalars_to_host,
    provided,
    require,
)
from wgarray._random.sources import DeviceSource, VariateSource
from wgarray._types import ArrayLike

# A sample without replacement that is this many times smaller than its population is drawn with
# replacement and half as many again, and this many more. Each draw is a repeat with a chance below
# 1 / SPARSE_RATIO, so by Chernoff's bound, too few are distinct with a chance below 2 ** -128.
SPARSE_RATIO = 8
SPARE_DRAWS = 64


def _count(x: Any) -> int | None:
    """Return the value of a host or device integer scalar, or None for anything else."""
    is_scalar = core.is_scalar(x) if isinstance(x, Array) else isinstance(x, int | numpy.generic)
    return int(x) if is_scalar and (isinstance(x, int) or is_integer(x.dtype)) else None


def _elements(source: VariateSource, x: object) -> ndarray:
    """Convert `x` to a device array with an axis and elements, or else leave it to the host."""
    require(isinstance(x, Array | list | tuple | range) or type(x) is numpy.ndarray)
    x = as_array(x, "biufc")
    require(x.ndim > 0 and x.size > 0)
    return to_device(x, None, source.stream)


def _weights(source: VariateSource, p: Any, population: int, needed: int) -> MathValue:
    """Check probabilities, of which `needed` must be positive, and return them as float64."""
    p = as_array(p, "biuf")
    require(p.shape == (population,))
    precision = numpy.finfo(p.dtype if is_float(p.dtype) else FLOAT64).eps
    p = p.astype(FLOAT64, copy=False)
    sums_to_one = abs(p.sum() - 1) <= math.sqrt(precision)
    p = provided(sums_to_one & (p >= 0).all() & ((p > 0).sum() >= needed), p)
    return MathValue.of(to_device(p, None, source.stream))


def _first_distinct(source: DeviceSource, population: int, count: int) -> Value:
    """Draw a few positions without replacement, in a time that does not follow the population."""
    total = count + ceil_div(count, 2) + SPARE_DRAWS
    drawn = source.integers((total,), 0, population, UINT32 if population < 2**32 else UINT64)
    turns = sorting_order(drawn, 0, bound=population)
    rising = MathValue.of(reordered(drawn, turns, 0))
    later, earlier = (views.section(rising, 0, part) for part in (slice(1, None), slice(-1)))
    is_repeat = table.equal(MathValue.of(later), earlier)
    # The sort is stable, so this sends all but the first of equal draws to the back.
    rest = MathValue.of(views.section(turns, 0, slice(1, None)))
    assign(rest, table.where(is_repeat, total, rest))
    firsts = views.section(sorting_order(turns, 0, bound=total + 1), 0, slice(count))
    return reordered(rising, firsts, 0)


def _positions(
    source: DeviceSource, population: int, shape: Shape, replace: bool, p: ArrayLike | None
) -> Value:
    """Draw positions in `range(population)` on the device, with the probabilities `p` if given."""
    count = math.prod(shape)
    require(count > 0 and 0 < population < 2**63 and (replace or count <= population))
    weights = None if p is None else _weights(source, p, population, 1 if replace else count)
    if replace and weights is None:
        found = source.integers(shape, 0, population, INT64)
        found._storage.node.facts = IndexFacts(0, population - 1, False)
        return found
    if weights is None and population >= SPARSE_RATIO * (count + SPARE_DRAWS):
        order = _first_distinct(source, population, count)
    elif weights is None:
        order = source.order((population,))
    elif replace:
        totals = scan(SUM, weights, 0)
        targets = source.unit(shape) * views.restride(totals, (), (), population - 1)
        edges = views.section(totals, 0, slice(-1))
        return as_indices(insertion_points(edges, targets, right=True), population - 1)
    else:  # sorting exponential variates over their weights orders them as successive draws would
        order = sorting_order(source.exponential((population,)) / table.absolute(weights), 0)
    chosen = views.reshape(views.section(order, 0, slice(count)), shape)
    return as_indices(chosen, population - 1, distinct=True)


def items_at(items: ndarray, positions: ArrayLike, axis: int) -> ndarray:
    """Return the items that a choice has drawn along a non-negative axis, in C order."""
    found = indexing.get(items, (slice(None),) * axis + (positions,))
    return found if found._layout.contiguous else core.wrap(copy(found))


def choice(
    source: VariateSource,
    a: ArrayLike,
    size: Size = None,
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
    shuffle: bool = True,
) -> ndarray:
    if not isinstance(a, Array) and not isinstance(p, Array):
        leave_scalars_to_host(size)
    shape = () if size is None else as_shape(size)
    population, items = _count(a), None
    if population is None:
        items = _elements(source, a)
        axis = normalize_axis_index(axis, items.ndim)
        population = items.shape[axis]
    found: Any  # on the device, or on the host until it has indexed `items`
    if isinstance(source, DeviceSource):
        found = core.wrap(_positions(source, population, shape, bool(replace), p))
    else:
        require(items is not None)
        options = {} if shuffle else {"shuffle": False}  # RandomState has no such argument
        method, weights = source.generator.choice, host.stand_in(p)
        found = numpy.asarray(host.draw(method, population, size, replace, weights, **options))
    return finish(found if items is None else items_at(items, found, axis), size)


def _shuffled(source: VariateSource, x: Value, axis: SupportsIndex) -> Value:
    """Return a copy of `x` with its slices along an axis in a random order."""
    axis = normalize_axis_index(operator.index(axis), x.ndim)
    order = source.order((x.shape[axis],))
    others = [place for place in range(x.ndim) if place != axis]
    return reordered(x, views.broadcast(views.unsqueeze(order, others), x.shape), axis)


def shuffle(source: VariateSource, x: Any, axis: int = 0) -> None:
    require(isinstance(x, Array) and x.ndim > 0 and x.size > 0)
    require_writeable(x, "array")
    assign(x, _shuffled(source, x, axis))


def permutation(source: VariateSource, x: ArrayLike, axis: int = 0) -> ndarray:
    count = _count(x)
    if count is None:
        items = _elements(source, x)
        found = _shuffled(source, items, axis)
        return core.wrap(views.copy_in_order(found, _orders.along(items._layout, axis)))
    require(count > 0)
    return core.wrap(as_indices(source.order((count,)), count - 1, distinct=True))


def _is_column_major(x: Value) -> bool:
    steps = [abs(stride) for size, stride in zip(x.shape, x._layout.strides) if size > 1]
    return all(a < b for a, b in itertools.pairwise(steps))


def permuted(source: VariateSource, x: Any, *, axis: int | None = None, out: Any = None) -> ndarray:
    require(out is None or (isinstance(out, Array) and not core.is_scalar(out)))
    x = _elements(source, x)
    if out is not None:
        require(out.flags.writeable and out.shape == x.shape)
        require_cast(x.dtype, out.dtype, "safe")
    if axis is None:
        backwards = _is_column_major(x) if out is None else out.flags.fnc
        axes = range(x.ndim)[:: -1 if backwards else 1]  # NumPy shuffles in memory order
        walked = views.permute(x, axes)
        flat = _shuffled(source, views.reshape(walked, (x.size,)), 0)
        found = views.permute(views.reshape(flat, walked.shape), axes)
    else:
        axis = normalize_axis_index(operator.index(axis), x.ndim)
        found = reordered(x, source.order(x.shape, axis), axis)
    if out is None:
        return core.wrap(views.copy_in_order(found, _orders.like(x._layout, "K")))
    assign(out, found)
    return out
