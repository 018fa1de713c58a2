"""The kernels that turn a factor's lines into planes of residues.

A plane holds float16 numbers, two to a word, in the order in which `multiply` loads them: by tile,
by point of the inner axis, and then by quad. It is filled up with zeros to whole tiles and slices.
"""

from typing import NamedTuple

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting
from wgarray._codegen.scalar.value import (
    Expr,
    larger,
    leading_zeros,
    multiply_add,
    select,
    smaller,
    split_words,
    u32,
)
from wgarray._codegen.shader import THREADS, Shader, unravel
from wgarray._dtypes import FLOAT32, INT32, UINT32, UINT64
from wgarray._kernels.products.absent_terms import Lines, any_of
from wgarray._kernels.products.operands import FactorAccess, MatrixAccessor
from wgarray._kernels.products.sliced.moduli import DEPTH, MODULI, PLANES, RANGE, SIDE, reduced
from wgarray._kernels.thread_groups import ThreadGroup

PRECISION = 53  # the bits in a float64's mantissa
OFFSET = 1022  # A float64 is less in size than 2 ** (its exponent field - OFFSET).
WEIGHT_BITS = 16  # the bits after the point in the sum of a line's magnitudes
INFINITE, NOT_A_NUMBER = 0x7FF, 0x800  # the `Scale.top` of a line that has such an element
SLICE_WORDS = SIDE * DEPTH // 2
# An integer is taken apart into digits so short that float32 sums their weighted residues exactly.
DIGIT_BITS, LOW_DIGITS, HIGH_DIGITS = 11, 5, 4
# A magnitude is scaled so that its line's greatest has this float16 exponent field. It is rounded
# down, except that one which is not zero is at least the smallest normal float16.
TOP_HALF_FIELD, SMALLEST_HALF = 29, 1 << 10


class Scale(NamedTuple):
    """What is known of one line, within one share of the inner axis."""

    top: Expr  # the greatest exponent field, and at least 1
    weight: Expr  # The magnitudes sum to less than 2 ** (weight + top - OFFSET).
    is_truncated: Expr  # whether an element may have bits below those of its integer
    is_absent: Expr  # whether it is a derivative that has only structural zeros

    def packed(self) -> Expr:
        """Return all four as one word."""
        flags = self.is_truncated.to(UINT32) << 1 | self.is_absent.to(UINT32)
        return self.top << 8 | self.weight << 2 | flags

    @staticmethod
    def unpacked(word: Expr) -> "Scale":
        """Undo `packed`."""
        return Scale(word >> 8, word >> 2 & 63, word & 2 != 0, word & 1 != 0)


def exponent_field(x: Expr) -> Expr:
    """Return the biased exponent of a float64, as a uint32."""
    return split_words(x.bits())[1] >> 20 & INFINITE


def locate_layer(shader: Shader, number: Expr) -> tuple[Expr, Expr, Expr, Expr]:
    """Find a layer by its number in this piece.

    Return its number in the product, its matrix, and the start and stop of its share of K.
    """
    parameter = shader.parameter
    layer = parameter("first_layer") + number
    share, matrix = unravel(layer, [parameter("matrices")])
    start = share * parameter("span")
    return layer, matrix, start, start + smaller(parameter("span"), parameter("k") - start)


def scale_kernel(
    shader: Shader, accesses: tuple[FactorAccess], buffers: tuple[int], is_derivative: bool
) -> None:
    """Find the `Scale` of one line in each thread group."""
    parameter, threads = shader.parameter, ThreadGroup(shader)
    number, line = unravel(smaller(threads.index, parameter("teams") - 1), [parameter("lines")])
    _, matrix, start, stop = locate_layer(shader, number)
    reader = MatrixAccessor(shader, accesses[0], matrix)
    lines = Lines(reader, [parameter("first_line") + line], is_derivative)
    starts, maxima = lines.starts(), Var((u32(1), u32(0), u32(not is_derivative)))
    with counting(start + threads.rank, stop, threads.size) as k:
        ((x, absent),) = lines.load(starts, k)
        field = exponent_field(x)
        found = (
            field + real.is_nan(x).to(UINT32),
            select(real.is_zero(x), 0, NOT_A_NUMBER - field),
            (~any_of(absent)).to(UINT32) if is_derivative else u32(1),
        )
        maxima.set(tuple(map(larger, maxima.get(), found)))
    top, lowness, present = threads.all_reduce(maxima.get(), threads.active, lambda *x: x, larger)
    total = Var(u32(0))
    with counting(start + threads.rank, stop, threads.size) as k:
        ((x, _),) = lines.load(starts, k)
        size = u32(1 << WEIGHT_BITS) >> smaller(top - larger(exponent_field(x), 1), WEIGHT_BITS)
        total.set(total.get() + select(real.is_zero(x), 0, size))

    def finish(total: Expr) -> list[Expr]:
        weight = 32 - WEIGHT_BITS - leading_zeros(larger(total, 1 << WEIGHT_BITS) - 1)
        is_truncated = top + lowness + PRECISION > parameter("bits") + NOT_A_NUMBER
        scale = Scale(top, weight, is_truncated, present == 0)
        shader.store(buffers[0], parameter("first_scale") + threads.index, scale.packed())
        return []

    threads.all_reduce([total.get()], threads.active, finish)


