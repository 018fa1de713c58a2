"""Reductions, in each dtype and around each change of geometry."""

import numpy
import pytest
from support import DTYPES, check, sample, thorough_except, tolerance

import wgarray as wg

NAMES = ("sum", "prod", "mean", "var", "min", "max", "argmin", "argmax", "any", "all")


@pytest.mark.parametrize("dtype", thorough_except(DTYPES, "int8", "float32", "float64"))
def test_every_reduction_of_every_dtype(dtype):
    x = sample((7, 13), dtype)
    for name in NAMES:
        check(lambda np, x, name=name: getattr(x, name)(axis=1), x, rtol=tolerance(dtype))


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (2, 1), (0, 1, 2), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes(axis, keepdims):
    def program(np, x):
        views = (x, x.transpose(2, 0, 1), x[::-1, 1::2], np.broadcast_to(x[:, :1], x.shape))
        return [v.sum(axis, "i4", keepdims=keepdims) for v in views]

    check(program, sample((5, 34, 9), "int32"))


@pytest.mark.thorough
@pytest.mark.parametrize("outputs", [1, 3, 65, 300])
@pytest.mark.parametrize("length", [1, 2, 4, 5, 8, 9, 255, 257, 2049, 8193, 20_001])
def test_sizes_around_every_boundary(outputs, length):
    def program(np, x, y):
        return x.sum(1, "i4"), y.sum(0, "i4"), (x & 15).argmax(1), (y & 15).argmin(0)

    check(program, sample((outputs, length), "int32"), sample((length, outputs), "int32"))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_nan_wins_and_the_first_one_is_found(dtype):
    x = sample((3, 30_000), dtype)
    x[0, [29_000, 17]] = numpy.nan
    x[1] = -numpy.inf
    check(lambda np, x: (x.max(1), x.min(1), x.argmax(1), x.argmin(1), x.argmax()), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda np, x: x.sum(where=x > 0, initial=2),
        lambda np, x: x.max(1, where=x < 0, initial=-9),
        lambda np, x: x.max(where=x < 0),
        lambda np, x: x.mean(0, where=x > -1),
        lambda np, x: x.var(1, ddof=1, keepdims=True),
        lambda np, x: np.std(x, correction=1, where=x > -1),
        lambda np, x: x.var(0, mean=x.mean(0, keepdims=True)),
        lambda np, x: x.mean(dtype="f8"),
        lambda np, x: x.sum(0, out=np.zeros(6, "f4")),
        lambda np, x: x.sum(0, out=np.zeros(5, "f4")),
        lambda np, x: x[:0].mean(0),
        lambda np, x: x[:1].var(0, ddof=1),
        lambda np, x: x.sum(2),
        lambda np, x: x.sum((0, 0)),
        lambda np, x: x.sum(1.0),
        lambda np, x: x.argmax((0, 1)),
        lambda np, x: x.argmax(keepdims=True),
        lambda np, x: x[0, 0].sum(),
        lambda np, x: np.sum([x, x], axis=0),
        lambda np, x: np.count_nonzero(x > 0, axis=0),
        lambda np, x: np.bitwise_xor.reduce(x.view("u4")),
        lambda np, x: np.average(x, 1, x[0] ** 2, returned=True),
        lambda np, x: np.average(x, weights=x[0]),
        lambda np, x: np.average(x, 1, x[0] * 0),
        lambda np, x: [np.linalg.norm(x, p, 1) for p in (None, 0, 1, 3, np.inf, -np.inf)],
        lambda np, x: np.linalg.norm(x + 1j, "fro"),
    ],
)
def test_keywords(call):
    check(call, sample((5, 6)), rtol=tolerance("float32"))


def test_same_input_gives_the_same_bits():
    x = wg.array(sample(1_000_003))
    assert len({float(x.sum()) for _ in range(4)}) == 1


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16"])
def test_narrow_values_a_word_at_a_time(dtype):
    x = sample((6, 132), dtype)
    x = (x * 4).round() if dtype == "float16" else x

    def folds(np, x):
        found = [x.max(1), x.sum(), x.all(-1), x[1:, 4:].min(1), x[:, 1:-3].sum(1)]
        return [*found, x[::-1].max(1), x[::-1].copy().sum(1), x.T.copy().T.max(1)]

    check(folds, x)


def test_float16_sum_has_one_order_whether_fused_or_not():
    x = wg.array(sample((5, 3000), "float16"))
    fused, stored = (x * x).sum(1, "f4"), x * x
    wg.synchronize()
    assert fused.tolist() == stored.sum(1, "f4").tolist()
