"""The packages that `_interop/host_libraries.py` lists make the calls that it looks for.

tests/peers/test_interop_host_libraries.py has pandas and NetworkX.
"""

import numpy
import pytest
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.stats
import sklearn.utils
from matplotlib.figure import Figure

import wgarray as wg
from wgarray._interop import host_libraries


def packages_found(call, monkeypatch):
    """Run `call`, and return the packages that were recognised as callers."""
    found = set()

    class Recording(frozenset):
        def __contains__(self, package):
            found.update(self & {package})
            return super().__contains__(package)

    monkeypatch.setattr(host_libraries, "HOST_PACKAGES", Recording(host_libraries.HOST_PACKAGES))
    call()
    return found


CONVERTING = {
    "scipy": lambda m: scipy.signal.lfilter(m[0], [1.0], [1.0, 2.0]),
    "matplotlib": lambda m: Figure().add_subplot().quiver(m, m),
    "mpl_toolkits": lambda m: Figure().add_subplot(projection="3d").plot_wireframe(m, m, m),
}

DRAWING = {
    "scipy": lambda rng: scipy.stats.norm.rvs(size=3, random_state=rng),
    "sklearn": lambda rng: sklearn.utils.resample([1, 2, 3], random_state=rng),
}


@pytest.mark.parametrize("package", CONVERTING)
def test_a_package_converts_with_a_function_that_dispatches(package, monkeypatch):
    m = wg.array([[1.0, 2.0], [3.0, 4.0]])
    found = packages_found(lambda: CONVERTING[package](m), monkeypatch)
    assert package in found


@pytest.mark.parametrize("name", sorted(x.__name__ for x in host_libraries.CONVERSIONS))
def test_numpy_dispatches_a_conversion_with_no_frame_of_its_own(name):
    def result_in(module):
        names = {"__name__": module, "numpy": numpy, "x": wg.array([1.0, 2.0])}
        found = eval(f"numpy.{name}(x)", names)
        return type(found[0] if isinstance(found, tuple) else found)

    assert result_in("scipy.signal") is numpy.ndarray
    assert result_in("mine") is wg.ndarray


def test_scipy_keeps_what_a_conversion_gives_it(monkeypatch):
    x = wg.array([1.0, 2.0])
    assert type(scipy.optimize.Bounds(x, x).lb) is numpy.ndarray
    monkeypatch.setattr(host_libraries, "HOST_PACKAGES", frozenset())
    assert type(scipy.optimize.Bounds(x, x).lb) is wg.ndarray


@pytest.mark.parametrize("package", DRAWING)
def test_a_package_draws_from_the_user_s_generator(package, monkeypatch):
    rng = wg.random.RandomState(0)
    found = packages_found(lambda: DRAWING[package](rng), monkeypatch)
    assert found == {package}


def test_scipy_does_not_convert_what_it_draws(monkeypatch):
    assert type(DRAWING["scipy"](wg.random.RandomState(0))) is numpy.ndarray
    monkeypatch.setattr(host_libraries, "HOST_PACKAGES", frozenset())
    assert type(DRAWING["scipy"](wg.random.RandomState(0))) is wg.ndarray


@pytest.mark.parametrize("source", ["host * s", "s * host", "s < host", "numpy.hypot(s, host)"])
def test_a_library_s_array_stays_numpy_s_beside_a_scalar(source):
    def result_in(module):
        names = {"__name__": module, "numpy": numpy, "host": numpy.ones(2), "s": wg.ones(3).sum()}
        return eval(source, names)

    theirs, ours = result_in("scipy.stats"), result_in("mine")
    assert type(theirs) is numpy.ndarray and type(ours) is wg.ndarray
    numpy.testing.assert_allclose(theirs, ours)


def test_ndimage_fills_only_what_passes_for_numpy_s_array(monkeypatch):
    def filled():
        output = wg.zeros(3, bool)
        scipy.ndimage.binary_dilation(wg.array([False, True, False]), output=output)
        assert not isinstance(output, numpy.ndarray)
        return output.all()

    assert filled()
    monkeypatch.setattr(host_libraries, "TYPE_TESTERS", ())
    assert not filled()
