"""Devices, controls, transfers and memory."""

from types import SimpleNamespace

import numpy
import pytest
from support import DTYPES, assert_same, counted, run_python, sample

import wgarray as wg
from wgarray._runtime import adapters, allocator, queue
from wgarray._runtime.driver import Driver


def test_import_opens_no_device_and_prints_nothing():
    code = "import sys, wgarray as np; np.sqrt(2); np.float32(1); assert 'wgpu' not in sys.modules"
    done = run_python("-c", code)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_only_a_software_adapter_warns_and_only_once(stream):
    code = "import wgarray as np\nfor _ in range(2): float(np.ones(3, 'f4').sum())"
    done = run_python("-W", "always", "-c", code, XDG_RUNTIME_DIR=None)
    assert (done.returncode, done.stdout) == (0, "")
    if stream.device.kind == "software":
        assert done.stderr.count("\n") == 1 and "<string>:2: PerformanceWarning" in done.stderr
    else:
        assert done.stderr == ""


def test_no_adapter_says_what_to_install(monkeypatch):
    monkeypatch.setattr(adapters, "all_devices", tuple)
    with pytest.raises(wg.DeviceError, match="mesa-vulkan-drivers"):
        adapters.find_device("")


@pytest.mark.native_only
def test_command_line_lists_adapters_and_native_dtypes():
    done = run_python("-m", "wgarray", WGARRAY_FEATURES="baseline")
    assert all(device.name in done.stdout for device in wg.devices())
    assert "native:   bool int8" in done.stdout
    assert "emulated: int64 uint64 float64 complex128" in done.stdout


def test_opengl_without_compute_shaders_is_not_a_device():
    versions = {
        "3.3.0 NVIDIA 580.1": False,
        "4.5 (Core) Mesa 22.3": True,
        "OpenGL ES 3.2 Mesa": True,
    }
    for description, usable in versions.items():
        assert (
            adapters._can_compute({"backend_type": "OpenGL", "description": description}) == usable
        )
    assert adapters._can_compute({"backend_type": "Vulkan", "description": "1.0"})


