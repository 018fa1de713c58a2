"""Kernels that keep a row in registers between its reductions."""

import fuzz
import numpy
import pytest
from support import assert_same, counted, sample, tolerance, use_own_plans

import wgarray as wg
from wgarray._engine.program import Options
from wgarray._kernels import rows


def softmax(np, x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def normalised(np, x):
    """Normalise rows, with a kept value for each row, and one that is the same for all rows."""
    mean = x.mean(-1, keepdims=True)
    scale = 1 / np.sqrt((abs(x - mean) ** 2).mean(-1, keepdims=True) + 1)
    return (x - mean) * scale * x[0], mean, scale


def in_place(np, x):
    y = x.copy()
    y[1:] -= y[1:].max(-1, keepdims=True)
    y[1:] *= y[:-1].sum(-1, keepdims=True)
    y[:, 0] = y.sum(-1)
    return y - y.sum(-1)[::-1, None]


def masked(np, x):
    """Compute with booleans that would share words, but are never stored."""
    chosen = x == x.max(-1, keepdims=True)
    return chosen / chosen.sum(-1, "float32", keepdims=True) + chosen


def two_axes(np, x):
    y = x.reshape(len(x), 3, -1)
    return y - y.sum((1, 2), keepdims=True)


def columns(np, x):
    """Work down a few columns, and down many."""
    y = x - x.max(0)
    z = x[:, :11].copy()
    return y * y.sum(0), z - z.min(0)


def channels(np, x):
    """Work on rows that lie in pieces, and update a value of each row that all of it then needs."""
    y, level = x.reshape(len(x), 3, -1).copy(), x[0, :3].copy()
    level += y.sum((0, 2))
    y = y - y.max((0, 2), keepdims=True)
    return y * level[:, None], level


@pytest.fixture(autouse=True)
def any_size(monkeypatch, stream):
    monkeypatch.setattr(rows, "MIN_POINTS", 0)
    use_own_plans(stream, monkeypatch)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "function, dtype, lengths",
    [
        (softmax, "float32", (5, 100, 2048, 2049, 5000, 8193)),
        (softmax, "float64", (100,)),
        (normalised, "float32", (7, 700)),
        (normalised, "complex64", (70,)),
        (in_place, "int32", (6, 600)),
        (masked, "float32", (300,)),
        (two_axes, "int64", (30,)),
        (columns, "float32", (70,)),
        (channels, "int32", (30,)),
    ],
)
def test_fusing_changes_no_bit(stream, function, dtype, lengths):
    for length in lengths:
        host = sample((37, length + 1), dtype)[:, 1:]
        found = []
        for fuse in (False, True):
            stream.plans.configure(Options(fuse=fuse))
            found.append(wg.tree.map(numpy.asarray, function(wg, wg.array(host))))
        assert_same(wg.tree.map(wg.array, found[1]), found[0])
        assert_same(
            wg.tree.map(wg.array, found[1]), function(numpy, host), scaled_atol=tolerance(dtype)
        )


@pytest.mark.parametrize("function", [softmax, normalised])
def test_a_row_pattern_is_one_dispatch_with_no_temporary(function):
    x = wg.array(sample((256, 512)))
    with counted() as counts:
        kept = function(wg, x)
    assert kept is not None and counts["dispatches"] == 1 and counts["extra_bytes"] < 1.1 * x.nbytes


@pytest.mark.native_only
@pytest.mark.parametrize(("function", "expected"), [(normalised, 1), (two_axes, 2)])
def test_small_rows_are_fused_only_in_place_of_many_steps(function, expected, monkeypatch):
    monkeypatch.setattr(rows, "MIN_POINTS", 1 << 16)
    x = wg.array(sample((4, 300)))
    with counted() as counts:
        kept = function(wg, x)
    assert kept is not None and counts["dispatches"] == expected


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(200, 206))
def test_random_program(seed):
    case = fuzz.generate(seed, length=24, mode="plain", dtypes=("int32", "uint32", "int64"))
    fuzz.assert_agrees(case)
