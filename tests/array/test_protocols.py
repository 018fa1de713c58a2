"""Scalars, printing, NumPy's dispatch protocols, the host fallback and random streams."""

import math
import numbers
import warnings

import array_api_compat
import numpy
import pytest
from support import DTYPES, assert_same, check, counted, sample

import wgarray as wg
from wgarray import _report
from wgarray._array import fallback


@pytest.mark.parametrize("dtype", DTYPES)
def test_printing(dtype):
    for host in (
        sample((2, 3), dtype),
        sample(2000, dtype),
        sample((), dtype),
        sample((0, 2), dtype),
    ):
        x = wg.array(host)
        assert (repr(x), str(x)) == (repr(host), str(host))
    element, host = wg.array(sample(3, dtype))[1], sample(3, dtype)[1]
    assert (repr(element), str(element), f"{element:.2f}") == (repr(host), str(host), f"{host:.2f}")


def test_printing_reads_back_only_what_it_shows():
    host = sample((40, 3, 500))
    x = wg.array(host)
    with _report.recording() as ledger:
        assert (repr(x), str(x.T)) == (repr(host), str(host.T))
        assert wg.array2string(x, edgeitems=1) == numpy.array2string(host, edgeitems=1)
    assert sum(cost.nbytes for cost in ledger.values()) < 1000
    with wg.printoptions(threshold=10**6, precision=1):
        assert str(x[:2]) == str(host[:2])


def test_scalars_behave_as_numbers():
    x = wg.array([1, 2, 2], "i4")
    n, mean = x.max(), x.astype("f4")[:2].mean()
    assert not wg.is_wgarray(n) and wg.isscalar(n) and (n.shape, n.dtype) == ((), "i4")
    assert isinstance(n, numbers.Integral) and isinstance(mean, numbers.Real)
    assert (list(range(n)), "abc"[n], {2: "two"}[n], len(set(x))) == ([0, 1], "c", "two", 2)
    assert (math.floor(mean), round(mean), mean.item(), mean.is_integer()) == (1, 2, 1.5, False)
    assert ([0] * n, n * "-", n * n, numpy.iterable(n)) == ([0, 0], "--", 4, False)
    with pytest.raises(TypeError):
        range(mean)


def test_scalars_never_change():
    total = alias = wg.ones(3, "f4").sum()
    total += 1
    wg.asarray(alias)[...] = 9
    alias.reshape(1)[0] = 9
    assert (total, alias) == (4, 3)
    with pytest.raises(TypeError):
        alias[...] = 0


@pytest.mark.parametrize("convert", [bool, int, float, complex, len, hash, lambda x: x.item()])
@pytest.mark.parametrize("shape", [(), (2,), (0,)])
def test_conversions_to_python(convert, shape):
    check(lambda np, x: numpy.asarray(convert(x))[()], numpy.full(shape, 2.5, "f4"))


def test_python_scalars_alone_touch_no_device():
    with counted() as counts:
        results = wg.sqrt(2), wg.maximum(1, 2), wg.sum(3), wg.cumprod, wg.float32(1)
    assert [type(x) for x in results[:3]] == [numpy.float64, numpy.int64, numpy.int64]
    assert counts["dispatches"] == counts["uploads"] == counts["host_fallbacks"] == 0


def test_numpy_functions_stay_on_the_device():
    host = sample((3, 4), "int32")
    x = wg.array(host)
    for call in (
        lambda x: numpy.concatenate([x, host]),
        lambda x: numpy.where(x > 0, x, host[0]),
        lambda x: numpy.max(x, axis=0),
        numpy.zeros_like,
        numpy.transpose,
    ):
        assert_same(call(x), call(host))
    assert (numpy.shape(x), numpy.ndim(x), numpy.result_type(x, 1)) == ((3, 4), 2, "i4")


def test_namespace():
    x = wg.ones(2, "f4")
    assert x.__array_namespace__() is array_api_compat.array_namespace(x, x.sum()) is wg
    with pytest.raises(ValueError, match="not supported"):
        x.__array_namespace__(api_version="1999.01")
    with pytest.raises(AttributeError, match="'wgarray' has no attribute 'nonsense'"):
        _ = wg.nonsense


def test_array_protocol():
    x = wg.ones(2, "f4")
    assert numpy.asarray(x, "i2").dtype == "i2"
    with pytest.raises(ValueError, match="Unable to avoid copy"):
        numpy.asarray(x, "i2", copy=False)
    assert wg.shares_memory(numpy.asarray(x, copy=False), x)


def test_other_types_can_take_over():
    class Unit:
        __array_ufunc__ = None

        def __rmul__(self, other):
            return "unit"

    class Wrapper:
        def __array_ufunc__(self, *args, **kwargs):
            return "wrapper"

    assert (wg.ones(2) * Unit(), wg.ones(2) + Wrapper()) == ("unit", "wrapper")


def test_fallback_is_counted_and_warns_once(monkeypatch):
    monkeypatch.setenv("WGARRAY_FALLBACK", "warn")
    monkeypatch.setattr(fallback, "_warned", set())
    host = sample((3, 3), "float64")
    with counted() as counts, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", wg.HostFallbackWarning)
        for np in (wg, numpy):
            assert_same(np.linalg.eigvals(wg.array(host)), numpy.linalg.eigvals(host))
    assert counts["host_fallbacks"] == 2
    (warning,) = caught
    assert "numpy.linalg.eigvals" in str(warning.message) and warning.filename == __file__


def test_fallback_can_be_an_error_that_writes_nothing():
    x = wg.arange(400.0)
    with pytest.raises(wg.HostFallbackError, match=r"numpy\.divide\.accumulate"):
        wg.divide.accumulate(x, out=x)
    assert x.tolist() == list(range(400))


def test_fallback_honours_writes_and_out(allow_fallback):
    def program(np, x):
        np.divide.at(x[1:], [0] * 300, 1.001)
        out = np.zeros(400, "f4")
        assert np.fmod.accumulate(x, out=out) is out
        return x, out

    with counted() as counts:
        check(program, sample(400))
    assert counts["host_fallbacks"] == 2


def test_fallback_keeps_views(allow_fallback):
    x = wg.zeros((2, 2))
    fallback.on_host(numpy.einsum, ("ii->i", x[::-1]), {})[1:] = 9
    assert x.tolist() == [[0, 9], [0, 0]]


def test_other_dtypes_live_on_the_host_and_are_no_fallback():
    names = wg.array(["a", "b", "c"])
    assert (
        type(names)
        is type(wg.zeros(2, "M8[D]"))
        is type(wg.arange(2).astype(object))
        is numpy.ndarray
    )
    assert names[wg.arange(2)].tolist() == ["a", "b"]
    assert wg.where(wg.arange(2) > 0, "y", "n").tolist() == ["n", "y"]


def test_seeded_streams_are_numpy_s():
    def draws(np, x):
        rng = np.random.default_rng(7)
        rng.shuffle(x)
        np.random.seed(3)
        legacy = np.random.rand(3), np.random.RandomState(1).randint(9, size=4)
        return x, rng.normal(x, size=(2, 5)), rng.integers(0, 9, 4), rng.choice(x, 2), *legacy

    check(draws, sample(5))
    ours, theirs = [wg.full(1, n) for n in range(8)], list(range(8))
    wg.random.default_rng(2).shuffle(ours)
    numpy.random.default_rng(2).shuffle(theirs)
    assert [x.item() for x in ours] == theirs
    assert wg.random.default_rng(1).random() == numpy.random.default_rng(1).random()
