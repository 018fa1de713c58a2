"""Discrete Fourier transforms of any length along one axis."""

import math
from collections.abc import Sequence

import numpy

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import COMPLEX64, DType, component, is_complex
from wgarray._engine.apply import apply, stream_for
from wgarray._kernels.fft.passes import Transform, passes, small_factors
from wgarray._kernels.fft.roots import RootsStep
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.bounded import apply_bounded, by_lines
from wgarray._primitives.elementwise import MathValue, cast, copy, fill
from wgarray._primitives.mixing import mixed
from wgarray._primitives.scalar import table

__all__ = ["Transform", "fourier"]


def _complex(dtype: DType) -> DType:
    return numpy.promote_types(dtype, COMPLEX64)


def _result_dtype(dtype: DType, transform: Transform) -> DType:
    return component(dtype) if transform.real else _complex(dtype)


class _Fourier(Primitive[Transform, None]):
    """Computes the discrete Fourier transform along the middle axis of its operand.

    The operand has the shape (outer, at most n, inner). The parameter is a `Transform` whose n has
    only small prime factors.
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


class _Chirp(Primitive[Layout, None]):
    """Makes the chirp of Bluestein's algorithm: exp(-pi i k ** 2 / n) for each k below n.

    It has no operands. Its parameter is the layout of the result, which has n elements.
    """

    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        return OpSpec(params, (), ())

    def lower(self, op: Op[Layout], lowering: Lowering, result: Block) -> list[Step]:
        return [RootsStep(result, op.result.dtype, 2 * op.result.size, squared=True)]


_FOURIER, _CHIRP = _Fourier(), _Chirp()


def fourier(x: Value, axis: int, transform: Transform) -> Value:
    """Transform `x` along an axis, which is first cut or padded to the transform's length.

    `x` is real or complex, and of single or double precision.
    """
    n, stream, before, after = transform.n, stream_for([x]), x.shape[:axis], x.shape[axis + 1 :]
    shape, outer, inner = (*before, transform.keep, *after), math.prod(before), math.prod(after)
    if not x.size:
        return fill(shape, 0, _result_dtype(x.dtype, transform), stream)
    stream.check_size(layout := _layouts.dense((*before, n, *after), _complex(x.dtype)))
    # Bluestein's algorithm works on lines of less than three times the length.
    nbytes = layout.nbytes * (3 if outer * inner > 1 and small_factors(n) is None else 1)
    if nbytes > stream.max_bytes:
        name = "a Fourier transform"
        return by_lines(x, axis, nbytes, name, lambda y: fourier(y, axis, transform))
    x = views.section(x, axis, slice(n // 2 + 1 if transform.hermitian else n))
    x = views.reshape(x, (outer, x.shape[axis], inner))
    if small_factors(n) is None:
        return views.reshape(_bluestein(x, transform), shape)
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


def _bluestein(x: Value, transform: Transform) -> Value:
    """Transform the middle axis by Bluestein's algorithm, which works for any length.

    Since 2 j k = j ** 2 + k ** 2 - (k - j) ** 2, the transform is a convolution with a chirp. That
    is computed by transforms of a length with small factors.
    """
    n, keep, inverse, scale, real, hermitian = transform
    dtype, stream, have = _complex(x.dtype), stream_for([x]), x.shape[1]
    size = min(odd << ((have + keep - 2) // odd).bit_length() for odd in (1, 3, 5))
    chirp = MathValue.of(apply(_CHIRP.op((), _layouts.dense((1, n, 1), dtype)), (), b"", stream))
    if inverse:
        chirp = table.conjugate(chirp)

    def between(values: Value, start: int, stop: int, step: int = 1) -> MathValue:
        return MathValue.of(views.section(values, 1, slice(start, stop, step)))

    wrapped = fill((1, size, 1), 0, dtype, stream)
    assign(between(wrapped, 0, keep), table.conjugate(between(chirp, 0, keep)))
    assign(
        between(wrapped, size - have + 1, size), table.conjugate(between(chirp, have - 1, 0, -1))
    )
    response = fourier(wrapped, 1, Transform(size, size, scale=scale / size))
    chirped = between(chirp, 0, have) * (_folded(x, n) if hermitian else x)
    spectrum = MathValue.of(fourier(chirped, 1, Transform(size, size))) * response
    found = between(chirp, 0, keep) * fourier(spectrum, 1, Transform(size, keep, inverse=True))
    if real:
        return copy(views.part(found, 0))
    if not is_complex(x.dtype):
        assign(views.part(_unpaired(found, n), 1), fill((), 0, x.dtype, stream))
    return found
