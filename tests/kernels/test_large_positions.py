"""Positions of 2**31 and more, which a signed 32-bit index would get wrong.

Only a GPU is quick with so large an array. So the same checks also run on a runtime that compiles
the shaders of a GPU, but stores and computes only the end of each large array.
"""

import pytest

import wgarray as wg
from wgarray._engine import open_devices
from wgarray._engine.program import Options
from wgarray._engine.stream import Stream
from wgarray._runtime import adapters, pacing
from wgarray._runtime.interface import BufferLimits
from wgarray._runtime.wgpu_runtime import WgpuRuntime

WINDOW = 2**31  # the bytes in one binding of a large GPU
STUB = 256  # the bytes that stand for the first window


class TailRuntime(WgpuRuntime):
    """A runtime for arrays of just over one window, whose first window holds a single value.

    The buffer of such an array is a stub for the first window, followed by the second window.
    Bounds checks keep a shader within the stub. A long dispatch runs only its last workgroups.
    """

    rate = 1e9  # so slow that every kernel over a large array is compiled to run in parts

    def __init__(self, device):
        super().__init__(device)
        self.pool.set_limit(1 << 40)  # its arrays take none of the memory that they count for
        self.limits = BufferLimits(self.limits.max_bindings, WINDOW - 16, WINDOW, 2 * WINDOW - 16)

    def _create_buffer(self, capacity):
        return super()._create_buffer(STUB + (1 << 16) if capacity > WINDOW else capacity)

    def _create_pipeline(self, source):
        return super()._create_pipeline(source._replace(trusted=False))

    def bind(self, layout, bindings, buffers):
        def moved(binding):
            which, offset, most = binding
            if buffers[which].capacity <= WINDOW:
                return binding
            return type(binding)(which, STUB, most) if offset else type(binding)(which, 0, STUB)

        return super().bind(layout, tuple(map(moved, bindings)), buffers)

    def enqueue(self, commands, settle):
        def end_of(command):
            if not command.pipeline.in_parts:
                return command
            # A grid may end with one idle workgroup for each of its rows.
            groups = command.x * command.y
            kept = min(groups, command.y + 8)
            return pacing._part(command, groups - kept, kept, 1)._replace(seconds=0.0)

        super().enqueue([end_of(command) for command in commands], settle)

    def download(self, ranges):
        return super().download(
            [(x, at - WINDOW + STUB if at >= WINDOW else at, size) for x, at, size in ranges]
        )


def check_positions(count, device):
    x = wg.zeros(count, "i1", device=device)
    x[-1], x[2**31 + 1] = 1, -2
    wg.synchronize()
    assert (x.argmax(), x.argmin(), x.sum(), (x + 1)[-1]) == (count - 1, 2**31 + 1, -1, 2)
    assert x[wg.asarray([count - 1, 2**31 + 1, -1], device=device)].tolist() == [1, -2, 1]
    assert x.reshape(2, -1).sum(1).tolist() == [0, -1]


def test_the_end_of_a_large_array_on_any_adapter(stream, monkeypatch):
    device = adapters.Device(98, adapters.enumerate_adapters()[stream.device.index])
    tail_stream = Stream(device, TailRuntime(device))
    # The workgroups that do not run must leave zeros for a reduction's next step, not old values.
    tail_stream.plans.configure(Options(reuse=False))
    monkeypatch.setitem(open_devices._streams, device, tail_stream)
    before = wg.stats()["bytes_in_use"]
    check_positions(2**31 + 10, device)
    wg.empty_cache()  # the counters cover all devices, and no later call can reach this one
    assert wg.stats()["bytes_in_use"] <= before + 2**20


@pytest.mark.slow
@pytest.mark.parametrize("count", [2**31 + 10, 2**32 - 2**21])
def test_a_whole_large_array(count, stream):
    if stream.device.kind == "software":
        pytest.skip("a software adapter takes minutes, and the test above stands in")
    check_positions(count, stream.device)
