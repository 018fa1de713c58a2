"""Seeded inputs: special values, wide sweeps, and the hard places of particular functions."""

import functools
import math

import numpy

SWEEP = 1000  # values from each distribution
# The phase of x ** y is the imaginary part of y log x, so its rounding error grows with that.
COMPLEX_POWER_LIMIT = 4  # of |y log x|
COMPLEX_EXP2_LIMIT = 1000  # of the imaginary part, for the same reason


def quiet(function):
    return numpy.errstate(all="ignore")(function)


def join(dtype, *pieces):
    """Join the pieces, with quiet NaNs, since C libraries disagree about signalling ones."""
    x = numpy.concatenate([numpy.asarray(piece).astype(dtype).ravel() for piece in pieces])
    return numpy.where(x != x, x.dtype.type("nan"), x) if x.dtype.kind == "f" else x


def cross(x, y):
    return numpy.repeat(x, len(y)), numpy.tile(y, len(x))


def complex_of(re, im, dtype="complex128"):
    """Return re + 1j * im, with its infinities and signed zeros kept."""
    z = numpy.empty(numpy.broadcast(re, im).shape, dtype)
    z.real, z.imag = re, im
    return z


def neighbours(x, reach=1):
    """Return the values and the floats next to them."""
    bits = x.view(f"i{x.itemsize}")
    steps = numpy.arange(-reach, reach + 1, dtype=bits.dtype)
    return join(x.dtype, (bits[:, None] + steps).view(x.dtype))


@quiet
def specials(dtype):
    dtype = numpy.dtype(dtype)
    if dtype.kind == "b":
        return numpy.array([False, True])
    if dtype.kind in "iu":
        info = numpy.iinfo(dtype)
        values = {0, 1, 2, 3, 10, info.max // 2, info.max // 3, info.max - 1, 256}
        values |= {n + step for n in (8, 16, 32, 64) for step in (-1, 0, 1)}
        values |= {2**n + step for n in (7, 15, 24, 31, 32, 53, 63) for step in (-1, 0, 1)}
        values |= {info.max} | {-n for n in values}
        return numpy.array(sorted(n for n in values if info.min <= n <= info.max), dtype)
    info = numpy.finfo(dtype)
    eps, top, tiny = float(info.eps), float(info.max), float(info.tiny)
    sizes = [0, 0.5, 1, 2, math.inf, top, tiny, 1 - eps / 2, 1 + eps, eps, top**0.5, tiny**0.5]
    if dtype.kind == "c":
        parts = join(info.dtype, sizes, numpy.negative(sizes), [math.nan, 4, tiny / 4])
        return complex_of(*cross(parts, parts), dtype)
    sizes += [0.1, 0.5 - eps / 4, 1.5, 2.5, 3, 3.5, 7, 10, math.pi, math.pi / 2, top / 2]
    sizes += [0.5 / eps - 0.5, 0.5 / eps + 0.5, 1 / eps - 0.5, 1 / eps + 1, 2 / eps, 2.0**31]
    sizes += [tiny * eps, tiny * (1 - eps), tiny * 1.5, 2.0**63]
    return join(dtype, sizes, numpy.negative(sizes), [math.nan])


def random_bits(dtype, rng, count):
    dtype = numpy.dtype(dtype)
    return join(dtype, numpy.frombuffer(rng.bytes(count * dtype.itemsize), dtype))


def scattered(rng, low, high, count):
    """Return values of either sign, spread evenly over the binades from 2**low to 2**high."""
    return rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count)


