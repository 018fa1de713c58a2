"""Work that the system drops, kills or never finishes, while wgpu reports nothing."""

import itertools
import threading
from types import SimpleNamespace

import numpy
import pytest
from support import assert_same, counted, use_own_plans
from test_interrupts import sweep

import wgarray as wg
from wgarray._runtime import adapters, polling, queue
from wgarray._runtime.driver import Driver
from wgarray._runtime.native import NativeDriver
from wgarray._runtime.receipts import Tally

HOST = numpy.arange(9000, dtype="int32")  # too large for a copy to be kept on the host
STAGED = numpy.resize(HOST, queue.UNSTAGED_BYTES // 4 + 1)
LOST = "was lost .some of its work was dropped or cut short"
PARTS = "writes", "dispatches", "copies"


class Faults:
    """Stands between a driver and wgpu-native, and spoils the submissions that `doomed` names.

    Attributes:
        doomed: Takes the number of a submission, and returns whether it fails.
        spared: For each part of such a submission that fails, how many of its steps still run.
        steps: For each submission so far, how many steps each of its parts had.
        stalls: How many more polls will see no work finish.
        is_instant: Whether any other poll sees all work finished.
    """

    def __init__(self, driver):
        self.lib, self.doomed, self.spared = driver._lib, lambda number: False, {}
        self.steps, self.stalls, self.blocking_polls = [dict.fromkeys(PARTS, 0)], 0, 0
        self.is_instant, self._mappings = False, []
        self.wgpuComputePassEncoderDispatchWorkgroups = self._step(
            "dispatches", self.lib.wgpuComputePassEncoderDispatchWorkgroups
        )
        self.wgpuCommandEncoderCopyBufferToBuffer = self._step(
            "copies", self.lib.wgpuCommandEncoderCopyBufferToBuffer
        )
        writer = driver.gpu.queue
        writer.write_buffer = self._step("writes", writer.write_buffer)
        driver._lib = self

    def __getattr__(self, name):
        return getattr(self.lib, name)

    def _step(self, part, function):
        def step(*arguments):
            self.steps[-1][part] += 1
            is_cut = self.steps[-1][part] > self.spared.get(part, 1000)
            if not (is_cut and self.doomed(len(self.steps) - 1)):
                function(*arguments)

        return step

    def drop(self, doomed):
        self.doomed, self.spared = doomed, dict.fromkeys(PARTS, 0)

    def wgpuQueueSubmitForIndex(self, *arguments):
        self.steps.append(dict.fromkeys(PARTS, 0))
        return self.lib.wgpuQueueSubmitForIndex(*arguments)

    def wgpuBufferMapAsync(self, *arguments):
        if self.stalls:  # a submission would complete it, even during a stall
            self._mappings.append(arguments)
        else:
            self.lib.wgpuBufferMapAsync(*arguments)

    def wgpuDevicePoll(self, device, waits, ticket):
        self.blocking_polls += waits
        if self.stalls:
            self.stalls -= 1
            return False
        while self._mappings:
            self.lib.wgpuBufferMapAsync(*self._mappings.pop())
        return self.lib.wgpuDevicePoll(device, waits or self.is_instant, ticket)


@pytest.fixture
def device_like(stream, monkeypatch):
    """Return a function that gives the stream the queue of a GPU under some backend.

    Nothing is really lost, so each call also brings the device back into use.
    """
    runtime, kept = stream.runtime, []
    original, gpu = runtime.queue, runtime.queue.driver.gpu
    monkeypatch.setattr(adapters, "sys", SimpleNamespace(platform="linux"))

    def restore():
        vars(gpu.queue).pop("write_buffer", None)
        original.driver.wait(0)  # this also ends the requests that an interrupt abandoned
        runtime.queue, stream.refusal = original, None
        stream.constants.clear()
        wg.synchronize()

    def become(backend):
        restore()
        runtime.queue = queue.Queue(gpu, "discrete", backend)
        driver = runtime.queue.driver
        kept.append(driver)
        if backend == "Metal":  # the driver keeps its device for ever
            driver._lib.wgpuDeviceRelease(driver._device)
        wg.array(HOST[:1]), wg.synchronize()
        return Faults(driver)

    yield become
    restore()


def program():
    """Make submissions of every kind, and return an array with its right value."""
    x = wg.array(HOST) * 3
    y = x[::-1] + x
    wg.flush()
    z = wg.array(STAGED)[:9000] + y
    wg.flush()
    return z * 3, (HOST + 3 * HOST[-1]) * 3


def read():
    got, want = program()
    assert_same(got, want)


def synchronize():
    kept = program()
    wg.synchronize()
    return kept


def test_who_keeps_a_tally(stream, monkeypatch):
    monkeypatch.setattr(queue, "PollingDriver", lambda gpu: "polls")
    gpu = stream.runtime.queue.driver.gpu

    def choice(kind, backend, platform="linux"):
        monkeypatch.setattr(adapters, "sys", SimpleNamespace(platform=platform))
        driver = queue.best_driver(gpu, kind, backend)
        return driver if driver == "polls" else isinstance(driver.receipts, Tally)

    assert choice("discrete", "Vulkan") is choice("integrated", "D3D12") is False
    assert choice("discrete", "OpenGL") is choice("unknown", "WebGPU") is True
    assert choice("software", "Vulkan") is True
    assert choice("integrated", "Metal") == choice("integrated", "Vulkan", "darwin") == "polls"


@pytest.mark.parametrize("end", [read, synchronize])
@pytest.mark.parametrize("backend", ["Metal", "OpenGL"])
def test_a_tally_finds_each_submission_and_each_part_of_one_that_fails(backend, end, device_like):
    faults = device_like(backend)
    end()
    steps = faults.steps[:-1]
    assert len(steps) >= 4 and all(any(x[part] > 1 for x in steps) for part in PARTS)
    for number, sizes in enumerate(steps):
        if number == len(steps) - 1:
            sizes["copies"] -= 1  # nothing depends on the mark after a receipt
        cuts = [{part: spared} for part in PARTS for spared in range(sizes[part])]
        for spared in [dict.fromkeys(PARTS, 0), *cuts]:
            faults = device_like(backend)
            faults.doomed, faults.spared = number.__eq__, spared
            with pytest.raises(wg.DeviceError, match=LOST):
                end()


@pytest.mark.parametrize("end", [read, synchronize])
@pytest.mark.parametrize("backend", ["Vulkan", "D3D12"])
def test_a_device_that_stops_is_found_without_a_tally(backend, end, device_like):
    faults = device_like(backend)
    end()
    for first in range(len(faults.steps) - 1):
        faults = device_like(backend)
        for _ in range(first):  # the staging buffer may hold either receipt, and the right data
            read()
        faults.drop((len(faults.steps) - 1 + first).__le__)
        with pytest.raises(wg.DeviceError, match=LOST):
            end()


@pytest.mark.parametrize("backend", ["Vulkan", "Metal"])
def test_each_chunk_of_a_read_has_its_receipt(backend, device_like, monkeypatch):
    monkeypatch.setattr(queue, "CHUNK_BYTES", 70_000)
    for chunk in range(4):
        faults, x = device_like(backend), wg.array(STAGED)
        assert_same(x[1:], STAGED[1:])
        faults.drop((len(faults.steps) - 1 + chunk).__eq__)
        with pytest.raises(wg.DeviceError, match=LOST):
            assert_same(x[:-1], STAGED[:-1])


@pytest.mark.parametrize("backend", ["Vulkan", "Metal"])
def test_synchronize_finds_a_lost_upload_and_the_loss_lasts(backend, device_like):
    device_like(backend).drop((0).__le__)
    x = wg.array(HOST)
    for use in wg.synchronize, x.tolist, lambda: x + 1:
        with pytest.raises(wg.DeviceError, match=LOST):
            use()


def test_no_thread_reads_a_wrong_value(device_like):
    def work(outcomes):
        try:
            for _ in range(20):
                read()
        except Exception as error:
            outcomes.append(type(error))

    for doomed in 0, 7, 18:
        device_like("Metal").drop(doomed.__eq__)
        outcomes = []
        threads = [threading.Thread(target=work, args=[outcomes], daemon=True) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(120)
        assert outcomes == [wg.DeviceError] * 3


@pytest.mark.parametrize("is_profiled", [False, True])
def test_the_public_api_keeps_a_tally_too(is_profiled, device_like, stream):
    faults = device_like("OpenGL")
    driver = stream.runtime.queue.driver = Driver(stream.runtime.queue.driver.gpu)
    with wg.profile() if is_profiled else counted():
        read(), synchronize()
    x = wg.array(HOST)
    faults.drop((0).__le__)
    x = x + wg.array(HOST[::-1])
    driver.wait(0)
    faults.drop((0).__gt__)
    with pytest.raises(wg.DeviceError, match=LOST):
        x.tolist()


def test_receipts_cost_other_submissions_nothing_and_are_not_counted(device_like):
    found = {}
    for backend in "Vulkan", "Vulkan", "Metal":
        faults = device_like(backend)
        with counted() as counts:
            read()
            x = wg.array(HOST) * 3
            wg.flush()
            wg.synchronize()
            sent = len(faults.steps)
            wg.synchronize()
        assert len(faults.steps) == sent
        found[backend] = [counts[name] for name in ("dispatches", "submits", "compiles")]
        if backend == "Vulkan":
            assert sum(step["dispatches"] for step in faults.steps) == counts["dispatches"]
            assert faults.steps[sent - 3]["copies"] == 0
            assert counts["submits"] == sent - 2  # all but the receipt that `synchronize` fetched
        assert x[1] == 3
    assert found["Vulkan"] == found["Metal"]


def test_metal_never_lets_wgpu_wait(device_like, stream, monkeypatch):
    faults, driver = device_like("Metal"), stream.runtime.queue.driver
    with monkeypatch.context() as patches:
        patches.setattr(driver.gpu._poller, "get_token", None)  # wgpu-py waits through this
        patches.setattr(driver, "max_in_flight", 4)
        with wg.profile() as profile:
            read()
        x = wg.array(HOST)
        for _ in range(20):
            x *= 1
            wg.flush()
        wg.empty_cache()
        assert_same(x, HOST)
    assert profile.dispatches and not faults.blocking_polls


def test_metal_keeps_its_device_so_that_no_exit_waits(stream, monkeypatch):
    kept = []

    def start(driver, gpu, keeps_tally):
        driver._device, driver._lib = gpu, SimpleNamespace(wgpuDeviceAddRef=kept.append)

    monkeypatch.setattr(NativeDriver, "__init__", start)
    polling.PollingDriver("a device")
    assert kept == ["a device"]


@pytest.fixture
def stalling(device_like, stream, monkeypatch):
    """Return the faults of a device under Metal, on which each poll that stalls takes 10 s."""
    faults = device_like("Metal")
    faults.is_instant, stream.runtime.queue.driver._spin_seconds = True, 0
    monkeypatch.setattr(polling, "NAP_SECONDS", 10.0)
    clock = SimpleNamespace(perf_counter=lambda: 0.0, sleep=lambda seconds: None)
    monkeypatch.setattr(polling, "time", clock)
    return faults


@pytest.mark.parametrize("end", [read, synchronize])
def test_slow_work_is_awaited_and_endless_work_raises(end, stalling):
    stalling.stalls = 25
    end()
    stalling.stalls, sent = 10_000, len(stalling.steps)
    with pytest.raises(wg.DeviceError, match=r"was lost \(its work had not finished after 3\d0"):
        end()
    assert len(stalling.steps) - sent < 20  # nudges must not use up Metal's command buffers


def test_work_that_is_expected_to_be_long_gets_longer(stalling, stream, monkeypatch):
    monkeypatch.setattr(stream.runtime.queue.pace, "rate", 1e5)
    monkeypatch.setattr(stream.runtime.queue.pace, "submission_seconds", 1e9)
    use_own_plans(stream, monkeypatch)
    x = wg.array(HOST) * 3
    stalling.stalls = 60
    assert_same(x, HOST * 3)


def test_a_user_s_wgsl_may_take_any_time(stalling):
    whole = wg.kernel("""
        @group(0) @binding(0) var<storage, read_write> y: u32;
        @compute @workgroup_size(1) fn main() { y = 7u; }
    """)
    for make in (
        lambda: whole(outputs=[((), "u4")], workgroups=1)[0],
        lambda: wg.elementwise("x + 7")(wg.zeros((), "u4")),
    ):
        x = make()
        stalling.stalls = 5000
        assert x.item() == 7
    stalling.stalls = 5000
    with pytest.raises(wg.DeviceError, match="had not finished"):
        read()


def test_a_fence_that_is_stuck_until_the_next_submission_is_freed(stalling, monkeypatch):
    x, sent = wg.array(HOST), len(stalling.steps)
    stalling.drop((sent - 1).__eq__)
    stalling.stalls = 10_000

    def sleep(seconds):
        if len(stalling.steps) > sent + 1:
            stalling.stalls = 0

    monkeypatch.setattr(polling.time, "sleep", sleep)
    with pytest.raises(wg.DeviceError, match=LOST):
        x.tolist()


def test_a_short_wait_on_metal_spins_and_a_longer_one_sleeps(stalling, stream, monkeypatch):
    naps, x = [], wg.array(HOST)
    stream.runtime.queue.driver._spin_seconds = 5
    clock = SimpleNamespace(perf_counter=itertools.count().__next__, sleep=naps.append)
    monkeypatch.setattr(polling, "time", clock)
    for stalls, expected in (4, 0), (7, 3):
        stalling.stalls = stalls
        assert_same(x * 3, HOST * 3)
        assert len(naps) == expected


def test_ctrl_c_ends_a_wait_on_metal(stalling, monkeypatch):
    def sleep(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(polling.time, "sleep", sleep)
    got, want = program()
    for wait in got.tolist, wg.synchronize:
        stalling.stalls = 1
        with pytest.raises(KeyboardInterrupt):
            wait()
        stalling._mappings.clear()
    assert_same(got, want)


@pytest.mark.parametrize("backend", ["Vulkan", "OpenGL", "Metal"])
def test_no_interrupt_looks_like_a_loss(backend, device_like, stream):
    device_like(backend).is_instant = True
    x = wg.array(HOST)
    runtime, buffer = stream.runtime, x._storage.node.data.buffer

    def transfers():
        runtime.upload(buffer, HOST.view("u1"))
        runtime.queue.submit([(buffer.handle, 0, spare.handle, 0, 4)])
        runtime.wait()
        runtime.download([(buffer, 0, 8)])

    def scenario():
        yield transfers
        assert runtime.download([(buffer, 4, 4)]).tolist() == [1, 0, 0, 0]

    spare = (kept := wg.array(HOST + 1))._storage.node.data.buffer
    assert sweep(scenario, 1) > 50 and kept[1] == 2
