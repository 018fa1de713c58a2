"""The calls that the porting guide lists fail as it says, and its remedies work."""

import csv
import datetime
import hashlib
import io
import json
import re
import sqlite3
import statistics
import sys
from contextlib import closing

import h5py
import numpy
import pandas
import pytest
import scipy
import skimage
from beside_numpy import assert_as_with_numpy, both_placements, outcome  # noqa: F401
from PIL import Image
from support import ROOT

import wgarray as wg

pytestmark = pytest.mark.usefixtures("both_placements")

GUIDE = (ROOT / "docs" / "porting.md").read_text("utf-8")


def dataset(data):
    return h5py.File(io.BytesIO(), "w").create_dataset("data", data=data)


def stored(*values):
    with closing(sqlite3.connect(":memory:")) as database:
        return repr([database.execute("select ?", [value]).fetchone()[0] for value in values])


LIBRARIES = {
    "numpy": numpy, "pd": pandas, "scipy": scipy, "sparse": scipy.sparse, "sk": skimage,
    "ndimage": scipy.ndimage, "json": json, "io": io, "csv": csv, "hashlib": hashlib,
    "statistics": statistics, "timedelta": datetime.timedelta, "Image": Image,
    "dataset": dataset, "stored": stored,
}  # fmt: skip

# In each call, «angle quotes» mark what the remedy converts.
LOAN, ITEM = r"numpy.asarray(\1)", r"\1.item()"
SILENT = [
    ("a = sparse.csr_array((x, i, [0, 6])); «x»[0] = 9; a.toarray()", "a.data"),
    ("t = pd.Series(«x», copy=False); t.iloc[0] = 9; 0", LOAN),
]
LOUD = [
    ("json.dumps(«s»)", ITEM, "TypeError: Object of type RealScalar is not JSON serializable"),
    ("json.dumps(«[s, s.real]»)", r"\1, default=lambda x: x.tolist()", "TypeError: Object of type"),
    ("timedelta(seconds=«s»)", ITEM, "TypeError: unsupported type for timedelta seconds component"),
    ("statistics.mean(«x»)", r"\1.tolist()", "TypeError: can't convert type 'RealScalar' to"),
    ("pd.DataFrame(m).groupby(«mask»).sum()", LOAN, "TypeError: 'ndarray' object is not callable"),
    ("ndimage.label(«labels.copy()», output=«labels»)", LOAN, "TypeError: Argument '"),
    ("f = pd.DataFrame(m); f += «m»; f", LOAN, "AttributeError: 'NotImplementedType' object has"),
    ("pd.factorize(«x»)", LOAN, "AttributeError: 'ndarray' object has no attribute 'factorize'"),
    ("dataset(x)[«mask»]", LOAN, "TypeError: Use other code for boolean selection on 1D dataset"),
    ("dataset(m)[«labels.astype(bool)»]", LOAN, "TypeError: Selection can't process"),
    ("dataset(numpy.ones(6)).read_direct(«x»)", LOAN, "TypeError: Argument '"),
    (
        "sk.transform.hough_line(«labels»)", LOAN,
        "TypeError: Argument 'img' has incorrect type (expected numpy.ndarray, got ndarray)",
    ),
    (
        "sparse.linalg.splu(sparse.csc_array(square)).solve(«x»)", LOAN,
        "TypeError: argument 1 must be numpy.ndarray, not ndarray",
    ),
    (
        "sk.measure.marching_cubes(«m.reshape(2, 3, 4)»)[0]", LOAN,
        "ValueError: Input volume should be a 3D numpy array",
    ),
    ("sk.transform.warp(m, «square[:3, :3]»)", LOAN, "TypeError: 'ndarray' object is not callable"),
    (
        "sk.segmentation.watershed(«m», «labels»)", LOAN,
        "TypeError: only 0-dimensional arrays can be converted to Python scalars",
    ),
]  # fmt: skip
NO_BYTES = "TypeError: a bytes-like object is required, not 'ndarray'"
NEED_A_BUFFER = [
    ("sk.measure.find_contours(«m», 0.5)", LOAN, NO_BYTES),
    ("io.BytesIO().write(«x»)", LOAN, NO_BYTES),
    ("Image.frombuffer('I', (4, 6), «labels»).tobytes()", LOAN, NO_BYTES),
    ("hashlib.sha256(«x»).hexdigest()", LOAN, "TypeError: object supporting the buffer API"),
    ("sparse.linalg.eigsh(«square», 2)[0]", LOAN, "TypeError: type not understood"),
    ("sparse.linalg.cg(«square», x)", LOAN, "TypeError: type not understood"),
]


def written(call, remedy=r"\1"):
    return re.sub("«(.*?)»", remedy, call)


@pytest.mark.parametrize(("call", "remedy"), SILENT)
def test_a_call_that_differs_silently(call, remedy):
    assert_as_with_numpy(written(call, remedy), LIBRARIES, written(call))
    outcome(wg, written(call), LIBRARIES)
    with pytest.raises(AssertionError):  # or the guide's row is no longer needed
        assert_as_with_numpy(written(call), LIBRARIES)


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")  # from scikit-image
@pytest.mark.parametrize(("call", "remedy", "error"), LOUD + NEED_A_BUFFER)
def test_a_call_that_raises(call, remedy, error):
    assert error in GUIDE
    assert_as_with_numpy(written(call, remedy), LIBRARIES, written(call))
    if sys.version_info >= (3, 12) and (call, remedy, error) in NEED_A_BUFFER:
        assert_as_with_numpy(written(call), LIBRARIES)
        return
    with pytest.raises((TypeError, ValueError, KeyError, AttributeError)) as caught:
        outcome(wg, written(call), LIBRARIES)
    assert f"{caught.typename}: {caught.value}".startswith(error)


