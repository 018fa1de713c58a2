"""Arrays on the host, when the device has no room for them or has been lost."""

import numpy
import pytest
from sides import assert_both_sides, device_side, in_state
from support import assert_same, run_python

import wgarray as wg

pytestmark = pytest.mark.usefixtures("auto")

COUNT = 100_000  # of the float32 in an array that is born on the host

USES = {
    "a function": lambda x: x * 2,
    "a write": lambda x: x.__iadd__(1),
    "jit": wg.jit(lambda x: x.__iadd__(1)),
    "grad": wg.grad(wg.sum),
}


@pytest.mark.parametrize("use", USES)
def test_an_upload_that_finds_no_room_raises_and_changes_nothing(room, use):
    want = numpy.arange(COUNT, dtype="f4")
    x = wg.array(want)
    view = x[2:5]
    room(0)
    for step in range(2):
        with pytest.raises(MemoryError, match="out of memory"):
            USES[use](x)
        view[step] = want[2 + step] = -1
        assert_same(x, want)
    wg.set_memory_limit(None)
    assert_both_sides(x, want)


def test_a_partial_upload_that_finds_no_room_keeps_the_changes(room):
    want = numpy.arange(COUNT, dtype="f4")
    x = in_state(want, "patched")
    room(0)
    with pytest.raises(MemoryError, match="out of memory"):
        device_side(x)
    x[-2] = want[-2] = -1
    wg.set_memory_limit(None)
    assert_both_sides(x, want)


def test_equal_elements_that_find_no_room_stay_readable(room):
    x = wg.full(COUNT, 3, "f4")
    room(0)
    with pytest.raises(MemoryError, match="out of memory"):
        (x * 2).tolist()
    assert x[:2].tolist() == [3, 3]
    x[0] = 3
    wg.set_memory_limit(None)
    assert_both_sides(x, 3)


def test_a_value_that_found_no_room_keeps_the_inputs_that_it_had(room):
    want = numpy.arange(COUNT, dtype="f4")
    x = in_state(want, "both")
    room(0)
    doubled = x * 2
    with pytest.raises(MemoryError):
        doubled[:2].tolist()
    x[0] = 5
    wg.set_memory_limit(None)
    device_side(x)
    assert_both_sides(doubled, 2 * want)


def test_small_work_needs_no_room(room):
    room(0)
    x = wg.arange(4.0)
    x[1:] += x[:-1]
    assert (x @ x).item() == 35


LOSS = """
import pickle, numpy, wgarray as wg
from wgarray._engine.open_devices import stream_of

# Work of this size in emulated float64 would stay on the host.
host, both = (wg.array(numpy.arange(100_000, dtype="f4")) for _ in range(2))
equal, only_there = wg.ones(100_000, "f4"), both + 1
wg.synchronize()
stream_of().runtime._gpu.destroy()
for x in (only_there, host, both, equal):
    try:
        (x * 2).tolist()
    except wg.DeviceError as error:
        print("was lost" in str(error), end=" ")
for x in (host, both, equal):
    x[0] = x[1] + 4
    print(pickle.loads(pickle.dumps(x))[:2].tolist(), end=" ")
"""


def test_a_lost_device_leaves_the_host_s_arrays_usable():
    done = run_python("-Wignore", "-c", LOSS)
    assert done.stdout == "True " * 4 + "[5.0, 1.0] " * 3, done.stderr
