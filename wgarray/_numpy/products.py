"""Matrix and vector products."""

import math
import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from wgarray import _view
from wgarray._array.convert import HostOnly, all_to_device, device_dtype
from wgarray._array.dispatch import implements
from wgarray._array.ufunc import overrides_ufuncs
from wgarray._graph import Value
from wgarray._numpy import joining, shapes
from wgarray._numpy.arguments import deliver, device_output
from wgarray._primitives import matmul as primitive
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast


def _product(a: Value, b: Value) -> Value:
    """`matmul` for operands of one dtype whose lengths match."""
    left = views.unsqueeze(a, [0]) if a.ndim == 1 else a
    right = views.unsqueeze(b, [1]) if b.ndim == 1 else b
    found = primitive.matmul(left, right)
    *batch, m, n = found.shape
    return views.reshape(found, (*batch, *[m] * (a.ndim > 1), *[n] * (b.ndim > 1)))


def _inner_axis(b: Value) -> int:
    return max(b.ndim - 2, 0)


@implements(numpy.matmul, numpy.linalg.matmul)
def matmul(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    casting: Any = "same_kind",
    dtype: Any = None,
    **others: Any,
) -> Any:
    if overrides_ufuncs(x1) or overrides_ufuncs(x2):
        return numpy.matmul(x1, x2, out, casting=casting, dtype=dtype, **others)
    if others:
        raise HostOnly
    out, (a, b) = device_output(out), all_to_device([x1, x2])
    if not a.ndim or not b.ndim:
        raise ValueError(
            f"matmul: Input operand {int(a.ndim > 0)} does not have enough dimensions (has 0)"
        )
    if a.shape[-1] != b.shape[_inner_axis(b)]:
        raise ValueError(
            "matmul: Input operand 1 has a mismatch in its core dimension 0 "
            f"(size {b.shape[_inner_axis(b)]} is different from {a.shape[-1]})"
        )
    given = (a.dtype, b.dtype, None if out is None else out.dtype)
    signature = (None, None, dtype if dtype is None else numpy.dtype(dtype))
    work = device_dtype(numpy.matmul.resolve_dtypes(given, signature=signature, casting=casting)[0])
    return deliver(_product(cast(a, work), cast(b, work)), out)


@implements(numpy.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    out, (a, b) = device_output(out), all_to_device([a, b])
    dtype = numpy.promote_types(a.dtype, b.dtype)
    if out is not None and out.dtype != dtype:
        raise ValueError("output array is not acceptable (must have the right datatype)")
    if not a.ndim or not b.ndim:
        return deliver(a * b, out)
    axis, k = _inner_axis(b), a.shape[-1]
    if k != b.shape[axis]:
        raise ValueError(
            f"shapes {_view.format_shape(a.shape)} and {_view.format_shape(b.shape)} not aligned: "
            f"{k} (dim {a.ndim - 1}) != {b.shape[axis]} (dim {axis})"
        )
    others = b.shape[:axis] + b.shape[axis + 1 :]
    right = views.reshape(cast(shapes.moveaxis(b, axis, 0), dtype), (k, math.prod(others)))
    return deliver(views.reshape(_product(cast(a, dtype), right), a.shape[:-1] + others), out)


@implements(numpy.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    a, b = all_to_device([a, b])
    return dot(a.reshape(-1).conj(), b.reshape(a.size))


@implements(numpy.outer, creates=True)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    a, b = all_to_device([a, b])
    return numpy.multiply(a.reshape(a.size, 1), b.reshape(1, b.size), out=out)


@implements(numpy.linalg.outer)
def vector_outer(x1: Any, x2: Any, /) -> Any:
    if (shapes.ndim(x1), shapes.ndim(x2)) != (1, 1):
        raise ValueError("Input arrays must be one-dimensional")
    return outer(x1, x2)


@implements(numpy.tensordot, numpy.linalg.tensordot, creates=True)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = all_to_device([a, b])
    if not numpy.iterable(axes):
        axes = range(-operator.index(axes), 0), range(operator.index(axes))
    ours, theirs = (normalize_axis_tuple(given, x.ndim) for given, x in zip(axes, (a, b)))
    shared = [a.shape[axis] for axis in ours]
    if shared != [b.shape[axis] for axis in theirs]:
        raise ValueError("shape-mismatch for sum")
    count, k = len(shared), math.prod(shared)
    a, b = shapes.moveaxis(a, ours, range(-count, 0)), shapes.moveaxis(b, theirs, range(count))
    rows, columns = a.shape[: a.ndim - count], b.shape[count:]
    found = dot(a.reshape(math.prod(rows), k), b.reshape(k, math.prod(columns)))
    return found.reshape(rows + columns)


@implements(numpy.vecdot, numpy.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, **others: Any) -> Any:
    if others:
        raise HostOnly
    out, (a, b) = (
        device_output(out),
        (shapes.moveaxis(x, axis, -1) for x in all_to_device([x1, x2])),
    )
    return deliver(matmul(a.conj()[..., None, :], b[..., None])[..., 0, 0], out)


@implements(numpy.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (shapes.moveaxis(x, own, -1) for x, own in zip(all_to_device([a, b]), (axisa, axisb)))
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise HostOnly  # NumPy refuses, or warns that vectors of two are deprecated
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return joining.stack(parts, axisc)


@implements(numpy.linalg.cross)
def vector_cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if (shapes.shape(x1)[axis], shapes.shape(x2)[axis]) != (3, 3):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return cross(x1, x2, axis=axis)
