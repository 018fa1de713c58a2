"""Dask, scikit-learn, SciPy, xarray and einops, given arrays that are on the host."""

import dask
import dask.array as da
import einops
import numpy as np
import pytest
import scipy.fft
import scipy.special
import scipy.stats
import sklearn
import xarray
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed.protocol import deserialize, serialize
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MinMaxScaler
from support import counted, run_python, sample

import wgarray as wg
from wgarray._interop.dask_worker import _FinishingTask

pytestmark = pytest.mark.usefixtures("auto")


def device_work(counts):
    return counts["dispatches"] + counts["uploads"] + counts["downloads"]


@pytest.mark.parametrize("size", [6, 100_000])
def test_a_token_lasts_until_a_write_on_either_side(size):
    x = wg.array(np.arange(size, dtype="f4"))
    view, tokens = x[:3], []
    writes = (
        lambda: x.__setitem__(0, -1),
        lambda: view.__iadd__(1),
        wg.jit(lambda: x.__imul__(2)),
        lambda: (view.tolist(), [view.__iadd__(1) for _ in range(200)]),
        lambda: x.__setitem__(1, -7),
        lambda: wg.put(x, 2, -9),
    )
    for write in writes:
        write()
        tokens += [tokenize(x), tokenize(view)]
        assert (wg.ones((2, 100_000), "f4")[:, : x.size] * x).max() == x.max()
        view.tolist()
        assert [tokenize(x), tokenize(view)] == tokens[-2:]
    assert len(set(tokens)) == 2 * len(writes)


def test_tokens_tell_apart_what_equal_bytes_can_be(second):
    x = wg.arange(2, dtype="i4") * 0 + wg.array([0, 1], "i4")
    square = wg.broadcast_to(x, (2, 2))
    with wg.default_device(second):
        elsewhere = wg.array([0, 1], "i4")
    values = [x, x.view("f4"), x[None], square, square.T, x[0], x[0, ...], elsewhere]
    assert len(set(map(tokenize, values))) == len(values)


@pytest.mark.parametrize(
    "make", [lambda: wg.eye(3).T, lambda: wg.ones(100_000), lambda: wg.eye(3).sum()]
)
def test_dask_moves_nothing(make):
    x = make()
    with counted() as counts:
        assert tokenize(x) == tokenize(x) and sizeof(x) == x.nbytes
        sent = deserialize(*serialize(x, on_error="raise"))
        assert _FinishingTask(lambda _: [x])(None)[0] is x
        assert type(sent) is type(x) and sent.tolist() == x.tolist()
    assert device_work(counts) == 0


def test_a_write_does_not_reach_a_chunk_that_was_serialised():
    x = wg.arange(3.0)
    message = serialize(x, on_error="raise")
    received = deserialize(*message)
    x[0], received[1] = 7, 8
    assert deserialize(*message).tolist() == [0, 1, 2]


def test_small_chunks_open_no_device():
    code = """
import sys, dask, dask.array as da, wgarray as wg
dask.config.set({"array.backend": "wgarray"})
x = da.from_array(wg.arange(8.0), chunks=3) + da.ones(8, chunks=3) + da.arange(8, chunks=3)
print(x.mean().compute(), "wgpu" in sys.modules)
"""
    done = run_python("-c", code)
    assert done.stdout == "8.0 False\n", done.stderr


def test_a_graph_sees_a_write_to_its_source():
    x = wg.arange(4.0)
    before = da.from_array(x, chunks=2).sum()
    x[0] = 10
    assert dask.compute(before, da.from_array(x, chunks=2).sum()) == (6, 16)


CALLS = {
    "PCA": lambda x: PCA(2, svd_solver="full").fit_transform(x),
    "Ridge": lambda x: Ridge(solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:]),
    "MinMaxScaler": lambda x: MinMaxScaler().fit_transform(x),
    "fft": lambda x: scipy.fft.rfft(x),
    "softmax": lambda x: scipy.special.softmax(x, 1),
    "skew": lambda x: scipy.stats.skew(x),
    "rolling": lambda x: xarray.DataArray(x, dims=("t", "c")).rolling(t=3).mean().data,
    "anomaly": lambda x: ((y := xarray.DataArray(x, dims=("t", "c"))) - y.mean("t")).data,
    "reduce": lambda x: einops.reduce(x, "(a b) c -> c a", "max", b=2),
    "repeat": lambda x: einops.repeat(x, "a b -> (a n) b", n=2),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_library_s_small_work_runs_on_the_host(name):
    host = sample((20, 4), "f8")
    with sklearn.config_context(array_api_dispatch=True), counted() as counts:
        found = CALLS[name](wg.array(host))
    assert wg.is_wgarray(found) and device_work(counts) == 0
    np.testing.assert_allclose(np.asarray(found), CALLS[name](host), 1e-12, 1e-13)


WORKER = """
import asyncio, os, unittest.mock, wgarray as wg
from wgarray._runtime import adapters
from wgarray.dask import dask_setup

both = tuple(adapters.Device(n, adapters.enumerate_adapters()[0]) for n in range(2))
adapters.all_devices = lambda: both
early = wg.ones({size}, "i4") + 1
early.tolist()
os.environ["WGARRAY_DEVICE"] = "1"
asyncio.run(dask_setup(unittest.mock.AsyncMock()))
late = wg.ones(early.size, "i4")
try:
    print(early.device.index, late.device.index, (early * 2).max(), (early + late).max())
except ValueError as error:
    print(early.device.index, late.device.index, "different devices" in str(error))
"""


@pytest.mark.parametrize(("size", "want"), [(4, "1 1 4 3"), (100_000, "0 1 True")])
def test_arrays_that_a_worker_made_before_it_was_given_its_device(size, want):
    done = run_python("-c", WORKER.format(size=size), WGARRAY_DEVICE=None)
    assert done.stdout.strip() == want, done.stderr
