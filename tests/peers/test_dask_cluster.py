"""Two worker processes on loopback, each of whose arrays holds at most 256 MiB."""

import os
import pathlib
import runpy
import subprocess
import sys
import traceback
import types

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, Event, wait

import wgarray as wg
from wgarray import nn
from wgarray.dask import _each_gpu, local_cluster

EXAMPLE = pathlib.Path(__file__).parents[2] / "examples/data_parallel.py"
PATIENCE = 120  # seconds; only a failing test waits this long
ROWS, COLUMNS = 8400, 8192  # 262.5 MiB of float32


def task(function):
    """Make a function travel by value, since workers cannot import this file."""
    function.__module__ = "__main__"
    return function


@pytest.fixture(scope="module")
def devices():
    """Return two different adapters if there are two, so that a mix-up shows."""
    return [wg.devices()[-1].index, wg.empty(0).device.index]


@pytest.fixture(scope="module")
def client(devices):
    env = {"WGARRAY_FEATURES": "baseline"}
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": PATIENCE}),
        local_cluster(devices, env=env, memory_limit="8 GiB") as cluster,
        Client(cluster) as client,
    ):
        yield client


def on_worker(client, number, function, *args):
    return client.submit(function, *args, workers=[number], pure=False)


def devices_in_use(client):
    found = [on_worker(client, n, lambda: wg.empty(0).device.index) for n in range(2)]
    return [x.result(PATIENCE) for x in found]


@task
def plate(rows):
    """Return small whole numbers, whose sums are exact, as an array of the kind that `rows` is."""
    columns = np.arange(COLUMNS, dtype="int32", like=rows)
    return ((rows[:, None] * (rows[:, None] + columns) >> 4) & 7).astype("float32")


