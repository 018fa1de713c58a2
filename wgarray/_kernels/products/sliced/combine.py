"""The kernel that turns planes of residues into float64 results, and certifies each one.

Let each line be scaled to below 1, let its integers have P bits, and let a share have at most
2 ** L terms. Truncation then changes an element by less than 2 ** (L + 1 - P). The element is kept
if that is at most 2 ** -54 of |a| @ |b|, so that with its one rounding it is within eps of that.
Either of two lower bounds of |a| @ |b| may show it: the element's own size, and the product of the
rough magnitudes, which does not cancel. An element is also kept if it is exact, because neither
line was truncated or because all its terms are zero. If the product is added to an earlier value,
that value counts as one more term of |a| @ |b|.

Any other element is summed by emulated arithmetic. So is one that meets an infinity, or whose terms
might overflow.
"""

import enum
import math
from typing import NamedTuple

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.structural import computed, marked
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import (
    Expr,
    constant,
    from_bits,
    join_words,
    larger,
    leading_zeros,
    multiply_add,
    select,
    u32,
)
from wgarray._codegen.shader import Shader, unravel
from wgarray._dtypes import FLOAT64, INT32, UINT32, UINT64
from wgarray._kernels.products.absent_terms import ORDINARY, Derivatives, Lines, any_of
from wgarray._kernels.products.operands import FactorAccess, MatrixAccessor
from wgarray._kernels.products.sliced.moduli import MODULI, PLANES, RANGE, SIDE, nearest_integer
from wgarray._kernels.products.sliced.split import (
    INFINITE,
    NOT_A_NUMBER,
    PRECISION,
    Scale,
    exponent_field,
    locate_layer,
)

PATCH = 16  # A workgroup takes this many rows and columns.
OFFSET = 1022  # A float64 is less in size than 2 ** (its exponent field - OFFSET).
LIMB_BITS, LIMBS = 16, 13  # An int32 holds the sum of every residue's multiple of one limb.
# Magnitudes that were raised to the smallest float16 add at most 4 to a term. If the mean term is
# twice that, |a| @ |b| is about 2 ** (L - 28) or more, which is ample for 85 bits.
TRUSTED_MAGNITUDE = 8


class Update(enum.IntEnum):
    """What a product does to the elements that its result already has."""

    REPLACE = 0
    ADD = 1
    SUBTRACT = 2


class _LeadingBits(NamedTuple):
    """A long integer, in the form that `real.pack` rounds."""

    is_negative: Expr
    mantissa: Expr  # 0 for zero
    exponent: Expr  # the position of the top bit, as an int32


