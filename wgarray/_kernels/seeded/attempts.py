"""The attempts that NumPy's rejection samplers would make, tried at every place in a sequence.

A **slot** is the run of bits that a sampler takes at a time. An attempt starts at a slot, uses one
or more, and either gives an item or is rejected. Which attempts are really made is found later.

An attempt is undecided if it compares a logarithm too near a tie for its outcome to be sure to be
NumPy's, if it is too long, or if it starts beyond the limit.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from wgarray._codegen.maths.exponential import log_near, log_wide
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, leave_if, loop, otherwise, when
from wgarray._codegen.scalar.value import (
    Expr,
    from_bits,
    join_words,
    larger,
    select,
    smaller,
    split_words,
    u32,
)
from wgarray._codegen.shader import THREADS, Shader
from wgarray._dtypes import FLOAT32, FLOAT64, UINT32, UINT64, DType
from wgarray._kernels import random_bits
from wgarray._kernels.seeded.twister import tempered

WORDS, CODES, ITEMS, TABLE = range(4)  # the kernel's buffers

# An attempt's code is its length in slots, with these flags.
LONGEST = 15  # one normal number in 10 ** 12 needs more slots
ACCEPTED, UNDECIDED = 16, 32

# A ziggurat's table has these rows, and then the start of its tail and the reciprocal of that.
LAYERS = 256
SCALES, CORES, HEIGHTS, TAIL = range(0, 4 * LAYERS, LAYERS)

# Logarithms tie if they are within this much of each other, times one more than their size. For
# float32 that is the sum of the bounds on the errors of both sides.
TIES = {FLOAT32: 2.0**-21, FLOAT64: 2.0**-40}
_HOST_LOG_SLACK = 1.1  # this allows the host's logarithm an error of 0.545 ulp; glibc's has 0.52


class Attempt(NamedTuple):
    """The numbers of the item that an attempt would give, and the attempt's code."""

    item: tuple[Expr, ...]
    code: Expr


class Slots:
    """The outputs of a bit generator, which begin at the parameter `first` among the words.

    With the parameter `is_twister` the words are MT19937's, and otherwise PCG64's.
    """

    def __init__(self, shader: Shader) -> None:
        self.shader = shader
        self._is_twister = shader.parameter("is_twister") != 0

    def _word(self, number: Expr) -> Expr:
        word = self.shader.load_real(WORDS, self.shader.parameter("first") + number)
        return select(self._is_twister, tempered(word), word)

    def bits(self, slot: Expr, dtype: DType) -> Expr:
        """Return the unsigned integer in a slot that is as wide as a dtype."""
        if dtype.itemsize == 4:
            return self._word(slot)
        words = self._word(slot * 2), self._word(slot * 2 + 1)
        return join_words(*select(self._is_twister, words[::-1], words))

    def unit(self, slot: Expr, dtype: DType) -> Expr:
        """Return the float in [0, 1) that the generator makes of a slot."""
        bits = self.bits(slot, dtype)
        if dtype == FLOAT64:  # MT19937 takes the top 27 bits of one word and 26 of the other
            low, high = split_words(bits)
            packed = join_words(low << 5, high & 0xFFFFFFE0 | low >> 27)
            bits = select(self._is_twister, packed, bits)
        return random_bits.unit(bits)

    def table(self, place: Expr) -> Expr:
        return self.shader.load_real(TABLE, place)

    def number(self, name: str, dtype: DType) -> Expr:
        """Return one of the sampler's run-time numbers, as a uint32 or a uint64."""
        low = self.shader.parameter(f"{name}_low")
        return low if dtype == UINT32 else join_words(low, self.shader.parameter(f"{name}_high"))


Rule: TypeAlias = Callable[[Slots, Expr, DType], Attempt]
NUMBERS = ("most", "mask", "least")  # the names that `Slots.number` takes


def _single(is_accepted: Expr) -> Expr:
    """Return the code of an attempt that takes one slot."""
    return select(is_accepted, u32(1 | ACCEPTED), 1)


def uniform(slots: Slots, slot: Expr, dtype: DType) -> Attempt:
    """Take a float in [0, 1). If the number `least` is not zero, reject zero."""
    x = slots.unit(slot, dtype)
    return Attempt((x,), _single(~real.is_zero(x) | (slots.number("least", UINT32) == 0)))


def bounded(slots: Slots, slot: Expr, dtype: DType) -> Attempt:
    """Take an integer up to the number `most`.

    If `mask` is not zero, it picks the bits to try. Otherwise this is Lemire's method, which scales
    the bits, and rejects a fraction below `least`. A narrow slot is scaled as the top of a word.
    """
    most, mask, least = (slots.number(name, dtype) for name in NUMBERS)
    if dtype == UINT64:
        bits = slots.bits(slot, dtype)
        fraction, scaled = random_bits.multiply(bits, most + 1)
    else:
        width = slots.shader.parameter("slot_bits")
        bits = slots.bits(slot * width >> 5, dtype) >> (slot * width & 31)
        fraction, scaled = split_words((bits << 32 - width).to(UINT64) * (most + 1).to(UINT64))
    x = select(mask == 0, scaled, bits & mask)
    return Attempt((x,), _single((x <= most) & (fraction >= least)))


