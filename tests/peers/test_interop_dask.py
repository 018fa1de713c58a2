"""What the `_interop/dask_*.py` files and `wgarray.dask` assume of Dask and `distributed`."""

import asyncio
import importlib.metadata
import sys

import dask
import dask.array as da
import distributed
import numpy
import pytest
from dask.array import dispatch
from dask.array.chunk_types import is_valid_chunk_type
from dask.array.random import _rng_from_bitgen
from dask.sizeof import sizeof
from dask.tokenize import normalize_token
from distributed.protocol import dask_deserialize, dask_serialize

import wgarray as wg
from wgarray import nn
from wgarray._interop.dask_worker import FinishTasks, _FinishingTask
from wgarray._random.sources import ExactBitGenerator
from wgarray._random.state import DeviceBitGenerator


@pytest.mark.parametrize(
    ("table", "kind", "adapter"),
    [
        (sizeof, wg.ndarray, "dask_values"),
        (normalize_token, wg.ndarray, "dask_values"),
        (sizeof, nn.Linear, "dask_networks"),
        (dispatch.numel_lookup, wg.ndarray, "dask_backend"),
        (dask_serialize, wg.ndarray, "dask_transfer"),
        (dask_deserialize, wg.ndarray, "dask_transfer"),
    ],
)
def test_the_import_hooks_have_filled_dask_s_tables(table, kind, adapter):
    assert table.dispatch(kind).__module__ == f"wgarray._interop.{adapter}"


def test_the_entry_point_names_the_registered_backend():
    (entry,) = importlib.metadata.entry_points(group="dask.array.backends", name="wgarray")
    backend = da.backends.array_creation_dispatch.dispatch("wgarray")
    assert type(backend) is entry.load() is sys.modules["wgarray._interop.dask_backend"].Backend
    assert is_valid_chunk_type(wg.ndarray)


def test_meta_is_an_empty_chunk():
    assert type(da.ones(4, chunks=2)._meta) is numpy.ndarray
    with dask.config.set({"array.backend": "wgarray"}):
        meta = da.ones(4, dtype="f4", chunks=2)._meta
    assert (type(meta), meta.shape, meta.dtype) == (wg.ndarray, (0,), "f4")


def test_dask_s_constant_chunks_are_one_broadcast_element():
    (task,) = dict(da.ones((2, 3), chunks=-1).dask).items()
    assert dask.get(dict([task]), task[0]).strides == (0, 0)


def test_dask_s_arange_gives_device_chunks_the_keys_of_numpy_s():
    assert da.arange(4, chunks=2, like=wg.empty(0)).name == da.arange(4, chunks=2).name


@pytest.mark.parametrize("kind", [ExactBitGenerator, DeviceBitGenerator])
def test_dask_picks_a_generator_by_the_module_of_its_bits(kind):
    assert type(_rng_from_bitgen(kind(0))) is wg.random.Generator
    assert type(_rng_from_bitgen(numpy.random.PCG64(0))) is numpy.random.Generator


def is_inside_the_wrapper():
    frame = sys._getframe()
    while frame is not None and frame.f_code is not _FinishingTask.__call__.__code__:
        frame = frame.f_back
    return frame is not None


async def coroutine_task():
    return "awaited"


def test_a_worker_runs_the_run_spec_that_the_plugin_leaves():
    """The scheduler and the worker are in this process, and talk through memory."""

    async def run():
        options = {"protocol": "inproc", "dashboard_address": "127.0.0.1:0", "dashboard": False}
        async with (
            distributed.Scheduler(**options) as scheduler,
            distributed.Worker(scheduler.address, nthreads=1, **options) as worker,
            distributed.Client(scheduler.address, asynchronous=True) as client,
        ):
            assert not await client.submit(is_inside_the_wrapper, pure=False)
            await worker.plugin_add(FinishTasks(), catch_errors=False)
            assert await client.submit(is_inside_the_wrapper, pure=False)
            assert await client.submit(coroutine_task) == "awaited"

    asyncio.run(run())
