"""Sums by key that integer atomics make: they are exact, and the same in any order."""

import math
from fractions import Fraction

import numpy
import pytest
from support import assert_same, counted

import wgarray as wg
from wgarray._primitives.scatter_add import MIN_TALLIED

POINTS = 3 * MIN_TALLIED + 5
CELLS = 2500  # more than a workgroup keeps in its own memory


def skewed_keys():
    keys = numpy.random.default_rng(0).integers(0, CELLS - 20, POINTS)
    keys[::3] = 1234
    return keys


def added(np, start, keys, weights):
    found = np.array(start)
    with numpy.errstate(all="ignore"):
        np.add.at(found, np.array(keys), np.array(weights))
    return numpy.array(found)


def nearest(terms, dtype):
    """Round an exact sum once. Rounding to odd first keeps float32 from being rounded twice."""
    exact = sum(map(Fraction, terms))
    near = float(exact)
    if dtype == "float32" and near != exact and not numpy.float64(near).view("i8") & 1:
        near = math.nextafter(near, math.inf if exact > near else -math.inf)
    return near


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_total_is_rounded_once_at_its_own_scale(dtype):
    rng, keys, info = numpy.random.default_rng(1), skewed_keys(), numpy.finfo(dtype)
    scales = rng.integers(info.minexp + 70, info.maxexp - 20, CELLS)[keys]
    weights = numpy.ldexp(rng.uniform(1, 2, POINTS), scales - rng.integers(0, 35, POINTS))
    weights = (weights * rng.choice([-1, 1], POINTS)).astype(dtype)
    want = [nearest(weights[keys == cell].tolist(), dtype) for cell in range(CELLS)]
    for order in (numpy.arange(POINTS), keys.argsort()):
        got = added(wg, numpy.zeros(CELLS, dtype), keys[order], weights[order])
        assert got.tobytes() == numpy.array(want, dtype).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_weights_and_untouched_cells(dtype):
    inf, nan, info = math.inf, math.nan, numpy.finfo(dtype)
    tiny, half = info.smallest_subnormal, info.eps / 2
    groups = [
        *([inf, 1], [-inf, 1, -inf], [inf, -inf], [nan, 1], [-nan], [nan, inf]),
        *([info.max, info.max], [-info.max] * 9, [info.max, -info.max], [info.max]),
        *([-0.0], [-0.0, 0.0], [3, -3], [1, half], [1 + 2 * half, half], [2 - 2 * half, half]),
        [info.tiny / 2] * 4 if dtype == "float32" else [tiny, 5 * tiny, -2 * tiny],
    ]
    keys, weights = numpy.full(POINTS, 99), numpy.ones(POINTS, dtype)
    pairs = [(cell, x) for cell, group in enumerate(groups) for x in group]
    keys[: len(pairs)], weights[: len(pairs)] = zip(*pairs)
    start = numpy.full(CELLS, -0.0, dtype)
    start[50:53] = tiny, nan, 5
    got, want = (added(np, start, keys, weights) for np in (wg, numpy))
    assert_same(wg.array(got), want)
    assert (numpy.signbit(got) == numpy.signbit(want))[want == 0].all()
    assert got[50:].tobytes() == want[50:].tobytes()


@pytest.mark.parametrize(("dtype", "cells"), [("int32", 300), ("int64", CELLS)])
def test_integers_carry_and_wrap(dtype, cells):
    info, keys = numpy.iinfo(dtype), skewed_keys() % cells
    weights = numpy.random.default_rng(2).integers(info.min, info.max, POINTS, dtype)
    weights[::2] = -1
    start = numpy.arange(cells, dtype=dtype)
    assert (added(wg, start, keys, weights) == added(numpy, start, keys, weights)).all()


@pytest.mark.native_only
def test_rows_of_a_narrower_view_take_wider_values():
    def fold(np):
        table = np.ones((40, 66), "float32")
        np.subtract.at(table[::-1, 2:], rows, np.array(values))
        return table

    rng = numpy.random.default_rng(3)
    rows, values = rng.integers(-40, 30, 100), rng.integers(-99, 99, (100, 64)) / 8
    assert_same(fold(wg), fold(numpy))


@pytest.mark.native_only
def test_a_float16_view_leaves_the_rest_of_its_storage_alone():
    def fold(np):
        words = np.arange(0x7BF0, 0x7C40, dtype="uint16")  # most of these spell a NaN
        words[:9] = 0
        np.add.at(words[:9].view("float16"), np.arange(MIN_TALLIED) % 8, np.float16(1))
        return words

    assert_same(fold(wg), fold(numpy))


def test_weighted_bincount_sorts_nothing_and_reads_its_bounds_once():
    host = skewed_keys()
    keys, weights = wg.array(host) + 0 * wg.arange(POINTS), wg.array(host / 4)
    for downloads in (1, 0):
        with counted() as counts:
            found = wg.bincount(keys, weights)
        assert counts["downloads"] == downloads
        assert_same(found, numpy.bincount(host, host / 4))
    assert counts["dispatches"] == 4


@pytest.mark.native_only
def test_growing_lengths_and_tables():
    host = skewed_keys()
    keys, weights = wg.array(host), wg.array(host / 4)
    for step in range(9):
        stop, cells = MIN_TALLIED + 700 * step, CELLS + step
        found = wg.bincount(keys[:stop], weights[:stop], cells)
        assert_same(found, numpy.bincount(host[:stop], host[:stop] / 4, cells))
