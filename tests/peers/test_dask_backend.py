"""The "wgarray" backend of dask.array, and what Dask is told about an array."""

import pickle
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed.protocol import deserialize, deserialize_bytes, serialize, serialize_bytes

import wgarray as wg
from wgarray import nn
from wgarray._dtypes import ALL


def on_device():
    return dask.config.set({"array.backend": "wgarray"})


def output_of(code):
    done = subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


CREATIONS = {
    "ones": lambda: da.ones((6, 4), chunks=3),
    "zeros": lambda: da.zeros(6, dtype="int8", chunks=4),
    "full": lambda: da.full((6, 4), 2.5, dtype="float32", chunks=3),
    "ones_like": lambda: da.ones_like(da.zeros(6, chunks=4)),
    "nothing": lambda: da.zeros((0, 3)),
    "arange": lambda: da.arange(10, chunks=4),
    "arange of floats": lambda: da.arange(1, -2, -0.1, chunks=7),
    "arange of a dtype": lambda: da.arange(stop=9, dtype="float32", chunks=5),
    "arange far from zero": lambda: da.arange(2**60, 2**60 + 2, 0.5, chunks=3),
    "empty arange": lambda: da.arange(0),
    "random": lambda: da.random.default_rng(1).random((6, 4), chunks=3),
    "normal": lambda: da.random.default_rng(1).normal(2, 3, 6, chunks=3),
    "normal of arrays": lambda: da.random.default_rng(1).normal(da.arange(6, chunks=3), chunks=3),
    "integers": lambda: da.random.default_rng(1).integers(9, size=6, chunks=3),
    "poisson": lambda: da.random.default_rng(1).poisson(4, 6, chunks=3),
    "choice": lambda: da.random.default_rng(1).choice(9, 6, chunks=3),
    "permutation": lambda: da.random.default_rng(1).permutation(da.arange(6, chunks=3)),
    "RandomState.normal": lambda: da.random.RandomState(1).normal(size=6, chunks=3),
    "RandomState.randint": lambda: da.random.RandomState(1).randint(9, size=6, chunks=3),
}


@pytest.mark.parametrize("name", CREATIONS)
def test_creation_gives_numpys_values_on_the_device(name):
    with on_device():
        lazy = CREATIONS[name]()
    found = lazy.compute()
    assert wg.is_wgarray(found)
    np.testing.assert_array_equal(np.asarray(found), CREATIONS[name]().compute(), strict=True)


@pytest.mark.parametrize("name", ["ones", "full", "arange", "random"])
def test_creation_has_keys_of_its_own_and_transfers_nothing(name):
    with on_device():
        lazy, again = CREATIONS[name](), CREATIONS[name]()
    assert lazy.name == again.name != CREATIONS[name]().name
    wg.reset_stats()
    ours, numpys = dask.compute(lazy, CREATIONS[name]())
    assert (type(ours), type(numpys)) == (wg.ndarray, np.ndarray)
    assert wg.stats()["downloads"] == wg.stats()["uploads"] == 0


def test_creation_with_a_name_no_axes_or_a_host_dtype():
    with on_device():
        assert da.ones(4, name="mine").name == "mine"
        assert da.full((), 3).compute().device == wg.empty(0).device
        assert wg.is_wgarray(da.empty(4, chunks=2).compute())
        assert da.full(2, "ab", dtype="U2").compute().tolist() == ["ab", "ab"]
        assert wg.is_wgarray(da.random.random(4, chunks=2).compute())


def test_unseeded_and_device_generators_draw_each_chunk_afresh_on_the_device():
    def draw(seed):
        with on_device():
            return da.random.default_rng(seed).standard_normal((4, 50_000), chunks=(1, -1))

    for lazy in (draw(None), draw(wg.random.device_rng(0))):
        wg.reset_stats()
        found = lazy.compute()
        assert wg.stats()["uploads"] <= 4  # each chunk's key
        assert wg.stats()["downloads"] == 0
        assert all(chunk.compute()._storage.node.op for chunk in lazy.to_delayed().flat)  # pending
        assert (found == lazy.compute()).all()
        assert abs(np.cov(np.asarray(found)) - np.eye(4)).max() < 0.05  # 8 standard errors
    assert (found == draw(wg.random.device_rng(0)).compute()).all()
    assert draw(None).name != draw(None).name


def test_building_a_graph_does_no_device_work():
    wg.reset_stats()
    with on_device():
        x = da.random.default_rng().random((10**5, 10**5), chunks=10**4) + da.ones(10**5)
        da.exp(x - x.T)[::2].mean(0).rechunk(100)
    assert not any(wg.stats()[name] for name in ("dispatches", "compiles", "downloads"))


