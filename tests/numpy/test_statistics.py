"""Quantiles, histograms and sets: long inputs, values on edges, gradients and read-backs."""

import numpy
import pytest
from support import assert_same, check, counted, sample

import wgarray as wg

pytestmark = pytest.mark.native_only

LONG = 70_001  # beyond one workgroup's sort, and beyond a driver's loop limit


def with_gaps(shape, dtype="float32"):
    return numpy.where(sample(shape, "bool", 1), sample(shape, dtype), numpy.nan)


@pytest.mark.thorough
def test_quantiles_of_long_rows():
    x, q = with_gaps((2, LONG)), [0, 0.001, 0.5, 0.77, 1]
    weights = sample(x.shape, "uint8") % 3
    check(lambda np, x: (np.nanmedian(x, 1), np.nanquantile(x, q, 1)), x)
    check(lambda np, x, w: np.nanquantile(x, q, 1, method="inverted_cdf", weights=w), x, weights)


def test_each_row_is_ranked_by_its_own_length():
    x = numpy.where(numpy.tri(9, 8, -1, bool), sample((9, 8), "float64"), numpy.nan)
    for method in ("linear", "closest_observation", "averaged_inverted_cdf", "weibull"):
        check(lambda np, x, m=method: np.nanpercentile(x, range(0, 101, 5), 1, method=m), x)


def test_counts_when_most_numbers_collide():
    numbers = numpy.where(numpy.arange(LONG) % 50, 3, sample(LONG, "uint8")).astype("int32")
    weights = sample(LONG, "float64")
    check(lambda np, x: np.bincount(x), numbers)
    check(lambda np, x, w: np.bincount(x, w), numbers, weights, scaled_atol=1e-13)
    with counted() as work:
        first = wg.bincount(numbers, weights)
    assert work["dispatches"] < 30
    assert_same(wg.bincount(numbers, weights), numpy.asarray(first))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("ends", [(0.1, 0.7), (-1e3 / 3, 1e-3)])
def test_values_on_and_beside_edges(dtype, ends):
    edges = numpy.linspace(*ends, 98).astype(dtype)
    x = numpy.concatenate([edges, *(numpy.nextafter(edges, end) for end in (-1e9, 1e9))])
    check(lambda np, x: (np.histogram(x, 97, ends), np.histogram(x, 97)), x)
    check(lambda np, x, e: (np.histogram(x, e), np.digitize(x, e, True)), x, edges)
    check(lambda np, x: np.histogram2d(x, x[::-1], (97, 2), (ends, ends)), x)


def test_a_weight_outside_the_range_spoils_no_bin():
    x, weights = numpy.array([-1, 0.5, 1.5, 9]), numpy.array([numpy.inf, 1, 2, numpy.nan])
    check(lambda np, x, w: np.histogram(x, 2, (0, 2), weights=w), x, weights)


def test_many_keys_are_merged():
    rows = numpy.where(sample((40, 300), "uint8") < 2, 1, 0).astype("int32")[[*range(40), 3, 3, 7]]
    check(lambda np, x: np.unique(x, True, True, True, axis=0), rows)
    with counted() as work:
        check(lambda np, x: np.lexsort(x.T), rows)
    assert work["dispatches"] < 150


def test_host_only_dtypes_mix_with_device_arrays():
    names, ages = numpy.array(["b", "a", "b"]), numpy.array([3, 2, 1])
    assert_same(wg.lexsort((wg.array(ages), names)), numpy.lexsort((ages, names)))
    assert wg.union1d(names, ["c"]).tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("call", "downloads"),
    [
        ("wg.median(x, 1), wg.nanpercentile(x, [5, 95], 0), wg.partition(x, 3)", 0),
        ("wg.nanstd(x), wg.nanmax(x), wg.corrcoef(x), wg.digitize(x, [0, 1])", 0),
        ("wg.histogram(x, 5, (0, 1)), wg.histogram(x, [0, 1, 3])", 0),
        ("wg.bincount(x[0].astype('uint8'), minlength=256)", 0),
        ("wg.bincount(x[0].astype('uint8'))", 1),
        ("wg.histogram(x)", 1),
    ],
)
def test_read_backs(call, downloads):
    x = abs(wg.array(sample((4, 50))))
    with counted() as work:
        _kept = eval(call, {"wg": wg, "x": x})
    assert work["downloads"] == downloads


@pytest.mark.thorough
@pytest.mark.parametrize(
    "call",
    [
        "np.median(x, 1)",
        "np.nanmedian(x + gaps, 1)",
        "np.quantile(x, [0.2, 0.9])",
        "np.quantile(x[0], x[1] ** 2 / 9)",
        "np.nanmean(x + gaps, 1) * np.nanstd(x + gaps, 1)",
        "np.nanmax(x + gaps, 1) * np.ptp(x, 1)",
        "np.corrcoef(x)",
        "np.cov(x[:2], aweights=x[2] ** 2)",
        "np.bincount([2, 0, 2, 2], x[0])",
        "np.histogram(x, 3, density=True, weights=x * x)[0]",
        "np.union1d(x[0], x[1])",
    ],
)
def test_gradients(call):
    x, direction, step = sample((3, 4), "float64"), sample((3, 4), "float64", 1), 1e-6
    gaps = numpy.where(numpy.eye(3, 4), numpy.nan, 0)

    def loss(x, np):
        return (eval(call, {"np": np, "x": x, "gaps": gaps}) ** 2).sum()

    slope = (loss(x + step * direction, numpy) - loss(x - step * direction, numpy)) / (2 * step)
    gradient = numpy.asarray(wg.grad(loss)(wg.array(x), wg))
    assert (gradient * direction).sum() == pytest.approx(slope, 1e-6)


@pytest.mark.native_only
@pytest.mark.parametrize(
    "ends", [(-1, 1), (1e5, 1e5 + 50), (1e5, 1e5 + 2), (-3e38, 3e38), (1e-33, 9e-33)], ids=str
)
def test_even_bins_agree_with_their_edges_with_or_without_a_search(ends):
    edges = numpy.linspace(*ends, 51).astype("float32")
    x = numpy.concatenate([numpy.nextafter(edges[1:-1], end) for end in (-numpy.inf, numpy.inf)])
    x = numpy.concatenate([x, edges[1:-1], [numpy.nan, numpy.inf, -numpy.inf]], dtype="float32")
    counts, used = wg.histogram(wg.array(x), 50, ends)
    assert counts.tolist() == numpy.histogram(x, numpy.array(used))[0].tolist()


def test_histogram_of_even_bins_takes_few_dispatches():
    x = sample(20_000, "float32")
    with counted() as work:
        check(lambda np, x: np.histogram(x, 40), x)
    assert work["dispatches"] <= 5
