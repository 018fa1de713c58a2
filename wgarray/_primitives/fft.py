"""Discrete Fourier transforms of any length along one axis."""

import math
from collections.abc import Sequence

import numpy

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import COMPLEX64, DType, component, is_complex
from wgarray._engine.apply import stream_for
from wgarray._kernels.fft.passes import Transform, passes, working_length
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.bounded import apply_bounded, by_lines
from wgarray._primitives.elementwise import MathValue, cast, fill
from wgarray._primitives.mixing import mixed

__all__ = ["Transform", "fourier"]

# The further work of Bluestein's algorithm at each point of its longer lines, for pacing.
BLUESTEIN_PRODUCTS = 32


def _complex(dtype: DType) -> DType:
    return numpy.promote_types(dtype, COMPLEX64)


def _result_dtype(dtype: DType, transform: Transform) -> DType:
    return component(dtype) if transform.real else _complex(dtype)


class _Fourier(Primitive[Transform, None]):
    """Computes the discrete Fourier transform along the middle axis of its operand.

    The operand has the shape (outer, at most n, inner). The parameter is a `Transform`.
    """

    computes = True
    is_linear = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Transform) -> OpSpec:
        (x,) = operands
        result = _layouts.dense(
            (x.shape[0], params.keep, x.shape[2]), _result_dtype(x.dtype, params)
        )
        return OpSpec(result, x.shape, (Read(0, _layouts.moving_strides(x), fuse=False),))

    def lower(self, op: Op[Transform], lowering: Lowering, result: Block) -> list[Step]:
        (source,), output = lowering.places, Place(result, op.result.dtype, op.result.strides)
        return passes(lowering.target, source, op.loop, op.params, _complex(source.dtype), output)

    def products(self, op: Op[Transform]) -> int:
        outer, have, inner = op.loop
        length = working_length(op.params, have)
        return 0 if length == op.params.n else BLUESTEIN_PRODUCTS * outer * length * inner

    def vjp(self, call: VjpCall[Transform, None], cotangent: Value) -> list[Value]:
        (x,), (n, _, inverse, scale, _, hermitian) = call.op.operands, call.op.params
        adjoint = Transform(n, x.shape[1], not inverse, scale, real=not is_complex(x.dtype))
        found = fourier(cast(cotangent, call.op.result.dtype), 1, adjoint)
        return [mixed(_folded(found, n) if hermitian else found, cotangent, [1])]

    def jvp(
        self,
        op: Op[Transform],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        return tangents[0] and mixed(fourier(tangents[0], 1, op.params), tangents[0], [1])

    def batch(self, op: Op[Transform], operands: Sequence[Value], scalars: bytes) -> Value:
        return fourier(operands[0], 2, op.params)


_FOURIER = _Fourier()


def fourier(x: Value, axis: int, transform: Transform) -> Value:
    """Transform `x` along an axis, which is first cut or padded to the transform's length.

    `x` is real or complex, and of single or double precision.
    """
    n, stream, before, after = transform.n, stream_for([x]), x.shape[:axis], x.shape[axis + 1 :]
    shape, outer, inner = (*before, transform.keep, *after), math.prod(before), math.prod(after)
    if not x.size:
        return fill(shape, 0, _result_dtype(x.dtype, transform), stream)
    stream.check_size(_layouts.dense((*before, n, *after), _complex(x.dtype)))
    have = min(x.shape[axis], n // 2 + 1 if transform.hermitian else n)
    nbytes = outer * working_length(transform, have) * inner * _complex(x.dtype).itemsize
    if nbytes > stream.max_bytes:
        name = "a Fourier transform"
        return by_lines(x, axis, nbytes, name, lambda y: fourier(y, axis, transform))
    x = x if have == x.shape[axis] else views.section(x, axis, slice(have))
    x = views.reshape(x, (outer, have, inner))
    return views.reshape(apply_bounded(_FOURIER.op((x._layout,), transform), (x,)), shape)


def _unpaired(x: Value, n: int) -> Value:
    """Return a view of the frequencies that are their own mirror images: 0, and n / 2 if whole."""
    return views.section(x, 1, slice(None, None, n if n % 2 else n // 2))


def _folded(x: Value, n: int) -> Value:
    """Return the half spectrum whose transform has as its real part that of `x` and its mirror.

    Each frequency is doubled, except for the unpaired ones, which lose their imaginary parts.
    """
    found = MathValue.of(x) + x
    alone = _unpaired(x, n)
    assign(_unpaired(found, n), views.part(alone, 0) if is_complex(x.dtype) else alone)
    return found
