"""The kernel that turns planes of residues into float64 results, and certifies each one.

Let each line be scaled to below 1, and let its integers have P bits. Truncating one line then
changes an element by less than 2 ** -P times the sum of the other line's magnitudes. The element is
kept if both changes together are at most 2 ** -54 of |a| @ |b|, so that with its one rounding it is
within eps of that. Either of two lower bounds of |a| @ |b| may show it: the element's own size, and
the product of the rough magnitudes, which does not cancel. An element is also kept if it is exact,
because neither line was truncated or because all its terms are zero. If the product is added to an
earlier value, that value counts as one more term of |a| @ |b|.

Any other element is marked for `recompute`. So is one that meets an infinity, or whose terms might
overflow.
"""

import math
from typing import NamedTuple

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.structural import computed, marked
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import (
    Expr,
    constant,
    join_words,
    larger,
    leading_zeros,
    multiply_add,
    select,
    u32,
)
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier
from wgarray._dtypes import FLOAT64, INT32, UINT32, UINT64
from wgarray._kernels.products.absent_terms import ORDINARY, Derivatives, any_of
from wgarray._kernels.products.operands import FactorAccess
from wgarray._kernels.products.sliced.moduli import MODULI, PLANES, RANGE, SIDE, nearest_integer
from wgarray._kernels.products.sliced.patches import MASK_WORDS, PatchElement
from wgarray._kernels.products.sliced.split import (
    INFINITE,
    NOT_A_NUMBER,
    OFFSET,
    PRECISION,
    Scale,
)

LIMB_BITS, LIMBS = 16, 13  # An int32 holds the sum of every residue's multiple of one limb.
# Magnitudes that were raised to the smallest float16 add at most 4 to a term. If the mean term is
# twice that, the mean term of |a| @ |b| is about 2 ** -28 or more, which is ample for 85 bits.
TRUSTED_MAGNITUDE = 8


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


def _from_planes(
    shader: Shader, planes: list[Expr], left: Scale, right: Scale, before: Expr
) -> tuple[Expr, Expr]:
    """Return an element as its planes give it, and whether that is certain to be accurate."""
    bits, length = (shader.parameter(name).to(INT32) for name in ("bits", "length_bits"))
    *residues, magnitude = planes
    is_negative, mantissa, exponent = _normalised(_recover(residues))
    scale, zero = (left.top + right.top).to(INT32) - 2 * OFFSET, constant(0, FLOAT64)
    found = real.pack(is_negative, exponent + scale - 2 * bits, mantissa, zero)
    weight = larger(
        *(select(x.is_truncated, y.weight, 0) for x, y in ((left, right), (right, left)))
    )
    trusted = bits + weight.to(INT32) + PRECISION + 2  # the exponent that dwarfs the error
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
    accesses: tuple[FactorAccess],
    buffers: tuple[int, int, int],
    derivatives: Derivatives,
) -> None:
    """Compute one element of the result in each invocation, or else set its bit in the mask."""
    parameter, (scales, planes, masks) = shader.parameter, buffers
    element, bits = PatchElement(shader, accesses[0], shader.lane), Shared(u32(0), THREADS)
    number, row, column = element.number, element.row, element.column
    bits[shader.lane] = u32(0)
    with when(element.is_inside):
        firsts = number * parameter("m"), number * parameter("n") + parameter("first_scale")
        left, right = (
            Scale.unpacked(shader.load_real(scales, first + line))
            for first, line in zip(firsts, (row, column))
        )
        pitch = parameter("across") * SIDE
        size, before = parameter("down") * SIDE * pitch, element.before()
        first = number * PLANES * size + row * pitch + column
        loaded = [shader.load_real(planes, first + size * plane) for plane in range(PLANES)]
        found, is_certain = _from_planes(shader, loaded, left, right, before)
        is_absent = left.is_absent | right.is_absent  # Its integers are zero, and so is `found`.
        if derivatives == ORDINARY:  # No structural zero can mask a NaN.
            is_nan = larger(left.top, right.top) == NOT_A_NUMBER
            found, is_certain = select(is_nan, math.nan, found), is_certain | is_nan
        with when(is_certain | is_absent):
            element.store(
                before, marked(is_absent, found) if derivatives.result else computed(found)
            )
        with otherwise():
            bits[shader.lane] = u32(1) << (shader.lane & 31)
    barrier()
    with when((shader.lane < MASK_WORDS) & (shader.group < parameter("count"))):
        word = Var(u32(0))
        with counting(u32(0), 32) as bit:  # Each lane starts at a memory bank of its own.
            word.set(word.get() | bits[shader.lane * 32 + (bit + shader.lane & 31)])
        shader.store(masks, shader.group * MASK_WORDS + shader.lane, word.get())