def _digits(x: Expr, top: Expr, bits: Expr) -> list[Expr]:
    """Return the digits of an element's integer, lowest first, as float32 with its sign."""
    field = larger(exponent_field(x), 1)
    mantissa = real.magnitude_bits(x) - ((field - 1).to(UINT64) << PRECISION - 1)
    shift, digits = (field + bits - top - PRECISION).to(INT32), []
    for count in (LOW_DIGITS, HIGH_DIGITS):
        moved = mantissa << larger(shift, 0) >> smaller(larger(-shift, 0), 63)
        digits += [(moved >> DIGIT_BITS * j).to(UINT32) & 2**DIGIT_BITS - 1 for j in range(count)]
        shift -= DIGIT_BITS * count
    is_negative = real.sign_bit(x)
    return [select(is_negative, -digit, digit).to(INT32).to(FLOAT32) for digit in digits]


def _residue(digits: list[Expr], modulus: int, multiplier: int) -> Expr:
    """Return the residue of an integer's multiple."""
    total, half = digits[0].like(0), modulus // 2
    for j, digit in enumerate(digits):
        total = multiply_add(digit, ((multiplier << DIGIT_BITS * j) + half) % modulus - half, total)
    return reduced(total, modulus, 1 / modulus)


def _magnitude(x: Expr, top: Expr) -> Expr:
    """Return the float16 bits of an element's rough magnitude."""
    field, fraction = exponent_field(x), split_words(x.bits())[1] >> 10 & SMALLEST_HALF - 1
    is_normal = (field + TOP_HALF_FIELD > top) & (field != 0)
    found = select(is_normal, field + TOP_HALF_FIELD - top << 10 | fraction, SMALLEST_HALF)
    return select(real.is_zero(x), 0, found)


def split_kernel(
    shader: Shader, accesses: tuple[FactorAccess], buffers: tuple[int, int], is_left: bool
) -> None:
    """Write one word of every plane in each invocation.

    The left factor's residues are multiplied by the inverses that the remainder theorem needs.
    """
    parameter, (scales, planes) = shader.parameter, buffers
    count, slices, tiles = parameter("lines"), parameter("slices"), parameter("tiles")
    index = smaller(shader.group, parameter("count") - 1) * THREADS + shader.lane
    number, tile, level = unravel(index / SLICE_WORDS, [tiles, slices])
    # Neighbouring invocations take a few lines and a few points, which suits either memory order.
    word, depth = index & 7 | (index >> 6 & 7) << 3, level * DEPTH + (index >> 3 & 7)
    _, matrix, start, stop = locate_layer(shader, number)
    reader = MatrixAccessor(shader, accesses[0], matrix)
    step, digits, magnitudes = reader.step(smaller(start + depth, stop - 1)), [], []
    for half in range(2):
        wanted = tile * SIDE + (word >> 1) + ((word & 1) * 2 + half) * (SIDE // 4)
        line = smaller(wanted, count - 1)
        pending = reader.fetch(reader.line(parameter("first_line") + line), step)
        x = pending.value((depth < stop - start) & (wanted < count))
        scale = shader.load_real(scales, parameter("first_scale") + number * count + line)
        top = Scale.unpacked(scale).top
        digits.append(_digits(x, top, parameter("bits")))
        magnitudes.append(_magnitude(x, top))
    size = tiles * slices * SLICE_WORDS
    first = number * PLANES * size + tile * slices * SLICE_WORDS + depth * (SIDE // 2) + word
    for plane, modulus in enumerate(MODULI):
        multiplier = pow(RANGE // modulus, -1, modulus) if is_left else 1
        low, high = (_residue(x, modulus, multiplier) for x in digits)
        shader.store(planes, first + size * plane, u32(f"pack2x16float(vec2({low}, {high}))"))
    shader.store(planes, first + size * len(MODULI), magnitudes[0] | magnitudes[1] << 16)
