"""Roots of unity (twiddle factors), and the butterflies: short transforms written out in full.

A root is computed from its power in integers and a short polynomial, either where it is needed or
by `RootsStep`, which fills a table with an invocation for each entry.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy

from wgarray._codegen.direct_step import cached_source
from wgarray._codegen.maths.double_word import DoubleWord
from wgarray._codegen.maths.polynomials import polynomial
from wgarray._codegen.maths.tables import trigonometric as tables
from wgarray._codegen.scalar.complexes import conjugate, multiply_unscaled
from wgarray._codegen.scalar.tracing import Var, wgsl_function, when
from wgarray._codegen.scalar.value import (
    Complex,
    Expr,
    constant,
    from_bits,
    join_words,
    multiply_add,
    select,
)
from wgarray._codegen.shader import THREADS, Shader
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._dtypes import FLOAT32, INT32, UINT32, UINT64, DType, component

# The sine of math.pi is the amount by which it falls short of pi.
HALF_PI = (Fraction(math.pi) + Fraction(math.sin(math.pi))) / 2


def set_real(binder: Binder, name: str, number: float, dtype: DType) -> None:
    """Set the parameters that hold a real number, in the precision of `dtype`."""
    binder.set_each(name, numpy.array([number], component(dtype)).view(UINT32).tolist())


def real_parameter(shader: Shader, name: str, dtype: DType) -> Expr:
    """Return the number that `set_real` gave under this name."""
    dtype, bits = component(dtype), shader.parameter(f"{name}0")
    if dtype.itemsize == 8:
        bits = join_words(bits, shader.parameter(f"{name}1"))
    return from_bits(bits, dtype)


def set_period(binder: Binder, period: int, dtype: DType) -> None:
    """Set the parameters that `root` reads."""
    binder.set(period=period)
    set_real(binder, "quadrants", 4 / period, FLOAT32)
    # The unit of angle has two parts, since the rounding of one would bias every root the same way.
    radians = HALF_PI / period
    high = float(component(dtype).type(radians))
    set_real(binder, "radians", high, dtype)
    set_real(binder, "radians_low", float(radians - Fraction(high)), dtype)


def root(shader: Shader, power: Expr, dtype: DType) -> Complex:
    """Return exp(-2 pi i power / period), for a power below the period that `set_period` gave."""
    quadrants = real_parameter(shader, "quadrants", FLOAT32)
    radians = DoubleWord(
        *(real_parameter(shader, name, dtype) for name in ("radians", "radians_low"))
    )
    return _root(power, shader.parameter("period"), quadrants, radians)


def spaced_roots(
    shader: Shader, first: Expr, step: Expr, count: int, dtype: DType
) -> list[Complex]:
    """Return the roots of `count` evenly spaced powers.

    Each is the product of at most two that are computed directly, so errors stay small.
    """
    side = math.isqrt(count)
    fine = [root(shader, step * k, dtype) for k in range(1, side)]
    found = []
    for k in range(0, count, side):
        coarse = root(shader, first + step * k, dtype)
        found += [coarse, *(product(coarse, each) for each in fine[: count - k - 1])]
    return found


@wgsl_function
def _root(power: Expr, period: Expr, quadrants: Expr, radians: DoubleWord) -> Complex:
    # Quarter turns are taken off in integers, so the angle is rounded only once it is small.
    quadrant = multiply_add(power.to(FLOAT32), quadrants, 0.5).to(UINT32)
    rest = (quadrant * period - (power << 2)).to(INT32).to(radians.high.dtype)
    angle = multiply_add(rest, radians.high, rest * radians.low)
    z = angle * angle
    sine = multiply_add(angle * z, polynomial(z, tables.SIN), angle)
    cosine = multiply_add(z, polynomial(z, tables.COS), 1)
    re, im = select((quadrant & 1) != 0, (sine, -cosine), (cosine, sine))
    return Complex(*select((quadrant & 2) != 0, (-re, -im), (re, im)))


class RootsStep(Step):
    """Fills a block with the powers of exp(-2 pi i / period)."""

    def __init__(self, result: Block, dtype: DType, period: int) -> None:
        self.result = result
        self.dtype = dtype
        self.period = period

    def reads(self) -> list[Block]:
        return []

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        binder.bind(self.result, self.dtype, "write")
        set_period(binder, self.period, self.dtype)
        source = cached_source(binder.target, binder.buffers(), _roots_kernel, ())
        return binder.launch(source, ceil_div(self.period, THREADS))


def _roots_kernel(shader: Shader) -> None:
    power = shader.group * THREADS + shader.lane
    with when(power < shader.parameter("period")):
        shader.store(0, power, root(shader, power, shader.buffers[0].dtype))


class ChirpStep(Step):
    """Writes the chirp exp(-pi i k ** 2 / n), or if `inverse` its conjugate, in two forms.

    `chirp` gets it for each k below `have` or `keep`. `wrapped` gets its conjugate for each k above
    `-have` and below `keep`, with those below zero counted from the end, and zeros between.
    """

    def __init__(
        self, chirp: Place, wrapped: Block, n: int, have: int, keep: int, inverse: bool
    ) -> None:
        self.chirp, self.wrapped = chirp, wrapped
        self.n, self.have, self.keep, self.inverse = n, have, keep, inverse

    def reads(self) -> list[Block]:
        return []

    def writes(self) -> list[Block]:
        return [self.chirp.block, self.wrapped]

    def launch(self, binder: Binder) -> Launch:
        dtype = self.chirp.dtype
        for block in self.writes():
            binder.bind(block, dtype, "write")
        size = self.wrapped.nbytes // dtype.itemsize
        binder.set(size=size, have=self.have, keep=self.keep, inverse=int(self.inverse))
        binder.values["offset"] = self.chirp.offset
        set_period(binder, 2 * self.n, dtype)
        source = cached_source(binder.target, binder.buffers(), _chirp_kernel, ())
        return binder.launch(source, ceil_div(size, THREADS))


def _chirp_kernel(shader: Shader) -> None:
    parameter, dtype = shader.parameter, shader.buffers[0].dtype
    index, conjugated = shader.group * THREADS + shader.lane, Var(constant(0j, dtype))
    with when(index < parameter("size")):
        k = select(index < parameter("keep"), index, parameter("size") - index)
        with when((index < parameter("keep")) | (k < parameter("have"))):
            square, period = k.to(UINT64) * k.to(UINT64), parameter("period").to(UINT64)
            value = root(shader, (square - square / period * period).to(UINT32), dtype)
            value = select(parameter("inverse") != 0, conjugate(value), value)
            shader.store(0, parameter("offset") + k, value)  # k and -k store the same value
            conjugated.set(conjugate(value))
        shader.store(1, index, conjugated.get())


def _plus(x: Expr, y: Expr, factor: float) -> Expr:
    """Return x + factor * y.

    A native sum is written as a multiply-add. That spares it the guard with which `+` keeps the
    compiler from changing how it rounds.
    """
    if x.type.native or abs(factor) != 1:
        return multiply_add(y, factor, x)
    return x + y if factor > 0 else x - y


def product(x: Complex, y: Complex) -> Complex:
    """Return x * y. On native types it takes four instructions, with no guard on their rounding."""
    kind = x.re.type
    if not kind.native:
        return multiply_unscaled(x, y)
    re, im = kind.let(f"-({x.im} * {y.im})"), kind.let(f"{x.im} * {y.re}")
    return Complex(multiply_add(x.re, y.re, re), multiply_add(x.re, y.im, im))


def plus(x: Complex, y: Complex, factor: float = 1) -> Complex:
    """Return x + factor * y."""
    return Complex(_plus(x.re, y.re, factor), _plus(x.im, y.im, factor))


def plus_times_i(x: Complex, y: Complex, sign: int) -> Complex:
    """Return x + sign * i * y."""
    return Complex(_plus(x.re, y.im, -sign), _plus(x.im, y.re, sign))


def butterfly(points: Sequence[Complex]) -> list[Complex]:
    """Return the forward transform of some points, whose number is odd or a power of two."""
    count = len(points)
    if count % 2:
        return _odd_butterfly(points)
    lower, upper = [], []
    for k, (even, odd) in enumerate(zip(butterfly(points[::2]), butterfly(points[1::2]))):
        if 4 * k == count:
            lower.append(plus_times_i(even, odd, -1))
            upper.append(plus_times_i(even, odd, 1))
            continue
        if k:
            cosine, sine = _on_circle(-k, count)
            odd = product(odd, Complex(odd.re.like(cosine), odd.re.like(sine)))
        lower.append(plus(even, odd))
        upper.append(plus(even, odd, -1))
    return lower + upper


def _on_circle(power: int, period: int) -> tuple[float, float]:
    """Return the cosine and sine of 2 pi power / period, which are exact at quarter turns."""
    quadrant = round(4 * power / period)
    angle = math.pi / 2 * (4 * power - quadrant * period) / period
    point = complex(math.cos(angle), math.sin(angle)) * (1, 1j, -1, -1j)[quadrant % 4]
    return point.real, point.imag


def _odd_butterfly(points: Sequence[Complex]) -> list[Complex]:
    """Return the forward transform of an odd number of points.

    Points k and -k share their cosines and sines, as do results k and -k.
    """
    count, half = len(points), range(1, len(points) // 2 + 1)
    sums = [plus(points[k], points[-k]) for k in half]
    differences = [plus(points[k], points[-k], -1) for k in half]
    found = list(points)
    for pair in sums:
        found[0] = plus(found[0], pair)
    for p in half:
        cosines, sines = zip(*(_on_circle(p * k, count) for k in half))
        even, odd = points[0], Complex(*(part * sines[0] for part in differences[0]))
        for pair, cosine in zip(sums, cosines):
            even = plus(even, pair, cosine)
        for pair, sine in zip(differences[1:], sines[1:]):
            odd = plus(odd, pair, sine)
        found[p], found[-p] = plus_times_i(even, odd, -1), plus_times_i(even, odd, 1)
    return found