def _recover(residues: list[Expr]) -> list[Expr]:
    """Return the words of the integer with these residues, lowest first, in two's complement."""
    turns = residues[0].like(0)
    for residue, modulus in zip(residues, MODULI):
        turns = multiply_add(residue, 1 / modulus, turns)
    counts = [x.to(INT32) for x in residues] + [-nearest_integer(turns).to(INT32)]
    weights = [RANGE // modulus for modulus in MODULI] + [RANGE]
    total, limbs = constant(0, INT32), []
    for limb in range(LIMBS):
        total = total >> LIMB_BITS if limb else total
        for count, weight in zip(counts, weights):
            if part := weight >> LIMB_BITS * limb & 2**LIMB_BITS - 1:
                total += count * part
        limbs.append(total.to(UINT32))
    pairs = zip(limbs[::2], limbs[1::2])
    return [low & 2**LIMB_BITS - 1 | high << LIMB_BITS for low, high in pairs] + limbs[-1:]


def _normalised(words: list[Expr]) -> _LeadingBits:
    """Return the sign, the leading bits and the exponent of an integer in two's complement."""
    is_negative = words[-1].to(INT32) < 0
    mask, carry, sizes = -is_negative.to(UINT32), is_negative, []
    for word in words:
        sizes.append((word ^ mask) + carry.to(UINT32))
        carry &= word == 0
    zero = u32(0)
    padded, rest, leading = [zero, zero, *sizes], zero, (sizes[0], zero, zero, u32(31))
    for i in range(1, len(sizes)):
        rest |= padded[i - 1]
        found = sizes[i], sizes[i - 1], padded[i] | (rest != 0).to(UINT32), u32(32 * i + 31)
        leading = select(sizes[i] != 0, found, leading)
    high, middle, low, position = leading
    shift = leading_zeros(high) & 31
    bits = join_words(middle, high) << shift | (low >> 1 >> 31 - shift).to(UINT64)
    is_inexact = bits.to(UINT32) & 511 | low << shift != 0
    return _LeadingBits(
        is_negative, bits >> 9 | is_inexact.to(UINT64), (position - shift).to(INT32)
    )


def _emulated_sum(rows: Lines, columns: Lines, start: Expr, stop: Expr) -> Expr:
    """Sum one element's terms in order, but skip those that are zero or too small to change it."""
    starts, total = (rows.starts(), columns.starts()), Var(constant(0, FLOAT64))
    with counting(start, stop) as k:
        (x, no_x), (y, no_y) = (z.load(first, k)[0] for z, first in zip((rows, columns), starts))
        so_far, fields = total.get(), (exponent_field(x), exponent_field(y))
        is_small = fields[0] + fields[1] + PRECISION + 2 <= exponent_field(so_far) + OFFSET
        is_idle = (larger(*fields) < INFINITE) & (is_small | real.is_zero(x) | real.is_zero(y))
        with when(~any_of([is_idle, *no_x, *no_y])):
            total.set(multiply_add(x, y, so_far))
    return total.get()


def _from_planes(
    shader: Shader, planes: list[Expr], left: Scale, right: Scale, before: Expr
) -> tuple[Expr, Expr]:
    """Return an element as its planes give it, and whether that is certain to be accurate."""
    bits, length = (shader.parameter(name).to(INT32) for name in ("bits", "length_bits"))
    *residues, magnitude = planes
    is_negative, mantissa, exponent = _normalised(_recover(residues))
    scale, zero = (left.top + right.top).to(INT32) - 2 * OFFSET, constant(0, FLOAT64)
    found = real.pack(is_negative, exponent + scale - 2 * bits, mantissa, zero)
    trusted = bits + length + PRECISION + 2  # the exponent of an integer that dwarfs the error
    is_accurate = any_of(
        [
            ~(left.is_truncated | right.is_truncated),
            exponent >= trusted,
            ~real.is_zero(before) & (real.unpack(before)[1] >= trusted + scale - 2 * bits),
            real.is_zero(magnitude),
            magnitude >= real.power_of_two(length, magnitude) * TRUSTED_MAGNITUDE,
        ]
    )
    is_in_range = (larger(left.top, right.top) < INFINITE) & (scale + length <= OFFSET)
    return select(mantissa == 0, zero, found), is_accurate & is_in_range


def combine_kernel(
    shader: Shader,
    accesses: tuple[FactorAccess, ...],
    buffers: tuple[int, int],
    derivatives: Derivatives,
) -> None:
    """Compute one element of the result in each invocation."""
    parameter, (scales, planes) = shader.parameter, buffers
    m, n = parameter("m"), parameter("n")
    number, row, column = unravel(shader.group, [(x + PATCH - 1) / PATCH for x in (m, n)])
    row, column = row * PATCH + shader.lane / PATCH, column * PATCH + (shader.lane & PATCH - 1)
    with when((shader.group < parameter("count")) & (row < m) & (column < n)):
        layer, matrix, start, stop = locate_layer(shader, number)
        a, b, c = (MatrixAccessor(shader, *x) for x in zip(accesses, (matrix, matrix, layer)))
        left, right = (
            Scale.unpacked(shader.load_real(scales, index))
            for index in (number * m + row, parameter("first_scale") + number * n + column)
        )
        pitch = parameter("across") * SIDE
        size = parameter("down") * SIDE * pitch
        first = number * PLANES * size + row * pitch + column
        loaded = [shader.load_real(planes, first + size * plane) for plane in range(PLANES)]
        row, column = parameter("first_row") + row, parameter("first_column") + column
        line, step, update = c.line(row), c.step(column), parameter("update")
        before = Var(constant(0, FLOAT64))
        with when(update != int(Update.REPLACE)):
            before.set(c.fetch(line, step).value())
        found, is_certain = _from_planes(shader, loaded, left, right, before.get())
        if derivatives == ORDINARY:  # No structural zero can mask a NaN.
            is_nan = larger(left.top, right.top) == NOT_A_NUMBER
            found, is_certain = select(is_nan, math.nan, found), is_certain | is_nan
        result = Var(found)
        with when(~is_certain):
            lines = Lines(a, [row], derivatives.left), Lines(b, [column], derivatives.right)
            result.set(_emulated_sum(*lines, start, stop))
        found, is_absent = result.get(), left.is_absent | right.is_absent
        result.set(marked(is_absent, found) if derivatives.result else computed(found))
        with when(update != int(Update.REPLACE)):
            sign = (update == int(Update.SUBTRACT)).to(UINT64) << 63
            result.set(before.get() + from_bits(result.get().bits() ^ sign, FLOAT64))
        c.store(line, step, result.get())
