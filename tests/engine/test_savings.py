"""The counts that the speed of whole programs rests on, and that no saving changes a value."""

import numpy
import pytest
from support import assert_same, check, counted, sample, use_own_plans

import wgarray as wg
from wgarray._engine import fusion
from wgarray._numpy import sets
from wgarray._runtime import copying, queue


def test_sum_of_rolls_is_one_kernel_for_any_shifts():
    host = sample((40, 36), "uint8")
    board = wg.array(host)

    def neighbours(np, x, reach):
        return sum(np.roll(x, (i, j), (0, 1)) for i in (-reach, 0, reach) for j in (-1, 0, 1))

    assert_same(neighbours(wg, board, 1), neighbours(numpy, host, 1))
    with counted() as counts:
        found = neighbours(wg, board, 7)
    assert (counts["dispatches"], counts["compiles"]) == (1, 0)
    assert_same(found, neighbours(numpy, host, 7))


def test_roll_of_views_and_into_itself():
    def rolls(np, x):
        x[:, 1] = np.roll(x[:, 1], 2)
        x[...] = np.roll(x, -1, 0)
        return np.roll(x[::-1, ::2].T, (9, -1), (0, 1)), np.roll(np.broadcast_to(x[0], (3, 7)), 4)

    check(rolls, sample((5, 7)))


def test_mask_is_counted_once_until_it_is_written():
    def update(np, z, c):
        mask = c > 0
        z[mask] = z[mask] * 2 + c[mask][::-1]  # reversing a selection needs its length
        mask[0] = True
        z[mask] -= c[mask][::-1]
        return z

    z, c = sample((6, 9)), sample((6, 9), seed=1)
    check(update, z, c)
    check(lambda np, z, c: (z[(m := c > 0)], z.T[m.T], z[1:][m[1:]], z[:-1][m[:-1]]), z, c)
    with counted() as counts:
        update(wg, wg.array(z), wg.array(c))
    assert counts["downloads"] == 2


def test_repeated_index_is_sorted_just_twice():
    host, weights = sample(3000, "uint8") % 50, sample(3000, "int8").astype("f8")
    numbers, given, dispatches = wg.array(host), wg.array(weights), []
    for turn in range(5):
        if turn == 4:
            numbers[0] = host[0] = 49
        with counted() as counts:
            found = wg.bincount(numbers, given + turn)
        dispatches.append(counts["dispatches"])
        assert_same(found, numpy.bincount(host, weights + turn))
    assert dispatches[2] == dispatches[3] < dispatches[1]


def test_one_index_serves_targets_of_other_layouts():
    def fold(np, index, values):
        wide, tall = np.zeros((4, 6)), np.zeros((6, 4))
        for target in (wide, wide, wide, tall.T, tall.T, tall.T, wide[::-1], wide[::-1]):
            np.add.at(target, index, values)
        return wide, tall

    check(fold, numpy.array([1, 3, 1, 0, 1]), sample((5, 6), "int8").astype("f8"))


def test_list_in_a_loop_is_uploaded_just_twice_and_never_shared():
    with counted() as counts:
        arrays = [wg.array([1.5, 2.5, 77.25]) for _ in range(6)]
        for n, x in enumerate(arrays):
            x[0] += n
    assert counts["uploads"] <= 2
    assert [x.tolist() for x in arrays] == [[1.5 + n, 2.5, 77.25] for n in range(6)]
    assert wg.array([1.5, 2.5, 77.25])[0] == 1.5


def test_labels_are_checked_once_for_all_batches():
    labels, table = wg.array(numpy.arange(10_000) % 5), wg.zeros((4, 5))
    with counted() as counts:
        for start in range(8):
            table[wg.arange(4), labels[wg.arange(start, start + 4)]] += 1
    assert counts["downloads"] == 1 and table.sum() == 32
    labels[3] = 5
    wg.synchronize()
    table[wg.arange(2), labels[wg.arange(2)]] = 0
    with pytest.raises(IndexError, match="index 5"):
        table[wg.arange(4), labels[wg.arange(4)]] = 0


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "complex64"])
def test_squares_have_numpy_s_dtypes(dtype):
    check(lambda np, x: (x**2, x[0] ** 2, np.power(x, 2)), sample(4, "bool").astype(dtype))


