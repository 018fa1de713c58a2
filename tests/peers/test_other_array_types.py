"""Every function and operator defers to other libraries' arrays just where NumPy's does."""

import astropy.units
import dask
import dask.array
import numpy
import pandas
import pint
import pytest
import scipy.sparse
import xarray
from other_types import assert_like_numpy
from placements import placement

UNITS = pint.UnitRegistry()


def labelled(x):
    if x.ndim == 1:
        return pandas.Series(x, list("vwxyz"), name="name")
    return pandas.DataFrame(x, columns=list("abcd")) if x.ndim == 2 else None


TYPES = {
    "pandas": labelled,
    "xarray": lambda x: xarray.DataArray(x, dims=list("tuv")[3 - x.ndim :], name="name"),
    "dask": dask.array.from_array,
    "sparse array": lambda x: scipy.sparse.csr_array(x) if x.ndim == 2 else None,
    "sparse matrix": lambda x: scipy.sparse.csr_matrix(x) if x.ndim == 2 else None,
    "astropy": lambda x: x << astropy.units.km if x.dtype == float else None,
    "pint": lambda x: UNITS.Quantity(x, "km") if x.dtype == float else None,
}
EXCEPTIONS = {
    "dask": {"endless": ["isclose", "allclose"]},
}


def describe(x):
    if isinstance(x, astropy.units.Quantity):
        return [str(x.unit), numpy.array(x)]
    if isinstance(x, pint.Quantity):
        return [str(x.units), numpy.array(x.magnitude)]
    if isinstance(x, pandas.Series | pandas.DataFrame):
        return [repr(x.axes), numpy.array(x)]
    if isinstance(x, xarray.DataArray):
        return [x.dims, x.name, numpy.array(x)]
    if isinstance(x, dask.array.Array | numpy.ndarray):
        return [numpy.array(x)]
    return [x.toarray()] if scipy.sparse.issparse(x) else None


@pytest.fixture(params=["auto", "device"])
def either(request):
    with placement(request.param):
        yield


@pytest.mark.parametrize("name", TYPES)
def test_every_call_treats_a_type_as_numpy_does(name, auto, allow_fallback):
    with dask.config.set(scheduler="sync"):
        assert_like_numpy(TYPES[name], describe, **EXCEPTIONS.get(name, {}))
