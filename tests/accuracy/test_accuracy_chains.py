"""Fusion changes no bit: every step of a chain wraps or rounds as it would alone."""

import math
import operator

import numpy
import pytest
from accuracy_cases import FLOATS, INTEGERS
from accuracy_compare import assert_bits
from accuracy_inputs import SWEEP, cross, join, pairs, quiet, scattered

import wgarray as wg

pytestmark = pytest.mark.optimised

INTEGER_CHAINS = {
    "sum wraps": lambda np, a, b: ((a + b) // 3) ^ ((a - b) >> 1),
    "product wraps": lambda np, a, b: (a * b) % (b + 7) + np.maximum(np.square(a), -b),
    "shift wraps": lambda np, a, b: ((a << 3) >> 2) + ((a << b) >> b) + (~a >> 1),
    "comparison sees the wrap": lambda np, a, b: (a + 1 > a) ^ (abs(a) < b) ^ (-a == b * 2),
    "widening sees the wrap": lambda np, a, b: (a * b).astype("int64") + (a**3).astype("int64"),
    "widening keeps the sign": lambda np, a, b: abs(a.astype("int64")) + b.astype("int64") // 3,
    "float sees the wrap": lambda np, a, b: (a + b) / (a - b),
    "narrowing": lambda np, a, b: a.astype("int8").astype(a.dtype) // 3 + b.astype("uint16") // 5,
    "through float32": lambda np, a, b: (a >> 2).astype("float32").astype(a.dtype),
}
FLOAT_CHAINS = {
    "no reassociation": lambda np, a, b: ((a + b) - a) - b,
    "no contraction": lambda np, a, b: (a * b + a) - b * b,
    "no cancellation": lambda np, a, b: (a / b) * b + (a * b) / b,
    "no reciprocal": lambda np, a, b: a / 3 / b,
    "no merged scalars": lambda np, a, b: (a * 0.1 * 10 + 1000) - 1000,
    "root squared": lambda np, a, b: np.sqrt(a) * np.sqrt(a) - np.sqrt(b * b),
    "an operand with itself": lambda np, a, b: np.copysign(a / a, b) * (b - b),
    "signed zeros": lambda np, a, b: 1 / (-(a - b) * 0.0 + -0.0),
    "rounding": lambda np, a, b: np.rint(a * b) + np.floor(a / b) - np.trunc(a + b),
    "remainders": lambda np, a, b: (a * 3) % (b + 1) + (a + b) // b,
    "comparisons": lambda np, a, b: (a + b == a) ^ (a * b != b * a) ^ ~(a / b < 1),
    "through float32": lambda np, a, b: a.astype("float32").astype(a.dtype) - a,
    "through float16": lambda np, a, b: (a * b).astype("float16").astype("float64") * 3,
    "through bool": lambda np, a, b: (a - b).astype(bool) * b,
}
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]


def float_pairs(dtype):
    """Return operands from which no chain reaches a subnormal, except float16's exact ones."""
    if dtype == "float16":
        return pairs(dtype, dtype)
    rng = numpy.random.default_rng(7)
    values = numpy.array([0, 0.1, 0.5, 1, 2.5, 3, 65520, 2.0**24 + 1, math.inf])
    values = join(dtype, values, -values, [math.nan])
    return [
        join(dtype, special, scattered(rng, -25, 25, 2 * SWEEP), rng.normal(size=2 * SWEEP))
        for special in cross(values, values)
    ]


@quiet
def check_chains(chains, arrays):
    """Check each chain's bits. Only its last value is kept, so its steps fuse."""
    device = list(map(wg.array, arrays))
    wg.synchronize()
    wg.reset_stats()
    results = [chain(wg, *device) for chain in chains.values()]
    wg.synchronize()
    assert wg.stats()["dispatches"] <= len(chains)
    for (label, chain), got in zip(chains.items(), results):
        assert_bits(got, chain(numpy, *arrays), label, arrays)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_chains(dtype):
    check_chains(INTEGER_CHAINS, pairs(dtype, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_chains(dtype):
    check_chains(FLOAT_CHAINS, float_pairs(dtype))


def test_overflow_survives_a_narrowing_cast():
    chains = {t: lambda np, x, t=t: x.astype(t).astype("float64") / 2 for t in FLOATS}
    check_chains(chains, [numpy.array([1e300, -1e300, 1e-300, 1e5, 0.1, 1 + 2.0**-11 + 2.0**-40])])


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_python_scalars_on_either_side(dtype):
    if dtype in FLOATS:
        x, functions = float_pairs(dtype)[0], [*ARITHMETIC, operator.truediv, operator.lt]
        scalars = [0.1, 3.0, 0.0, -0.0, -1.0, 2049.0001, math.inf, math.nan]
    else:
        x, info = pairs(dtype, dtype)[0], numpy.iinfo(dtype)
        functions = [*ARITHMETIC, operator.lshift, operator.rshift, operator.lt]
        scalars = [0, 1, 7, info.bits, info.max, info.min, -1 if info.min else 2]
    for n in scalars:
        right = {f"{f.__name__}(x, {n})": lambda np, x, f=f, n=n: f(x, n) for f in functions}
        left = {f"{f.__name__}({n}, x)": lambda np, x, f=f, n=n: f(n, x) for f in functions}
        check_chains(right | left, [x[::7].copy()])
