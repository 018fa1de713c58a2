"""The methods of ufuncs on inputs too large for the table of names."""

import numpy
import pytest
from support import assert_same, check, counted, sample

import wgarray as wg
from wgarray._numpy import ufunc_methods

COUNT = 50_000


def crowded():
    """Return indices of which nine in ten are the same."""
    rng = numpy.random.default_rng(0)
    return numpy.where(rng.random(COUNT) < 0.9, 3, rng.integers(-20, 20, COUNT))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "float32", "complex128"])
@pytest.mark.parametrize("name", ["add", "subtract", "maximum"])
def test_at_with_colliding_indices(name, dtype):
    def program(np, x, index, values):
        getattr(np, name).at(x[::2], index, values)
        return x

    check(program, sample(40, dtype), crowded(), sample(COUNT, dtype, 1), rtol=1e-4)


def test_add_at_is_parallel_and_repeatable():
    index, values = wg.array(crowded()), wg.array(sample(COUNT))
    totals = [wg.zeros(20, "f4") for _ in range(2)]
    with counted() as counts:
        for total in totals:
            numpy.add.at(total, index, values)
    assert totals[0].tobytes() == totals[1].tobytes() and counts["dispatches"] < 60


def test_at_with_a_bad_device_index_writes_nothing():
    x = wg.zeros(3)
    with pytest.raises(IndexError):
        wg.add.at(x, wg.arange(5) % 4, 1)
    assert not x.any()


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["add", "minimum", "bitwise_xor"])
def test_reduceat_with_long_and_overlapping_slices(name):
    starts = numpy.array([0, 7, 7, 30_000, 5, 49_999, 2])
    check(lambda np, x, i: getattr(np, name).reduceat(x, i), sample((COUNT, 2), "int32"), starts)


def test_reduceat_takes_booleans_as_positions():
    for starts in [False, True, False], [True]:
        check(lambda np, x, i: np.add.reduceat(x, i), sample(3, "int32"), numpy.array(starts))


@pytest.mark.parametrize(("name", "dtype"), [("hypot", "int32"), ("floor_divide", "bool")])
def test_a_fold_into_an_output_whose_dtype_has_no_loop(name, dtype):
    def folds(np, x):
        function, outs = getattr(np, name), [np.zeros(shape, dtype) for shape in ((), 2, 1)]
        function.reduce(x, out=outs[0])
        function.accumulate(x, out=outs[1])
        function.reduceat(x, [0], out=outs[2])
        return outs

    check(folds, numpy.array([3, 5], dtype))


def test_reduceat_refuses_a_ufunc_whose_operands_differ_in_dtype():
    for np in numpy, wg:
        with pytest.raises(TypeError, match="ldexp"):
            np.ldexp.reduceat(np.ones(2, "int32"), [0])


def test_long_subtractions():
    check(lambda np, x: (np.subtract.reduce(x), np.subtract.accumulate(x)), sample(COUNT, "int32"))


def test_an_ellipsis_for_out_gives_an_array():
    assert_same(wg.add(wg.ones(()), 1, out=...), numpy.array(2.0))


def test_gradients_pass_through_at_and_reduceat():
    def f(x):
        totals = wg.zeros(2)
        wg.add.at(totals, [0, 1, 0, 0], x)
        return (totals**2).sum() + wg.add.reduceat(x, [0, 3, 1]) @ [1, 10, 100]

    assert wg.grad(f)(wg.arange(4.0)).tolist() == [11, 103, 111, 120]


def test_at_in_rounds_writes_nothing_if_it_is_cut_short(monkeypatch):
    def failing(*args):
        if rounds:
            raise KeyboardInterrupt
        rounds.append(scatter(*args))

    rounds, scatter, x = [], ufunc_methods.scatter, wg.full(3, 8, "f4")
    monkeypatch.setattr(ufunc_methods, "scatter", failing)
    with pytest.raises(KeyboardInterrupt):
        wg.divide.at(x, [0, 0, 1], 2)
    assert rounds and x.tolist() == [8, 8, 8]


@pytest.mark.native_only
@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [("add", "int64", (n,)) for n in (32, 33, 47)]
    + [("maximum", "float32", (21, 2)), ("gcd", "int32", (9,)), ("add", "float16", (47,))],
)
def test_reduceat_over_every_window(name, dtype, shape):
    pairs = numpy.stack(numpy.triu_indices(shape[0]), 1).ravel()
    x = numpy.random.default_rng(0).integers(-40, 40, shape).astype(dtype)
    check(lambda np, x: getattr(np, name).reduceat(x, numpy.append(pairs, 0)), x)


@pytest.mark.native_only
def test_reduceat_over_windows_takes_linear_memory_and_transforms():
    x, starts = wg.ones(5000, "int64"), numpy.arange(4000)
    pairs = wg.array(numpy.stack([starts, starts + 999], 1).ravel())
    with counted() as counts:
        sums = wg.add.reduceat(x, pairs)
    assert counts["extra_bytes"] < 10 * (x.nbytes + pairs.nbytes) and (sums[::2] == 999).all()
    slope = wg.jit(wg.grad(lambda x, pairs: wg.add.reduceat(x, pairs)[::2].sum()))
    assert slope(wg.ones(4, "f4"), wg.array([0, 3, 1, 3, 1])).tolist() == [1, 3, 3, 1]