def test_metal_has_two_fewer_buffers_than_it_offers(monkeypatch):
    monkeypatch.setattr(adapters, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setenv("WGARRAY_FEATURES", "native")
    name = "max-storage-buffers-per-shader-stage"
    for backend, offered, usable in ("Metal", 31, 29), ("Metal", 8, 8), ("Vulkan", 31, 31):
        info = {"device": "", "backend_type": backend, "adapter_type": "", "description": ""}
        adapter = SimpleNamespace(info=info, features=(), limits={name: offered})
        assert adapters.Device(0, adapter).limits[name] == usable


def test_devices_are_ranked_and_described():
    found = wg.devices()
    assert [d.index for d in found] == list(range(len(found)))
    assert [d.kind == "software" for d in found] == sorted(d.kind == "software" for d in found)
    assert found[0].limits["max-buffer-size"] >= 256 << 20
    assert found[0].backend != "OpenGL"  # wgpu falls back to it silently when Vulkan is missing
    assert adapters.find_device("0") is adapters.find_device(found[0].name[1:6].upper()) is found[0]
    with pytest.raises(ValueError, match="the devices are 0: "):
        adapters.find_device("no such card")


def test_device_arguments(stream):
    x = wg.ones(3, "f4", device=stream.device)
    assert x.device is stream.device and x.to_device(stream.device) is x
    with pytest.raises(ValueError, match="not a device"):
        wg.zeros(3, device=2.5)


@pytest.mark.native_only
def test_baseline_has_core_limits_and_eager_runs_each_call():
    code = """
import wgarray as np
x = np.arange(1000, dtype="f4")
assert not x.device.features and x.device.limits["max-storage-buffers-per-shader-stage"] == 8
np.reset_stats()
y = (x + 1) * 2 - x
assert np.stats()["dispatches"] == 3
assert float((y[None] @ np.ones((1000, 5), "f4")).max()) == 501500
"""
    done = run_python("-c", code, WGARRAY_FEATURES="baseline", WGARRAY_EAGER="1")
    assert done.returncode == 0, done.stderr


@pytest.mark.native_only
@pytest.mark.thorough
@pytest.mark.parametrize("features", ["baseline", "baseline+shader-int64"])
def test_first_emulated_float64_operation_warns_once(features):
    code = """import wgarray as np
x = (np.array([1.0, 2.0]).astype("f4") + np.arange(2).astype("f4")).astype("f8")
print((x / 3).tolist())
print((x / 7).tolist())
"""
    done = run_python("-W", "always", "-c", code, WGARRAY_FEATURES=features)
    assert done.stdout == f"{[1 / 3, 1.0]}\n{[1 / 7, 3 / 7]}\n"
    (line,) = [line for line in done.stderr.splitlines() if "float32 would be much faster" in line]
    assert line.startswith("<string>:3: PerformanceWarning")


def test_stats_keys():
    assert set(wg.stats()) == {
        "dispatches", "submits", "compiles", "uploads", "downloads",
        "host_operations", "host_fallbacks", "bytes_in_use", "peak_bytes",
    }  # fmt: skip


@pytest.mark.parametrize("dtype", DTYPES)
def test_storage_is_packed_and_round_trips(dtype):
    host = sample(70_001, dtype)
    with counted() as counts:
        x = wg.array(host)
        assert_same(x, host)
        assert_same(x[3:40_002], host[3:40_002])
    assert x.nbytes == host.nbytes <= counts["extra_bytes"] <= 1.07 * host.nbytes
    assert (counts["uploads"], counts["downloads"], counts["dispatches"]) == (1, 2, 0)


@pytest.mark.thorough
@pytest.mark.parametrize("public_api", [False, True])
def test_transfers_of_several_chunks(public_api, stream, monkeypatch):
    transfers = stream.runtime.queue
    if public_api:
        monkeypatch.setattr(transfers, "driver", Driver(transfers.driver.gpu))
    host = sample(3 * queue.CHUNK_BYTES + 5, "uint8")
    x = wg.array(host)
    for _ in range(100):  # too many scalars for immediates
        x = x + 1
    for _ in range(2 * Driver.max_in_flight):
        x[:9] += 1
        wg.flush()
    host += 100
    host[:9] += 2 * Driver.max_in_flight
    assert_same(x, host)


def test_host_input_is_copied_at_the_call():
    host = numpy.ones(50_000, "f4")
    x = wg.zeros(50_000, "f4") + host
    host[:] = 7
    numpy.array(x)[:] = 9
    assert x.max() == 1


def test_small_array_is_read_once():
    x = wg.arange(100, dtype="i4") * 2
    with counted() as counts:
        assert [int(x[i]) for i in range(100)] == [int(v) for v in x] == list(range(0, 200, 2))
    assert counts["downloads"] == 1
    x[0] = 5
    assert int(x[0]) == 5


def test_steady_loop_makes_nothing_new(stream):
    def step(x):
        x = x * 0.5 + x.sum() / x.size
        wg.flush()
        return x

    x = wg.ones(5000, "f4")
    for _ in range(6):
        x = step(x)
    before = (next(allocator.Buffer._serials), len(stream.runtime._groups), stream.plans.made)
    with counted() as counts:
        for _ in range(50):
            x = step(x)
    assert (
        next(allocator.Buffer._serials) - 1,
        len(stream.runtime._groups),
        stream.plans.made,
    ) == before
    assert counts["compiles"] == 0 and counts["submits"] == 50


def test_synchronize_returns_only_when_the_work_is_done(stream):
    queue, x = stream.runtime.queue, wg.ones((500, 500), "f4")
    x = x @ x @ x
    wg.flush()
    staging = queue._gpu.create_buffer(size=4, usage="MAP_READ|COPY_DST")
    queue.submit([(x._storage.node.data.buffer.handle, 0, staging, 0, 4)])
    wg.synchronize()
    driver = queue.driver
    driver._outcomes.clear()
    driver._lib.wgpuBufferMapAsync(staging._internal, 1, 0, 4, driver._map_request[0])
    driver._lib.wgpuDevicePoll(queue._gpu._internal, False, driver._ffi.NULL)
    assert driver._outcomes


def test_memory_is_returned():
    with counted() as counts:
        x = wg.ones(1 << 20, "f4")
        wg.flush()
        del x
    assert counts["bytes_in_use"] == counts["peak_bytes"] - (4 << 20)


def test_idle_buffers_can_be_destroyed(stream):
    x = wg.ones(4096, "f4")
    for _ in range(2):
        assert (x + 1).sum() == 8192
        stream.runtime.pool.collect()
        stream.runtime.pool.trim(0)  # bind groups that name these buffers must go too