def test_to_backend_and_back():
    host = np.arange(12.0).reshape(3, 4)
    lazy = da.from_array(host, 2).to_backend("wgarray")
    assert wg.is_wgarray(lazy._meta)
    assert wg.is_wgarray(lazy.compute())
    back = lazy.to_backend("numpy").compute()
    assert type(back) is np.ndarray
    np.testing.assert_array_equal(back, host)


def test_sizeof_counts_the_elements_that_are_stored():
    x = wg.zeros((100, 50))
    assert sizeof(x) == 40_000
    assert sizeof(x[::2]) == 20_000
    assert sizeof(wg.broadcast_to(x[0], (9, 50))) == 400
    assert sizeof(x.sum()) == 8
    assert sizeof(nn.Sequential(nn.Linear(10, 20), nn.ReLU())) == 4 * 220


def test_a_token_reads_nothing_and_lasts_until_a_write():
    x = wg.arange(100_000.0)
    wg.reset_stats()
    first = tokenize(x, ensure_deterministic=True)
    assert wg.stats()["dispatches"] == wg.stats()["downloads"] == 0
    kept = x.copy()
    wg.synchronize()
    assert tokenize(x) == tokenize(kept) == first
    tokens = {first}
    step = wg.jit(lambda: x.__iadd__(1))
    for write in (lambda: x[5:].fill(1), lambda: x.__imul__(2), step, step, step):
        write()
        tokens.add(tokenize(x))
    assert len(tokens) == 6
    assert tokenize(kept) == first


def test_tokens_differ_between_views_and_between_lifetimes():
    x = wg.arange(16.0).reshape(4, 4)
    views = [x, x.T, x[::-1], x[0], x[1], x[:, 0], x.ravel(), x.view("i8"), x[0, 0], x[0, 0, ...]]
    assert len(set(map(tokenize, views))) == len(views)
    assert tokenize(x[1]) == tokenize(x[1])
    assert tokenize(x[:0]) == tokenize(wg.empty((0, 4))) != tokenize(np.empty((0, 4)))
    assert len({tokenize(wg.full(3, n)) for n in range(200)}) == 200


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_serialisation_sends_the_elements_as_one_frame(dtype):
    x = wg.arange(24).reshape(4, 6).astype(dtype)
    for value in (x, x.T, x[::-2, 1], x[:0], x[1, 1], x[1, 1, ...], wg.broadcast_to(x[1], (9, 6))):
        header, frames = serialize(value, on_error="raise")
        assert [frame.nbytes for frame in frames] == [sizeof(value)]
        for found in (deserialize(header, frames), deserialize_bytes(serialize_bytes(value))):
            assert type(found) is type(value)
            np.testing.assert_array_equal(np.asarray(found), np.asarray(value), strict=True)


def test_a_model_is_sent_out_of_band_too():
    model = nn.Linear(100, 50, bias=False)
    header, frames = serialize(model, on_error="raise")
    assert memoryview(frames[1]).nbytes == model.weight.nbytes
    assert (deserialize(header, frames).weight == model.weight).all()


def test_dask_imported_first_finds_the_backend_and_tokens_differ_between_processes():
    check = """
from dask.tokenize import tokenize
x = da.ones(4, chunks=2).compute()
assert (x + da.ones(4, chunks=2)).sum().compute() == 8
print(tokenize(x))
"""
    dask_first = """
import sys, dask, dask.array as da
assert "wgarray" not in sys.modules
dask.config.set({"array.backend": "wgarray", "scheduler": "sync"})
"""
    wgarray_first = """
import sys, wgarray
assert "dask" not in sys.modules
import dask, dask.array as da
assert "wgpu" not in sys.modules and "distributed" not in sys.modules
dask.config.set({"array.backend": "wgarray", "scheduler": "sync"})
"""
    quiet = "import warnings; warnings.filterwarnings('ignore', '.*software')\n"
    assert output_of(quiet + dask_first + check) != output_of(quiet + wgarray_first + check)


def test_a_process_can_hold_a_graph_with_no_device_and_run_it_with_no_import(tmp_path):
    with on_device():
        x = da.random.default_rng(0).random(8, chunks=4)
        lazy = (x + da.ones(8, chunks=4) + da.arange(8, chunks=4)).mean()
    path = tmp_path / "graph"
    path.write_bytes(pickle.dumps((dict(lazy.dask), lazy.__dask_keys__()[0])))
    code = f"""
import pathlib, pickle, sys, warnings
warnings.filterwarnings("ignore", ".*software")
graph, key = pickle.loads(pathlib.Path({str(path)!r}).read_bytes())
assert "wgpu" not in sys.modules
import dask
found = dask.get(graph, key)
print(found.device.index, found)
"""
    found = lazy.compute()
    assert output_of(code) == f"{found.device.index} {found}"
