"""A lack of device memory."""

import sys
import types

import numpy
import pytest
from support import assert_same, run_python

import wgarray as wg
from wgarray._runtime import allocator

MIB = 1 << 20
COUNT = MIB // 4  # of the int32 in one MiB


def test_the_error_gives_the_sizes_and_work_goes_on(room):
    kept = wg.arange(COUNT, dtype="i4")
    room(2.5)
    kept[2:] += 1
    huge = wg.ones(4 * COUNT, "i4")
    after, reader = kept * 2, huge[:3] + 1
    assert after[:4].tolist() == [0, 2, 6, 8]
    for starved in (huge, reader):
        with pytest.raises(
            MemoryError, match=r"4,194,304 more bytes, with [\d,]+ bytes in use, und"
        ):
            starved.tolist()


def test_a_starved_value_is_computed_once_there_is_room(room):
    room(3.5)
    source, ballast = wg.arange(COUNT, dtype="i4"), wg.ones(2 * COUNT, "i4")
    wg.synchronize()
    doubled = source * 2
    doubled[0] = 5
    with pytest.raises(MemoryError):
        wg.synchronize()
    source += 1  # which must not reach what was made from it before
    del ballast
    want = numpy.arange(COUNT, dtype="i4")
    assert_same([doubled[1:], source], [2 * want[1:], want + 1])
    assert doubled[0] == 5


def test_a_write_that_needs_a_temporary_loses_nothing(room):
    x = wg.arange(COUNT, dtype="i4")
    room(0.5)
    x[1:] += x[:-1]
    with pytest.raises(MemoryError):
        x.tolist()
    wg.set_memory_limit(None)
    assert x[-1] == 2 * COUNT - 3


def test_an_upload_raises_at_its_call(room):
    room(1)
    with pytest.raises(MemoryError, match="out of memory"):
        wg.array(numpy.ones(2 * COUNT, "i4"))
    assert wg.array(numpy.ones(COUNT // 2, "i4")).sum() == COUNT // 2


def test_idle_buffers_and_cycles_make_way(room):
    room(4.5)
    for size in (4, 3, 4, 2):
        cycle = [wg.full(size * COUNT, size, "i4")]
        cycle.append(cycle)
        assert cycle[0][-1] == size
        del cycle


def test_a_compiled_step_that_finds_no_room_writes_nothing(room):
    @wg.jit
    def step(x):
        x += 1
        return wg.tile(x, 4)

    x = wg.zeros(COUNT, "i4")
    step(x)
    room(1.5)
    with pytest.raises(MemoryError):
        step(x)
    assert x.min() == x.max() == 1


def test_a_long_loop_without_reads_is_stopped(room):
    room(4)
    held = []
    with pytest.raises(MemoryError):
        for n in range(5000):
            held.append(wg.full(COUNT, n, "i4"))
    last, count = held[-1], len(held)
    held.clear()
    assert last[0] == count - 1


def test_empty_cache_gives_memory_back(stream):
    assert wg.ones(COUNT, "i4").copy().tolist()[0] == 1
    wg.empty_cache()
    assert stream.runtime.pool._idle_bytes == 0


def test_limits_as_they_are_written(room):
    assert wg.set_memory_limit("1.5 GiB") is None
    assert wg.set_memory_limit("2gb") == 3 << 29
    assert wg.set_memory_limit(None) == 2 * 10**9
    for bad, kind in (("lots", ValueError), (-1, ValueError), (1.5, TypeError)):
        with pytest.raises(kind):
            wg.set_memory_limit(bad)


EXHAUSTION = """
import resource, numpy, wgarray as wg

def block(n):
    x = wg.full(1 << 24, n, "i4")
    assert x[-1] == n
    return x

held = [block(0)]
assert numpy.array(held[0][:1 << 22]).sum() == 0
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (300 << 20),) * 2)
try:
    while len(held) < 20:
        held.append(block(len(held)))
except MemoryError as error:
    print(error)
assert [int(x[-1]) for x in held] == list(range(len(held)))
del held[1:]
print(int(block(7)[0]))
"""


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_driver_runs_out(stream):
    if stream.device.kind != "software":
        pytest.skip("only a software adapter's memory can be capped from outside")
    done = run_python("-c", EXHAUSTION)
    assert done.stdout.startswith("the device is out of memory: it needs 67,108,864"), done.stderr
    assert done.stdout.endswith("\n7\n"), done.stderr


@pytest.mark.parametrize("total, limit", [(4, 2), (8, 4), (12, 8), (64, 48)])
def test_shared_memory_leaves_the_system_room(total, limit, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=total << 30))
    assert allocator.shared_memory_limit() == limit << 30


def test_the_default_limit_of_shared_memory_holds_unless_the_user_gives_one():
    pool = allocator.Pool(lambda size: size, lambda buffers: None, None, 1 << 30, 8 * MIB)
    with pytest.raises(MemoryError, match="leaves the system room; set_memory_limit"):
        pool.lease(9 * MIB)
    assert pool.set_limit(16 * MIB) is None
    assert pool.lease(9 * MIB).buffer.capacity == 9 * MIB
    assert pool.set_limit(None) == 16 * MIB
    with pytest.raises(MemoryError, match="under a limit of 8,388,608"):
        pool.lease(9 * MIB)


def test_shared_memory_keeps_few_idle_buffers():
    pool = allocator.Pool(lambda size: size, lambda buffers: None, None, 1 << 30, 8 << 30)
    for size in range(100, 900, 100):
        pool.lease(size * MIB)
    pool.lease(MIB)
    assert pool._idle_bytes <= 512 * MIB
    pool.collect()


def test_a_device_that_uses_the_hosts_memory_has_the_default_limit(stream):
    is_shared = stream.device.kind in ("integrated", "software")
    assert stream.runtime.pool._limit == (allocator.shared_memory_limit() if is_shared else None)
