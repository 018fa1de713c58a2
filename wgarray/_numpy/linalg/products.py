"""Matrix and vector products, and `matrix_power`. `einsum` has a module of its own."""

from __future__ import annotations

import math
import operator
import typing
from collections.abc import Sequence
from functools import lru_cache
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy

from wgarray import _layouts
from wgarray._array.convert import all_to_device, as_dtype, device_dtype, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import DType
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._names import Function, NonBinding
from wgarray._numpy.arguments.aliases import AnyArray, Arrays
from wgarray._numpy.arguments.common import NOT_GIVEN, deliver, device_output, normalize_axis_tuple
from wgarray._numpy.creation.from_data import copy as ordered_copy
from wgarray._numpy.linalg.matrix_stacks import require_matrices, require_matrix
from wgarray._numpy.linalg.placement import placed_matmul
from wgarray._numpy.linalg.solvers import inv
from wgarray._numpy.manipulation import joining, shapes
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import cast, copy
from wgarray._primitives.linalg import lu
from wgarray._primitives.matmul import is_small_matrix, small_product, vector_product
from wgarray._types import ArrayLike, HostArray, ShapeLike


def _product(a: Value, b: Value) -> Value:
    """Return `a @ b` for vectors or stacks of matrices, of one dtype, whose inner lengths match."""
    is_row, is_column = len(a._layout.shape) == 1, len(b._layout.shape) == 1
    if not is_row and not is_column:
        return placed_matmul(a, b)
    if (found := vector_product(a, b)) is not None:
        return found
    found = placed_matmul(
        views.unsqueeze(a, (0,)) if is_row else a, views.unsqueeze(b, (1,)) if is_column else b
    )
    *batch, m, n = found.shape
    return views.reshape(found, (*batch, *[m] * (not is_row), *[n] * (not is_column)))


def contraction(a: Value, b: Value, count: int, dtype: DType) -> Value:
    """Return the sums of products over the last `count` axes of `a` and the first of `b`.

    The result lies in C order, but its axes may have been merged.
    """
    first = a.ndim - count
    m, k, n = map(math.prod, (a.shape[:first], b.shape[:count], b.shape[count:]))
    if b.dtype == dtype and is_small_matrix(m, k, b):
        return small_product(cast(views.reshape(a, (m, k)), dtype), b, 0, count)
    if a.dtype == dtype and is_small_matrix(n, k, a):
        matrix = views.swap_last(cast(views.reshape(b, (k, n)), dtype))
        return small_product(matrix, a, first, a.ndim)
    return placed_matmul(
        cast(views.reshape(a, (m, k)), dtype), cast(views.reshape(b, (k, n)), dtype)
    )


def _inner_axis(b: Value) -> int:
    """Return the axis of the right operand that a product sums over."""
    return max(b.ndim - 2, 0)


def _require_lengths(name: str, first: int, second: int) -> None:
    """Raise NumPy's ValueError unless the two operands of a product have the same inner length."""
    if first != second:
        raise ValueError(
            f"{name}: Input operand 1 has a mismatch in its core dimension 0 "
            f"(size {second} is different from {first})"
        )


def _checked_product(a: Value, b: Value) -> Value:
    """Return `a @ b` for operands of one dtype, after checking that their inner lengths match."""
    _require_lengths("matmul", a._layout.shape[-1], b._layout.shape[-2:][0])
    return _product(a, b)


def _core_product(original: numpy.ufunc, a: ndarray, b: ndarray) -> Value:
    """Compute one of the four generalised ufuncs, on the last axes of operands of one dtype."""
    if original is numpy.matmul:
        return _checked_product(a, b)
    row, column = original is not numpy.matvec, original is not numpy.vecmat
    a, b = a.conj()[..., None, :] if row else a, b[..., None] if column else b
    _require_lengths(original.__name__, a.shape[-1], b.shape[-2])
    found = placed_matmul(a, b)
    *batch, m, n = found.shape
    return views.reshape(found, (*batch, *[m] * (not row), *[n] * (not column)))


