"""The polynomials by which MT19937 jumps ahead.

A polynomial over GF(2) is a Python integer, whose bit k is the coefficient of t ** k. If t ** n is
g(t) modulo the generator's characteristic polynomial, then word n of any sequence is the XOR of the
words k for which g has a term.
"""

import functools

import numpy

from wgarray._dtypes import UINT32
from wgarray._kernels.seeded.twister import KEY_WORDS, MIDDLE, TWIST
from wgarray._types import HostArray

DEGREE = 32 * KEY_WORDS - 31


@functools.cache
def characteristic() -> int:
    """Return the characteristic polynomial, which is the determinant of the twist's recurrence."""
    found = 1
    for bit in range(32):  # the low 31 bits come from the next word, and so lag one less
        shift = int(bit < 31)
        found = found << KEY_WORDS - shift ^ found << MIDDLE - shift ^ TWIST >> bit & 1
    return found


@functools.cache
def _lower_terms() -> list[int]:
    digits = f"{characteristic():b}"[:0:-1]
    return [power for power, digit in enumerate(digits) if digit == "1"]


@functools.cache
def _power(bits: int) -> int:
    """Return t ** 2 ** bits, modulo the characteristic polynomial."""
    if 1 << bits < DEGREE:
        return 1 << (1 << bits)
    found = int(f"{_power(bits - 1):b}", 4)  # squaring puts a zero between each two coefficients
    terms = _lower_terms()
    gap = DEGREE - terms[-1]
    while excess := found >> DEGREE:
        # The quotient's leading terms are those of the excess, and each pass finds at least `gap`.
        shift = max(0, excess.bit_length() - gap)
        leading, product = excess >> shift, 0
        for power in terms:
            product ^= leading << power
        found ^= (product ^ leading << DEGREE) << shift
    return found


@functools.cache
def jumps(segment: int, count: int) -> HostArray:
    """Return the words of the polynomials that jump by a power of two, by twice that, and so on.

    None has a constant term, since a key's first word may have any bits but its top one.
    """
    powers = [_power(segment.bit_length() - 1 + k) for k in range(count)]
    rows = [(x ^ characteristic() * (x & 1)).to_bytes(4 * KEY_WORDS, "little") for x in powers]
    return numpy.frombuffer(b"".join(rows), UINT32)