@pytest.mark.parametrize(
    "code",
    [
        "json.dumps({'s': round(s, 2), 'whole': round(s)})",
        "pd.DataFrame({'s': [round(s, 3)], 'n': [round(n, -1)]}).dtypes.astype(str).tolist()",
        "stored(s, x, square[1])",
        "o = io.StringIO(); csv.writer(o).writerows([[s, n, mask[0]], x]); o.getvalue()",
        "d = dataset(m.T); d[n] = x; d.attrs['s'] = s; d[:, i[1:3]], d[n:], d.attrs['s']",
        "Image.fromarray(labels[::-1]).resize((n, n)).tobytes()",
        "sk.filters.gaussian(m), sk.measure.label(labels), sk.transform.resize(m, (3, 3))",
        "sk.segmentation.flood_fill(labels, (0, 0), 7, in_place=True)",
        "a = sparse.csr_array(square); sparse.linalg.cg(a, x), sparse.linalg.spsolve(a, x)",
        "scipy.interpolate.splev(x, scipy.interpolate.splrep(i, x))",
        "scipy.spatial.KDTree(m).query(m, n)",
        "scipy.signal.find_peaks([0, 1, 0, 0.01, 0, 0], height=x)[0]",
        "pd.Series([s, s * np.nan]).isna(), pd.Series([None, n, 1.5]), pd.Index([n, n + 1])",
        "pd.Series({'name': 'a', 'loss': s * np.nan}).isna(), pd.Series(['a', n]).to_json()",
        "pd.DataFrame(m).apply(lambda c: np.linalg.norm(c.values)).dtype.name",
        "pd.Series([1.0, 2.0]).apply(lambda v: s * v), pd.Series([1, 2]).map(lambda v: n)",
        "pd.Series(x).groupby([0, 0, 1, 1, 2, 2]).agg(lambda c: np.array(c).max()).dtype.name",
        "pd.DataFrame([{'a': s}]).round(2).to_csv(), pd.DataFrame([[s, n]]).dtypes.astype(str)",
        "f = pd.DataFrame(m); f.loc[n] = 0.0; f[n] = 1.0; f.loc[n + 9] = 2.0; f[n + 9] = s; f",
        "f = pd.DataFrame(m); f.loc[n, n] = s; f.iloc[n, 0] = f.at[1, n] = f.iat[0, n] = 8; f",
        "t = pd.Series(x); t[n] = s; n in t, n in t[1:].index, t.get(n), t.drop(n), t",
        "t = pd.Series(x, [5, 2, 1, 0, 3, 4]); n in t, t[n], t.iloc[n], t.iloc[:n], t.loc[[n, 0]]",
        "t = pd.Series(x, pd.MultiIndex.from_product([[1, 2], [0, 1, 2]])); t[n, n], (n, 0) in t",
        "pd.Series(x, numpy.array(x))[x[1]], pd.Series(x).head(n), pd.DataFrame(m).loc[n, n]",
        "ndimage.binary_erosion(mask.copy(), output=mask); 0",
        "ndimage.binary_dilation(mask.copy(), iterations=2, output=mask); 0",
        "ndimage.binary_opening(mask.copy(), output=mask); 0",
        "ndimage.binary_fill_holes(~mask, output=mask); 0",
        "ndimage.binary_hit_or_miss(~mask, output=mask); 0",
        "ndimage.morphological_gradient(x.copy(), 3, output=x); 0",
        "ndimage.morphological_laplace(x.copy(), 3, output=x); 0",
        "ndimage.white_tophat(x.copy(), 3, output=x); 0",
        "ndimage.distance_transform_edt(i, distances=x); 0",
        "ndimage.distance_transform_cdt(labels.copy(), distances=labels); 0",
        "ndimage.distance_transform_bf(i, distances=x); 0",
        "ndimage.affine_transform(m.copy(), np.eye(2), 0.5, output=m); 0",
        "scipy.sparse.linalg.expm(np.array(numpy.ones((3, 3), bool)))",
    ],
)
def test_a_call_that_needs_no_remedy(code):
    assert_as_with_numpy(code, LIBRARIES)


def test_sqlite_stores_each_real_scalar_as_a_number():
    values = (wg.array([1], dtype)[0] for dtype in ("?", "i8", "u1", "f4"))
    assert stored(*values) == "[1, 1, 1, 1.0]"


def test_a_transform_still_follows_a_rounded_scalar():
    x = wg.array([1.26, 2.0])
    assert wg.jit(lambda y: round(y[0], 1) + round(x[1], 1))(x) == 3.3
    assert wg.vmap(lambda s: round(s, 1))(x).tolist() == [1.3, 2.0]
    assert wg.grad(lambda s: s * round(s, 1))(x[0]) == 1.3


def test_a_label_with_a_late_error_does_not_get_the_default():
    label = wg.jit(lambda i: wg.ones(2)[i])(numpy.int64(2))
    with pytest.raises(IndexError, match="out of bounds"):
        pandas.Series([1], [1.0]).get(label, 0)
