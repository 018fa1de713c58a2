"""Libraries copy an array where they would copy NumPy's, and write it where they would write."""

import matplotlib.colors
import numpy
import pandas
import pytest
import scipy
import sklearn
import xarray
from beside_numpy import assert_as_with_numpy, both_placements  # noqa: F401
from matplotlib.figure import Figure

pytestmark = pytest.mark.usefixtures("both_placements")

LIBRARIES = {
    "numpy": numpy, "pd": pandas, "xr": xarray, "scipy": scipy, "linalg": scipy.linalg,
    "sparse": scipy.sparse, "sklearn": sklearn, "scalers": sklearn.preprocessing,
    "colors": matplotlib.colors, "axes": lambda: Figure().add_subplot(),
}  # fmt: skip


@pytest.mark.parametrize(
    "making",
    [
        "t = pd.Series(x)", "t = pd.Series(x, dtype=float)", "t = pd.Series(i, dtype='Int64')",
        "t = pd.DataFrame(m)", "t = pd.DataFrame(m, dtype=float)", "t = pd.DataFrame({'a': x})",
        "t = pd.DataFrame([x, x])", "t = pd.DataFrame(); t['a'] = x",
        "t = pd.DataFrame(); t[list('abcd')] = m", "t = pd.DataFrame(); t.insert(0, 'a', x)",
        "t = pd.DataFrame(m); t.loc[:, 0] = x", "t = xr.DataArray(x).to_series()",
    ],
)  # fmt: skip
def test_a_table_has_its_own_copy(making):
    writes = "t.iloc[0] = 5; numpy.asarray(x)[1] = numpy.asarray(m)[1] = 7; x[2] = m[2] = 8"
    assert_as_with_numpy(f"{making}; {writes}; t", LIBRARIES)


@pytest.mark.parametrize(
    "code",
    [
        "t = pd.Index(x); x[0] = 5; t",
        "t = pd.array(x); t[0] = 5; t",
        "a = xr.DataArray(x); a[0] = 5; a.values[1] = 6; a.values",
        "a = xr.DataArray(x).copy(); a[0] = 5; a.values[1] = 6; a.values",
        "a = xr.DataArray(x, {'t': i}); i[0] = 5; a.t.values",
        "linalg.inv(square.T), linalg.solve(square.T, x), linalg.cholesky(square.T)",
        "linalg.lu_factor(square.T), linalg.eigvalsh(square.T), linalg.svdvals(m.T)",
        "linalg.solve_banded((1, 1), square[:3], x), linalg.lstsq(square.T, x)[0]",
        "linalg.lu_factor(square.T, overwrite_a=True)",
        "linalg.blas.dscal(2.0, x)",
        "scipy.fft.dct(x), scipy.signal.detrend(x)",
        "a = sparse.csr_array(m); a *= 2; a.toarray()",
        "a = sparse.csr_array((x, i, [0, 6])); a *= 2; a.toarray()",
        "a = sparse.csr_array((x, i, [0, 6]), copy=True); a *= 2; a.toarray()",
        "a = sparse.coo_array((x, (i, i)), copy=True); a *= 2; a.toarray()",
        "a = sparse.diags_array(x); a *= 2; a.toarray()",
        "f = scipy.interpolate.interp1d(i, x); numpy.asarray(x)[:] = 0; f(1.5)",
        "[line] = axes().plot(x); numpy.asarray(x)[:] = 0; line.get_ydata()",
        "axes().imshow(m).get_array()[:] = 0; axes().pcolormesh(m).get_array()[:] = 0; 0",
        "colors.Normalize()(m), colors.to_rgba_array(m, 0.5)",
    ],
)
def test_a_library_shares_what_it_would_with_numpy(code):
    assert_as_with_numpy(code, LIBRARIES)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # from StandardScaler
@pytest.mark.parametrize("dispatch", [False, True])
@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize(
    "code",
    [
        "a = sklearn.utils.check_array(m, copy=copy); a[0] = 5; a",
        "scalers.MinMaxScaler(copy=copy).fit_transform(m)",
        "scalers.normalize(m, copy=copy)",
        "scalers.binarize(m, threshold=0.5, copy=copy)",
        "scalers.StandardScaler(copy=copy).fit_transform(m)",
    ],
)
def test_scikit_learn_copies_only_when_asked(code, copy, dispatch):
    with sklearn.config_context(array_api_dispatch=dispatch):
        assert_as_with_numpy(code, LIBRARIES | {"copy": copy})
