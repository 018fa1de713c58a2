"""wgarray.special: accuracy against mpmath, and everything else against SciPy."""

import functools
import itertools
import pickle

import mpmath
import numpy
import pytest
import scipy.special
from support import assert_same, counted, sample, tolerance

import wgarray as wg
import wgarray.special as special

FLOATS = ["float32", "float64"]
BOUNDS = {
    **{"erf": 2, "erfc": 3, "erfinv": 3, "ndtr": 3, "gammaln": 4, "digamma": 4},
    **{"expit": 3, "logit": 2, "xlogy": 3},
}
UNARY = [name for name in BOUNDS if name != "xlogy"]
EXACT = {
    "erf": mpmath.erf,
    "erfc": mpmath.erfc,
    "erfinv": mpmath.erfinv,
    "ndtr": mpmath.ncdf,
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "digamma": mpmath.digamma,
    "expit": lambda x: 1 / (1 + mpmath.exp(-x)),
    "logit": lambda x: mpmath.log(x / (1 - x)),
    "xlogy": lambda x, y: x * mpmath.log(y),
}
SPECIAL = [0.0, -0.0, numpy.inf, -numpy.inf, numpy.nan, 1, -1, 2, -2, 0.5, 1e30, -1e30]


def points(name, dtype, count=150):
    """Return arguments over the whole domain, crowded where the function is hard."""
    rng, info = numpy.random.default_rng(0), numpy.finfo(dtype)

    def spread(low, high):
        return rng.uniform(low, high, count)

    def octaves(low, high):
        return 2 ** spread(low, high)

    def near(*centres):
        return rng.choice(centres, count) + rng.choice([-1, 1], count) * octaves(-info.nmant, -2)

    tiny, below_one = octaves(info.minexp + 1, 0), 1 - octaves(-info.nmant - 1, -1)
    huge, decay = octaves(0, info.maxexp - 11), -float(numpy.log(info.smallest_subnormal))
    gamma = [tiny, huge, spread(0, 3), spread(0, 20), near(1, 2), near(1.4616321449683622)]
    gamma += [-tiny, spread(-4, 0), near(*range(-20, 0)), -octaves(0, info.nmant)]
    parts = {
        "erf": [tiny, spread(-1.5, 1.5), spread(-7, 7), near(1)],
        "erfc": [tiny, spread(-1, 1), spread(-6, 6), spread(0, decay**0.5)],
        "erfinv": [tiny, spread(-1, 1), below_one],
        "ndtr": [-tiny, spread(-1, 1), spread(-9, 9), spread(-((2 * decay) ** 0.5), 0)],
        "gammaln": gamma,
        "digamma": gamma,
        "expit": [tiny, spread(-3, 3), spread(-40, 40), spread(-decay, 0)],
        "logit": [tiny, spread(0, 1), near(0.5), below_one],
        "xlogy": [tiny, huge, spread(0, 4), near(1)],
    }[name]
    x = numpy.concatenate(parts).astype(dtype)
    x = x[(x > 0) | (x != numpy.floor(x))]  # not the poles
    return (rng.normal(size=x.size).astype(dtype), x) if name == "xlogy" else (x,)


def errors(name, *arrays):
    """Return the errors in ulp, as each function's docstring defines them."""
    info, found = numpy.finfo(arrays[0].dtype), []
    results = numpy.asarray(getattr(special, name)(*arrays))
    with mpmath.workprec(140):
        for got, *arguments in zip(results.tolist(), *(x.tolist() for x in arrays)):
            want = EXACT[name](*map(mpmath.mpf, arguments))
            size = abs(float(want))
            if name in ("gammaln", "digamma") and arguments[0] < 0:
                size = max(size, getattr(scipy.special, name)(1 - arguments[0]), 1)
            flushed = got == 0 and size < float(info.tiny)
            ulp = float(numpy.spacing(info.dtype.type(size)))
            found.append(0 if flushed else float(abs(got - want) / ulp))
    return numpy.array(found)


@functools.cache
def worst_error(name, dtype):
    return float(errors(name, *points(name, dtype)).max())


def worst_errors():
    """Return the worst error in ulp of each elementwise function, by its name and its dtype's."""
    return {key: worst_error(*key) for key in itertools.product(BOUNDS, FLOATS)}