def _core_ranks(original: numpy.ufunc, a: Value, b: Value) -> tuple[int, int]:
    """Return how many core axes a generalised ufunc takes from each operand."""
    if original is numpy.matmul:
        return min(a.ndim, 2), min(b.ndim, 2)
    return 1 + (original is numpy.matvec), 1 + (original is numpy.vecmat)


def _generalised(
    original: numpy.ufunc,
    x1: ArrayLike,
    x2: ArrayLike,
    out: AnyArray | EllipsisType | None,
    options: dict[str, Any],
) -> ndarray:
    """Compute `matmul`, `vecdot`, `matvec` or `vecmat` with any keywords of a generalised ufunc."""
    as_array = out is ...
    out, (a, b) = device_output(None if out is ... else out), all_to_device([x1, x2])
    if options.get("dtype") is not None:
        options["dtype"] = as_dtype(options["dtype"])
    # On operands of one element, NumPy checks the ranks, the dtypes and all the keywords.
    first, second, third = (x if x is None else _stand_in(x) for x in (a, b, out))
    original(first, second, out=third, **options)
    loop = {key: options[key] for key in ("casting", "dtype", "signature") if key in options}
    work = device_dtype(original(first, second, out=..., **loop).dtype)
    ranks, keepdims = _core_ranks(original, a, b), bool(options.get("keepdims"))
    axes = options.get("axes", [options["axis"]] * (2 + keepdims) if "axis" in options else [])
    operands = [to_device(a, work), to_device(b, work)]
    for place, (own, rank) in enumerate(zip(axes, ranks)):
        operands[place] = shapes.moveaxis(operands[place], own, range(-rank, 0))
    found = wrap(_core_product(original, *operands))
    found = found[..., None] if keepdims else found
    last = range(2 - sum(ranks) - keepdims, 0)
    own = axes[2] if len(axes) == 3 else last
    if out is not None:
        target = shapes.moveaxis(out, own, last)
        if any(target.shape[axis] != found.shape[axis] for axis in last):
            raise ValueError(f"{original.__name__}: the output has a mismatch in a core dimension")
        deliver(views.broadcast(found, target.shape), target)
        return out
    found = ordered_copy(shapes.moveaxis(found, last, own), options.get("order"))
    return found if as_array else deliver(found, None)


def _stand_in(x: Value) -> HostArray:
    """Return a host array of one element that has the dtype of `x` and as many axes."""
    return numpy.zeros((1,) * x.ndim, x.dtype)


class _GeneralisedUfunc(NonBinding):
    """A function that stands for one of NumPy's generalised ufuncs.

    It has the attributes that describe that ufunc, and equals it, since `__array_ufunc__` is
    given NumPy's.
    """

    def __getattr__(self, name: str) -> Any:
        if name not in ("signature", "nin", "nout", "nargs", "types", "ntypes", "identity"):
            raise AttributeError(f"the function {self.__name__} has no attribute {name!r}")
        return getattr(getattr(numpy, self.__name__), name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is getattr(numpy, self.__name__)

    def __hash__(self) -> int:
        return hash(getattr(numpy, self.__name__))


def _like_ufunc(function: Function) -> Function:
    return typing.cast(Function, _GeneralisedUfunc(function))


@_like_ufunc
@implements(numpy.matmul, numpy.linalg.matmul)
def matmul(
    x1: ArrayLike, x2: ArrayLike, /, out: AnyArray | EllipsisType | None = None, **options: object
) -> ndarray:
    """Return the matrix product `x1 @ x2`, which broadcasts over all but the last two axes.

    The terms are added in another order than in NumPy, so the last bits may differ. This takes the
    keywords of NumPy's generalised ufunc, but is a plain function and not a ufunc object.
    """
    if isinstance(x1, Array) and isinstance(x2, Array):
        a, b = x1._layout, x2._layout
        is_plain = out is None and not options and a.dtype == b.dtype
        if is_plain and a.shape and b.shape:
            return deliver(_checked_product(x1, x2), None)
    return _generalised(numpy.matmul, x1, x2, out, options)


@_like_ufunc
@implements(numpy.vecdot, numpy.linalg.vecdot)
def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: AnyArray | EllipsisType | None = None,
    *,
    axis: SupportsIndex = NOT_GIVEN,
    **options: object,
) -> ndarray:
    """Return the dot products of the vectors along an axis, with those of `x1` conjugated.

    The terms are added in another order than in NumPy, so the last bits may differ. This takes the
    keywords of NumPy's generalised ufunc, but is a plain function and not a ufunc object.
    """
    if axis is not NOT_GIVEN:
        options["axis"] = axis
    return _generalised(numpy.vecdot, x1, x2, out, options)


