"""Sorting, searching and sets, by each method and around each boundary."""

import itertools
import math

import numpy
import pytest
from support import DTYPES, assert_same, check, counted, sample, thorough_except, use_own_plans

import wgarray as wg
import wgarray._numpy.sets
from wgarray._kernels import compact
from wgarray._kernels.reduce import ENOUGH_GROUPS
from wgarray._kernels.sorting import merge
from wgarray._kernels.sorting.bitonic import CAPACITY, RowSort
from wgarray._kernels.sorting.counts import BATCH
from wgarray._kernels.sorting.keys import SortOrder
from wgarray._kernels.sorting.radix import TILE


def awkward(shape, dtype, seed=0):
    """Return values with many ties, and the extremes and special values of the dtype."""
    rng, x = numpy.random.default_rng(seed), sample(shape, dtype, seed)
    if x.dtype.kind == "b":
        return x
    parts = x.view(x.real.dtype)
    if x.dtype.kind in "iu":
        info = numpy.iinfo(dtype)
        special = numpy.array([0, 1, 2, info.min, info.min + 1, info.max - 1, info.max], dtype)
    else:
        info = numpy.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 1, 1 + info.eps, info.max, numpy.inf, numpy.nan]
        special = numpy.array(sizes + [-size for size in sizes], parts.dtype)
    chosen = rng.random(parts.shape) < 0.5
    parts[chosen] = rng.choice(special, chosen.sum())
    return x


def descending_order(x):
    """Return the order of a stable descending sort, which leaves NaN last."""
    return numpy.argsort(-x if x.dtype.kind in "fc" else ~x, stable=True)


def check_sort(x, descending=False):
    order = descending_order(x) if descending else numpy.argsort(x, stable=True)
    assert_same(wg.argsort(wg.array(x), descending=descending), order)
    found, want = wg.sort(wg.array(x), descending=descending), numpy.take_along_axis(x, order, -1)
    assert_same(found, want)
    assert found.tobytes() == want.tobytes()


@pytest.fixture
def use(stream, monkeypatch):
    """Choose the method for rows that do not fit in a workgroup."""

    def choose(method):
        use_own_plans(stream, monkeypatch)
        monkeypatch.setattr(
            merge, "RADIX_PASS_COST", {"merge": math.inf, "radix": -math.inf}[method]
        )

    return choose


@pytest.mark.parametrize("dtype", thorough_except(DTYPES, "float32", "int64"))
@pytest.mark.parametrize("descending", [False, True])
def test_dtypes(dtype, descending, use):
    check_sort(awkward((9, 301), dtype), descending)
    for method in ("merge", "radix"):
        use(method)
        check_sort(awkward((2, TILE + 77), dtype), descending)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128"])
