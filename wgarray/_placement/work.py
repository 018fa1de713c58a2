"""Estimates of the work of a call, in elements, for calls whose operands do not show it.

Each estimate takes the arguments of its NumPy function, under the same names. They have not been
checked. An estimate that fails has met bad ones, and the call then counts as small, so that NumPy
raises its own error.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol, SupportsFloat

import numpy

from wgarray._core.policy import policy
from wgarray._dtypes import is_bool, is_inexact
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._types import ArrayLike, HostArray

PRODUCTS_PER_ELEMENT = 32  # BLAS does this many multiply-adds in the time of one elementwise step
PLAIN_PRODUCTS_PER_ELEMENT = 2  # and NumPy's own loops this many
FOLDS_PER_ELEMENT = 128  # for `reduceat`, whose overlapping slices cost the device many dispatches
ROW_SORT_WEIGHT = 8
STACK_WEIGHT = 4
FILL_WEIGHT = 8  # a new array of one value costs the device nothing, so few are made at the call

_SHAPELESS = frozenset({bool, int, float, complex, str, type(None)})


class Shaped(Protocol):
    """An array of wgarray's or of NumPy's."""

    @property
    def shape(self) -> Shape: ...


def shape_of(x: object) -> Shape:
    """Return the shape of an array, or that of nested sequences as their first items show it."""
    if type(x) in _SHAPELESS:
        return ()
    if hasattr(x, "shape"):
        return tuple(x.shape)
    if isinstance(x, tuple | list | Sequence):
        return (len(x), *(shape_of(x[0]) if len(x) else ()))
    return ()


def size_of(x: object) -> int:
    return x.size if type(x) is numpy.ndarray else math.prod(shape_of(x))


def count_of(shape: Any) -> int:
    """Return the number of elements that a shape or a length asks for."""
    if type(shape) is int:
        return shape
    is_shape = isinstance(shape, tuple) or shape_of(shape)
    return math.prod(map(operator.index, shape)) if is_shape else operator.index(shape)


@lru_cache(CACHE_SIZE)
def broadcast_size(*shapes: Shape) -> int:
    """Return the size to which shapes broadcast, or if they do not, the largest of their sizes."""
    try:
        return math.prod(numpy.broadcast_shapes(*shapes))
    except (ValueError, RuntimeError):
        return max(map(math.prod, shapes))


def _without(x: object, axis: int) -> Shape:
    """Return the shape of an array but for one axis."""
    shape = list(shape_of(x))
    del shape[axis]
    return tuple(shape)


def _line_count(a: object, axis: int | None) -> int:
    """Return the number of lines that run along an axis. A flattened array is one line."""
    return 1 if axis is None else math.prod(_without(a, axis))


# Indexing. These and the estimates of views see wgarray's arrays, and so must read no elements.


def is_mask(item: object) -> bool:
    return hasattr(item, "dtype") and is_bool(item.dtype)


def has_mask(key: object) -> bool:
    for item in key if isinstance(key, tuple) else (key,):
        if type(item) is not slice and type(item) is not int and is_mask(item):
            return True
    return False


def indexed(a: Shaped, key: object, *values: object) -> int:
    """Estimate `a[key]` from shapes alone. A mask counts as if it were true throughout."""
    items = [x for x in (key if isinstance(key, tuple) else (key,)) if x is not None]
    widths = [0 if x is ... else len(shape_of(x)) if is_mask(x) else 1 for x in items]
    sizes, count, picks = list(a.shape), 1, []
    for item, width in zip(items, widths):
        width = len(a.shape) - sum(widths) if item is ... else width
        used, sizes = sizes[:width], sizes[width:]
        if type(item) is slice:
            count *= len(range(*item.indices(used[0])))
        elif item is ... or is_mask(item):
            count *= math.prod(used)
        elif shape := shape_of(item):
            picks.append(shape)
    return max(count * math.prod(sizes) * broadcast_size((), *picks), 0, *map(size_of, values))


def taken(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, *_: object, **__: object
) -> int:
    return size_of(indices) * _line_count(a, axis)


def taken_along(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> int:
    """Estimate `take_along_axis`, whose indices broadcast against the other axes."""
    if axis is None:
        return size_of(indices)
    return broadcast_size(_without(arr, axis), _without(indices, axis)) * shape_of(indices)[axis]


def put_along(arr: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: int | None) -> int:
    return taken_along(arr, indices, axis)


def put(a: ArrayLike, ind: ArrayLike, v: ArrayLike, mode: object = None) -> int:
    return max(size_of(ind), size_of(v))


def searched(a: ArrayLike, v: ArrayLike, *_: object, **__: object) -> int:
    """Estimate a binary search, which touches little of the sorted array."""
    return size_of(v)


def interpolated(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: object = None, right: object = None,
    period: object = None,
) -> int:  # fmt: skip
    """Estimate `interp`, which only searches its table unless it has a period."""
    return size_of(x) if period is None else max(size_of(x), size_of(xp))


def trace(
    a: ArrayLike, offset: object = 0, axis1: int = 0, axis2: int = 1, *_: object, **__: object
) -> int:
    shape = shape_of(a)
    return math.prod(shape) // max(1, shape[axis1], shape[axis2])


def matrix_trace(x: ArrayLike, /, **_: object) -> int:
    return trace(x, 0, -2, -1)


def filled_diagonal(a: ArrayLike, val: ArrayLike, wrap: object = False) -> int:
    return max(*shape_of(a), size_of(val))


def chosen(a: ArrayLike, choices: Sequence[ArrayLike], *_: object, **__: object) -> int:
    """Estimate `choose`, in which the items of a sequence broadcast."""
    return broadcast_size(shape_of(a), *map(shape_of, choices))


def selected(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> int:
    return chosen(default, [*condlist, *choicelist])


def ravelled(multi_index: Sequence[ArrayLike], *_: object, **__: object) -> int:
    return chosen(0, multi_index)


# Views and new arrays


def viewed(*_: object, **__: object) -> int:
    """Estimate a call that only makes views."""
    return 0


def reshaped(a: HostArray, *args: object, **kwargs: object) -> int:
    """Estimate a call that makes a view of a contiguous array, and may copy any other."""
    is_view = not kwargs and len(args) <= 1 and not any(type(x) is str for x in args)
    return 0 if is_view and a.flags.c_contiguous else a.size


def filled(shape: object, *_: object, **__: object) -> float:
    """Estimate a new array of one value.

    The device code lets its first use decide its side. So it gets all but the smallest, on any
    kind of device, and the adapters need not be listed.
    """
    count = count_of(shape)
    return count if FILL_WEIGHT * count <= policy.limit else math.inf


def filled_like(a: ArrayLike, *args: object, shape: object = None, **_: object) -> float:
    shape = args[3] if args[3:] else shape
    return filled(size_of(a) if shape is None else shape)


def full(shape: object, fill_value: ArrayLike, *_: object, **__: object) -> float:
    """Estimate `full`, which is an ordinary copy if its value is an array."""
    return count_of(shape) if isinstance(fill_value, numpy.ndarray | list) else filled(shape)


def full_like(
    a: ArrayLike, fill_value: ArrayLike, *args: object, shape: object = None, **_: object
) -> float:
    shape = args[3] if args[3:] else shape
    return full(size_of(a) if shape is None else shape, fill_value)


def window(M: SupportsFloat, *_: object, **__: object) -> float:
    return float(M)


def frequencies(n: int, *_: object, **__: object) -> int:
    return n


def matrix(N: int, M: int | None = None, *_: object, **__: object) -> int:
    """Estimate a new matrix, which is square by default."""
    return count_of((N, N if M is None else M))


def identity(n: int, *_: object, **__: object) -> int:
    return matrix(n)


def triangle(n: int, k: object = 0, m: int | None = None) -> int:
    """Estimate the indices of a triangle, which NumPy finds from a whole mask."""
    return matrix(n, m)


def stepped(
    start: SupportsFloat = 0, stop: SupportsFloat | None = None, step: SupportsFloat | None = None,
    *_: object, **__: object,
) -> float:  # fmt: skip
    """Estimate `arange`."""
    span = float(start) if stop is None else float(stop) - float(start)
    return span / float(step or 1)


def spaced(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: object = True, base: object = None,
    *_: object, **__: object,
) -> int:  # fmt: skip
    """Estimate `linspace` and its kin, whose ends broadcast."""
    return count_of(num) * broadcast_size(shape_of(start), shape_of(stop), shape_of(base))


def mesh(*xi: ArrayLike, sparse: bool = False, **_: object) -> int:
    return 0 if sparse else math.prod(map(size_of, xi))


def outer(a: ArrayLike, b: ArrayLike, *_: object, **__: object) -> int:
    return size_of(a) * size_of(b)


def grid(dimensions: Sequence[int], dtype: object = None, sparse: bool = False) -> int:
    """Estimate `indices`."""
    return max(dimensions) if sparse else len(dimensions) * count_of(dimensions)


def square(v: ArrayLike, k: int = 0) -> int:
    """Estimate the square matrix that has the elements of `v` on diagonal `k`."""
    return matrix(size_of(v) + abs(operator.index(k)))


def diag(v: ArrayLike, k: int = 0) -> int:
    return square(v, k) if len(shape_of(v)) == 1 else 0


def triangular(m: ArrayLike, k: object = 0) -> int:
    """Estimate `tril` or `triu`, which broadcast a vector to a square."""
    return diag(m)


def vander(x: ArrayLike, N: int | None = None, *_: object, **__: object) -> int:
    return matrix(size_of(x), N)


def tiled(A: ArrayLike, reps: object) -> int:
    return size_of(A) * count_of(reps)


def repeated(a: ArrayLike, repeats: ArrayLike, axis: object = None) -> float:
    if type(repeats) is int:
        return size_of(a) * repeats
    counts = numpy.asarray(repeats)
    return size_of(a) * float(counts.sum(dtype=float)) / max(1, counts.size)


def resized(a: ArrayLike, new_shape: object) -> int:
    return count_of(new_shape)


def padded(
    array: ArrayLike, pad_width: ArrayLike | Mapping[int, ArrayLike], *_: object, **__: object
) -> int:
    shape = list(shape_of(array))
    if type(pad_width) is int:
        return math.prod([size + 2 * pad_width for size in shape])
    widths = numpy.zeros((len(shape), 2), int)
    for axis, pair in pad_width.items() if isinstance(pad_width, Mapping) else [(..., pad_width)]:
        widths[axis] = pair
    return math.prod([size + sum(pair) for size, pair in zip(shape, widths.tolist())])


def inserted(arr: ArrayLike, obj: object, values: ArrayLike, axis: int | None = None) -> int:
    """Estimate `insert`, which broadcasts each new slice along the other axes."""
    given = shape_of(values)
    count = given[0] if given and len(given) == len(shape_of(arr)) else 1
    return (size_of(obj) if size_of(obj) > 1 else count) * _line_count(arr, axis)


def unpacked(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, *_: object, **__: object
) -> int:
    return max(8 * size_of(a), _line_count(a, axis) * (count or 0))


# Statistics


def counted(x: ArrayLike, /, weights: object = None, minlength: int = 0) -> int:
    """Estimate `bincount`, whose length depends on the largest value."""
    return max(minlength, int(numpy.asarray(x).max(initial=0)))


def _bin_count(bins: object) -> int:
    """Return the number of bins along one axis, from a number, their edges or a rule's name."""
    return 1 if isinstance(bins, str) else size_of(bins) if shape_of(bins) else count_of(bins)


