"""Correlations that are long enough for the sliding kernel."""

import numpy
import pytest
from support import assert_same, check, counted, sample, tolerance

import wgarray as wg

pytestmark = pytest.mark.native_only


def whole(shape, seed=0):
    return sample(shape, "int8", seed).astype("f4") // 16


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize(
    ("n", "m"), [(256, 1), (1152, 8), (1153, 9), (700, 37), (2400, 252), (1500, 253), (1400, 1100)]
)
def test_every_term_is_added_once(n, m, mode):
    check(
        lambda np, x, w: (np.convolve(x, w, mode), np.correlate(w, x, mode)), whole(n), whole(m, 1)
    )


@pytest.mark.parametrize("value", [numpy.inf, numpy.nan])
def test_a_special_value_reaches_only_its_own_sums(value):
    x, w = abs(whole(1300)) + 1, abs(whole(40, 1)) + 1
    for spoilt, at in (x, 0), (x, 700), (w, 0), (w, -1):
        before, spoilt[at] = spoilt[at], value
        check(lambda np, x, w: np.convolve(x, w), x, w)
        spoilt[at] = before


def test_long_sums_stay_accurate():
    x, w = numpy.full(9000, 0.1, "f4"), numpy.full(8000, 0.7, "f4")
    want = numpy.convolve(x.astype("f8"), w.astype("f8"), "valid").astype("f4")
    assert_same(wg.convolve(wg.array(x), wg.array(w), "valid"), want, rtol=4 * 2.0**-23)


def test_one_dispatch_and_no_temporary():
    x, w = wg.array(whole(20_000)), wg.array(whole(1001))
    with counted() as counts:
        found = wg.convolve(x, w)
    assert counts["dispatches"] == 1 and counts["extra_bytes"] < 1.3 * found.nbytes


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int8", "complex64"])
def test_dtypes(dtype):
    x, w = sample(1300, dtype), sample(45, dtype, 1)
    x[100:200] = 0
    check(lambda np, x, w: np.correlate(x, w, "full"), x, w, scaled_atol=tolerance(dtype))


@pytest.mark.slow
def test_a_batch():
    x, w = whole((3, 1200)), whole((3, 21), 1)
    want = numpy.stack([*map(numpy.convolve, x, w)])
    assert_same(wg.vmap(wg.convolve)(wg.array(x), wg.array(w)), want)


@pytest.mark.slow
def test_an_unused_result_masks_an_infinite_tap():
    x, w = whole(600), abs(whole(30, 1)) + 1
    w[3] = numpy.inf
    found = wg.grad(lambda x: wg.correlate(x, wg.array(w))[300])(wg.array(x))
    assert_same(found, numpy.pad(w, (300, 270)))
