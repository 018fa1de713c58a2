"""NumPy's own arrays and their subclasses as arguments. tests/peers has other libraries' types."""

import abc
import array
import collections
import multiprocessing
import pickle

import numpy as np
import pytest
import scipy.stats
from other_types import assert_like_numpy
from support import assert_same, counted

import wgarray as wg

pytestmark = [
    pytest.mark.native_only,
    pytest.mark.filterwarnings("ignore::PendingDeprecationWarning"),
]


class Tagged(np.ndarray):
    def __array_finalize__(self, parent):
        self.tag = getattr(parent, "tag", None)


def tagged(x):
    x = x.view(Tagged)
    x.tag = "kept"
    return x


TYPES = {
    "plain": lambda x: x,
    "memmap": lambda x: x.view(np.memmap),
    "subclass": tagged,
    "matrix": lambda x: np.asmatrix(x) if x.ndim == 2 else None,
    "masked": lambda x: np.ma.masked_array(x, np.arange(x.size).reshape(x.shape) % 4 == 1),
}


def describe(x):
    if isinstance(x, np.ma.MaskedArray):
        return [np.ma.getmaskarray(x), np.array(x.filled(0))]
    return [getattr(x, "tag", None), np.array(x)] if isinstance(x, np.ndarray) else None


@pytest.mark.slow
@pytest.mark.parametrize("convert", TYPES.values(), ids=TYPES)
def test_every_call_treats_a_type_as_numpy_does(convert, either, allow_fallback):
    assert_like_numpy(convert, describe)


def test_a_matrix_multiplies_as_a_matrix_from_either_side(either):
    m, x = np.matrix([[1.0, 2], [3, 4]]), wg.eye(2)
    for product in (m * x, x * m, wg.dot(x, m)):
        assert type(product) is np.matrix and product.tolist() == [[1, 2], [3, 4]]


def test_masks_are_kept(either):
    m = np.ma.masked_less([1.0, 2, 3], 2)
    assert wg.mean(m) == 2.5 and wg.sqrt(m).mask.tolist() == (wg.ones(3) + m).mask.tolist()
    assert wg.arange(3.0)[np.ma.masked_array([True] * 3, [0, 1, 0])].tolist() == [0, 1, 2]


def test_an_object_s_own_method_is_called():
    class Stream:
        def mean(self, **options):
            return "own"

    assert wg.mean(Stream()) == "own"


def test_a_call_with_a_foreign_array_has_no_derivative():
    m = np.ma.masked_less([1.0, 2], 2)
    with pytest.raises(wg.HostFallbackError, match=r"MaskedArray.*wgarray\.asarray"):
        wg.grad(lambda x: (x * m).sum())(wg.ones(2))


def test_an_array_method_may_give_an_array_of_wgarray_s(either):
    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return wg.arange(3)

    assert wg.sum(Wrapper()) == 3 and wg.asarray(Wrapper()).tolist() == [0, 1, 2]


