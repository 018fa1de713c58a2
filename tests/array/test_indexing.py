"""Reading and writing through indices."""

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import DTYPES, assert_same, check, counted, sample

import wgarray as wg

SHAPE = (4, 5, 3)
ALL = slice(None)


def on_device(np, key):
    """Return the key with its lists as arrays whose values the host has not seen."""
    return tuple(np.array(k, "i4") + 0 if isinstance(k, list) else k for k in key)


def read_and_write(np, x, key):
    found = x[key]
    before = found.copy()
    x[key] = np.arange(found.size, dtype="i4").reshape(found.shape)
    return before, found, x


@given(arrays.basic_indices(SHAPE, allow_newaxis=True))
def test_basic_indices(key):
    check(lambda np, x: read_and_write(np, x, key), sample(SHAPE, "int32"))


@pytest.mark.parametrize("device_index", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        ([2, 0, -1, 2],),
        (ALL, [1, 1, 4]),
        ([0, 3, 0], [1, 2, 1]),
        ([[0], [3]], ALL, [0, 2, -1]),
        (1, ALL, [0, 2]),
        (slice(None, None, -1), 2, [0, 2]),
        (..., [2, 2]),
        (ALL, [0], None, [1]),
        (ALL, [0, 1], ..., [1, 1]),
        (None, [[1, 2], [2, 0]], slice(1, None, 2)),
        ([], ALL),
        ([1, -3], slice(0, 0)),
        ([0, 1], [0, 1, 2]),
        ([0], [0], [0], [0]),
    ],
    ids=str,
)
def test_integer_arrays(key, device_index):
    def program(np, x):
        return read_and_write(np, x, on_device(np, key) if device_index else key)

    check(program, sample(SHAPE, "int32"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_strided_writes_leave_their_neighbours_alone(dtype):
    def program(np, x, y):
        x[1:-1:3] = y[:333]
        x[::-7] = y[2]
        x[[5, 6, 9, 5]] = y[[1, 2, 3, 4]]
        return x

    check(program, sample(1001, dtype), sample(400, dtype, seed=1))


@given(st.integers(-3000, 3000), st.sampled_from(["int32", "uint8"]))
def test_overlapping_writes(shift, dtype):
    def program(np, a):
        a[3000:7000] += a[3000 + shift : 7000 + shift]
        return a

    check(program, sample(10_000, dtype))


def test_overlap_in_other_forms():
    def program(np, a):
        a[...] = a.T
        a[1:] -= a[1]
        a[::-1, :30] = a[:, 10:]
        a[np.arange(40)[::-1]] = a.copy()
        a[0], a[1] = a[1].copy(), a[0].copy()
        return a

    check(program, sample((40, 40)))


def test_last_duplicate_wins_among_many():
    index = numpy.random.default_rng(0).integers(-7, 7, 20_000, "i4")

    def program(np, x, index):
        x[index + 0] = np.arange(20_000, dtype="i4")
        return x

    check(program, numpy.zeros(7, "i4"), index)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_index_dtypes(dtype):
    check(
        lambda np, x, i: x[i + 0],
        sample(300),
        numpy.array([0, 127, -1 % 256 if dtype[0] == "u" else -1], dtype),
    )


@pytest.mark.parametrize(
    "key",
    [
        4,
        -5,
        (0, 0, 0, 0),
        1.0,
        "a",
        (..., ...),
        [4],
        (ALL, [-6]),
        [0.5],
        numpy.ones(3, bool),
        slice(0.5, 1),
    ],
    ids=str,
)
def test_bad_host_index_raises_at_the_call(key):
    check(lambda np, x: x[key], sample(SHAPE))
    check(lambda np, x: x.__setitem__(key, 0), sample(SHAPE))


@pytest.mark.parametrize("bad", [5, -6, 2**31 - 1, -(2**31)])
def test_bad_device_index_raises_at_the_next_read_and_names_the_line(bad):
    x = wg.arange(5, dtype="f4")
    total = x[wg.array([0, bad], "i4") + 0].sum()
    with pytest.raises(IndexError, match=r'test_indexing.py", line \d+'):
        float(total)
    assert x[wg.array([0, -5, 4], "i4") + 0].tolist() == [0, 0, 4]


def test_bad_device_index_raises_even_if_its_element_is_not_used():
    x, bad = wg.arange(4, dtype="f4"), wg.arange(3, dtype="i4") ** 3
    with pytest.raises(IndexError):
        (x[bad][:1] + 0).tolist()
    x[bad]
    with pytest.raises(IndexError):
        wg.synchronize()


def test_repeated_indices_into_a_large_array_need_no_table():
    x = wg.zeros((3000, 3000), "u1")
    with counted() as counts:
        x[[0, 2999, 0, 5], [1, 2, 1, 2]] = [1, 2, 3, 4]
    assert counts["extra_bytes"] < 10_000
    assert (x[0, 1], x[2999, 2], x[5, 2], x.sum()) == (3, 2, 4, 9)


def test_index_beyond_32_bits_is_not_truncated():
    found = wg.arange(5)[wg.array([1, 2**32 + 1]) + 0]
    with pytest.raises(IndexError):
        wg.synchronize()
    assert found.shape == (2,)


def test_write_through_a_bad_device_index_raises_and_writes_nothing():
    x = wg.zeros(3, "i4")
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0 with size 3"):
        x[wg.array([0, 7], "i4") + 0] = 1
    assert x.tolist() == [0, 0, 0]


def test_provable_indices_need_no_read():
    x, scores = wg.zeros((50, 4), "f4"), wg.array(sample((50, 4)))
    with counted() as counts:
        x[wg.arange(50), scores.argmax(axis=1)] += 1
    assert counts["downloads"] == 0
    assert x.sum() == 50


def test_checked_range_is_remembered():
    x, index = wg.zeros(9, "f4"), wg.arange(20_000, dtype="i4") % 9
    with counted() as counts:
        for value in range(3):
            x[index] = value
    assert counts["downloads"] == 1


def test_masks():
    def program(np, x):
        picked = x[x > 0], x[:, [True, False, True, True, False]], x[True], x[x[:, 0, 0] > 0, 1]
        x[x > 0.5] = 9
        x[x[..., 0] < 0] = [1, 2, 3]
        x[x < 0] = -x[x < 0]
        return *picked, x

    check(program, sample(SHAPE))


@pytest.mark.parametrize(
    "as_key", [lambda m: m, lambda m: (m,), numpy.asarray, lambda m: m.tolist()]
)
def test_a_mask_of_all_axes_refuses_a_value_of_two(as_key):
    a = wg.arange(12.0).reshape(3, 4)
    mask = a > 4
    for value in a[mask][None], [[1.0]]:
        with pytest.raises(TypeError, match="input has 2 dimensions"):
            a[as_key(mask)] = value
    assert_same(a, numpy.arange(12.0).reshape(3, 4))
    a[mask, ...] = [[1.0]]
    a[0, mask[1]] = [[2.0]]
    assert a.sum() == 17


def test_one_value_through_a_mask_needs_no_read():
    x = wg.array(sample(50_000))
    with counted() as counts:
        x[x < 0] = 0
    assert (counts["downloads"], counts["dispatches"]) == (0, 1)


@pytest.mark.parametrize(
    "value",
    [
        [1, 2, 3],
        numpy.ones((1, 1, 3)),
        2.9,
        range(3),
        [1, 2],
        1j,
        float("nan"),
        numpy.float64("nan"),
        numpy.int64(2**40),
        2**40,
        "7",
    ],
    ids=str,
)
def test_assigned_values(value):
    check(lambda np, x: (x.__setitem__(1, value), x)[1], numpy.zeros((2, 3), "i4"))


def test_element_is_a_snapshot():
    for size in (4, 40_000):
        x = wg.ones(size, "f4")
        first = x[0]
        x[0] = 5
        assert (first, x[0], x[x.argmax()]) == (1, 5, 5)


@pytest.mark.parametrize("mode", ["raise", "wrap", "clip"])
def test_take(mode):
    x = sample((3, 4))
    check(lambda np, x: (x.take([[1, -1]], 1, mode=mode), x.take(5, mode=mode)), x)
    check(lambda np, x: x.take([9], 0, mode=mode), x)


def test_copyto_and_fill_diagonal():
    def program(np, x):
        np.copyto(x[1:], 2, where=x[1:] > 0)
        np.fill_diagonal(x, [7, 8])
        x[:, -1].fill(-1)
        return x

    check(program, sample((3, 5)))
    assert_same(
        wg.roll(wg.arange(6).reshape(2, 3), (1, -1), (0, 1)), numpy.array([[4, 5, 3], [1, 2, 0]])
    )


def test_bounds_pass_through_arithmetic_with_host_integers():
    x, index = wg.zeros(9), wg.arange(4)
    with counted() as counts:
        x[7 - 2 * index + 1] = 1
        with pytest.raises(IndexError, match="index 9 is out of bounds"):
            x[index + 6]
    assert counts["downloads"] == 0 and x.tolist() == [0, 0, 1, 0, 1, 0, 1, 0, 1]
    assert x[(index + 6)[:3]].tolist() == [1, 0, 1] and x[index[:2] + 7].tolist() == [0, 1]
    assert x[wg.arange(4, dtype="u1") * 128 * 2].tolist() == [0] * 4


def test_an_empty_axis_of_a_mask_fits_any_length():
    def program(np, x, mask):
        x[mask] = 5
        return x, x[mask], x[:, mask[0]]

    check(program, sample((2, 3, 4)), numpy.zeros((2, 0), bool))


@pytest.mark.parametrize("key", [0, slice(None), ..., [0], numpy.array([True, False])])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("number", [100, 300, -300])
@pytest.mark.parametrize("is_computed", [False, True])
def test_an_integer_scalar_must_fit_where_numpy_checks(key, dtype, number, is_computed):
    def write(np, numbers):
        x = np.zeros(2, dtype)
        x[key] = (numbers * 1).max() if is_computed else numpy.int64(number)
        return numpy.asarray(x), x

    check(lambda np, numbers: write(np, numbers)[1], numpy.array([number, number]))


def test_writing_a_count_to_a_narrower_dtype_needs_no_read():
    board, totals = wg.array(numpy.arange(200, dtype="u1")), wg.zeros(3, "i4")
    with counted() as counts:
        totals[0], totals[1], totals[2] = board.sum(), (board > 9).sum(), board.argmax()
    assert counts["downloads"] == 0 and totals.tolist() == [19_900, 190, 199]
