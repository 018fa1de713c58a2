"""What the comparisons of `--check` accept, and what they refuse."""

import numpy
import pytest

from wgarray._check import promises
from wgarray._check.comparison import Comparison

INF, NAN = numpy.inf, numpy.nan


def accepts(monkeypatch, promise, got, *arguments, **keywords):
    """Return whether a promise holds of a device that gives `got` as its one result."""
    monkeypatch.setattr(promises, "on_device", lambda *_: {"y": got})
    with numpy.errstate(all="ignore"):
        (comparison,) = promise(*arguments, **keywords)
    return not comparison.difference()


def identity(x):
    return {"y": x}


@pytest.mark.parametrize(
    ("got", "want", "is_exact", "is_near"),
    [
        (NAN, -NAN, True, True),
        (INF, INF, True, True),
        (0.0, 1e-40, True, True),
        (0.0, 2**-126, False, True),
        (1 + 2**-23, 1, False, True),
        (1 + 4 * 2**-23, 1, False, True),
        (1 + 5 * 2**-23, 1, False, False),
        (1.5 - 5 * 2**-23, 1.5, False, False),
        (0.0, -0.0, False, False),
        (1e-45, 0.0, False, False),
        (0.0, 2e-38, False, False),
        (0.0, NAN, False, False),
        (NAN, 1, False, False),
        (3e38, INF, False, False),
        (-INF, INF, False, False),
    ],
)
def test_elementwise_results(monkeypatch, got, want, is_exact, is_near):
    got, want = numpy.array([got], "f4"), numpy.array([want], "f4")
    exact = accepts(monkeypatch, promises.exactly, got, identity, want, is_elementwise=True)
    near = accepts(monkeypatch, promises.within_ulp, got, promises.REAL_ULP, identity, want)
    assert (exact, near) == (is_exact, is_near)


def test_a_copy_and_a_half_may_not_flush(monkeypatch):
    zero, tiny = numpy.zeros(1, "f4"), numpy.array([1e-40], "f4")
    assert not accepts(monkeypatch, promises.exactly, zero, identity, tiny)
    zero, tiny = numpy.zeros(1, "f2"), numpy.array([1e-6], "f2")
    assert not accepts(monkeypatch, promises.exactly, zero, identity, tiny, is_elementwise=True)


@pytest.mark.parametrize(("error", "expected"), [(2**-21, True), (2**-20, False)])
def test_a_sum_is_bounded_by_the_size_of_its_terms(monkeypatch, error, expected):
    x, got = numpy.array([1, -1], "f4"), numpy.array(error, "f4")
    found = accepts(monkeypatch, promises.in_any_order, got, 2, lambda x: {"y": x.sum()}, x)
    assert found == expected


@pytest.mark.parametrize("got", [numpy.ones(3, "i8"), numpy.ones((1, 3), "i4")])
def test_another_dtype_or_shape_differs(got):
    assert Comparison("y", [], got, numpy.ones(3, "i4")).difference()


def test_a_difference_shows_the_inputs_and_both_values():
    x = numpy.arange(4, dtype="f4")
    assert promises.in_norm(2, "y", [x], x + [0, 0, 1, 0], x).difference() == [
        "y: 1 of 4 differ",
        "  input float32[4]: 0.0, 1.0, 2.0, ...",
        "  at [2]: got 3.0, want 2.0 within 7.2e-07",
    ]