def assert_close(got, want, ulps=8):
    got, want = numpy.asarray(got), numpy.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    numpy.testing.assert_allclose(got, want, rtol=ulps * float(numpy.finfo(want.dtype).eps))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", BOUNDS)
def test_accuracy_is_as_documented(name, dtype):
    assert worst_error(name, dtype) <= BOUNDS[name]
    assert f"within {BOUNDS[name]} ulp" in getattr(special, name).__doc__


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", BOUNDS)
def test_special_values(name, dtype):
    x = numpy.array(SPECIAL, dtype)
    arrays = (x.repeat(x.size), numpy.tile(x, x.size)) if name == "xlogy" else (x,)
    got = numpy.asarray(getattr(special, name)(*arrays))
    want = getattr(scipy.special, name)(*arrays)
    assert_close(got, want)
    exact = numpy.isin(want, [0, 0.5, 1, -1, 2])
    assert got[exact].tobytes() == want[exact].tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", UNARY)
def test_subnormal_arguments_are_kept_or_flushed(name, dtype):
    x = numpy.array([0.75, -0.75], dtype) * numpy.finfo(dtype).tiny
    got, function = numpy.asarray(getattr(special, name)(x)), getattr(scipy.special, name)
    kept, flushed = (
        numpy.isclose(got, function(y), tolerance(dtype), 0, equal_nan=True) for y in (x, x * 0)
    )
    assert (kept | flushed).all()


def is_narrow(x):
    return numpy.asarray(x).itemsize < 4


@pytest.mark.parametrize("name", BOUNDS)
def test_result_dtypes(name):
    ours, theirs = getattr(special, name), getattr(scipy.special, name)
    kinds = [*(numpy.ones(2, code) for code in "?bHiqefd"), 1, 1.0, True, numpy.float32(1), [1, 2]]
    for arguments in itertools.product(kinds, repeat=ours.nin):
        # SciPy's versions disagree on narrow dtypes, which give float64 here,
        widened = [numpy.float64(x) if is_narrow(x) and name != "erfinv" else x for x in arguments]
        if any(
            getattr(x, "dtype", None) == "float32" for x in arguments
        ):  # and on Python's numbers
            widened = [numpy.float32(x) if type(x) in (int, float) else x for x in widened]
        got, want = ours(*arguments), theirs(*widened)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), arguments


def test_ufunc_keywords():
    x, mask = sample(6), numpy.arange(6) % 2 == 0
    out = wg.zeros(6, "float32")
    assert special.erf(x, out=out, where=mask) is out
    assert_close(out, numpy.where(mask, scipy.special.erf(x), 0))
    assert special.erf(x, dtype="float64").dtype == "float64"
    assert_close(special.erf(0.5), scipy.special.erf(0.5))
    assert special.psi is special.digamma
    assert pickle.loads(pickle.dumps(special.erf)) is special.erf
    for keywords in ({"out": wg.zeros(6, "int32")}, {"dtype": "int32"}, {"unknown": 1}):
        with pytest.raises(TypeError):
            special.erf(x, **keywords)


@pytest.mark.parametrize("name", special.__all__)
def test_what_is_not_real_is_refused(name):
    for x in (1j, wg.array([1j]), ["one"], numpy.ma.masked_array([1.0])):
        with pytest.raises(TypeError, match=r"wgarray\.special"):
            getattr(special, name)(*[x] * (2 if name == "xlogy" else 1))


def test_nothing_else_is_exported():
    assert sorted(name for name in vars(special) if not name.startswith("_")) == special.__all__


def test_elementwise_functions_fuse():
    x = wg.array(sample(100))
    with counted() as counts:
        y = special.expit(x * special.erf(x)) + 1
        numpy.asarray(y)
    assert counts["dispatches"] == 1


def derivative(function):
    return wg.grad(lambda x: function(x).sum())


@pytest.mark.parametrize("name", UNARY)
def test_first_and_second_derivatives(name):
    x = {"erfinv": [-0.99, 0, 0.3], "logit": [0.01, 0.5, 0.8], "expit": [-3, 0, 0.1, 40]}.get(
        name, [-3.3, -0.5, 0.2, 1.5, 9.0] if "gamma" in name else [-3, 0, 0.7]
    )
    function = getattr(special, name)
    for order in (1, 2):
        function = derivative(function)
        with mpmath.workprec(120):
            want = [float(mpmath.diff(EXACT[name], mpmath.mpf(at), order)) for at in x]
        numpy.testing.assert_allclose(function(wg.array(x)), want, rtol=1e-14, atol=1e-35)