def binned(a: ArrayLike, bins: object = 10, *_: object, **__: object) -> int:
    return _bin_count(bins)


def binned_jointly(sample: ArrayLike, bins: Any = 10, *_: object, **__: object) -> int:
    """Estimate `histogramdd`, whose sample has a column, or else an item, for each axis."""
    if shape_of(bins):
        return math.prod(map(_bin_count, bins))
    shape = shape_of(sample)
    return _bin_count(bins) ** (shape[isinstance(sample, numpy.ndarray)] if shape[1:] else 1)


def binned_in_pairs(x: ArrayLike, y: ArrayLike, bins: object = 10, *_: object, **__: object) -> int:
    return binned_jointly(x, bins) if shape_of(bins)[:1] == (2,) else _bin_count(bins) ** 2


def quantiles(
    a: ArrayLike, q: ArrayLike, axis: int | Sequence[int] | None = None, *_: object, **__: object
) -> int:
    """Estimate the size of the result, which has each quantile of each slice."""
    if axis is None:
        return size_of(q)
    lengths = [shape_of(a)[n] for n in (axis if isinstance(axis, Sequence) else [axis])]
    return size_of(q) * size_of(a) // max(1, math.prod(lengths))


def covariance(
    m: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *_: object, **__: object
) -> float:
    shapes = [shape_of(x) for x in (m, y) if x is not None]
    variables = sum(shape[0 if rowvar else 1] if shape[1:] else 1 for shape in shapes)
    return max(variables**2, variables * size_of(m) / PRODUCTS_PER_ELEMENT)


