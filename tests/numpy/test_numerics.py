"""Contractions, convolutions and sampled functions: what the table of names cannot see."""

import mpmath
import numpy
import pytest
from support import assert_same, check, counted, sample, tolerance

import wgarray as wg

pytestmark = pytest.mark.native_only

CLOSE = 8 * tolerance("float64")


def random_einsum(rng):
    sizes = dict(zip("abcde", rng.integers(1, 5, 5)))
    terms = ["".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))]
    used = sorted(set("".join(terms)))
    output = "".join(rng.permutation(used)[: rng.integers(len(used) + 1)])
    operands = [rng.integers(-3, 4, [sizes[k] for k in term], "int32") for term in terms]
    return f"{','.join(terms)}->{output}", operands


@pytest.mark.parametrize("seed", range(15))
def test_random_einsum(seed):
    text, operands = random_einsum(numpy.random.default_rng(seed))
    check(lambda np, *xs: np.einsum(text, *xs), *operands)


def test_einsum_orders_a_chain_that_no_single_loop_could_finish():
    c, t = sample((12, 12), "float64"), sample((12,) * 4, "float64")
    text = "pi,qj,pqrs,rk,sl->ijkl"
    operands = [wg.array(x) for x in (c, c, t, c, c)]
    with counted() as counts:
        found = wg.einsum(text, *operands)
    assert counts["extra_bytes"] < 8 * t.nbytes and not counts["downloads"]
    assert_same(found, numpy.einsum(text, c, c, t, c, c, optimize=True), scaled_atol=CLOSE)


def test_einsum_over_windows_is_one_kernel():
    def blur(np, image, weights):
        patches = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
        return np.einsum("ijkl,kl->ij", patches, weights)

    hosts = sample((40, 50), "float64"), sample((3, 3), "float64")
    arrays = [wg.array(x) for x in hosts]
    with counted() as counts:
        found = blur(wg, *arrays)
    assert counts["dispatches"] == 1
    assert_same(found, blur(numpy, *hosts), scaled_atol=CLOSE)


def test_a_write_to_an_einsum_diagonal_reaches_the_matrix():
    def program(np, x):
        np.einsum("ii->i", x[::-1])[1:] = 9
        return x

    check(program, sample((3, 3)))


def test_multi_dot_avoids_the_large_intermediate():
    tall = wg.array(sample((600, 2)))
    with counted() as counts:
        found = wg.linalg.multi_dot([tall, tall.T, tall])
    assert found.shape == (600, 2) and counts["extra_bytes"] < 600 * 600


@pytest.mark.thorough
@pytest.mark.parametrize("taps", [3, 200, 2500])
def test_convolution_and_its_gradient_store_no_products(taps):
    x, k, g = (sample(n, "float64", n) for n in (3000, taps, 2999 + taps))
    arrays = [wg.array(host) for host in (x, k, g)]
    with counted() as counts:
        found = wg.convolve(*arrays[:2])
        slopes = wg.grad(lambda x, k: wg.convolve(x, k) @ arrays[2], (0, 1))(*arrays[:2])
    assert counts["extra_bytes"] < 20 * g.nbytes and not counts["downloads"]
    assert_same(found, numpy.convolve(x, k), scaled_atol=CLOSE)
    assert_same(slopes, (numpy.correlate(g, k), numpy.correlate(g, x)), scaled_atol=CLOSE)


def test_a_gap_spreads_no_further_than_the_window():
    x = sample(50)
    x[20] = numpy.nan
    check(lambda np, x: np.isnan(np.convolve(x, x[:4], "same")), x)


def test_an_ellipsis_for_out_gives_an_array():
    check(lambda np, x: np.vecdot(x, x, out=...), numpy.arange(4.0))


def test_half_precision_is_summed_in_single():
    x = numpy.ones(4096, "float16")
    check(lambda np, x: (np.correlate(x, x), np.einsum("i,i", x, x)), x)


FUNCTIONS = {
    "einsum": lambda np, x: np.einsum("ii,ij,kj->k", *[x[:4].reshape(2, 2)] * 3),
    "correlate": lambda np, x: np.correlate(x[:2] * (1 + 2j), x * (x + 1j), "same").imag,
    "interp": lambda np, x: np.interp(x * 3 - 0.4, np.cumsum(x), x * x),
    "gradient": lambda np, x: np.trapezoid(np.gradient(x * x, np.cumsum(x), edge_order=2), x),
    "special": lambda np, x: np.i0(x * 30) / np.exp(x * 30) + np.sinc(x - 0.5),
    "polynomials": lambda np, x: np.polyval(np.polyint(np.poly(x[:3])), x),
    "vander": lambda np, x: np.vander(np.nan_to_num(x), 3),
    "cond": lambda np, x: np.linalg.cond(x[:4].reshape(2, 2), "fro"),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients(name):
    def loss(np, x):
        return (FUNCTIONS[name](np, x) ** 2).sum()

    x, step = numpy.array([0.3, 0.9, 0.5, 0.2, 0.75]), 1e-6
    want = [(loss(numpy, x + e) - loss(numpy, x - e)) / (2 * step) for e in step * numpy.eye(5)]
    assert_same(wg.grad(lambda x: loss(wg, x))(wg.array(x)), numpy.array(want), scaled_atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_i0_is_accurate(dtype):
    x = numpy.concatenate([numpy.linspace(0, 25, 400), numpy.linspace(25, 88, 50)]).astype(dtype)
    found = wg.i0(wg.array(x)).tolist()
    errors = [abs(y / mpmath.besseli(0, point) - 1) for y, point in zip(found, x.tolist())]
    assert max(errors) < 5 * numpy.finfo(dtype).eps


def test_formulas_read_nothing_back():
    x = wg.linspace(1, 2, 100)
    with counted() as counts:
        wg.interp(x, x, x, period=3), wg.gradient(x, x), wg.unwrap(x), wg.nan_to_num(x)
        wg.polyval(x[:3], x), wg.geomspace(1, 9), wg.kaiser(9, x[0]), wg.isclose(x, 1)
    assert not counts["downloads"]


def test_polyfit_warns_of_a_lost_rank_and_feeds_poly1d():
    x = wg.arange(5.0)
    with pytest.warns(numpy.exceptions.RankWarning):
        wg.polyfit(x * 0 + 1, x, 1)
    line = wg.poly1d(wg.polyfit(x, 2 * x + 1, 1).tolist())
    assert_same(line(x), numpy.arange(1.0, 10, 2), scaled_atol=CLOSE)
    assert isinstance(wg.polyder(line), numpy.poly1d)