VIEWS = {
    "reshape": lambda x: wg.reshape(x, (2, 2))[1],
    "ravel by keyword": lambda x: wg.ravel(a=x)[2:],
    "split at wgarray's places": lambda x: wg.split(x, wg.array([2]))[1],
    "beside wgarray's array": lambda x: wg.atleast_2d(wg.ones(1), x)[1][0, 2:],
    "einsum": lambda x: wg.einsum("ij->ji", x.reshape(2, 2))[:, 1],
    "real": lambda x: wg.real(x)[2:],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_of_a_numpy_array_writes_through(view, either):
    host = np.zeros(4)
    view(host)[:] = 1
    assert host.tolist() == [0, 0, 1, 1]


def test_a_reshape_that_copies_goes_to_the_device():
    assert wg.is_wgarray(wg.reshape(np.ones((2, 2)).T, -1))


def test_a_writable_memory_map_is_never_silently_copied(tmp_path, either):
    path = tmp_path / "data"
    m = wg.memmap(path, "uint8", "w+", shape=4)
    for chunk in wg.array_split(m, 2):
        chunk[:] = 7
    wg.asarray(m)[0], wg.ascontiguousarray(wg.asarray(m))[1] = 1, 2
    wg.add(wg.ones(1, "uint8"), 2, out=m[2:3])
    wg.array(m)[3] = 9
    m.flush()
    assert path.read_bytes() == bytes([1, 2, 3, 7])
    for x in (
        wg.array(m),
        wg.asarray(m, float),
        wg.negative(m),
        wg.asarray(np.memmap(path, mode="r")),
    ):
        assert wg.is_wgarray(x)


@pytest.mark.parametrize(
    "make",
    [bytearray, lambda n: array.array("B", [0] * n), lambda n: multiprocessing.RawArray("B", n)],
)
def test_a_writable_buffer_is_never_silently_copied(make, either):
    buffer = make(3)
    wg.frombuffer(buffer, "uint8")[0] = 1
    wg.asarray(buffer)[1] = 2
    wg.ndarray(3, "uint8", buffer)[2] = 3
    assert list(buffer) == [1, 2, 3]
    wg.asarray(wg.frombuffer(buffer, "uint8")[1:])[0] = 4
    wg.asarray(wg.asarray(buffer), device="cpu")[2] = 5
    assert list(buffer) == [1, 4, 5]
    assert wg.is_wgarray(wg.asarray(pickle.loads(pickle.dumps(np.ones(3), 5))))
    assert wg.is_wgarray(wg.frombuffer(b"ab", "uint8")) and wg.is_wgarray(wg.array(buffer))


def test_ndarray_stands_for_numpy_s_class_too():
    for x in (wg.ones(1), np.ones(1), wg.array(["a"]), np.ma.ones(1)):
        assert isinstance(x, wg.ndarray) and issubclass(type(x), wg.ndarray)
        assert wg.is_wgarray(x) == (type(x) is wg.ndarray)
    for x in (wg.ones(1).sum(), np.float64(1), [1]):
        assert not isinstance(x, wg.ndarray) and not wg.is_wgarray(x)


class Labelled(wg.ndarray, abc.ABC):
    def __new__(cls, values, label):
        x = wg.asarray(values).view(cls)
        x.label = label
        return x

    def __array_finalize__(self, parent):
        self.label = getattr(parent, "label", None)


def test_a_subclass_of_ndarray_is_one_of_numpy_s(either):
    x = wg.sqrt(Labelled([1.0, 4, 9], "side")[1:]) + wg.ones(2)
    assert (type(x), x.label, x.tolist()) == (Labelled, "side", [3, 4])
    assert type(wg.ndarray.__new__(Labelled, 2)) is Labelled
    assert not isinstance(wg.ones(1), Labelled)
    wg.asarray(x)[0], x.view(wg.ndarray)[1] = 0, 1
    assert x.tolist() == [0, 1]


def test_fields_named_as_methods_make_no_foreign_array():
    Moments = collections.namedtuple("Moments", "mean std")
    assert wg.grad(lambda w: wg.stack(Moments(w, 2 * w)).sum())(wg.ones(2)).tolist() == [3, 3]


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng])
def test_numpy_s_own_generators_shuffle_rows(kind, either):
    host = np.arange(16).reshape(8, 2)
    x = wg.array(host)
    for rows in (host[::-1], x[::-1]):
        kind(0).shuffle(rows)
    assert_same(x, host)
    for rows in (host, x):  # a script's own swap of two views still leaves a row twice
        rows[1], rows[0] = rows[0], rows[1]
    assert_same(x, host)


def test_compiled_functions_do_not_become_methods():
    class Backend:
        make = wg.zeros

    assert Backend().make(2).tolist() == [0, 0]
    assert pickle.loads(pickle.dumps(Backend.make)) is wg.zeros


def test_flags_compare_by_value():
    x = wg.ones((2, 2))
    assert x.flags == wg.ones(2).reshape(1, 2).repeat(2, 0).copy().flags == np.ones((2, 2)).flags
    assert x.flags != x.T.flags
    for key in ("B", "BEHAVED", "CA", "CARRAY", "FA", "FARRAY", "FNC", "FORC"):
        for view in (lambda a: a, lambda a: a.T):
            assert view(x).flags[key] == view(np.ones((2, 2))).flags[key], key


def test_a_memory_map_s_large_work_runs_on_the_device(tmp_path):
    with counted() as counts:
        assert wg.sum(np.memmap(tmp_path / "data", "float32", "w+", shape=4)) == 0
    assert counts["dispatches"] and not counts["host_operations"]


def test_scipy_takes_a_scalar_as_a_number(either, allow_fallback):
    def density(xp):
        x = xp.arange(9.0)
        return scipy.stats.gaussian_kde(x, bw_method=1 / x.std())(x[:2])

    np.testing.assert_allclose(density(wg), density(np))


@pytest.mark.parametrize("name", ["subclass", "matrix", "masked"])
def test_what_only_the_device_can_do_refuses_a_subclass(name, tmp_path):
    x = TYPES[name](np.ones((2, 2)))
    for use in (wg.jit(wg.sum), wg.grad(wg.sum), lambda x: wg.nn.save({"x": x}, tmp_path / "x")):
        with pytest.raises(TypeError, match=r"Tagged|matrix|[Mm]asked"):
            use(x)


OWN_TYPE = """
class Doubled:
    def __array_function__(self, function, kinds, args, kwargs):
        if function in (np.sum, np.concatenate, np.linalg.norm):
            return function.__name__, kinds == (Doubled,), kwargs
        return "default"

x = Doubled()
found = [np.sum(x, axis=0), np.concatenate([x, x]), np.linalg.norm(x), np.mean(x)]
"""


def test_a_script_s_own_type_recognises_the_script_s_functions(either):
    ours, theirs = {"np": wg}, {"np": np}
    exec(OWN_TYPE, ours), exec(OWN_TYPE, theirs)
    assert ours["found"] == theirs["found"]