@pytest.mark.parametrize("dtype", FLOATS)
def test_higher_derivatives_of_digamma(dtype):
    x = numpy.array([1e-3, 0.4, 1, 7.5, 30, 1e6, -1e-3, -0.5, -2.25, -10.5, -100.875], dtype)
    function = special.digamma
    for order in range(1, 5):
        function = derivative(function)
        with mpmath.workprec(120):
            want = [float(mpmath.polygamma(order, at)) for at in x.tolist()]
        assert_close(function(wg.array(x)), numpy.array(want, dtype), 4 * (order + 1))


def test_derivatives_of_xlogy():
    x, y = wg.array([0.0, 0.0, 3.0]), wg.array([0.0, 4.0, 2.0])

    def by_y(x):
        return derivative(lambda y: special.xlogy(x, y))(y)

    assert_same(by_y(x), numpy.array([0, 0, 1.5]))
    assert_same(derivative(by_y)(x), numpy.array([numpy.inf, 0.25, 0.5]))
    by_x = derivative(lambda x: special.xlogy(x, y))(x)
    assert_close(by_x, [-numpy.inf, numpy.log(4), numpy.log(2)])


@pytest.mark.parametrize("axis", [None, -1, (0, 2)])
@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_axes(name, axis):
    x = sample((3, 4, 5)) + 1000
    want = getattr(scipy.special, name)(x, axis)
    got = getattr(special, name)(wg.array(x), axis)
    assert_same(got, want, rtol=tolerance(x.dtype))


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_dtypes_of_normalisers(name):
    for x in (*(numpy.ones(2, code) for code in "bhqefd"), 1, 1.0, numpy.float32(1), [1, 2]):
        got, want = getattr(special, name)(x), getattr(scipy.special, name)(x)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), x


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_rows_that_are_not_finite(name):
    x = numpy.array(list(itertools.product([-numpy.inf, numpy.inf, numpy.nan, 0, 1], repeat=2)))
    with numpy.errstate(all="ignore"):
        assert_close(getattr(special, name)(x, 1), getattr(scipy.special, name)(x, 1))


@pytest.mark.parametrize("return_sign", [False, True])
def test_logsumexp_weights(return_sign):
    inf, nan = numpy.inf, numpy.nan
    rows = [
        *(([1, 2], b) for b in ([3, 1], [1, -1], [0, 0], [nan, 1], [inf, 1], [1, inf])),
        *(([first, 2], [0, 1]) for first in (inf, nan, 1e4)),
        ([2, 2], [1, -1]), ([inf, 2], [-1, 1]), ([-inf, -inf], [1, 1]), ([0, -40], [1, 1]),
    ]  # fmt: skip
    a, b = numpy.array(rows).transpose(1, 0, 2)
    cases = [(a, 1, b), (a[0], 1, b, True), (a[0].astype("f"), 0, 2), (1.0, None, None, True)]
    for arguments in [*cases, (numpy.zeros((2, 0)), 1)]:
        got = special.logsumexp(*arguments, return_sign=return_sign)
        want = scipy.special.logsumexp(*arguments, return_sign=return_sign)
        for pair in zip(got, want) if return_sign else [(got, want)]:
            assert_close(*pair)


def test_derivatives_of_normalisers():
    a, b, v = numpy.array([[2.0, 2.0, -1.0, 3.0], [1.0, 2.0, 0.5, 0.0], [1.0, -2.0, 0.5, 4.0]])
    p, x = scipy.special.softmax(a), wg.array(a)
    curved = p * (v - p @ v)
    assert_close(wg.grad(special.logsumexp)(x), p)
    assert_close(derivative(lambda x: wg.grad(special.logsumexp)(x) * v)(x), curved, 32)
    assert_close(derivative(lambda x: special.softmax(x) * v)(x), curved, 32)
    assert_close(derivative(lambda x: special.log_softmax(x) * v)(x), v - p * v.sum(), 32)
    shares = numpy.exp(a) / (b @ numpy.exp(a))
    assert_close(wg.grad(lambda x: special.logsumexp(x, b=b))(x), b * shares)
    assert_close(wg.grad(lambda b: special.logsumexp(a, b=b))(wg.array(b)), shares)