@_like_ufunc
@implements(numpy.matvec)
def matvec(
    x1: ArrayLike, x2: ArrayLike, /, out: AnyArray | EllipsisType | None = None, **options: object
) -> ndarray:
    """Return the products of the matrices in `x1` with the vectors in `x2`.

    The terms are added in another order than in NumPy, so the last bits may differ. This takes the
    keywords of NumPy's generalised ufunc, but is a plain function and not a ufunc object.
    """
    return _generalised(numpy.matvec, x1, x2, out, options)


@_like_ufunc
@implements(numpy.vecmat)
def vecmat(
    x1: ArrayLike, x2: ArrayLike, /, out: AnyArray | EllipsisType | None = None, **options: object
) -> ndarray:
    """Return the products of the conjugated vectors in `x1` with the matrices in `x2`.

    The terms are added in another order than in NumPy, so the last bits may differ. This takes the
    keywords of NumPy's generalised ufunc, but is a plain function and not a ufunc object.
    """
    return _generalised(numpy.vecmat, x1, x2, out, options)


@implements(numpy.dot)
def dot(a: ArrayLike, b: ArrayLike, out: AnyArray | None = None) -> ndarray:
    """Return the sums of products over the last axis of `a` and the last but one of `b`.

    If `b` is a vector, its only axis is used. The terms are added in another order than in NumPy,
    so the last bits may differ.
    """
    out, (a, b) = device_output(out), all_to_device([a, b])
    dtype = numpy.promote_types(a.dtype, b.dtype)
    if out is not None and (out.dtype != dtype or not out._layout.contiguous):
        raise ValueError(
            "output array is not acceptable (must have the right datatype and C order)"
        )
    if not a.ndim or not b.ndim:
        return deliver(a * b, out)
    axis, k = _inner_axis(b), a.shape[-1]
    if k != b.shape[axis]:
        raise ValueError(
            f"shapes {_layouts.format_shape(a.shape)} and {_layouts.format_shape(b.shape)} "
            "not aligned: "
            f"{k} (dim {a.ndim - 1}) != {b.shape[axis]} (dim {axis})"
        )
    if b.ndim <= 2:
        return deliver(_product(cast(a, dtype), cast(b, dtype)), out)
    others = b.shape[:axis] + b.shape[axis + 1 :]
    right = views.reshape(cast(shapes.moveaxis(b, axis, 0), dtype), (k, math.prod(others)))
    return deliver(views.reshape(_product(cast(a, dtype), right), a.shape[:-1] + others), out)


