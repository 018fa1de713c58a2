"""Gamma, binomial and Poisson draws on the device, and those that are made from them."""

import math

import numpy
import pytest
from scipy import special, stats
from support import assert_same, counted

import wgarray as wg
from wgarray._random import host

N = 4000
LEVEL = 1e-4  # seeds are fixed, so this only has to tell right from wrong


@pytest.fixture
def rng(monkeypatch):
    def refuse(function, *args, **kwargs):
        raise AssertionError(f"{function} ran on the host")

    monkeypatch.setattr(host, "sample", refuse)
    return wg.random.device_rng(0)


def drawn(method, cases, count=N):
    """Draw for all cases at once, and yield each one's parameters and its numbers."""
    columns = [numpy.array(column)[:, None] for column in zip(*cases)]
    found = method(*columns, size=(len(cases), count))
    assert wg.is_wgarray(found)
    return zip(cases, numpy.asarray(found))


def fits(found, cdf, edges):
    """Test the counts up to each edge, which also serves for the masses at 0, 1 and infinity."""
    edges = numpy.unique(edges)
    levels, first = numpy.unique(cdf(edges), return_index=True)
    kept = (levels > 1e-3) & (levels < 1 - 1e-3)
    edges, expected = edges[first][kept], numpy.diff([0, *levels[kept], 1]) * len(found)
    assert len(edges) and not numpy.isnan(found).any()
    counts = numpy.bincount(numpy.searchsorted(edges, found), minlength=len(expected))
    return stats.chisquare(counts, expected).pvalue > LEVEL


QUANTILES = numpy.array([0.003, 0.02, *numpy.linspace(0.1, 0.9, 9), 0.98, 0.997])


def follows(found, law):
    return fits(found, law.cdf, numpy.clip(law.ppf(QUANTILES), -1e300, 1e300))


def test_gamma(rng):
    shapes = [0.02, 0.5, 1 - 1e-9, 1, 1.5, 3, 40, 1e4]
    for (a, scale), found in drawn(rng.gamma, [(a, 2.5) for a in shapes]):
        assert follows(found, stats.gamma(a, 0, scale)), a
    (_, tiny), (_, large), (_, huge) = drawn(rng.gamma, [(1e-3, 1.0), (1e15, 1.0), (1e26, 1.0)])
    assert fits(tiny, lambda x: special.gammainc(1e-3, x), 10.0 ** numpy.arange(-300, 0, 40))
    assert follows(large, stats.norm(1e15, 1e15**0.5)) and follows(huge, stats.norm(1e26, 1e13))
    limits = [0, 1e-300, 1e308, math.inf, math.nan]
    found = [x for _, x in drawn(rng.gamma, [(a, 1.0) for a in limits], 2)]
    assert_same(wg.array(found), numpy.repeat([[0], [0], *zip(limits[2:])], 2, 1))


@pytest.mark.native_only
def test_beta(rng):
    for (a, b), found in drawn(rng.beta, [(0.2, 0.4), (1, 1), (2, 0.7), (30, 5e3), (0.5, 1e12)]):
        assert follows(found, stats.beta(a, b)), (a, b)
    (_, small), (_, tiny), (_, huge) = drawn(
        rng.beta, [(2e-3, 1e-3), (3e-307, 1e-307), (1e308,) * 2]
    )
    assert fits(small, stats.beta(2e-3, 1e-3).cdf, [1e-300, 1e-100, 1e-20, 0.5])
    assert set(tiny) == {0, 1} and stats.binomtest(int(tiny.sum()), N, 0.75).pvalue > LEVEL
    assert (huge == 0.5).all()


COUNTS = [(0, 0.3), (7, 0.0), (7, 1.0), (2**63 - 1, 1.0), (5, 1e-300)]  # these are certain


def test_binomial(rng):
    cases = [(1, 0.3), (2, 0.5), (19, 0.5), (20, 0.5), (21, 0.51), (33, 0.3), (34, 0.3), (90, 0.8)]
    for (n, p), found in drawn(rng.binomial, [*cases, (10**6, 0.37), (10**6, 1 - 1e-6)]):
        assert found.dtype == "int64" and 0 <= found.min() <= found.max() <= n
        assert follows(found, stats.binom(n, p)), (n, p)
    n = 2**62 + 1
    rare, common, sure, even = (
        x
        for _, x in drawn(rng.binomial, [(n, 2.0**-61), (n, 2.0**-57), (n, 1 - 2.0**-53), (n, 0.5)])
    )
    assert follows(rare, stats.poisson(2)) and follows(common, stats.poisson(32))
    assert follows(n - sure, stats.poisson(512)) and follows(even - 2**61, stats.norm(0, 2**30))
    assert stats.chisquare(numpy.bincount(even % 8)).pvalue > LEVEL
    assert all((found == n * int(p)).all() for (n, p), found in drawn(rng.binomial, COUNTS))