@quiet
def sweep(dtype, rng, count=SWEEP):
    """Return several distributions in a row, so that two sweeps pair like with like."""
    dtype = numpy.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind in "iu":
        shifts = rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)
        wide, any_size = random_bits(dtype, rng, count), random_bits(dtype, rng, count) >> shifts
        return join(dtype, wide, any_size, rng.integers(-70, 70, count))
    info = numpy.finfo(dtype)
    if dtype.kind == "c":
        re, im = (sweep(info.dtype, rng, count // 8) for _ in range(2))
        turn = numpy.exp(1j * rng.uniform(-math.pi, math.pi, count // 2))
        small = turn * scattered(rng, -info.nmant, 0, len(turn))
        return join(
            dtype,
            complex_of(re, im),
            complex_of(re, rng.permutation(im)),
            turn * scattered(rng, info.minexp, info.maxexp, len(turn)),
            turn * (1 + scattered(rng, -info.nmant, 0, len(turn))),
            rng.choice([0, 1, -1, 1j, -1j, 2j * math.pi, math.pi / 2], len(turn)) + small,
            complex_of(re[::3], rng.choice([0.0, -0.0], len(re[::3]))),
            complex_of(rng.choice([0.0, -0.0], len(im[::3])), im[::3]),
        )
    quarter_turns = numpy.rint(scattered(rng, 0, info.nmant, count)) * (math.pi / 2)
    return join(
        dtype,
        random_bits(dtype, rng, 2 * count),
        *(rng.uniform(-size, size, count) for size in (1, 4, 30, 1.1 * info.maxexp)),
        scattered(rng, -info.nmant - 4, 0, count),
        scattered(rng, 0, info.nmant + 4, count),
        rng.choice([-1, 1], count) * (1 + scattered(rng, -info.nmant - 1, -1, count)),
        quarter_turns * (1 + rng.integers(-2, 3, count) * float(info.eps)),
        rng.integers(-100, 100, count) / 2,
    )


def _edges(dtype):
    """Return the powers of two and ten, the ends of exponentials' ranges and the worst angles."""
    info = numpy.finfo(dtype)
    exponents = numpy.arange(info.minexp - info.nmant - 1, info.maxexp + 2)
    ends = numpy.array([info.minexp - info.nmant, info.minexp, info.maxexp, info.maxexp + 1])
    tens = 10.0 ** numpy.arange(-30, 31)
    # The float32 and the float64 that lie nearest to a multiple of pi/2.
    angles = [16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    x = join(dtype, 2.0**exponents, ends, ends * math.log(2), tens, angles)
    return join(dtype, neighbours(x), -x, numpy.arange(-40, 40) ** 3)


@functools.cache
@quiet
def singles(dtype):
    """Return operands for a function of one argument: every value, for types of up to 16 bits."""
    dtype, rng = numpy.dtype(dtype), numpy.random.default_rng(1)
    if dtype.kind != "b" and dtype.itemsize <= 2:
        every = numpy.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
        return join(dtype, every.view(dtype))
    if dtype.kind == "c":
        # Where exp overflows, though its product with a sine or a cosine may not.
        edge = math.log(numpy.finfo(dtype).max) + rng.uniform(-1, 2, 100)
        z = complex_of(edge * rng.choice([-1, 1], 100), rng.uniform(-4, 4, 100))
        return join(dtype, specials(dtype), sweep(dtype, rng), z, z * 1j, z / math.log(2))
    edges = _edges(dtype) if dtype.kind == "f" else []
    return join(dtype, specials(dtype), sweep(dtype, rng, 2 * SWEEP), edges)


@functools.cache
@quiet
def pairs(first, second):
    """Return operands for a function of two arguments: every pair, for 8-bit types."""
    first, second, rng = numpy.dtype(first), numpy.dtype(second), numpy.random.default_rng(2)
    if first.itemsize == second.itemsize == 1:
        return cross(*(numpy.unique(singles(dtype.name)) for dtype in (first, second)))
    x, y = sweep(first, rng), sweep(second, rng)
    x, y = (numpy.resize(v, max(len(x), len(y))) for v in (x, y))
    a, b = cross(specials(first), specials(second))
    if len(a) > 10 * SWEEP:
        chosen = rng.choice(len(a), 10 * SWEEP, replace=False)
        a, b = a[chosen], b[chosen]
    # Equal, opposite and nearly equal operands, and whole multiples.
    some = rng.choice(y, 2 * SWEEP)
    factors = [1, -1, 3, -7, 1000]
    if second.kind in "fc":
        factors += [1 + float(numpy.finfo(second).eps), 0.7]
    related = some * rng.choice(factors, len(some)).astype(second)
    related = related if first.kind == "c" else related.real
    return join(first, a, x, x[::3], related), join(second, b, y, rng.permutation(y)[::3], some)


def _real_powers(dtype, rng):
    """Return bases and exponents whose powers have every size.

    They include bases near 1, and negative bases with whole exponents.
    """
    info = numpy.finfo(dtype)
    x = abs(sweep(dtype, rng, SWEEP // 2))
    y = rng.uniform(info.minexp - 2, info.maxexp + 1, len(x)) / numpy.log2(x.astype("float64"))
    return join(dtype, x, -x[::4]), join(dtype, y, numpy.rint(y[::4]))


def _complex_powers(dtype, rng):
    x = singles(numpy.dtype(dtype).name)
    x = numpy.tile(x[numpy.isfinite(x) & (abs(x) > 4 * numpy.finfo(dtype).tiny)], 2)
    logarithm = numpy.log(x.astype("complex128"))
    turn = numpy.exp(1j * rng.uniform(-math.pi, math.pi, len(x)))
    y = turn * rng.uniform(0, COMPLEX_POWER_LIMIT, len(x)) / logarithm
    y[::3] = y[::3].real
    y[::7] = rng.integers(-8, 9, len(y[::7])) / 2
    inside = abs(y * logarithm) <= COMPLEX_POWER_LIMIT
    return x[inside], y[inside].astype(dtype)


@quiet
def operands(case):
    """Return all the inputs on which a case is tested."""
    name, first, rng = case.name, numpy.dtype(case.dtypes[0]), numpy.random.default_rng(3)
    if len(case.dtypes) == 1:
        x = singles(first.name)
        if name == "exp2" and first.kind == "c":
            x = x[~numpy.isfinite(x.imag) | (abs(x.imag) <= COMPLEX_EXP2_LIMIT)]
        return (x,)
    if name in ("power", "float_power") and first.kind == "c":
        return _complex_powers(first, rng)
    x, y = pairs(*case.dtypes)
    if name == "power" and case.loop[0].kind == "i" and y.dtype.kind == "i":
        return x, numpy.where(y < 0, ~y, y)
    if name in ("power", "float_power") and first.kind == "f":
        a, b = _real_powers(first, rng)
    elif name == "ldexp" and first.kind == "f":
        a = sweep(first, rng, SWEEP // 2)
        b = rng.uniform(-2.2, 2.2, len(a)) * numpy.finfo(first).maxexp // 1
    elif name in ("logaddexp", "logaddexp2") and first.kind == "f":
        share, log = rng.random(SWEEP), numpy.log if name == "logaddexp" else numpy.log2
        a = join(first, log(share), scattered(rng, -60, 0, SWEEP))
        b = join(first, log(1 - share), rng.uniform(-60, 0, SWEEP))
    else:
        return x, y
    return join(x.dtype, x, a), join(y.dtype, y, b)
