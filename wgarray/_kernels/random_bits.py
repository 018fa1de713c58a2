"""Random bits as functions of a position: Philox4x32-10, and PCG64 after any number of steps.

These are scalar functions, not steps. Each element is computed by itself, so a draw fuses into the
kernel that uses it.
"""

from typing import NamedTuple

from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, join_words, select, split_words
from wgarray._dtypes import FLOAT32, FLOAT64, UINT64

_PHILOX_ROUNDS = 10
_PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


class Uint128(NamedTuple):
    """An unsigned 128-bit integer, as two uint64."""

    low: Expr
    high: Expr


@wgsl_function
def philox(key: Expr, counter: Uint128) -> Uint128:
    """Return the block that Philox4x32-10 gives for a uint64 key and a counter."""
    keys, words = split_words(key), (*split_words(counter.low), *split_words(counter.high))
    for number in range(_PHILOX_ROUNDS):
        if number:
            keys = (keys[0] + _PHILOX_KEY_STEPS[0], keys[1] + _PHILOX_KEY_STEPS[1])
        low0, high0 = split_words(words[0].to(UINT64) * _PHILOX_MULTIPLIERS[0])
        low1, high1 = split_words(words[2].to(UINT64) * _PHILOX_MULTIPLIERS[1])
        words = (high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0)
    return Uint128(join_words(*words[:2]), join_words(*words[2:]))


@wgsl_function
def multiply(x: Expr, y: Expr) -> Uint128:
    """Return the whole product of two uint64."""
    (x0, x1), (y0, y1) = ([half.to(UINT64) for half in split_words(z)] for z in (x, y))
    lowest = x0 * y0
    first = x1 * y0 + (lowest >> 32)
    second = x0 * y1 + (first & 0xFFFFFFFF)
    return Uint128(second << 32 | lowest & 0xFFFFFFFF, x1 * y1 + (first >> 32) + (second >> 32))


@wgsl_function
def _multiply_add(x: Uint128, y: Uint128, z: Uint128) -> Uint128:
    """Return x * y + z, modulo 2 ** 128."""
    product = multiply(x.low, y.low)
    low = product.low + z.low
    carry = (low < z.low).to(UINT64)
    return Uint128(low, product.high + x.low * y.high + x.high * y.low + z.high + carry)


def below(bits: Uint128, span: Expr) -> Expr:
    """Scale 128 random bits to an integer below `span`, where 0 stands for 2 ** 64.

    No value is likelier than another by more than one part in 2 ** 64, so none need be rejected.
    """
    upper = multiply(bits.high, span)
    carries = upper.low + multiply(bits.low, span).high < upper.low
    return select(span == 0, bits.high, upper.high + carries.to(UINT64))


def pcg64(*halves: Expr) -> Expr:
    """Return PCG64's output for the state `start + stride * (far + power * near)`.

    The arguments are the low and high halves of start, stride, near, far and power.
    """
    start, stride, near, far, power = (Uint128(*halves[i : i + 2]) for i in range(0, 10, 2))
    state = _multiply_add(stride, _multiply_add(power, near, far), start)
    folded, turn = state.low ^ state.high, split_words(state.high)[1] >> 26
    return folded >> turn | folded << (64 - turn & 63)


def pcg64_half(output: Expr, number: Expr, buffered: Expr) -> Expr:
    """Return the uint32 with this `number` in a sequence, given the output that holds it.

    Even numbers are low halves. Number 1 is `buffered`, the half left over from an earlier draw.
    """
    low, high = split_words(output)
    return select(number == 1, buffered, select((number & 1) == 1, high, low))


def unit(bits: Expr) -> Expr:
    """Return a float in [0, 1) of the same width as `bits`, made from its top bits as in NumPy."""
    if bits.dtype == UINT64:
        return (bits >> 11).to(FLOAT64) * 2.0**-53
    return (bits >> 8).to(FLOAT32) * 2.0**-24


def positive_unit(bits: Expr) -> Expr:
    """Return a float like that of `unit`, but never 0.

    A float32 uses all the bits, which gives distributions longer tails, and it may round to 1.
    """
    return unit(bits | 1 << 11) if bits.dtype == UINT64 else (bits | 1).to(FLOAT32) * 2.0**-32