def correlation(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, **_: object
) -> float:
    return covariance(x, y, rowvar)


def unique(ar: ArrayLike, *args: object, axis: object = None, **_: object) -> int:
    """Estimate `unique`. With an axis NumPy sorts records, which is slow."""
    axis = args[3] if args[3:] else axis
    return size_of(ar) * (1 if axis is None else ROW_SORT_WEIGHT)


# Fourier transforms, which pad their input to the lengths that are asked for


def transformed(
    a: ArrayLike, n: int | None = None, axis: int = -1, *_: object, **__: object
) -> int:
    return 0 if n is None else _line_count(a, axis) * count_of(n)


def transformed_jointly(
    a: ArrayLike, s: Sequence[int] | None = None, axes: Sequence[int] | None = None,
    *_: object, **__: object,
) -> int:  # fmt: skip
    if s is None:
        return 0
    shape = list(shape_of(a))
    for axis, size in zip(range(-len(s), 0) if axes is None else axes, s):
        shape[axis] = max(shape[axis], size or 0)
    return count_of(shape)


# Products and factorisations


def _products(count: float, *operands: object) -> float:
    """Return the work of some multiply-adds, which BLAS does if an operand is floating-point."""
    for x in operands:
        if hasattr(x, "dtype") and is_inexact(x.dtype) and x.dtype.itemsize > 2:
            return count / PRODUCTS_PER_ELEMENT
    return count / PLAIN_PRODUCTS_PER_ELEMENT


