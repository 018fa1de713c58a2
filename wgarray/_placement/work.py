"""Estimates of the work of a call, in elements, for calls whose operands do not show it.

Each estimate takes the arguments of its NumPy function. One that fails has met bad arguments, and
the call then counts as small, so that NumPy raises its own error.
"""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy

from wgarray._dtypes import is_bool, is_inexact
from wgarray._layouts import CACHE_SIZE, Shape

PRODUCTS_PER_ELEMENT = 32  # BLAS does this many multiply-adds in the time of one elementwise step
PLAIN_PRODUCTS_PER_ELEMENT = 2  # and NumPy's own loops this many
ROW_SORT_WEIGHT = 8
STACK_WEIGHT = 4
FILL_WEIGHT = 8  # a new array of one value costs the device nothing, so few are made at the call


def shape_of(x: Any) -> Shape:
    """Return the shape of an array, or that of nested sequences as their first items show it."""
    if type(x) is int or x is None:
        return ()
    if hasattr(x, "shape"):
        return tuple(x.shape)
    if isinstance(x, tuple | list | Sequence) and not isinstance(x, str):
        return (len(x), *(shape_of(x[0]) if len(x) else ()))
    return ()


def size_of(x: object) -> int:
    return math.prod(shape_of(x))


def count_of(shape: Any) -> int:
    """Return the number of elements that a shape or a length asks for."""
    is_shape = type(shape) is tuple or shape_of(shape)
    return math.prod(map(operator.index, shape)) if is_shape else operator.index(shape)


@lru_cache(CACHE_SIZE)
def broadcast_size(*shapes: Shape) -> int:
    """Return the size to which shapes broadcast, or if they do not, the largest of their sizes."""
    try:
        return math.prod(numpy.broadcast_shapes(*shapes))
    except (ValueError, RuntimeError):
        return max(map(math.prod, shapes))


