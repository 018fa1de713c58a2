"""True derivatives at a point, from difference quotients in mpmath.

A function is seen as a map between lists of real numbers. Each derivative is taken from every
side and with two steps, which tells a slope from a kink, a jump, a pole or the edge of a domain.
"""

import itertools
import math

import mpmath
from mpmath import mpf

STEP_BITS = 128  # a step is this many bits below every scale of the point
FINER_BITS = 16  # the second step is this much smaller again
AGREEMENT = mpf(2) ** -58  # quotients that differ by less than this share are equal
DIVERGES = math.inf


class Point:
    """The derivatives of a function at one point.

    The function raises ArithmeticError or ValueError, or gives something that is not a finite
    real number, where it has no value. Derivatives below 2 ** -depth are not resolved.
    """

    def __init__(self, function, x, depth):
        self.function, self.x, self.floor = function, [mpf(v) for v in x], mpf(2) ** -depth
        reach = max([abs(mpmath.mag(v)) for v in self.x if v], default=0)
        self.bits = reach + STEP_BITS
        self.precision = depth + 2 * (self.bits + FINER_BITS) + reach + 64
        self.values, self.found = {}, {}
        self.value = self._at((), 0)
        self.precision += max([0, *(min(mpmath.mag(v), 2 * depth) for v in self.value or () if v)])
        self.values.clear()

    def _at(self, moves, bits):
        """Return the value after some steps of 2 ** -bits, each an axis and a sign, or None."""
        offsets = tuple(sum(s for axis, s in moves if axis == i) for i in range(len(self.x)))
        key = offsets, bits if any(offsets) else 0
        if key not in self.values:
            with mpmath.workprec(self.precision):
                x = [v + mpmath.ldexp(n, -bits) if n else v for v, n in zip(self.x, offsets)]
                try:
                    found = self.function(x)
                except (ArithmeticError, ValueError):
                    found = None
                if found and not all(isinstance(v, mpf) and mpmath.isfinite(v) for v in found):
                    found = None
                self.values[key] = found
        return self.values[key]

    def _quotients(self, moves, bits):
        """Return the one-sided difference quotient of each result, or None."""
        corners = [c for n in range(len(moves) + 1) for c in itertools.combinations(moves, n)]
        values = [self._at(corner, bits) for corner in corners]
        if None in values:
            return None
        sign = math.prod(s for _, s in moves) * (-1) ** len(moves)
        is_added = [sign * (-1) ** len(corner) > 0 for corner in corners]
        with mpmath.workprec(self.precision):
            return [
                mpmath.ldexp(
                    mpmath.fsum(v if added else -v for v, added in zip(column, is_added)),
                    bits * len(moves),
                )
                for column in zip(*values)
            ]

    def _limit(self, coarse, fine):
        if abs(fine - coarse) <= AGREEMENT * abs(fine) + self.floor:
            return +fine if abs(fine) > self.floor else mpf(0)
        return mpf(0) if abs(fine) < 0.9 * abs(coarse) else DIVERGES

    def sides(self, axes):
        """Return the derivative of each result by some axes, from each side that has one.

        A side is a sign for each axis. A derivative that grows without bound is DIVERGES.
        """
        axes = tuple(sorted(axes))
        if axes not in self.found:
            self.found[axes] = found = []
            distinct = sorted(set(axes))
            for signs in itertools.product((1, -1), repeat=len(distinct)):
                moves = [(axis, signs[distinct.index(axis)]) for axis in axes]
                pair = [self._quotients(moves, self.bits + more) for more in (0, FINER_BITS)]
                if None not in pair:
                    found.append([self._limit(*both) for both in zip(*pair)])
        return self.found[axes]

    def derivative(self, axes, result):
        """Return one result's derivative by some axes, or None if it has none."""
        found = [side[result] for side in self.sides(axes)]
        if not found or DIVERGES in found:
            return None
        if any(abs(v - found[0]) > 1e-15 * abs(v) + self.floor for v in found[1:]):
            return None
        if len(axes) > 1 and any(self.derivative([axis], result) is None for axis in axes):
            return None
        return found[0]