def matmul(a: ArrayLike, b: ArrayLike, /, *_: object, **__: object) -> float:
    left, right = shape_of(a), shape_of(b)
    rows, columns = math.prod(left[-2:-1]), right[-1] if right[1:] else 1
    results = broadcast_size(left[:-2], right[:-2]) * rows * columns
    return max(results, _products(results * left[-1], a, b))


def matrix_power(a: ArrayLike, n: object) -> float:
    """Estimate one of the products. More of them cost more on both sides."""
    return matmul(a, a)


def matvec(a: ArrayLike, b: ArrayLike, /, *_: object, **__: object) -> int:
    return broadcast_size(shape_of(a), (*shape_of(b)[:-1], 1, 1))


def vecmat(a: ArrayLike, b: ArrayLike, /, *_: object, **__: object) -> int:
    return matvec(b, a)


def crossed(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: object = -1,
    axis: int | None = None,
) -> int:  # fmt: skip
    """Estimate `cross`, whose operands broadcast once the axes of their vectors are set aside."""
    axisa, axisb = (axisa, axisb) if axis is None else (axis, axis)
    return 3 * broadcast_size(_without(a, axisa), _without(b, axisb))


def _contracted(a: ArrayLike, b: ArrayLike, summed: int) -> float:
    """Estimate a product in which each result is a sum of `summed` terms."""
    count = size_of(a) * size_of(b) / max(1, summed)
    return max(count / max(1, summed), _products(count, a, b))


def dot(a: ArrayLike, b: ArrayLike, *_: object, **__: object) -> float:
    left = shape_of(a)
    return _contracted(a, b, left[-1] if left and shape_of(b) else 1)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> float:
    summed = numpy.ravel(axes[0]).tolist() if shape_of(axes) else range(-axes, 0)
    return _contracted(a, b, math.prod(shape_of(a)[axis] for axis in summed))


def chained(arrays: Sequence[ArrayLike], **_: object) -> float:
    """Estimate `multi_dot`, by its result and by the largest product that it might need."""
    widest = max(size for x in arrays for size in shape_of(x))
    results = math.prod(shape_of(arrays[0])[:-1]) * math.prod(shape_of(arrays[-1])[1:])
    return max(results, _products(widest * max(map(size_of, arrays)), *arrays))


