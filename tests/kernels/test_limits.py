"""Sizes at which drivers, and other array libraries, go silently wrong."""

import math

import numpy
import pytest
from support import DTYPES, assert_same, check, sample

import wgarray as wg


@pytest.mark.parametrize("shape, axis", [((300_000,), 0), ((300_000, 3), 0), ((3, 300_000), 1)])
def test_long_reduced_axis(shape, axis):
    def reductions(np, x):
        return x.sum(axis, dtype="i4"), x.max(axis), x.argmin(axis), (x != 5).all(axis)

    check(reductions, sample(shape, "int32"))


@pytest.mark.native_only
@pytest.mark.optimised
@pytest.mark.parametrize("m, n", [(1, 1), (3, 2), (9, 33)])
def test_long_k(m, n):
    a, b = sample((m, 300_000), "int32"), sample((300_000, n), "int32", seed=1)
    check(lambda np, a, b: a @ b, a, b)
    check(lambda np, a, b: (a % 3).astype("f4") @ (b % 3).astype("f4"), a, b)


@pytest.mark.native_only
@pytest.mark.optimised
def test_long_sums_do_not_drift():
    assert abs(float(wg.full(3_000_000, 0.3, "f4").sum()) / 900_000 - 1) < 1e-6
    assert wg.ones((2**24 + 2**20, 2), "f4").sum(0).tolist() == [17825792] * 2


@pytest.mark.optimised
def test_more_than_65535_workgroups():
    count = 1024 * 65536 + 257  # an elementwise workgroup takes 1,024 of these
    x = wg.arange(count, dtype="u1")
    wg.flush()
    assert x[-300:].tolist() == [i % 256 for i in range(count - 300, count)]
    assert (x[256:] == x[:-256]).all() and x[:256].sum() == 32640
    assert (wg.ones(2**24 + 257, "f4") + 1).min() == 2


@pytest.mark.native_only
@pytest.mark.optimised
def test_more_than_65535_workgroups_in_reductions_and_products():
    rows = wg.broadcast_to(wg.arange(70_001, dtype="i4")[:, None], (70_001, 1025))
    assert_same(rows.max(axis=1), numpy.arange(70_001, dtype="i4"))
    for side in (2, 5):
        stack = wg.ones((70_001, side, side), "f4")
        assert ((stack @ stack) == side).all()


@pytest.mark.optimised
def test_array_larger_than_a_binding():
    count = 50_000_000  # 200 MB
    x = wg.arange(count, dtype="i4")
    wg.flush()
    y = x[::-1] + x
    assert y.min() == y.max() == count - 1
    del y
    edge = 2**25  # the first element of a second window of 128 MiB
    x[edge - 2 : edge + 2] *= -1
    x[[0, count - 1]] = x[[count - 1, 0]]
    assert x[edge - 3 : edge + 3].tolist() == [
        edge - 3,
        2 - edge,
        1 - edge,
        -edge,
        -1 - edge,
        edge + 2,
    ]
    assert (x[0], x[-1], x.argmin()) == (count - 1, 0, edge + 1)
    corner = x.reshape(5000, 10_000)[::1000, :7]
    assert_same(corner @ corner.T, numpy.asarray(corner) @ numpy.asarray(corner).T)


@pytest.mark.optimised
def test_large_array_round_trips():
    host = numpy.arange(50_000_000, dtype="u4")
    assert_same(wg.array(host) ^ 1, host ^ 1)