def _within_two_ulp(x: Expr, other: Expr) -> Expr:
    """Return x or, if a float of the same sign is 3 or 4 ulp from it, one half way to that."""
    least = smaller(x.bits(), other.bits())
    gap = larger(x.bits(), other.bits()) - least
    return select(gap > 2, from_bits(least + (gap >> 1), x.dtype), x)


def polar(slots: Slots, slot: Expr, dtype: DType) -> Attempt:
    """Take two normal numbers by Marsaglia's polar method, from a slot of two floats."""
    x, y = (slots.unit(slot * 2 + k, dtype) * 2 - 1 for k in range(2))
    square = x * x + y * y
    is_inside = (square < 1) & ~real.is_zero(square)
    square = select(is_inside, square, 0.5)
    high, low = log_wide(square)
    # The host may round a logarithm that is near a tie the other way, and the later roundings can
    # make 3 ulp of that. So a second pass gives the other outcome, to stay near to both.
    other, log, pair = high + low * _HOST_LOG_SLACK, Var(high), Var((x, y))
    with loop():
        factor, is_first = real.sqrt(log.get() * -2 / square), log.get() == high
        found = factor * y, factor * x
        pair.set(select(is_first, found, tuple(map(_within_two_ulp, pair.get(), found))))
        leave_if(log.get().bits() == other.bits())
        log.set(other)
    return Attempt(pair.get(), _single(is_inside))


def _log(x: Expr) -> Expr:
    return log_near(x, x.like(0))


def _verdict(lower: Expr, upper: Expr, slack: int = 1) -> Expr:
    """Return the flags of an attempt that is accepted if one logarithm is below another."""
    margin = (real.absolute(upper) + 1) * (TIES[upper.dtype] * slack)
    flags = select(lower < upper, u32(ACCEPTED), 0)
    return select(real.absolute(upper - lower) <= margin, UNDECIDED, flags)


def _in_wedge(slots: Slots, slot: Expr, layer: Expr, log_density: Expr) -> Expr:
    """Return the code of an attempt whose point lies beyond the core of its layer."""
    top, bottom = slots.table(layer + (HEIGHTS - 1)), slots.table(layer + HEIGHTS)
    height = (top - bottom) * slots.unit(slot + 1, top.dtype) + bottom
    return _verdict(_log(height), log_density) | 2


def normal(slots: Slots, slot: Expr, dtype: DType) -> Attempt:
    """Take a normal number by Marsaglia and Tsang's ziggurat."""
    bits = slots.bits(slot, dtype)
    low = bits.to(UINT32)
    layer, steps = low & LAYERS - 1, bits >> 9
    steps = (steps & 2**52 - 1 if dtype == FLOAT64 else steps).to(dtype)
    x = steps * slots.table(layer + SCALES)
    size, sign, code = Var(x), Var(low >> 8), Var(u32(1 | ACCEPTED))
    with when(steps >= slots.table(layer + CORES)):
        with when(layer != 0):
            code.set(_in_wedge(slots, slot, layer, x * x * -0.5))
        with otherwise():
            sign.set(low >> 17)
            with loop():
                used = code.get() & LONGEST
                across, up = (-_log(1 - slots.unit(slot + used + k, dtype)) for k in range(2))
                beyond = slots.table(u32(TAIL + 1)) * across
                size.set(slots.table(u32(TAIL)) + beyond)
                flags = _verdict(beyond * beyond * 0.5, up, slack=4)
                flags = select((flags == 0) & (used + 2 == LONGEST), UNDECIDED, flags)
                code.set(flags | used + 2)
                leave_if(flags != 0)
    return Attempt((select((sign.get() & 1) == 1, -size.get(), size.get()),), code.get())


def exponential(slots: Slots, slot: Expr, dtype: DType) -> Attempt:
    """Take an exponential number by Marsaglia and Tsang's ziggurat."""
    bits = slots.bits(slot, dtype) >> (3 if dtype == FLOAT64 else 1)
    layer, steps = bits.to(UINT32) & LAYERS - 1, (bits >> 8).to(dtype)
    x = steps * slots.table(layer + SCALES)
    size, code = Var(x), Var(u32(1 | ACCEPTED))
    with when(steps >= slots.table(layer + CORES)):
        with when(layer != 0):
            code.set(_in_wedge(slots, slot, layer, -x))
        with otherwise():
            size.set(slots.table(u32(TAIL)) - _log(1 - slots.unit(slot + 1, dtype)))
            code.set(2 | ACCEPTED)
    return Attempt((size.get(),), code.get())


def attempt_kernel(shader: Shader, rule: Rule) -> None:
    """Store the item and the code of the attempt that would start at each slot."""
    slot = shader.group * THREADS + shader.lane
    with when(slot < shader.parameter("slots")):
        item, code = rule(Slots(shader), slot, shader.buffers[ITEMS].dtype)
        shader.store(CODES, slot, select(slot < shader.parameter("limit"), code, 1 | UNDECIDED))
        for k, x in enumerate(item):
            shader.store(ITEMS, slot * len(item) + k, x)
