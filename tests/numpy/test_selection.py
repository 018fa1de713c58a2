"""Partitions, medians and quantiles by selection, which must pick just what a stable sort would."""

import math
import warnings

import numpy
import pytest
from support import assert_same, counted, sample, thorough_except, use_own_plans
from test_sorting import awkward

import wgarray as wg
from wgarray._array.core import wrap
from wgarray._core.policy import SMALL_WORK
from wgarray._kernels.sorting.select import MAX_TARGETS, MIN_SPAN
from wgarray._placement.rules import MIDDLING_SLACK
from wgarray._primitives import select

LENGTH = 2 * MIN_SPAN + 77


@pytest.fixture
def selecting(stream, monkeypatch):
    """Select wherever that is possible, and return the list of the selections that are made."""
    use_own_plans(stream, monkeypatch)
    made, real = [], select._select
    monkeypatch.setattr(select, "sort_cost", lambda r, n, x: 0 if x.idle_bytes else math.inf)
    monkeypatch.setattr(select, "_select", lambda *a, **k: made.append(a) or real(*a, **k))
    return made


def check_partition(x, kth, axis=-1):
    order = numpy.array(wg.argpartition(wg.array(x), kth, axis))
    found = numpy.array(wg.partition(wg.array(x), kth, axis))
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    assert found.tobytes() == numpy.take_along_axis(x, order, axis).tobytes()
    want = numpy.moveaxis(numpy.argsort(x, axis, stable=True), axis, -1)
    order = numpy.moveaxis(order, axis, -1)
    for k in numpy.ravel(kth) % x.shape[axis]:
        for part in slice(k), slice(k, k + 1), slice(k + 1, None):
            assert (numpy.sort(order[..., part]) == numpy.sort(want[..., part])).all()


@pytest.mark.parametrize(
    "dtype",
    [
        "float32",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("int64", "float16", "complex128")),
    ],
)
def test_dtypes(dtype, selecting):
    x, ranks = awkward((2, LENGTH), dtype), numpy.array([LENGTH - 1, 0, 2500, 2501, 2500, 5000])
    found = select.ranked_positions(wg.array(x), wg.array(ranks, "uint32"))
    assert_same(wrap(found), numpy.argsort(x, stable=True)[:, ranks].astype("u4"))
    check_partition(x, [-1, 3000, 9, 3000])
    assert len(selecting) == 3


@pytest.mark.native_only
@pytest.mark.parametrize("axis", [0, 1, None])
def test_axes_and_the_most_ranks(axis, selecting):
    x = sample((2, 3500, 2), "float32")
    x = x.transpose(1, 0, 2).copy() if axis == 0 else x
    check_partition(x, numpy.arange(MAX_TARGETS) * 300, axis)
    assert len(selecting) == 2
    check_partition(x, numpy.arange(MAX_TARGETS + 1), axis)
    assert len(selecting) == 2


@pytest.mark.parametrize("groups", [2, 1024])
def test_rows_in_order_and_of_one_value(groups, selecting, monkeypatch):
    monkeypatch.setattr("wgarray._kernels.sorting.counts.ENOUGH_GROUPS", groups)
    rising = numpy.arange(10 * MIN_SPAN + 1, dtype="float32")
    for x in rising, -rising, rising * 0, rising * numpy.nan:
        ranks = numpy.array([0, MIN_SPAN - 1, MIN_SPAN, 7 * MIN_SPAN + 3, x.size - 1])
        found = select.ranked_positions(wg.array(x), wg.array(ranks, "uint32"))
        assert_same(wrap(found), numpy.argsort(x, stable=True)[ranks].astype("u4"))


CALLS = [
    "np.median(x, -1)",
    "np.median(x[1, 0, 1:])",
    "np.nanmedian(x.T, 0, keepdims=True)",
    "np.quantile(x, [0, 0.3, 1], -1)",
    "np.nanpercentile(x, np.array([5, 95]), -1)",
    "np.percentile(x[1], 50, method='nearest')",
    "np.quantile(x, np.array([[0.1], [0.7]]), (1, 2), method='lower')",
]


@pytest.mark.native_only
@pytest.mark.parametrize("call", thorough_except(CALLS, CALLS[0], CALLS[4]))
def test_quantiles(call, selecting):
    x = sample((2, 2, LENGTH), "float32")
    x[0, 0, 5::9] = x[0, 1] = numpy.nan
    with warnings.catch_warnings(action="ignore"):
        want = eval(call, {"np": numpy, "x": x})
    assert_same(eval(call, {"np": wg, "x": wg.array(x)}), want, rtol=1e-6)
    assert len(selecting) == 1


@pytest.mark.thorough
@pytest.mark.native_only
def test_transforms_agree_with_those_of_a_sort(selecting):
    def by_selection(x):
        return wg.median(x) + wg.partition(x, 7)[7] ** 2

    def by_sorting(x):
        return wg.sort(x)[LENGTH // 2] + wg.sort(x)[7] ** 2

    batch = wg.array(sample((2, LENGTH), "float32").round(1))
    found, want = (wg.jit(wg.vmap(wg.value_and_grad(f)))(batch) for f in (by_selection, by_sorting))
    assert_same(found, tuple(map(numpy.array, want)))
    assert selecting


def test_selection_reads_nothing_back_and_stores_no_rows(selecting):
    x = wg.array(sample((16 * MIN_SPAN,), "float32"))
    with counted() as counts:
        found = wg.median(x)
    assert (counts["dispatches"], counts["downloads"]) == (10, 0)
    assert counts["extra_bytes"] < x.nbytes / 2 and found.ndim == 0


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_only_large_work_is_selected(dtype):
    """The host sorts fully, so a partition that it might run must do so too."""
    for rows in 1, 4, 16:
        small = wg.broadcast_to(wg.zeros((), dtype), (rows, SMALL_WORK * MIDDLING_SLACK // rows))
        large = wg.broadcast_to(wg.zeros((), dtype), (rows, 10**7 // rows))
        assert not select.is_better_partitioned(small, 1, 1)
        assert select.is_better_partitioned(large, 1, 1) and select.is_better_selected(large, 3)