def test_lengths_around_each_boundary(dtype, use):
    capacity = CAPACITY[numpy.dtype(dtype).itemsize // 4]
    merged = [1, 4, 8, 256, capacity, 2 * capacity, 4 * capacity]
    for method, edges in [("merge", merged), ("radix", [TILE, 2 * TILE])]:
        use(method)
        for length in (edge + step for edge in edges for step in (-1, 0, 1)):
            check_sort(awkward((length,), dtype, seed=length))
    for rows in (capacity // 8 - 1, capacity // 8, capacity // 8 + 1):
        check_sort(awkward((rows, 7), dtype))
        check_sort(awkward((rows, 2), dtype))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128"])
@pytest.mark.parametrize("rows, runs, most, passes", [(3, 16, 16, 1), (2, 17, 4, 3), (1, 23, 7, 2)])
def test_merging_many_runs(dtype, rows, runs, most, passes, use, monkeypatch):
    use("merge")
    monkeypatch.setattr(merge, "MAX_WAYS", most)
    monkeypatch.setattr(merge, "DISPATCH_COST", 1 << 40)
    host = awkward((rows, runs * CAPACITY[numpy.dtype(dtype).itemsize // 4] - 5), dtype)
    x = wg.array(host)
    with counted() as counts:
        found = wg.sort(x)
    assert counts["dispatches"] == 1 + passes
    assert found.tobytes() == numpy.sort(host, stable=True).tobytes()


@pytest.mark.parametrize("shape", [(BATCH * TILE,), (2, BATCH * TILE + 1), (18**2 * TILE,)])
def test_many_tiles(shape, use):
    use("radix")
    check_sort(sample(shape, "uint8"))


@pytest.mark.parametrize("value", [0, 0x0F0F0F0F, 0xFFFFFFFF])
def test_equal_keys(value, use):
    for method in ("merge", "radix"):
        use(method)
        check_sort(numpy.full(2 * TILE + 5, value, "uint32"))


def test_spans_of_several_tiles(use, monkeypatch):
    use("radix")
    monkeypatch.setattr("wgarray._kernels.sorting.counts.ENOUGH_GROUPS", 6)
    check_sort(awkward((2, 7 * TILE + 5), "float32"))


@pytest.mark.parametrize("descending", [False, True])
def test_each_row_skips_the_bytes_that_it_does_not_need(descending, use):
    use("radix")
    small = numpy.random.default_rng(0).integers(-128, 128, TILE + 9)
    last = numpy.arange(small.size) == small.size - 1
    rows = [small, small << 32, (small & 255) << 8, small * 0, last << 40, (small < 0) << 63]
    rows += [small << 56 | 0x1234, abs(small) << 48 | small & 3]
    check_sort(numpy.stack(rows), descending)
    floats = [small, abs(small) * 2.0**-149, small * 0.0, numpy.where(last, numpy.nan, -1.0)]
    check_sort(numpy.stack(floats).astype("float32"), descending)


@pytest.mark.parametrize("dtype", ["int16", "float64"])
@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_axes_and_views(dtype, axis):
    def both(np, x):
        parts = (x, x[1:], x[::-1, ::2].T, np.broadcast_to(x[0], x.shape), x[:, :0], x[:1, :, :1])
        return [f(part, axis, stable=True) for part in parts for f in (np.sort, np.argsort)]

    check(both, awkward((5, 19, 23), dtype))
    check(lambda np, x: np.sort(x[3:], axis), awkward((TILE + 9,), dtype))


def test_sorting_in_place_and_results_of_their_own():
    def program(np, x):
        before, single = np.sort(x, axis=0), np.sort(x[:1], axis=0)
        x[:, ::2].sort(axis=0)
        single += 1
        return x, before, single, before.flags.c_contiguous, x.argsort(kind="stable")

    check(program, sample((6, 9)))


@pytest.mark.parametrize(
    "call",
    [
        lambda np, x: np.sort(x, axis=2),
        lambda np, x: np.sort(x, axis=1.0),
        lambda np, x: np.sort(x, kind="wrong"),
        lambda np, x: np.sort(x, kind="stable", stable=True),
        lambda np, x: np.argsort(x, order="field"),
        lambda np, x: np.sort(x[0, 0, ...]),
        lambda np, x: np.argsort(x[0, 0, ...]),
        lambda np, x: np.sort([3, 1, 2], kind="heapsort"),
        lambda np, x: np.searchsorted(x, 1),
        lambda np, x: np.searchsorted(x[0], 1, side="middle"),
        lambda np, x: np.searchsorted(x[0], 1, sorter=[0, 1]),
        lambda np, x: np.searchsorted(x[0], 1, sorter=x[1]),
        lambda np, x: np.searchsorted(x[0], 1, sorter=[0, 3, 1]),
        lambda np, x: np.unique(x, axis=2),
        lambda np, x: np.unique(x[0], axis=0),
        lambda np, x: np.isin(x, x, kind="table"),
        lambda np, x: np.isin(x, x, kind="wrong"),
    ],
)
def test_arguments(call):
    check(call, sample((2, 3)))


@pytest.mark.parametrize("length, dispatches", [(1000, 1), (4000, 2), (100_000, 3)])
def test_middling_sorts_take_few_dispatches(length, dispatches):
    host = sample(length, "float64")
    x = wg.array(host)
    with counted() as counts:
        found = wg.sort(x)
    assert counts["dispatches"] == dispatches and counts["extra_bytes"] < 5 * x.nbytes
    assert_same(found, numpy.sort(host))


def test_long_rows_are_left_to_the_radix_sort():
    order = SortOrder(numpy.dtype("float32"))
    assert merge._ways(RowSort(None, 1, 1 << 24, order, False)) is None


def test_work_and_memory(use):
    use("radix")
    rows, long = wg.array(sample((100, 50))), wg.array(sample((1 << 16,)))
    with counted() as counts:
        kept = [wg.sort(rows)]
    assert counts["dispatches"] == 1
    with counted() as counts:
        kept.append(wg.sort(long))
    assert counts["dispatches"] == 12 and counts["extra_bytes"] < 2.2 * long.nbytes
    with counted() as counts:
        kept += [wg.sort(rows[:37]), wg.sort(long[5:9000]), wg.sort(long, descending=True)]
    assert counts["compiles"] == 0


def test_writing_through_argsort_reads_nothing_back():
    host = sample((20000,))
    x, ranks = wg.array(host), wg.zeros(host.size, "int64")
    with counted() as counts:
        ranks[wg.argsort(x)] = wg.arange(host.size)
    assert counts["downloads"] == 0
    assert_same(ranks, host.argsort(stable=True).argsort())


@pytest.mark.parametrize("axis", [0, 1])
def test_gradient(axis):
    x, weights = sample((7, 5)), sample((7, 5), seed=1)
    want = numpy.empty_like(x)
    numpy.put_along_axis(want, numpy.argsort(-x[::-1], axis), weights, axis)
    gradient = wg.grad(lambda x: (wg.sort(x[::-1], axis, descending=True) * weights).sum())
    assert_same(gradient(wg.array(x)), want[::-1])


def test_gradient_of_unique_values():
    x = numpy.array([3, 1, 3, 2], "float32")
    gradient = wg.grad(lambda x: (wg.unique(x) ** 2).sum())(wg.array(x))
    assert_same(gradient, numpy.array([6, 2, 0, 4], "float32"))


@pytest.mark.parametrize("size", [200, 256, 257, 1 << 16, (1 << 16) + 1])
def test_repeated_indices_sort_only_the_bytes_in_use(size, use):
    use("radix")
    index = numpy.random.default_rng(0).choice([0, 1, 199, size // 2, size - 1], TILE + 1)
    gradient = wg.grad(lambda x: x[wg.array(index)].sum())(wg.zeros(size, "float32"))
    assert_same(gradient, numpy.bincount(index).astype("float32"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_searchsorted_and_isin(dtype):
    def program(np, row, values):
        sides = [np.searchsorted(row, values, side) for side in ("left", "right")]
        return sides, np.isin(values, row)

    check(program, numpy.sort(awkward((60,), dtype)), awkward((3, 91), dtype, seed=1))


@pytest.mark.parametrize("length", [1, 2, 3, 254, 255, 256, 1023, 1024, 5000])
def test_searches_that_leave_workgroup_memory(length, stream, monkeypatch):
    use_own_plans(stream, monkeypatch)
    monkeypatch.setattr("wgarray._kernels.sorting.search.ENOUGH_GROUPS", 1)
    row, values = numpy.sort(awkward((length,), "float32")), awkward((2501,), "float32")
    check(lambda np, a, v: (np.searchsorted(a, v), np.isin(v, a)), row, values)


def test_a_search_is_one_dispatch_and_can_be_batched():
    rows, values = numpy.sort(awkward((3, 20), "float32")), awkward((3, 20), "float32", seed=1)
    row, x = wg.array(rows[0]), wg.array(values)
    with counted() as counts:
        kept = wg.searchsorted(row, x)
    assert counts["dispatches"] == 1 and kept.dtype == "int64"
    want = numpy.stack([numpy.isin(*pair) for pair in zip(values, rows)])
    assert_same(wg.vmap(wg.isin)(x, wg.array(rows)), want)


def test_searchsorted_operands():
    def program(np, x, v):
        row = np.sort(x)
        return (
            np.searchsorted(x[::-1], v.T, "right", np.argsort(x[::-1])),
            np.searchsorted(row[3::2], v[1]),
            np.searchsorted(row, row[5:], "right"),
            np.searchsorted(row[:0], v),
            np.searchsorted(row, v[:0]),
            [row.searchsorted(number) for number in (0.5, -1000, 2**40, True)],
        )

    check(program, sample((300,), "int8"), 100 * sample((2, 9)))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "complex128"])
@pytest.mark.parametrize("equal_nan", [False, True])
def test_unique(dtype, equal_nan):
    x = awkward((3, 100), dtype)
    check(lambda np, x: np.unique(x, True, True, True, equal_nan=equal_nan), x)
    assert_same(
        wg.unique(wg.array(x), equal_nan=equal_nan), numpy.unique(x, True, equal_nan=equal_nan)[0]
    )


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1,), (2, TILE)])
def test_unique_family(shape):
    def program(np, x):
        values = np.sort(np.unique_values(x))
        return values, np.unique_all(x), np.unique_counts(x), np.unique_inverse(x)

    check(program, numpy.asarray(sample(shape).round(1)))


def test_isin_operands():
    def program(np, x):
        return (
            np.isin(x, x[::2, 1:], invert=True),
            np.isin(x, 3),
            np.isin(3, x),
            np.isin(x, [1.5, 2.0, 300]),
            np.isin(x, []),
            np.isin(x, [], invert=True),
            np.isin(x[:0], x),
        )

    check(program, numpy.arange(12, dtype="int8").reshape(3, 4))


def test_isin_is_exact_between_signed_and_unsigned():
    signed = wg.array([-1, 2**62, 2**62 + 1], "int64")
    unsigned = wg.array([2**64 - 1, 2**62 + 2, 2**62 + 1], "uint64")
    for pair in [(signed, unsigned), (unsigned, signed)]:
        assert wg.isin(*pair).tolist() == [False, False, True]


def test_nonzero_of_masks_that_start_and_end_within_a_word():
    rng = numpy.random.default_rng(0)
    host = rng.choice(numpy.array([0, 0, 1, 128, 255], "uint8"), 3 * compact.TILE + 20)
    host[compact.TILE - 9 : 2 * compact.TILE + 9] = 1
    mask = wg.array(host).view(bool)
    for start, size in itertools.product([0, 1, 7], [1, 6, compact.TILE - 1, 3 * compact.TILE]):
        part = slice(start, start + size)
        assert_same(wg.flatnonzero(mask[part]), numpy.flatnonzero(host[part]))
    assert_same(wg.flatnonzero(mask[::-3]), numpy.flatnonzero(host[::-3]))
    several_tiles_to_a_span = numpy.tile(host, ENOUGH_GROUPS // 3 + 1)
    assert_same(wg.flatnonzero(several_tiles_to_a_span), numpy.flatnonzero(several_tiles_to_a_span))


def test_nonzero_stores_no_ranks():
    mask = wg.array(sample((100_000,)) > 1)
    with counted() as counts:
        (found,) = wg.nonzero(mask)
    assert (counts["dispatches"], counts["downloads"]) == (3, 1)
    assert counts["extra_bytes"] < 2 * found.nbytes
