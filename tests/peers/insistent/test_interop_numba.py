"""numba compiles functions that take wgarray's arrays, or that name wgarray for NumPy."""

import collections
import gc
import types
import weakref

import numba
import numpy
import pytest
from beside_numpy import assert_as_with_numpy, both_placements  # noqa: F401
from support import ROOT, run_python

import wgarray as wg

GUIDE = (ROOT / "docs" / "porting.md").read_text("utf-8")


@numba.njit
def add_to_tail(a, s):
    a[1:] += s
    return a


@numba.njit
def first(a):
    return a[0]


@numba.vectorize
def mixed(a, b):
    return a + 2 * b


@numba.guvectorize("(n)->(n)")
def backwards(a, out):
    for k in range(len(a)):
        out[k] = a[-1 - k]


@numba.njit
def swapped(a, b):
    for _ in range(3):
        a, b = b, a[::-1]
    return [a, b][0][1]


@pytest.mark.usefixtures("both_placements")
@pytest.mark.parametrize(
    "code",
    [
        "add_to_tail(x, s); x[0] = 3; add_to_tail(x, s)",
        "add_to_tail(m[::-1, 1], s); first(m.T), first(m), first(numpy.ones((2, 2)))",
        "first((n,)), first((mask[4],)), first((np.array(numpy.ones(1, 'f4'))[0],))",
        "swapped(x, m[:, 0]), first((x, x))",
        "mixed(x, s), mixed.reduce(x), mixed(x, x, out=x)",
        "backwards(square[0], x)",
    ],
)
def test_arguments(code):
    assert_as_with_numpy(code, globals())


def test_writes_reach_overlapping_views_of_an_array_on_the_device(auto):
    def run(np):
        x = np.ones(100_000) * 2
        for _ in range(2):
            add_to_tail(x[4:9], 1.0)
            add_to_tail(add_to_tail(x, 1.0)[6:], x[5])
            x *= 2
        return x[:12].tolist(), x[-1]

    assert run(wg) == run(numpy)


def test_a_call_keeps_no_reference():
    x = wg.array([1.0, 2.0])
    add_to_tail(x, 1.0)
    root = weakref.ref(x.__array__().base)
    gc.collect()
    assert root() is None


def test_a_read_only_array_is_not_written():
    @numba.njit
    def write(a):
        a[0] = 0

    x = wg.array([1.0, 2.0])
    x.flags.writeable = False
    with pytest.raises(numba.TypingError, match="readonly"):
        write(x)


def test_a_derivative_is_not_lost():
    with pytest.raises(TypeError, match="would lose its derivative"):
        wg.grad(first)(wg.array([1.0, 2.0]))


def test_names_of_wgarray_mean_numpy_s():
    def run(np):
        zeros = np.zeros

        @numba.njit
        def f(s):
            np.random.seed(1)
            return np.sqrt(s) + zeros(2, np.float32)[0] + np.pi + np.random.rand()

        return f(4.0)

    assert run(wg) == run(numpy)


def test_arrays_and_scalars_are_constants():
    table = wg.array([[1.0, 2.0], [3.0, 4.0]]).T
    pair = collections.namedtuple("pair", "flag z")(wg.array([True])[0], wg.array([2j])[0])
    settings = types.ModuleType("settings")
    settings.table, settings.s = table, table[1, 1]
    f = numba.njit(lambda: (table[0, 1], pair.flag, pair.z, settings.table[1, 0], settings.s))
    assert f() == (3, True, 2j, 2, 4)
    table[...] = 0
    assert f() == (3, True, 2j, 2, 4)


def test_a_constant_too_large_to_embed_outlives_writes(auto):
    table = wg.array(numpy.full(1_300_000, 2.0))
    f = numba.njit(lambda k: table[k])
    assert f(-1) == 2
    table[-1] = 3
    gc.collect()
    assert f(-1) == 2


def test_a_stencil_may_call_a_ufunc():
    kernel = numba.stencil(lambda a: wg.sqrt(a[-1] + a[1]))
    assert kernel(wg.array([1.0, 0.0, 3.0])).tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    ("signature", "pick", "remedy", "error"),
    [
        ("c16(c16[:])", ..., numpy.asarray, "can't unbox array from PyObject into native value"),
        ("c16(c16)", 0, complex, "numba cannot take a complex scalar of wgarray's"),
    ],
)
def test_what_numba_cannot_take(signature, pick, remedy, error):
    f = numba.njit(signature)(lambda z: numpy.sum(z))
    z = wg.array([1 + 2j])[pick]
    with pytest.raises(TypeError, match=error):
        f(z)
    assert f(remedy(z)) == 1 + 2j and f"TypeError: {error}" in GUIDE


SCRIPT = """
import numba
import numpy as np

@numba.njit(cache=True)
def fill(a):
    np.ravel(a)[0] = np.sqrt(4.0)

x = np.zeros(2)
fill(x)
print(x.tolist(), type(x).__module__.split(".")[0], len(fill.stats.cache_hits))
"""


def test_a_launched_script_caches_its_functions(tmp_path, auto):
    (tmp_path / "script.py").write_text(SCRIPT)
    for hits in 0, 1:
        done = run_python("-m", "wgarray", "script.py", cwd=tmp_path)
        assert done.stdout == f"[2.0, 0.0] wgarray {hits}\n", done.stderr
