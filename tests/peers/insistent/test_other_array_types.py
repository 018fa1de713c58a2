"""Every function and operator defers to other libraries' arrays just where NumPy's does."""

import astropy.units
import dask
import dask.array
import numpy
import pandas
import pint
import pytest
import scipy.ndimage
import scipy.sparse
import scipy.stats
import xarray
from other_types import IN_PLACE, agree, assert_like_numpy, described
from PIL import Image
from support import assert_same, counted

import wgarray as wg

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
WHERE = "a.all(0, keepdims=True, where=m)"
NO_COPY = [  # these libraries ignore `copy=False` and cast
    "np.asarray(m, int, copy=False)",
    "np.asanyarray(m, int, copy=False)",
    "np.array(m, float, copy=False)",
]
# In wgarray these are the functions of other names, which Dask and pint treat otherwise.
ALIASES = [
    "linalg.matmul",
    "linalg.matrix_transpose",
    "linalg.tensordot",
    "linalg.vecdot",
    "row_stack",
]
# Each of these ends in an error on one side. None gives another value.
EXCEPTIONS = {
    # A DataFrame takes no other library's matrix as the operand of an in-place operator.
    "pandas": {"refused": [f"operator.{name}(s, h)" for name in IN_PLACE], "accepted": [WHERE]},
    "xarray": {"refused": NO_COPY, "accepted": [WHERE]},
    "dask": {
        "refused": [
            *NO_COPY,
            "np.mgrid[: i[0], i[1] : i[2] : 3j]",
            # Under SCIPY_ARRAY_API=1, SciPy refuses one chunk of NumPy's beside one of wgarray's.
            "np.linalg.lstsq(np.transpose(s[:2]), np.ravel(h)[:4])",
            "np.linalg.solve(s, h)",
        ],
        "accepted": [WHERE],
        # The first five may recurse without end on NumPy too. Dask wraps wgarray's bins.
        "skipped": ["isclose", "allclose", "matvec", "vecmat", "vecdot", "histogram", *ALIASES],
    },
    # These take an array with no axes for a number only if it is NumPy's.
    "sparse array": {"refused": ["s ** z"]},
    "sparse matrix": {"refused": ["s * z"]},
    "pint": {"refused": ["s ** z"], "accepted": ["operator.imatmul(v, r)"], "skipped": ALIASES},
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


@pytest.mark.parametrize("name", TYPES)
def test_every_call_treats_a_type_as_numpy_does(name, auto, allow_fallback):
    with dask.config.set(scheduler="sync"):
        assert_like_numpy(TYPES[name], describe, **EXCEPTIONS.get(name, {}))


# Each is run with NumPy and with wgarray as `np`.
SCRIPTS = {
    "a series skips NaN": lambda np: [
        f(pandas.Series([1.0, None, 3])) for f in (np.mean, np.sum, np.max, np.argmax)
    ],
    "a table of percentiles": lambda np: pandas.DataFrame(numpy.eye(3)).apply(
        lambda column: np.percentile(column, 75)
    ),
    "astropy converts": lambda np: np.concatenate(
        [[1.0] * astropy.units.km, [1.0] * astropy.units.m]
    ),
    "pint converts": lambda np: np.concatenate([[1.0] * UNITS.km, [500.0] * UNITS.m]),
    "times a unit": lambda np: np.arange(2.0) * astropy.units.km,
    "shifted into a unit": lambda np: np.arange(2.0) << astropy.units.km,
    "times a dense matrix": lambda np: (
        scipy.sparse.csr_matrix([[1.0, 2], [3, 4]]).todense() * np.eye(2)
    ),
    "times a sparse matrix": lambda np: np.arange(3.0) * scipy.sparse.eye(3, format="csr"),
    "a sparse product": lambda np: np.arange(3.0) @ scipy.sparse.eye_array(3, format="csr"),
    "an image": lambda np: numpy.array(Image.fromarray(np.eye(2, 3, dtype="uint8").T)),
    "an output": lambda np: (scipy.ndimage.uniform_filter(np.arange(6.0), 3, x := np.zeros(6)), x),
    "in place": lambda np: (scipy.ndimage.gaussian_filter(x := np.arange(6.0), 1, output=x), x),
    "like": lambda np: np.ones(2, like=dask.array.ones(1)),
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_gives_what_it_gives_with_numpy(script, either):
    assert agree(described(script(wg), describe), described(script(numpy), describe))


def test_a_frame_that_numpy_would_only_convert_goes_to_the_device():
    frame = pandas.DataFrame(numpy.arange(6.0).reshape(2, 3))
    slope = wg.grad(lambda w: wg.dot(frame, w).sum())(wg.ones(3))
    assert_same(slope, numpy.array([3.0, 5, 7]))
    slope = wg.grad(lambda w: wg.take(w, pandas.Series([2, 2])).sum())(wg.ones(3))
    assert_same(slope, numpy.array([0.0, 0, 2]))


def test_arrays_that_other_types_wrap_stay_on_the_device():
    x = wg.ones(3) + 1
    with counted() as counts:
        found = [
            wg.sqrt(x * xarray.DataArray(x)).data,
            wg.sqrt(x * UNITS.Quantity(x, "m")).magnitude,
        ]
    assert all(map(wg.is_wgarray, found)) and counts["downloads"] == 0