def test_running_total_does_not_hold_every_pass(monkeypatch, stream):
    monkeypatch.setattr(fusion, "MAX_WAITING_BYTES", 0)
    use_own_plans(stream, monkeypatch)
    x = wg.array(sample(100_000))
    with counted() as counts:
        total = 0
        for _ in range(12):
            x = x.cumsum()
            total = total + x
    assert counts["extra_bytes"] < 7 * total.nbytes


def test_copy_by_several_threads(monkeypatch):
    monkeypatch.setattr(copying, "MAX_THREADS", 3)
    host = sample(3 * copying.HUGE_PAGE + 5, "uint8")
    assert_same(wg.array(host), host)


@pytest.mark.parametrize(
    "index", [[0, -1], [3], [4, 2, 0], [-1, -2], [1, 1], [0, 1, 3], [0, 5], [-6]]
)
def test_short_lists_that_may_be_views(index):
    def use(np, x):
        taken = x[1, :, index], x[:, index], x[index]
        taken[2][...] = 0
        x[:, index] = x[:, : len(index)]
        x[..., index] += 1
        return x, *taken

    check(use, sample((5, 5, 5), "int32"))


def test_evenly_spaced_list_needs_no_upload():
    x = wg.zeros((5, 5))
    with counted() as counts:
        x[:, [0, -1]] = 1
    assert counts["uploads"] == 0 and x[0].tolist() == [1, 0, 0, 0, 1]


def test_reading_many_results_takes_two_transfers():
    x = wg.array(sample((5, 9), "int8"))
    results = [x[n].max() for n in range(5)] + [x.sum(0), x * 1j]
    with counted() as counts:
        results = [y + 1 for y in results]
        found = [numpy.asarray(y).tolist() for y in results]
    host = numpy.asarray(x)
    assert found == [(y + 1).tolist() for y in (*host.max(1), host.sum(0), host * 1j)]
    assert counts["downloads"] == 2


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16"])
def test_unique_of_many_narrow_integers_needs_no_sort(dtype):
    info = numpy.iinfo("u1" if dtype == "bool" else dtype)
    steps = sample((2, sets.MIN_TALLIED_SIZE), "uint8") % 40 * 3
    for host in (info.min + steps.astype(int), info.max - steps.astype(int)):
        host = host.astype(dtype)
        check(lambda np, x: (*np.unique(x.T, return_counts=True), np.unique(x[1, ::-1])), host)
        x = wg.array(host)
        with counted() as counts:
            found = wg.unique_counts(x)
        assert counts["extra_bytes"] < 2 * x.size
        assert_same(found.counts, numpy.unique_counts(host).counts)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
def test_unique_of_wide_integers_that_lie_close_needs_no_sort(dtype, monkeypatch):
    monkeypatch.setattr(sets, "MIN_WIDE_TALLIED_SIZE", 1)
    info, steps = numpy.iinfo(dtype), (sample(20_000, "uint8") * numpy.uint16(3)).astype(dtype)
    for host in (info.min + steps, info.max - steps):
        x = wg.array(host)
        with counted() as counts:
            found = wg.unique(x, return_counts=True)
        assert counts["extra_bytes"] < x.nbytes
        assert_same(found, numpy.unique(host, return_counts=True))


def test_unique_of_narrow_integers_that_lie_far_apart():
    check(
        lambda np, x: np.unique(x, return_counts=True),
        sample(sets.MIN_TALLIED_SIZE, "int8") * numpy.int16(200),
    )


def test_index_of_rows_is_scaled_inside_the_gather():
    table, rows = wg.ones((50_000, 64), "f4"), wg.arange(50_000, dtype="u4")
    wg.synchronize()
    with counted() as counts:
        found = table[rows]
    assert counts["dispatches"] == 1 and found.sum() == table.size


def test_idle_device_starts_on_the_first_few_dispatches():
    x = wg.ones(8, "f4")
    wg.synchronize()
    with counted() as counts:
        for _ in range(3 * queue.FIRST_BATCH):
            x = x.cumsum()[::-1]
    assert (counts["submits"], counts["dispatches"]) == (2, 3 * queue.FIRST_BATCH)


def test_a_known_loop_serves_only_calls_that_resolve_alike():
    def calls(np, x):
        with pytest.raises(OverflowError):
            x[1:] + 1, x[2:] + 300
        return x**2.0, x[1:] ** 0.5, x[2:] + np.int16(1), x[3:] + True, x[1:] < 300, x[2:] < -1

    for _ in range(2):
        check(calls, numpy.arange(6, dtype="u1") ** 2)