@pytest.mark.native_only
def test_poisson(rng):
    for (lam,), found in drawn(rng.poisson, [*zip([0.01, 1, 9.99, 10, 10.6, 47.3, 1e4, 1e9])]):
        assert found.dtype == "int64" and found.min() >= 0 and follows(found, stats.poisson(lam)), (
            lam
        )
    (_, none), (_, tiny), (_, huge) = drawn(rng.poisson, [(0,), (1e-300,), (9e18,)])
    assert not none.any() and not tiny.any() and follows(huge - 9 * 10**18, stats.norm(0, 3e9))
    assert stats.chisquare(numpy.bincount(huge % 8)).pvalue > LEVEL


DERIVED = {
    "standard_gamma": (stats.gamma, [(0.3,), (7,)]),
    "chisquare": (stats.chi2, [(0.1,), (1,), (2,), (500,)]),
    "standard_t": (stats.t, [(0.05,), (1,), (4.5,), (1e15,)]),
    "f": (stats.f, [(0.1, 0.2), (1, 7), (40, 3), (1e6, 1e7)]),
    "noncentral_chisquare": (stats.ncx2, [(0.5, 0.1), (3, 2), (2, 300)]),
    "noncentral_f": (stats.ncf, [(0.5, 3, 1), (5, 9, 40)]),
    "negative_binomial": (stats.nbinom, [(0.2, 0.1), (3, 0.5), (1e4, 0.999), (5, 1e-6)]),
}


@pytest.mark.native_only
@pytest.mark.parametrize("name", DERIVED)
def test_derived_distributions(name, rng):
    law, cases = DERIVED[name]
    for case, found in drawn(getattr(rng, name), cases):
        assert found.dtype == getattr(numpy.random, name)(*case, size=1).dtype
        assert follows(found, law(*case)), case


@pytest.mark.native_only
def test_dirichlet(rng):
    alpha = [0.3, 0, 2, 5]
    found = numpy.asarray(rng.dirichlet(alpha, N))
    assert abs(found.sum(1) - 1).max() < 1e-15 and not found[:, 1].any()
    assert all(follows(found[:, i], stats.beta(alpha[i], 7.3 - alpha[i])) for i in (0, 2, 3))
    corners = numpy.asarray(rng.dirichlet([1e-300, 2e-300, 3e-300, 4e-300], N))
    assert set(corners.ravel()) == {0, 1}
    assert stats.chisquare(corners.sum(0), numpy.arange(1, 5) * N / 10).pvalue > LEVEL
    assert not rng.dirichlet([0] * 4, N).any()
    assert [rng.dirichlet(alpha, size).shape for size in (None, 0, (2, 3))] == [
        (4,), (0, 4), (2, 3, 4)
    ]  # fmt: skip


@pytest.mark.slow
def test_large_samples_show_no_bias(rng):
    for (a, _), found in drawn(rng.gamma, [(0.6, 1.0), (1.0, 1.0), (2.5, 1.0)], 300_000):
        assert follows(found, stats.gamma(a))
    for (n, p), found in drawn(rng.binomial, [(20, 0.5), (150, 0.07)], 300_000):
        assert fits(found, stats.binom(n, p).cdf, numpy.arange(30))


@pytest.mark.native_only
def test_shapes_dtypes_and_outputs(rng):
    out = wg.zeros((2, 3), "f4")
    assert rng.standard_gamma([1, 2, 3], dtype="f4", out=out) is out and out.all()
    for draw in (
        lambda g, np: g.standard_gamma(2, 3, "f4"),
        lambda g, np: g.standard_gamma(np.ones((2, 1), "i1")),
        lambda g, np: g.beta(np.ones((2, 1), "f2"), [1, 2, 3]),
        lambda g, np: g.binomial(5.7, 0.5, ()),
        lambda g, np: g.binomial(np.ones(2, "u4"), True),
        lambda g, np: g.poisson(size=(0, 2)),
    ):
        got, want = draw(rng, wg), draw(numpy.random.default_rng(0), numpy)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
    legacy = wg.random.RandomState()
    for source in (wg.random.default_rng(), legacy):
        assert source.standard_gamma(2, 3).shape == source.poisson(2, 3).shape == (3,)


