"""Every public name of NumPy resolves."""

import importlib

import numpy
import pytest

import wgarray as wg

MODULES = ("linalg", "fft", "random", "lib.stride_tricks", "testing", "polynomial", "ma", "typing")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("suffix", ["", *(f".{name}" for name in (*MODULES, "lib"))])
def test_every_public_name_resolves(suffix):
    ours, theirs = (importlib.import_module(root + suffix) for root in ("wgarray", "numpy"))
    assert ours is eval(f"wg{suffix}")
    names = getattr(theirs, "__all__", [name for name in dir(theirs) if name[0] != "_"])
    assert not [name for name in names if not hasattr(ours, name)]


def test_emath_and_nested_modules_import():
    assert set(numpy.emath.__all__) <= set(dir(importlib.import_module("wgarray.emath")))
    assert importlib.import_module("wgarray.polynomial.legendre") is numpy.polynomial.legendre
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("wgarray.absent")
    assert not hasattr(wg, "absent")


def test_a_star_import_gives_numpy_s_names_alone():
    names = {}
    exec("from wgarray import *", names)
    assert {"pi", "float32", "linalg", "sum"} <= set(names) and not {"grad", "stats"} & set(names)


def test_borrowed_modules_take_device_arrays():
    x = wg.linspace(-1, 1, 9)
    line = wg.polynomial.Polynomial.fit(x, 2 * x + 1, 1)
    wg.testing.assert_allclose(line(x), 2 * x + 1, atol=1e-12)
    wg.testing.assert_allclose(wg.polynomial.chebyshev.chebval(x, [0, 0, 1]), 2 * x**2 - 1)
    assert wg.ma.masked_where(x < 0, x).mean() == 0.5
    with pytest.raises(AssertionError, match="Mismatched elements: 9 / 9"):
        wg.testing.assert_array_equal(x, x + 1)
