"""The sweep: a function's first and second derivatives, in every mode, beside mpmath's.

A derivative must be the true one, or must not be finite if there is none. Where one exists, NaN or
an infinity passes only at an infinite argument, where a number overflows, or where the case says
that the chain rule cannot give it. The tolerance is some ulp of the derivative, plus the change
that as many ulp in each argument would make. A vector's ulp is that of its largest element.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import mpmath
import numpy
from derivative_reference import DIVERGES, Point

import wgarray as wg

FAR = {32: 1e60, 64: 1e200}  # the reference takes these for an infinite argument
LIMIT_ERROR = 1e-12  # how far a derivative at FAR may be from its limit

# What a derivative may be at a kink or a jump, apart from NaN.
SHARED = "shared"  # the first is the mean of both sides, and there is no second
PIECES = "pieces"  # each lies between those of the pieces that meet, or is zero at a lone point


@dataclasses.dataclass
class Case:
    """A function, its twin in mpmath, and where to compare them.

    Attributes:
        function: Takes wgarray arrays, whose first axis runs over the points.
        reference: Takes one point, as mpmath's numbers or NumPy arrays of them.
        points: Returns the points for a dtype, each as a tuple of arguments.
        kinds: "f" if it takes real numbers, and "c" if it takes complex ones.
        kinks: SHARED, PIECES, or None if a kink has no derivative.
        may_fail: Says, of an order and a point, whether the chain rule may give NaN there.
        is_linear: Whether it is linear in its first argument, so that the second derivative by that
            may be zero even where the first is not finite.
        ulps: The tolerance.
        unit: A size whose ulp any derivative may be off by, however small it is.
        depth: How many bits below 1 a derivative may lie, if that is less than the dtype's range.
    """

    function: Callable
    reference: Callable
    points: Callable[[numpy.dtype], Sequence[tuple]]
    kinds: str = "f"
    kinks: str | None = None
    may_fail: Callable[..., bool] = lambda order, *point: False
    is_linear: bool = False
    ulps: int = 8
    unit: float = 0
    depth: int = 2000


def _as_reals(arrays):
    """Return arrays whose first axis runs over the points as one matrix of real numbers."""
    rows = [numpy.ascontiguousarray(x).reshape(len(x), -1) for x in map(numpy.asarray, arrays)]
    return numpy.hstack([x.view(x.real.dtype) for x in rows])


def _one_hot(places, likes):
    """Return arrays like `likes`, whose matrix of real numbers has a one at a place in each row."""
    widths = [math.prod(x.shape[1:]) * (1 + (x.dtype.kind == "c")) for x in likes]
    parts = numpy.split(numpy.eye(sum(widths))[places], numpy.cumsum(widths)[:-1], axis=1)
    return tuple(
        wg.array(part.astype(numpy.finfo(x.dtype).dtype).view(x.dtype).reshape(x.shape))
        for part, x in zip(parts, likes)
    )


def _on_reals(reference, likes):
    """Return the reference as a function from and to lists of real numbers."""

    def function(reals):
        reals, arguments = iter(reals), []
        for like in likes:
            is_complex, size = like.dtype.kind == "c", math.prod(like.shape[1:])
            numbers = [
                mpmath.mpc(next(reals), next(reals)) if is_complex else next(reals)
                for _ in range(size)
            ]
            as_array = like.ndim > 1
            arguments.append(numpy.reshape(numbers, like.shape[1:]) if as_array else numbers[0])
        found = reference(*arguments)
        found = list(found.flat) if isinstance(found, numpy.ndarray) else [found]
        found = [mpmath.mpmathify(v) for v in found]
        return [part for v in found for part in (v.real, v.imag)] if function.splits else found

    return function


def _device_derivatives(function, arguments, every_mode):
    """Return zeros like the function's result, and its derivatives by the name of the mode.

    Those have the shape (points, results, arguments) or (points, results, arguments, arguments).
    Every entry gets a row of its own, so that each mode is one call.
    """
    unread = function(*map(wg.array, arguments))
    result = numpy.zeros(unread.shape, unread.dtype)
    del unread
    shape = (len(result), _as_reals([result]).shape[1], *[_as_reals(arguments).shape[1]] * 2)
    point, k, i, j = numpy.indices(shape).reshape(4, -1)
    xs = tuple(wg.array(x[point]) for x in arguments)
    (by_k,), by_i, by_j = _one_hot(k, [result[point]]), _one_hot(i, xs), _one_hot(j, xs)

    def forward(*xs):
        return wg.jvp(function, xs, by_i)[1]

    def reverse(*xs):
        return tuple(wg.vjp(function, *xs)[1](by_k))

    gradient, forward_of_reverse = wg.jvp(reverse, xs, by_j)
    found = {
        "forward": ([forward(*xs)], k),
        "reverse": (gradient, i),
        "forward of reverse": (forward_of_reverse, i),
    }
    if every_mode:
        found["forward of forward"] = [wg.jvp(forward, xs, by_j)[1]], k
        found["reverse of forward"] = wg.vjp(forward, *xs)[1](by_k), j
        found["reverse of reverse"] = wg.vjp(reverse, *xs)[1](by_i), j
    found = {
        mode: _as_reals(arrays)[numpy.arange(len(point)), places].reshape(shape)
        for mode, (arrays, places) in found.items()
    }
    return result, {mode: x if " of " in mode else x[..., 0] for mode, x in found.items()}


class _Judge:
    """Decides whether numbers may be the derivatives of a case at one point."""

    def __init__(self, case, function, reals, point, groups):
        self.case, self.function, self.point, self.groups = case, function, point, groups
        self.info = numpy.finfo(reals.dtype)
        self.tiny, self.most = float(self.info.tiny), float(self.info.max)
        self.is_infinite = bool(numpy.isinf(reals).any())
        self.x = reals.astype(float)
        self.x[numpy.isinf(reals)] = numpy.sign(self.x[numpy.isinf(reals)]) * FAR[self.info.bits]
        self.depth = min(-self.info.minexp, case.depth)
        self.exact = Point(function, self.x.tolist(), self.depth)

    @functools.cached_property
    def nudged(self):
        """Return the reference at the points that are one ulp away along each axis."""
        found, arguments = [], self.groups[1]
        for axis, group in enumerate(arguments):
            sizes = abs(self.x[arguments == group])
            x = self.x.copy()
            x[axis] -= math.copysign(
                sizes[sizes < FAR[self.info.bits]].max(initial=0), x[axis]
            ) * float(self.info.eps)
            found.append(Point(self.function, x.tolist(), self.depth))
        return found

    def _peers(self, axes, result):
        """Return the entries that share an error with one: its vector's, or its number's parts."""
        results, arguments = self.groups
        same = [numpy.flatnonzero(arguments == arguments[axis]).tolist() for axis in axes]
        together = numpy.flatnonzero(results == results[result]).tolist()
        return list(itertools.product(itertools.product(*same), together))

    def _is_close(self, got, want, axes, result):
        ulp, error = float(self.info.eps), abs(got - want) / self.case.ulps
        error -= LIMIT_ERROR if self.is_infinite else 16 * max(self.tiny, self.exact.floor)
        if error <= ulp * max(abs(want), self.case.unit):
            return True
        peers = [(x, self.exact.derivative(*x)) for x in self._peers(axes, result)]
        peers = [(x, v) for x, v in peers if v is not None]
        error -= ulp * max([abs(want), *(abs(v) for _, v in peers)])
        for other in self.nudged if error > 0 else ():
            moved = [(other.derivative(*x), v) for x, v in peers]
            error -= max([abs(new - old) for new, old in moved if new is not None], default=0)
        return error <= 0

    def _overflows(self, axes):
        """Return whether the value, or a derivative up to this order, is out of the range."""
        every = range(len(self.x))
        orders = [c for n in range(len(axes)) for c in itertools.product(every, repeat=n + 1)]
        numbers = [v for c in orders for side in self.exact.sides(c) for v in side]
        return any(self.most / 4 < abs(v) < DIVERGES for v in [*self.exact.value, *numbers])

    def fault(self, got, axes, result):
        """Return what the derivative should have been, or None if `got` will do."""
        is_finite = math.isfinite(got)
        if self.is_infinite and not is_finite:
            return None
        want = self.exact.derivative(axes, result)
        if want is not None:
            if is_finite:
                is_right = self._is_close(got, want, axes, result)
            else:
                is_right = self.case.may_fail(len(axes), *self.point) or self._overflows(axes)
                is_right |= any(
                    self.exact.derivative(*x) is None for x in self._peers(axes, result)
                )
            return None if is_right else mpmath.nstr(want, 17)
        if self.case.is_linear and got == 0 and self.groups[1][list(axes)].tolist() == [0, 0]:
            return None
        sides = [side[result] for side in self.exact.sides(axes)]
        finite = [v for v in sides if v != DIVERGES]
        is_mixed = len(set(axes)) == 2 and is_finite and sides == finite != []
        if is_mixed and all(self._is_close(got, v, axes, result) for v in sides):
            return None  # a kink along one axis may leave a derivative in one order
        if self.case.kinks == SHARED and len(axes) == 1 and len(finite) == 2:
            mean = sum(finite) / 2
            return None if is_finite and self._is_close(got, mean, axes, result) else str(mean)
        if self.case.kinks == PIECES and sides and is_finite:
            nearest = min(max(got, min(finite, default=0)), max(finite, default=0))
            return None if self._is_close(got, nearest, axes, result) else f"within {finite}"
        return "NaN or infinite" if is_finite else None


def _groups(arrays):
    """Number the arrays, with an entry for each real number of one point."""
    return numpy.repeat(range(len(arrays)), [_as_reals([x]).shape[1] for x in arrays])


def faults(case, dtype, every_mode=True):
    """Return a line for each derivative of a case that is wrong.

    Without `every_mode`, second derivatives are taken only as `hessian` takes them.
    """
    dtype = numpy.dtype(dtype)
    arguments = [numpy.array(column, dtype) for column in zip(*case.points(dtype))]
    result, derivatives = _device_derivatives(case.function, arguments, every_mode)
    function = _on_reals(case.reference, arguments)
    function.splits = result.dtype.kind == "c"
    found, groups = [], (_groups([result]), _groups(arguments))
    for n, reals in enumerate(_as_reals(arguments)):
        point = [x[n] for x in arguments]
        judge = _Judge(case, function, reals, point, groups)
        verdict = functools.cache(judge.fault)
        for mode, numbers in derivatives.items():
            for (k, *axes), got in numpy.ndenumerate(numbers[n]):
                got = float(got) if numpy.isfinite(got) else math.nan
                if want := verdict(got, tuple(sorted(axes)), k):
                    at = [x.tolist() for x in point]
                    found.append(f"at {at}, {mode} of {k} by {axes} is {got}, not {want}")
    return found