BAD_VALUES = [
    "gamma(x(-0.0))", "gamma(1, x(-1))", "standard_gamma(x(-1))", "beta(x(0), 1)", "beta(1, x(-1))",
    "chisquare(x(0))", "standard_t(x(0))", "f(1, x(0))", "noncentral_chisquare(1, x(-1))",
    "noncentral_f(x(0), 1, 1)", "dirichlet(x(-1))", "poisson(x(-1))", "poisson(x(nan))",
    "poisson(x(1e19))", "binomial(x(-1), 0.5)", "binomial(3, x(1.5))", "binomial(1, x(nan))",
    "negative_binomial(x(0), 0.5)", "negative_binomial(1, x(0))", "negative_binomial(x(1e19), 0.1)",
]  # fmt: skip
BAD_FORMS = [
    "gamma(x(1), 1, 3)", "gamma(x(1j))", "gamma(x(1), -1)", "binomial(x(2.0), 0.5)",
    "binomial(2**63, 0.5, 2)", "binomial(nan, 0.5, 2)", "dirichlet([x(1)])", "dirichlet(2.0, 2)",
    "standard_gamma(1, 2, 'f2')", "standard_gamma(x(1), 3, out=x(1.0))",
    "standard_gamma([x(1)], out=x(1.0))", "poisson(1, -1)",
]  # fmt: skip


def called(call, rng, array):
    return eval(f"rng.{call}", {"rng": rng, "nan": math.nan, "x": lambda v: array([1, v])})


def computed(values):
    """Return an array whose values only the device has."""
    return wg.array(values) * 1


@pytest.mark.native_only
def test_bad_arguments_on_the_host_raise_as_in_numpy_and_draw_nothing():
    rng = wg.random.device_rng(0)
    state = rng.bit_generator.state
    for call in BAD_VALUES + BAD_FORMS:
        with pytest.raises((TypeError, ValueError, OverflowError)) as theirs:
            called(call, numpy.random.default_rng(0), numpy.array)
        for array in numpy.array, wg.array:
            with pytest.raises(theirs.type) as ours:
                called(call, rng, wg.array if call in BAD_FORMS else array)
            assert str(ours.value) == str(theirs.value)
    assert rng.bit_generator.state == state
    for alpha in [0, 1], wg.array([0, 1]), wg.array([5, 1, 0], "i1")[:0:-1]:
        with pytest.raises(ValueError, match="alpha <= 0"):
            wg.random.RandomState().dirichlet(alpha, 2)
    wg.synchronize()  # no late error is left


@pytest.mark.native_only
def test_an_empty_draw_raises_at_the_call():
    for draw in wg.random.device_rng(0).dirichlet, wg.random.device_rng(0).poisson:
        with pytest.raises(ValueError, match="< 0"):
            draw(computed([1.0, -1.0]), (0, 2))
        assert draw(computed([1.0, 1.0]), (0, 2)).size == 0
    wg.synchronize()


@pytest.mark.native_only
@pytest.mark.parametrize(
    "call",
    [
        x if n % 6 == 0 else pytest.param(x, marks=pytest.mark.slow)
        for n, x in enumerate(BAD_VALUES)
    ],
)
def test_bad_parameters_on_the_device_give_late_errors(call, rng):
    with counted() as counts:
        found = called(call, rng, computed)
        with pytest.raises(ValueError, match=r"(< 0|<= 0|too small).* at .*line"):
            found.tolist()
    assert counts["downloads"] == 1


@pytest.mark.native_only
def test_transforms_draw_afresh_and_read_nothing_back(rng):
    def draw(a):
        return rng.beta(a, 2.0) + rng.poisson(a)

    a, twin = wg.full(4, 30.0), wg.random.device_rng(0)
    jitted = wg.jit(draw)
    with counted() as counts:
        found = [jitted(a), jitted(a), *wg.vmap(draw)(wg.stack([a, a]))]
        found += [*wg.scan(lambda _, x: (None, draw(x)), None, wg.stack([a, a]))[1], draw(a)]
    assert counts["downloads"] == 0 and len(set(wg.concatenate(found).tolist())) == 28
    assert_same(found[0], numpy.asarray(twin.beta(a, 2.0) + twin.poisson(a)), rtol=1e-15)
    with pytest.raises(ValueError, match="a <= 0"):
        jitted(a - 30).tolist()
    single = wg.jit(lambda n: wg.ones(1, "i2") * rng.binomial(n, 0.5))
    assert single(0).tolist() == [0] and single(9).dtype == "i2"


@pytest.mark.native_only
def test_derivatives_pass_through_a_scale_but_not_a_shape(rng):
    x, twin = wg.full(4, 2.0), wg.random.device_rng(0)
    slope = wg.grad(lambda scale: rng.gamma(3, scale).sum())(x)
    assert_same(slope, numpy.asarray(twin.standard_gamma(3, 4)), rtol=1e-15)
    slope = wg.grad(lambda lam: (lam * rng.poisson(lam)).sum())(x)
    assert slope.tolist() == twin.poisson(x).tolist()
    for draw in (
        rng.gamma, rng.dirichlet, rng.standard_t, lambda a: rng.beta(1, a),
        lambda a: rng.noncentral_chisquare(1, a),
    ):  # fmt: skip
        with pytest.raises(TypeError, match="no derivative"):
            wg.grad(lambda a, draw=draw: draw(a).sum())(x)
        with pytest.raises(TypeError, match="no derivative"):
            wg.jvp(draw, (x,), (x,))
