"""pandas and NetworkX draw from a user's generator, as `_interop/host_libraries.py` assumes."""

import networkx
import numpy
import pandas
import pytest

import wgarray as wg
from wgarray._interop import host_libraries
from wgarray._random import host

DRAWING = {
    "pandas": lambda rng: pandas.Series([1, 2, 3]).sample(2, random_state=rng),
    "networkx": lambda rng: networkx.random_layout(networkx.path_graph(3), seed=rng),
}


@pytest.mark.parametrize("package", DRAWING)
def test_a_package_gets_device_arrays_unless_it_is_listed(package, monkeypatch):
    uploaded, sample = [], host.sample

    def recording(*args):
        uploaded.append(sample(*args))
        return numpy.asarray(uploaded[-1])

    monkeypatch.setattr(host, "sample", recording)
    DRAWING[package](wg.random.RandomState(0))
    assert uploaded == []
    others = host_libraries.HOST_PACKAGES - {package}
    monkeypatch.setattr(host_libraries, "HOST_PACKAGES", others)
    DRAWING[package](wg.random.RandomState(0))
    assert [type(x) for x in uploaded] == [wg.ndarray]