def einsum(*operands: Any, **_: object) -> float:
    """Estimate a contraction that is done in one pass over all its labels, as NumPy's is."""
    if isinstance(operands[0], str):
        terms = operands[0].partition("->")[0].replace(" ", "").replace("...", ".").split(",")
        pairs = [(x, [... if c == "." else c for c in t]) for x, t in zip(operands[1:], terms)]
    else:
        pairs = list(zip(operands[::2], operands[1::2]))
    sizes: dict[object, int] = {}
    batches = []
    for x, labels in pairs:
        shape, labels = shape_of(x), list(labels)
        if ... in labels:
            start = labels.index(...)
            stop = start + len(shape) - len(labels) + 1
            batches.append(shape[start:stop])
            shape, labels = shape[:start] + shape[stop:], labels[:start] + labels[start + 1 :]
        for label, size in zip(labels, shape):
            sizes[label] = max(size, sizes.get(label, 0))
    return math.prod(sizes.values()) * broadcast_size((), *batches) / PLAIN_PRODUCTS_PER_ELEMENT


def convolved(a: ArrayLike, v: ArrayLike, *_: object, **__: object) -> float:
    return outer(a, v) / PRODUCTS_PER_ELEMENT


def polymul(a1: ArrayLike, a2: ArrayLike) -> float:
    return convolved(a1, a2)


def polyval(p: ArrayLike, x: ArrayLike) -> int:
    """Estimate one step of Horner's rule, in which a coefficient broadcasts against `x`."""
    return broadcast_size(shape_of(p)[1:], shape_of(x))


def polyfit(x: ArrayLike, y: ArrayLike, deg: int, *_: object, **__: object) -> int:
    """Estimate the size of the design matrix, or of the coefficients if they are more."""
    return max(size_of(x), _line_count(y, 0)) * (int(deg) + 1)


def stacked(a: ArrayLike, *_: object, **__: object) -> int:
    """Estimate a factorisation. LAPACK takes a stack of matrices one by one."""
    return size_of(a) * (STACK_WEIGHT if len(shape_of(a)) > 2 else 1)


def _with_square_factors(a: ArrayLike) -> int:
    """Return the size of a square factor on the longer side of each matrix."""
    shape = shape_of(a)
    return math.prod(shape[:-2]) * max(shape[-2:]) ** 2


def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: object = False
) -> int:
    return _with_square_factors(a) if full_matrices and compute_uv else 0


def qr(a: ArrayLike, mode: str = "reduced") -> int:
    return _with_square_factors(a) if mode == "complete" else 0


def solve(a: ArrayLike, b: ArrayLike) -> int:
    """Estimate the size of the solutions, whose stacks broadcast."""
    return broadcast_size(shape_of(a)[:-2], shape_of(b)[:-2]) * math.prod(shape_of(b)[-2:])


def lstsq(a: ArrayLike, b: ArrayLike, rcond: object = None) -> int:
    """Estimate the size of the solutions."""
    return _line_count(a, 0) * _line_count(b, 0)


def reduceat(array: ArrayLike, indices: ArrayLike, axis: int = 0, *_: object, **__: object) -> int:
    return size_of(indices) * _line_count(array, axis)


def windows(array: ArrayLike, indices: ArrayLike, axis: int = 0, *_: object, **__: object) -> int:
    """Estimate a `reduceat` whose time on the device does not grow when its slices overlap."""
    least, lines = reduceat(array, indices, axis), _line_count(array, axis)
    if (
        least > policy.limit
        or size_of(indices) * size_of(array) <= FOLDS_PER_ELEMENT * policy.limit
    ):
        return least
    steps = numpy.diff(numpy.asarray(indices, numpy.int64), append=shape_of(array)[axis])
    return max(least, int(steps[steps > 0].sum()) * lines // FOLDS_PER_ELEMENT)


# The estimates that never exceed the product of their operands' sizes.
AT_MOST_ALL_PAIRS = {
    mesh, outer, matmul, matvec, vecmat, crossed, dot, tensordot, einsum, convolved, polymul,
    polyval, solve, lstsq,
}  # fmt: skip