def _items(key: object) -> tuple[object, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_mask(item: object) -> bool:
    return hasattr(item, "dtype") and is_bool(item.dtype)


def has_mask(key: object) -> bool:
    for item in key if type(key) is tuple else (key,):
        if type(item) is not slice and type(item) is not int and is_mask(item):
            return True
    return False


def indexed(a: Any, key: object, *values: object) -> int:
    """Estimate `a[key]` from shapes alone. A mask counts as if it were true throughout."""
    items = [x for x in _items(key) if x is not None]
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


def taken(a: Any, indices: object, axis: Any = None, *_: object, **__: object) -> int:
    if not getattr(getattr(a, "flags", None), "c_contiguous", True):  # NumPy copies it first
        return max(size_of(a), size_of(indices) * (1 if axis is None else _line_count(a, axis)))
    return size_of(indices) * (1 if axis is None else _line_count(a, axis))


def _line_count(a: object, axis: int) -> int:
    """Return the number of lines that run along an axis."""
    return size_of(a) // max(1, shape_of(a)[axis])


def later_operands(first: object, /, *args: object, **kwargs: object) -> int:
    """Estimate a call that touches its first operand only where the others point."""
    return max(map(size_of, (0, *args, *kwargs.values())))


def diagonal(a: object, *_: object, **__: object) -> int:
    return size_of(a) // max(1, *shape_of(a)[:2])


def viewed(*_: object, **__: object) -> int:
    """Estimate a call that only makes views."""
    return 0


def reshaped(a: Any, *args: object, **kwargs: object) -> int:
    """Estimate a call that makes a view of a contiguous array, and may copy any other."""
    is_view = not kwargs and len(args) <= 1 and not any(type(x) is str for x in args)
    return 0 if is_view and a.flags.c_contiguous else a.size


def filled(shape: object, *_: object, **__: object) -> int:
    return FILL_WEIGHT * count_of(shape)


def filled_like(a: object, *args: object, shape: object = None, **_: object) -> int:
    shape = args[3] if args[3:] else shape
    return FILL_WEIGHT * (size_of(a) if shape is None else count_of(shape))


def full_like(a: object, fill_value: object, *args: object, **kwargs: object) -> int:
    return filled_like(a, *args, **kwargs)


def length(n: object, *_: object, **__: object) -> int:
    return count_of(n)


def matrix(
    n: Any = None, m: Any = None, *_: object, N: Any = None, M: Any = None, **__: Any
) -> int:
    n, m = N if n is None else n, M if m is None else m
    return n * (n if m is None else m)


def identity(n: int, *_: object, **__: object) -> int:
    return n * n


def triangle(n: int, k: object = 0, m: int | None = None) -> int:
    return matrix(n, m)


def stepped(start: Any = 0, stop: Any = None, step: Any = None, *_: object, **__: object) -> float:
    return abs(float(start if stop is None else stop - float(start)) / float(step or 1))


def spaced(start: object, stop: object, num: int = 50, *_: object, **kwargs: object) -> int:
    return num * broadcast_size(shape_of(start), shape_of(stop), shape_of(kwargs.get("base")))


def all_pairs(*operands: object, **_: object) -> int:
    """Estimate a call whose result has an element for each combination of its operands'."""
    return math.prod(map(size_of, operands))


def outer(a: object, b: object, *_: object, **__: object) -> int:
    return all_pairs(a, b)


def grid(dimensions: Sequence[int], *_: object, **__: object) -> int:
    return len(dimensions) * count_of(dimensions)


def square(v: object, *_: object, k: int = 0) -> int:
    side = size_of(v) + abs(operator.index(_[0] if _ else k))  # type: ignore[arg-type]
    return side * side


def diag(v: object, k: int = 0) -> int:
    return square(v, k) if len(shape_of(v)) == 1 else 0


def triangular(m: object, k: int = 0) -> int:
    return square(m) if len(shape_of(m)) == 1 else 0


def vander(x: object, N: int | None = None, *_: object, **__: object) -> int:
    return matrix(size_of(x), N)


def tiled(A: object, reps: object) -> int:
    return size_of(A) * count_of(reps)


def repeated(a: object, repeats: Any, axis: int | None = None) -> float:
    return size_of(a) * (float(numpy.mean(repeats)) if size_of(repeats) else 0)


def resized(a: object, new_shape: object) -> int:
    return count_of(new_shape)


def padded(array: object, pad_width: Any, *_: object, **__: object) -> int:
    shape = shape_of(array)
    widths = numpy.broadcast_to(pad_width, (len(shape), 2)).sum(1).tolist()
    return math.prod(map(operator.add, shape, widths))


def inserted(arr: object, obj: object, values: object, axis: int | None = None) -> int:
    return size_of(obj) * (1 if axis is None else _line_count(arr, axis))


def unpacked(
    a: object, /, axis: object = None, count: int | None = None, *_: Any, **__: Any
) -> int:
    return size_of(a) * max(8, count or 0)


def counted(x: Any, /, weights: object = None, minlength: int = 0) -> int:
    return max(minlength, int(numpy.max(x, initial=0)))


def _bin_count(bins: Any) -> int:
    return 1 if isinstance(bins, str) else len(bins) if shape_of(bins) else operator.index(bins)


def binned(a: object, bins: object = 10, *_: object, **__: object) -> int:
    return _bin_count(bins)


def binned_jointly(sample: Any, bins: Any = 10, *_: object, **__: object) -> int:
    if shape_of(bins):
        return math.prod(map(_bin_count, bins))
    shape = shape_of(sample)
    return _bin_count(bins) ** (shape[isinstance(sample, numpy.ndarray)] if shape[1:] else 1)


def binned_in_pairs(x: object, y: object, bins: Any = 10, *_: object, **__: object) -> int:
    return binned_jointly(x, bins) if shape_of(bins)[:1] == (2,) else _bin_count(bins) ** 2


def quantiles(a: object, q: object, axis: Any = None, *_: object, **__: object) -> int:
    return size_of(q) * (_line_count(a, axis) if isinstance(axis, int) else 1)


def transformed(a: object, n: int | None = None, axis: int = -1, *_: object, **__: object) -> int:
    return _line_count(a, axis) * (n or 0)


def transformed_jointly(a: object, s: Any = None, axes: Any = None, *_: Any, **__: Any) -> int:
    shape = list(shape_of(a))
    for axis, size in zip(range(-len(s), 0) if axes is None else axes, s):
        shape[axis] = max(shape[axis], size)
    return math.prod(shape)


def _products(count: float, *operands: object) -> float:
    """Return the work of some multiply-adds, which BLAS does if an operand is floating-point."""
    for x in operands:
        if hasattr(x, "dtype") and is_inexact(x.dtype) and x.dtype.itemsize > 2:
            return count / PRODUCTS_PER_ELEMENT
    return count / PLAIN_PRODUCTS_PER_ELEMENT


def matmul(a: object, b: object, /, *_: object, **__: object) -> float:
    left, right = shape_of(a), shape_of(b)
    rows, columns = math.prod(left[-2:-1]), right[-1] if right[1:] else 1
    results = broadcast_size(left[:-2], right[:-2]) * rows * columns
    return max(results, _products(results * left[-1], a, b))


def matvec(a: object, b: object, /, *_: object, **__: object) -> int:
    return broadcast_size(shape_of(a), (*shape_of(b)[:-1], 1, 1))


def vecmat(a: object, b: object, /, *_: object, **__: object) -> int:
    return matvec(b, a)


def _contracted(a: object, b: object, summed: int) -> float:
    count = size_of(a) * size_of(b) / max(1, summed)
    return max(count / max(1, summed), _products(count, a, b))


def dot(a: object, b: object, *_: object, **__: object) -> float:
    return _contracted(a, b, shape_of(a)[-1] if shape_of(a) and shape_of(b) else 1)


def tensordot(a: object, b: object, axes: Any = 2) -> float:
    summed = numpy.ravel(axes[0]).tolist() if shape_of(axes) else range(-axes, 0)
    return _contracted(a, b, math.prod(shape_of(a)[axis] for axis in summed))


def chained(arrays: Sequence[object], **_: object) -> float:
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


def convolved(a: object, v: object, *_: object, **__: object) -> float:
    return all_pairs(a, v) / PRODUCTS_PER_ELEMENT


def covariance(m: object, y: object = None, rowvar: bool = True, *_: Any, **__: Any) -> float:
    shapes = [shape_of(x) for x in (m, y) if x is not None]
    variables = sum(shape[0 if rowvar else 1] if shape[1:] else 1 for shape in shapes)
    return max(variables**2, variables * size_of(m) / PRODUCTS_PER_ELEMENT)


def correlation(x: object, y: object = None, rowvar: bool = True, **_: object) -> float:
    return covariance(x, y, rowvar)


def unique(ar: object, *args: object, axis: object = None, **_: object) -> int:
    return size_of(ar) * (1 if axis is None and len(args) < 4 else ROW_SORT_WEIGHT)


def stacked(a: object, /, *_: object, **__: object) -> int:
    """Estimate a factorisation. LAPACK takes a stack of matrices one by one."""
    return size_of(a) * (STACK_WEIGHT if len(shape_of(a)) > 2 else 1)


def _with_square_factors(a: object) -> int:
    shape = shape_of(a)
    return math.prod(shape[:-2]) * max(shape[-2:]) ** 2


def svd(a: object, full_matrices: bool = True, compute_uv: bool = True, *_: Any, **__: Any) -> int:
    return _with_square_factors(a) if full_matrices and compute_uv else 0


def qr(a: object, mode: str = "reduced") -> int:
    return _with_square_factors(a) if mode == "complete" else 0


def solve(a: object, b: object) -> int:
    return broadcast_size(shape_of(a)[:-2], shape_of(b)[:-2]) * math.prod(shape_of(b)[-2:])


def polyfit(x: object, y: object, deg: int, *_: object, **__: object) -> int:
    return size_of(x) * (deg + 1)


def reduceat(array: object, indices: object, axis: int = 0, *_: object, **__: object) -> int:
    return size_of(indices) * _line_count(array, axis)


AT_MOST_ALL_PAIRS = {
    all_pairs,
    outer,
    matmul,
    matvec,
    vecmat,
    dot,
    tensordot,
    einsum,
    convolved,
    solve,
}