@task
def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def chunked_plate():
    with dask.config.set({"array.backend": "wgarray"}):
        rows = da.arange(ROWS, dtype="int32", chunks=ROWS // 4)
    meta = wg.empty((0, 0), "float32")
    return rows.map_blocks(plate, new_axis=1, chunks=(ROWS // 4, COLUMNS), meta=meta)


def test_each_worker_is_a_process_with_its_device_on_loopback(client, devices):
    assert devices_in_use(client) == devices
    pids = {os.getpid(), *client.run(os.getpid).values()}
    assert len(pids) == 3
    sockets = [x for pid in pids for x in psutil.Process(pid).net_connections()]
    listening = [x.laddr for x in sockets if x.status == psutil.CONN_LISTEN]
    assert {x.ip for x in listening} == {"127.0.0.1"}
    assert 8787 not in {x.port for x in listening}


def test_reduction_and_stencil_of_an_array_too_large_for_one_buffer(client):
    with pytest.raises(MemoryError, match=r"in one buffer, .* at most 268,435,456"):
        on_worker(client, 1, lambda: wg.sort(wg.zeros(ROWS * COLUMNS, "float32"))).result(PATIENCE)
    keys = chunked_plate().__dask_keys__()
    with dask.annotate(workers=lambda key: [key[1] % 2]):  # so every halo crosses processes
        u = chunked_plate()
    u = client.persist(u, optimize_graph=False)
    wait(u, PATIENCE)
    assert len({client.who_has()[key][0] for (key,) in keys}) == 2
    curved = u.map_overlap(laplacian, {0: 1}, boundary="periodic", meta=u._meta)
    results = [u.sum(0), (curved**2).sum(1), curved[:, ::1001]]
    found = client.gather(client.compute(results))
    assert all(wg.is_wgarray(x) for x in found)
    whole = plate(np.arange(ROWS, dtype="int32"))
    expected = laplacian(whole)
    for x, y in zip(found, [whole.sum(0), (expected**2).sum(1), expected[:, ::1001]]):
        np.testing.assert_array_equal(np.asarray(x), y, strict=True)
    assert all(x["host_fallbacks"] == 0 for x in client.run(wg.stats).values())


def test_averaged_gradients_follow_training_in_one_process(client):
    example = types.SimpleNamespace(**runpy.run_path(str(EXAMPLE)))
    model, x, y = example.problem()
    twin = example.problem()[0]
    optimizers = [nn.optim.SGD(m, lr=0.5, momentum=0.9) for m in (model, twin)]
    shards = example.scatter(client, x, y)
    assert len({client.who_has(part)[part[0].key][0] for part, _ in shards}) == 2
    losses = []
    for _ in range(8):
        results = example.averaged(client, model, shards), example.on_shard(twin, x, y)
        for found, expected in zip(*map(wg.tree.leaves, results), strict=True):
            np.testing.assert_allclose(np.asarray(found), np.asarray(expected), atol=1e-6, rtol=0)
        for optimizer, (_, gradient) in zip(optimizers, results):
            optimizer.step(gradient)
        losses.append(float(results[0][0]))
    assert losses[-1] < losses[0]


def test_a_spilled_chunk_frees_the_device_and_comes_back(client):
    @task
    def spill(key, dask_worker):
        before = wg.stats()["bytes_in_use"]
        while key in dask_worker.data.fast:
            dask_worker.data.evict()
        return before - wg.stats()["bytes_in_use"], key in dask_worker.data.slow

    x = on_worker(client, 1, lambda: wg.arange(1 << 20, dtype="int32"))
    wait(x, PATIENCE)
    assert client.nbytes([x.key], summary=False) == {x.key: 4 << 20}
    ((freed, is_on_disk),) = client.run(spill, x.key, workers=client.who_has(x)[x.key]).values()
    assert is_on_disk
    assert freed >= 4 << 20
    assert on_worker(client, 1, lambda x: x[-3:], x).result(PATIENCE).tolist()[0] == (1 << 20) - 3


@task
def bad_gather():
    """Gather with an index that only the device can tell is too large."""
    return wg.arange(4, dtype="int32")[wg.full(3, 9, "float32").cumsum().astype("int32")]


def test_an_exception_arrives_whole(client):
    @task
    def mismatched():
        try:
            wg.ones(3, "float32") + wg.ones(4, "float32")
        except ValueError as error:
            error.add_note("a note")
            raise wg.DeviceError("the outer one") from error

    with pytest.raises(wg.DeviceError, match="the outer one") as caught:
        on_worker(client, 1, mismatched).result(PATIENCE)
    assert "broadcast" in str(caught.value.__cause__)
    assert caught.value.__cause__.__notes__ == ["a note"]
    assert "mismatched" in [frame.name for frame in traceback.extract_tb(caught.tb)]


def test_an_error_on_the_device_is_raised_by_the_task_that_made_it(client):
    @task
    def abandoned():
        bad_gather()
        raise KeyError("its own")

    with pytest.raises(IndexError, match=r"an index is out of bounds at .* line"):
        on_worker(client, 0, np.sum, on_worker(client, 1, bad_gather)).result(PATIENCE)
    with pytest.raises(KeyError, match="its own"):
        on_worker(client, 1, abandoned).result(PATIENCE)
    assert on_worker(client, 1, lambda: wg.ones(3, "int32") + 1).result(PATIENCE).sum() == 6


@pytest.mark.parametrize("size", [100, 1 << 22], ids=["in the event loop", "offloaded"])
def test_sending_a_chunk_does_not_take_a_running_tasks_error(client, size):
    @task
    def pausing(started, resume):
        x = bad_gather()
        wg.flush()
        started.set()
        resume.wait(PATIENCE)
        return x

    chunk = on_worker(client, 1, lambda: wg.arange(size, dtype="int32"))
    wait(chunk, PATIENCE)
    started, resume = Event(), Event()
    running = on_worker(client, 1, pausing, started, resume)
    assert started.wait(PATIENCE)
    try:
        assert chunk.result(PATIENCE)[-1] == size - 1
    finally:
        resume.set()
    with pytest.raises(IndexError):
        running.result(PATIENCE)


def test_a_value_that_failed_in_an_earlier_flush_fails_its_task(client):
    @task
    def short_of_memory():
        from unittest import mock

        from wgarray._engine.open_devices import stream_of

        x = wg.arange(123_457, dtype="int32") + 1
        with mock.patch.object(stream_of().runtime.pool, "lease", side_effect=MemoryError("full")):
            wg.flush()
        return {"x": x}

    with pytest.raises(MemoryError, match="full"):
        on_worker(client, 1, short_of_memory).result(PATIENCE)


def test_a_long_computation_holds_few_chunks_at_once(client):
    with dask.config.set({"array.backend": "wgarray"}):
        x = da.arange(64 << 18, dtype="int32", chunks=1 << 18)
    stored = x.map_blocks(lambda block: block.cumsum(dtype="int32")[:1] * 0 + 1, chunks=(1,))
    client.run(wg.reset_stats)
    before = client.run(wg.stats)
    assert client.compute(stored.sum(dtype="int32")).result(PATIENCE) == 64
    for worker, after in client.run(wg.stats).items():
        assert after["peak_bytes"] - before[worker]["bytes_in_use"] < x.nbytes / 8


def test_a_killed_workers_chunks_are_recomputed_and_it_keeps_its_device(client, devices):
    @task
    def numbered(n):
        return wg.full(1000, n, "int32")

    chunks = [
        client.submit(numbered, n, workers=[n % 2], allow_other_workers=True) for n in range(6)
    ]
    wait(chunks, PATIENCE)
    (victim,) = client.who_has(chunks)[chunks[0].key]
    pid = client.run(os.getpid, workers=[victim])[victim]
    psutil.Process(pid).kill()
    meta = wg.empty(0, "int32")
    x = da.concatenate([da.from_delayed(chunk, (1000,), meta=meta) for chunk in chunks])
    assert client.compute(x.sum(dtype="int32")).result(PATIENCE) == 15_000
    client.wait_for_workers(2, PATIENCE)
    assert devices_in_use(client) == devices
    assert pid not in client.run(os.getpid).values()


def test_a_script_that_uses_a_device_outside_its_guard_and_sends_a_jitted_function(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import wgarray as wg
from distributed import Client
from wgarray.dask import local_cluster

offsets = wg.asarray([1, 2], "int32")

@wg.jit
def shifted(x):
    return x + offsets

def work():
    x = shifted(wg.ones(2, "int32"))
    return x.device.index, x.tolist()

if __name__ == "__main__":
    with local_cluster(wg.devices()[-1:]) as cluster, Client(cluster) as client:
        print(*client.submit(work).result())
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout == f"{wg.devices()[-1].index} [2, 3]\n", done.stderr


def test_a_worker_added_later_takes_the_free_place(client):
    cluster = client.cluster
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cluster, "worker_spec", {0: cluster.new_spec, 2: cluster.new_spec})
        assert list(cluster.new_worker_spec()) == [1]


@pytest.mark.parametrize(
    ("adapters", "chosen"),
    [
        ("discrete Vulkan, discrete Vulkan, unknown OpenGL, software Vulkan", [0, 1]),
        ("discrete Vulkan, discrete D3D12, integrated Vulkan, integrated D3D12", [0, 2]),
        ("unknown OpenGL, software Vulkan, software OpenGL", [0]),
        ("software Vulkan, software OpenGL", [0]),
    ],
)
def test_each_gpu_is_counted_once(adapters, chosen):
    found = [
        types.SimpleNamespace(index=n, kind=kind, backend=backend)
        for n, (kind, backend) in enumerate(map(str.split, adapters.split(",")))
    ]
    assert [x.index for x in _each_gpu(found)] == chosen


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"devices": []}, ValueError, "empty"),
        ({"devices": 2}, TypeError, "must be a list"),
        ({"devices": "vulkan"}, TypeError, "must be a list"),
        ({"devices": [1.5]}, TypeError, "not a device"),
        ({"devices": [99]}, ValueError, "no device matches"),
        ({"n_workers": 2}, TypeError, "remove n_workers"),
        ({"env": {"WGARRAY_DEVICE": "0"}}, ValueError, "with `devices`"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        local_cluster(**options)


def test_fork_is_refused():
    forking = dask.config.set({"distributed.worker.multiprocessing-method": "fork"})
    with forking, pytest.raises(ValueError, match="spawn"):
        local_cluster()
