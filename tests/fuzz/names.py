"""What a program may call besides `np`.

Most are guards. On wgarray a guard gives back what it was given. On NumPy it first raises
`Unspecified` if the operation that follows has no promised bits, so every difference is a fault.
"""

import contextlib
import functools

import numpy

import wgarray as wg


class Unspecified(Exception):
    """The program has no single right result."""


def _floats(rng, style, shape, dtype):
    if style == "smooth":  # no ties, so that finite differences hold
        return rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape)
    if style == "tame":  # short enough for exact sums and products
        return rng.integers(-12, 13, shape) / 2
    values = rng.normal(size=shape) * 4.0 ** rng.integers(-4, 8, shape)
    special = [0.0, -0.0, 1, -1, 0.5, numpy.inf, -numpy.inf, numpy.nan, numpy.finfo(dtype).max]
    return numpy.where(rng.random(shape) < 0.12, rng.choice(special, shape), values)


def sample(lane, seed, shape, dtype, style="tame"):
    """Return an input. A transform runs a program on several lanes, each with its own values."""
    rng, dtype = numpy.random.default_rng([lane, seed]), numpy.dtype(dtype)
    if dtype.kind == "b":
        return numpy.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        values = numpy.asarray(rng.integers(-12, 13, shape)).astype(dtype)
        if style == "wild":
            info = numpy.iinfo(dtype)
            anywhere = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
            ends = rng.choice(numpy.array([info.min, info.max, info.max // 2 + 1], dtype), shape)
            values = numpy.choose(rng.integers(5, size=shape) // 2, [values, anywhere, ends])
        return numpy.asarray(values)
    values = numpy.empty(shape, dtype)
    with numpy.errstate(all="ignore"):
        values.real = _floats(rng, style, shape, dtype)
        if dtype.kind == "c":
            values.imag = _floats(rng, style, shape, dtype)
    return values


def number(lane, seed):
    """Return a Python float, which `jit` takes as an argument."""
    return (seed + 3 * lane) % 11 / 2 - 2.25


def picks(seed, size, shape, dtype="int64", distinct=False):
    """Return indices into an axis, on the host."""
    rng = numpy.random.default_rng(seed)
    if distinct:
        return numpy.resize(rng.permutation(size), shape).astype(dtype)
    info = numpy.iinfo(dtype)
    return rng.integers(max(-size, info.min), min(size, info.max), shape).astype(dtype)


def flags(seed, shape):
    """Return a mask, on the host."""
    return sample(0, seed, shape, "bool")


def cut(place, size, length, step):
    """Return one of the slices of an axis that have this length and step."""
    span = abs(step) * (length - 1)
    low = place % (size - span)
    if step > 0:
        return slice(low, low + span + 1, step)
    return slice(low + span, low - 1 if low else None, step)


@contextlib.contextmanager
def refused(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} was raised")


def _require(truth):
    if not truth:
        raise Unspecified


def _parts(x):
    x = numpy.asarray(x)
    return numpy.stack([x.real, x.imag]) if x.dtype.kind == "c" else x


def _exact(terms, *factors):
    """Require that sums of this many products of the factors are exact, in any order."""
    dtype = numpy.result_type(*factors)
    if dtype.kind in "fc":
        bound = float(terms)
        for factor in factors:
            x = abs(_parts(factor).astype(float))
            finite = numpy.isfinite(x)
            _require(len(factors) == 1 or finite.all())
            fractions, exponents = numpy.frexp(x[finite & (x > 0)])
            digits = numpy.ldexp(fractions, 53).astype("int64")
            unit = numpy.ldexp(digits & -digits, exponents - 53).min(initial=1)
            bound *= float(x[finite].max(initial=1)) / float(unit)
        _require(bound <= 2.0 ** numpy.finfo(dtype).nmant)
    return factors


def _fits(x, dtype):
    """Require that a cast to an integer is in range."""
    info, whole = numpy.iinfo(dtype), numpy.trunc(numpy.real(x), dtype=float)
    _require(((whole >= info.min) & (whole < float(info.max + 1))).all())
    return x


def _ordinary(x):
    """Require no NaN, whose bits are free, and nothing near subnormals, which drivers may flush."""
    parts = _parts(x)
    if parts.dtype.kind == "f":
        least = 0 if parts.itemsize == 2 else numpy.finfo(parts.dtype).tiny ** 0.5
        _require(((parts == 0) | (abs(parts) >= least)).all())
    return x


def require_normal(variables):
    """Require that no variable is subnormal. NumPy reports no underflow for an exact one."""
    for parts in map(_parts, variables):
        if parts.dtype.kind == "f" and parts.itemsize > 2:
            _require(not ((parts != 0) & (abs(parts) < numpy.finfo(parts.dtype).tiny)).any())


def _new(x):
    """Copy an array in its own order, since NumPy may read it late if it overlaps a target."""
    if not isinstance(x, numpy.ndarray):
        return x
    distinct = x[..., *(slice(None if stride else 1) for stride in x.strides)]
    return (
        x.copy("K") if distinct.size == x.size else numpy.broadcast_to(distinct.copy("K"), x.shape)
    )


def _noted(orders, x):
    """Add the order in memory of a result's axes to a list."""
    moving = [axis for axis, size in enumerate(numpy.shape(x)) if size > 1 and x.size]
    orders.append(sorted(moving, key=lambda axis: -abs(x.strides[axis])))
    return x


def _first(x, *_):
    return x


def on_host(x):
    return numpy.array(x, order="C")


_SHARED = {"picks": picks, "flags": flags, "cut": cut, "refused": refused, "on_host": on_host}
_GUARDS = {
    numpy: {"exact": _exact, "fits": _fits, "ordinary": _ordinary, "new": _new},
    wg: {"exact": lambda _, *xs: xs, "fits": _first, "ordinary": _first, "new": _first},
}


def namespace(np, lane=0):
    orders = []
    return {
        "orders": orders,
        "noted": functools.partial(_noted, orders),
        "np": np,
        "data": lambda *call: np.array(sample(lane, *call)),
        "number": functools.partial(number, lane),
        "flush": wg.flush if np is wg else lambda: None,
        **_SHARED,
        **_GUARDS[np],
    }