@implements(numpy.vdot)
def vdot(a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """Return the dot product of two flattened arrays, with the first conjugated.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    a, b = all_to_device([a, b])
    return dot(a.reshape(-1).conj(), b.reshape(a.size))


@implements(numpy.outer, creates=True)
def outer(a: ArrayLike, b: ArrayLike, out: AnyArray | None = None) -> ndarray:
    """Return the matrix of the products of each element of `a` with each element of `b`."""
    a, b = all_to_device([a, b])
    multiply: numpy.ufunc = numpy.multiply  # it dispatches, though its type promises a host array
    return multiply(a.reshape(a.size, 1), b.reshape(1, b.size), out=out)


@implements(numpy.linalg.outer)
def vector_outer(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """Return the outer product of two vectors. Each operand must have exactly one axis."""
    if (shapes.ndim(x1), shapes.ndim(x2)) != (1, 1):
        raise ValueError("Input arrays must be one-dimensional")
    return outer(x1, x2)


@implements(numpy.tensordot, numpy.linalg.tensordot, creates=True)
def tensordot(a: ArrayLike, b: ArrayLike, axes: SupportsIndex | Sequence[ShapeLike] = 2) -> ndarray:
    """Return the sums of products of two arrays over chosen pairs of axes.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    a, b = all_to_device([a, b])
    if not numpy.iterable(axes):
        axes = range(-operator.index(axes), 0), range(operator.index(axes))
    ours, theirs = (normalize_axis_tuple(given, x.ndim) for given, x in zip(axes, (a, b)))
    first, second, shape = _plan_tensordot(a.shape, b.shape, ours, theirs)
    dtype = numpy.promote_types(a.dtype, b.dtype)
    x, y = views.permute(a, first), views.permute(b, second)
    return wrap(views.reshape(contraction(x, y, len(ours), dtype), shape))


@lru_cache(CACHE_SIZE)
def _plan_tensordot(a: Shape, b: Shape, ours: Shape, theirs: Shape) -> tuple[Shape, Shape, Shape]:
    """Plan `tensordot` as one matrix product, given the operands' shapes and their summed axes.

    Return the order to put each operand's axes in, and the shape of the result.
    """
    shared = [a[axis] for axis in ours]
    if shared != [b[axis] for axis in theirs]:
        raise ValueError("shape-mismatch for sum")
    rows = {axis: size for axis, size in enumerate(a) if axis not in ours}
    columns = {axis: size for axis, size in enumerate(b) if axis not in theirs}
    return (*rows, *ours), (*theirs, *columns), (*rows.values(), *columns.values())


@implements(numpy.inner)
def inner(a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """Return the sums of products over the last axis of both arrays.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    a, b = all_to_device([a, b])
    return dot(a, b.mT if a.ndim and b.ndim > 1 else b)


@implements(numpy.kron)
def kron(a: ArrayLike, b: ArrayLike) -> ndarray:
    """Return the Kronecker product: a block for each element of `a`, which is `b` times it."""
    a, b = all_to_device([a, b])
    rank = max(a.ndim, b.ndim)
    outside, inside = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    blocks = wrap(views.reshape(a, tuple(k for n in outside for k in (n, 1))))
    found = blocks * wrap(views.reshape(b, tuple(k for n in inside for k in (1, n))))
    return deliver(views.reshape(found, tuple(map(operator.mul, outside, inside))), None)


def _cheapest_splits(sides: list[int]) -> dict[tuple[int, int], int]:
    """Return the cheapest place to split each run `i:j` of a chain of matrices into two products.

    Matrix i of the chain has the shape `(sides[i], sides[i + 1])`.
    """
    count = len(sides) - 1
    costs, splits = {(i, i + 1): 0 for i in range(count)}, {}
    for length in range(2, count + 1):
        for i, j in zip(range(count), range(length, count + 1)):
            costs[i, j], splits[i, j] = min(
                (costs[i, k] + costs[k, j] + sides[i] * sides[k] * sides[j], k)
                for k in range(i + 1, j)
            )
    return splits


@implements(numpy.linalg.multi_dot)
def multi_dot(arrays: Arrays, *, out: AnyArray | None = None) -> ndarray:
    """Return the product of a chain of matrices, grouped so as to do the least work.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    out, chain = device_output(out), all_to_device(list(arrays))
    if len(chain) == 2:
        return dot(chain[0], chain[1], out)
    row, column = chain[0].ndim == 1, chain[-1].ndim == 1
    chain[0] = chain[0][None] if row else chain[0]
    chain[-1] = chain[-1][:, None] if column else chain[-1]
    for x in chain:
        require_matrix(x)
    splits = _cheapest_splits([*map(len, chain), chain[-1].shape[1]])
    found = _chained(chain, splits, 0, len(chain), out)
    if row == column:
        return found[0, 0] if row else found
    return found.flatten() if out is None else found.ravel()


def _chained(
    chain: Sequence[ndarray],
    splits: dict[tuple[int, int], int],
    i: int,
    j: int,
    out: ndarray | None = None,
) -> ndarray:
    """Multiply the matrices from `i` up to `j`. A closure's cycle would keep them alive."""
    if j == i + 1:
        return chain[i]
    k = splits[i, j]
    return dot(_chained(chain, splits, i, k), _chained(chain, splits, k, j), out)


def _axis_last(x: ndarray, axis: int) -> ndarray:
    return x if type(axis) is int and axis == -1 and x.ndim else shapes.moveaxis(x, axis, -1)


def _cross_of_rows(a: Value, b: Value) -> ndarray:
    """Return the cross products along the last axis, which has three elements of one dtype."""
    left, right = (
        [wrap(views.section(x, x.ndim - 1, slice(i, i + 1))) for i in range(3)] for x in (a, b)
    )
    parts = [left[i] * right[j] - left[j] * right[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return wrap(concatenate(parts, parts[0].ndim - 1, a.dtype))


@implements(numpy.cross)
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> ndarray:
    """Return the cross products of the vectors along an axis of each array."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (_axis_last(x, own) for x, own in zip(all_to_device([a, b]), (axisa, axisb)))
    lengths = (a.shape[-1], b.shape[-1])
    if lengths == (3, 3) and a.dtype == b.dtype and type(axisc) is int and axisc == -1:
        return _cross_of_rows(a, b)
    if lengths != (3, 3):  # NumPy refuses, or warns that vectors of two are deprecated
        numpy.cross(numpy.zeros(min(lengths[0], 4)), numpy.zeros(min(lengths[1], 4)))

    def component(i: int, j: int) -> Any:
        """Return `a[i] * b[j] - a[j] * b[i]` for each pair of vectors.

        A term that needs the third element of a vector of two is left out, since 0 * inf is NaN.
        """
        first, second = (
            a[..., p] * b[..., q] if p < lengths[0] and q < lengths[1] else None
            for p, q in ((i, j), (j, i))
        )
        return first if second is None else -second if first is None else first - second

    if lengths == (2, 2):
        return wrap(component(0, 1))
    parts = [component(1, 2), component(2, 0), component(0, 1)]
    return joining.stack(parts, axisc)


@implements(numpy.linalg.cross)
def vector_cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ndarray:
    """Return the cross products of the vectors along an axis, which must have three elements."""
    if (shapes.shape(x1)[axis], shapes.shape(x2)[axis]) != (3, 3):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return cross(x1, x2, axis=axis)


@implements(numpy.linalg.matrix_power)
def matrix_power(a: ArrayLike, n: SupportsIndex) -> ndarray:
    """Return a square matrix, or each in a stack, raised to an integer power.

    Products are summed in another order than in NumPy, so the last bits may differ. A negative
    power calls `inv`, and only then does the call wait for the device.
    """
    a = to_device(a)
    require_matrices(a, square=True)
    try:
        n = operator.index(n)
    except TypeError as error:
        raise TypeError("exponent must be an integer") from error
    if n == 0:
        return wrap(copy(views.broadcast(lu.identity(a), a.shape)))
    power = base = inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        power = matmul(power, power)
        if digit == "1":
            power = matmul(power, base)
    return power
