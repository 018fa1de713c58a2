"""Running totals, and the results whose length depends on the data."""

import numpy
import pytest
from support import DTYPES, assert_same, check, counted, sample, thorough_except, tolerance

import wgarray as wg


@pytest.mark.parametrize("dtype", thorough_except(DTYPES, "int8", "float32", "float64"))
def test_every_dtype(dtype):
    x = sample((3, 9), dtype)
    check(lambda np, x: (x.cumsum(1), x.cumprod(1)), x, rtol=tolerance(dtype))
    check(lambda np, x: np.maximum.accumulate(x, 1), x)


@pytest.mark.native_only
@pytest.mark.thorough
@pytest.mark.parametrize("rows", [1, 3, 65, 300])
@pytest.mark.parametrize("length", [1, 2, 4, 5, 9, 33, 1023, 1025, 2049, 8193, 20_001])
def test_sizes_around_every_boundary(rows, length):
    def program(np, x, y):
        return x.cumsum(1, "i4"), y.cumsum(0, "i4"), x[::-1, ::-2].T.cumsum(0, "i4")

    check(program, sample((rows, length), "int32"), sample((length, rows), "int32"))


def test_long_axis_takes_two_dispatches_and_little_memory():
    host = sample(3_000_001, "int32")
    x = wg.array(host)
    with counted() as counts:
        found = (x * 3).cumsum(dtype="i4")
    assert counts["dispatches"] == 2 and counts["extra_bytes"] < 1.1 * host.nbytes
    assert_same(found, (host * 3).cumsum(dtype="i4"))


def test_many_spans_are_scanned_in_between():
    host = sample((10_000, 64), "int32")
    x = wg.array(host)
    with counted() as counts:
        found = x.cumsum(0, "i4")
    assert counts["dispatches"] == 3
    assert_same(found, host.cumsum(0, "i4"))


def test_order_of_a_running_sum_ignores_what_is_fused():
    x = wg.array(sample(10_000))
    stored = wg.tanh(wg.sin(x))
    wg.synchronize()
    with counted() as counts:
        fused = wg.tanh(wg.sin(x)).cumsum()
    assert counts["extra_bytes"] < 1.5 * x.nbytes
    assert fused.tobytes() == stored.cumsum().tobytes()


def test_running_maximum_keeps_nan():
    check(lambda np, x: np.maximum.accumulate(x), numpy.array([2, numpy.nan, 7], "f4"))


def test_gradient_of_a_running_sum():
    assert wg.grad(lambda x: (x.cumsum() * wg.arange(4)).sum())(wg.ones(4)).tolist() == [6, 6, 5, 3]


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
@pytest.mark.parametrize("shape", [(1,), (1025,), (70_001,), (7, 0), (33, 5, 61)])
def test_nonzero_and_masks(shape, share):
    def program(np, x, mask):
        picked = x[mask]
        x.T[mask.T] = picked[::-1]
        return np.nonzero(mask), np.argwhere(mask.T), picked, x

    check(program, sample(shape), numpy.random.default_rng(0).random(shape) < share)


@pytest.mark.parametrize(
    "source",
    [
        "x.cumsum()", "x[:0].cumsum(1)", "x.cumsum(3)", "x[0, 0, 0].cumsum()",
        "np.cumulative_sum(x)",
        "np.cumulative_prod(x, axis=1, include_initial=True)", "np.cumsum(x, 0, out=x * 0)",
        "np.logical_xor.accumulate(x > 0, -1)", "np.diff(x, 2)", "np.diff(x > 0, axis=0)",
        "np.diff(x, prepend=0, append=x[..., :1])", "np.diff(x, 9)", "np.diff(x, -1)",
        "np.where(x)", "np.flatnonzero(x > 0)", "np.argwhere(x[0, 0, 0])", "np.nonzero(x[0, 0, 0])",
        "x.repeat(2)", "x.repeat([2, 0, 3], 1)", "x.repeat(x[0, 0] & 3, -1)", "x.repeat([0, 0], 0)",
        "x.repeat([1, -1], 0)", "x.repeat([1, 2], 1)", "x.repeat(-1)", "np.tile(x, 2)",
        "np.tile(x[0], (2, 1, 3))", "np.tile(x, (0, 1))", "np.take_along_axis(x, x & 1, 1)",
        "np.take_along_axis(x, x[:1, :, :1] & 3, -1)", "np.take_along_axis(x, x[0] & 1, 1)",
        "x[x[:, :, 0] > 0, ::2]", "x[:, x[0] > 0]", "x[[1], x[0, :, 0] > -(2**31), 1]",
    ],
)  # fmt: skip
def test_forms(source):
    check(lambda np, x: eval(source, {"np": np, "x": x}), sample((2, 3, 4), "int32"))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(3,), (5000,), (40, 70)])
def test_a_running_sum_of_negative_zeros_is_negative(shape, dtype):
    x = -numpy.zeros(shape, dtype)
    assert wg.array(x).cumsum(0).tobytes() == x.cumsum(0).tobytes()