def test_widening_reduction_of_a_large_narrow_array(stream):
    count = min(stream.max_bytes // 8 + 8, 150_000_000)
    assert wg.count_nonzero(wg.ones(count, bool)) == count


def test_forty_operands():
    arrays = [wg.full(5, i, "f4") for i in range(40)]
    wg.flush()
    assert sum(arrays).tolist() == [780] * 5
    assert sum(arrays).sum() == 3900


def test_twenty_dimensions():
    def program(np, x):
        y = x.transpose(*range(1, 20, 2), *range(0, 20, 2)) + x[..., ::-1]
        y[..., 0, :, 1] = 3
        return y, y.max(axis=tuple(range(0, 20, 2)))

    check(program, sample((2,) * 20, "int32"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_empty_arrays(dtype):
    def program(np, e, x):
        x[2:2] = e[:, 0]
        x[[]] = 1
        joined = np.concatenate([e, x[None, :2]])
        return e * e, e.T.copy(), e.sum(0), e.prod(), e.max(1), e.T @ e, e @ e.T, x[[]], joined, x

    check(program, numpy.empty((0, 2), dtype), sample(4, dtype))
    check(lambda np, e: e.max(0), numpy.empty((0, 2), dtype))
    check(lambda np, e: e.argmin(), numpy.empty((0, 2), dtype))


@pytest.mark.thorough
def test_a_hundred_thousand_chained_operations():
    x = wg.zeros(3, "i4")
    for _ in range(50_000):
        x = (x + 3) - 1
    assert x.tolist() == [100_000] * 3


def test_array_of_too_many_elements():
    column = wg.ones((70_000, 1), "f4")
    for make in (
        lambda: wg.zeros(2**32 - 2**20 + 1, "u1"),
        lambda: wg.empty(2**40, "f4"),
        lambda: wg.arange(2**40),
        lambda: wg.array(numpy.broadcast_to(numpy.float32(0), 2**40)),
        lambda: wg.empty(2**31, "f4")[-9:].view("u1"),
        lambda: wg.empty(2**31, "c8").real,
        lambda: column + column.T,
        lambda: column @ column.T,
    ):
        with pytest.raises(MemoryError, match="limit for one array is 4,293,918,720"):
            make()
    with pytest.raises(ValueError, match="too big"):
        wg.empty((2**32, 2**32), "f4")
    assert column.sum() == 70_000


@pytest.mark.optimised
def test_large_broadcast_product_is_the_same_twice(stream):
    count = min(1000, stream.max_bytes // (8 * 33_000 * 4) // 4)
    for _ in range(2):
        assert ((wg.full((count, 8, 1), 2, "f4") @ wg.ones((1, 33_000), "f4")) == 2).all()


@pytest.mark.optimised
@pytest.mark.slow
def test_product_that_nearly_fills_the_largest_buffer(stream):
    side = math.isqrt(stream.max_bytes // 4)
    x = wg.arange(side, dtype="f4")[:, None] @ wg.ones((1, side), "f4")
    wg.flush()
    assert (x[-1, -1], x.max(1)[-1], x.argmax()) == (side - 1, side - 1, (side - 1) * side)
    assert x.sum(0, dtype="i4")[-1] == side * (side - 1) // 2


def test_sixty_four_axes_and_no_more():
    x = wg.arange(4, dtype="f4").reshape((2,) + (1,) * 62 + (2,))
    assert (x + x.T).sum(-1).ravel().tolist() == [3, 9]
    for make in (
        lambda: wg.ones((1,) * 65),
        lambda: x.reshape((1,) * 64 + (4,)),
        lambda: wg.expand_dims(x, 0),
        lambda: wg.stack([x, x]),
        lambda: wg.multiply.outer(x, x),
        lambda: wg.broadcast_to(x, (1, *x.shape)),
    ):
        with pytest.raises(ValueError, match="64"):
            make()
    with pytest.raises(IndexError, match="64"):
        x[None]


def test_a_view_of_too_many_elements_is_refused_when_it_is_read():
    view = wg.broadcast_to(wg.ones(2, "u1"), (2**32, 2))
    assert view[-1].tolist() == [1, 1]
    for read in (wg.sum, wg.argmax, wg.any, lambda x: x.max(0), lambda x: x.T @ x):
        with pytest.raises(ValueError, match="one reduction may cover"):
            read(view)
