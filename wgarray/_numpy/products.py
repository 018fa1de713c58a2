"""Matrix and vector products, and norms."""

import math
from typing import Any

import numpy

from wgarray import _view
from wgarray._array.convert import HostOnly, all_to_device, device_dtype, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ufunc import overrides_ufuncs
from wgarray._dtypes import FLOAT64
from wgarray._graph import Value
from wgarray._numpy import reductions, shapes
from wgarray._numpy.arguments import as_axes, deliver, device_output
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


@implements(numpy.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = to_device(x)
    x = x if x.dtype.kind in "fc" else to_device(x, FLOAT64)
    axes = as_axes(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or ord in ((2,) if len(axes) == 1 else ("fro", "f")):
        squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
        return numpy.sqrt(reductions.sum(squares, axes, keepdims=keepdims))
    if len(axes) == 2 or isinstance(ord, str):
        raise HostOnly
    size = abs(x)
    if ord == math.inf:
        return reductions.max(size, axes, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return reductions.min(size, axes, keepdims=keepdims)
    if ord in (0, 1):
        return reductions.sum(size if ord else size != 0, axes, size.dtype, keepdims=keepdims)
    return reductions.sum(size ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))
