"""A script goes on making its large arrays while the device opens."""

import os
import pickle

import numpy
import pytest
from support import assert_same, counted, run_python

import wgarray as wg
from wgarray._array import convert
from wgarray._placement.unsent import Unsent

pytestmark = pytest.mark.native_only

HOST = numpy.arange(1 << 20, dtype="int32").reshape(1024, -1) % 7

HELD_UP = """
import threading, numpy, wgarray as np
from wgarray._engine import open_devices
go, create = threading.Event(), open_devices.WgpuRuntime
open_devices.WgpuRuntime = lambda device: go.wait(60) and create(device)
host = numpy.ones((1024, 512))
x, y = np.array(host), np.asarray(host.T)
host[:] = 0
print(x.shape, y.shape, y.flags.f_contiguous, len(open_devices._opened))
go.set()
"""


@pytest.mark.parametrize(
    "rest, printed", [("print(x.sum() + y[0, 1])", "524289.0\n"), ("", "")], ids=["use", "exit"]
)
def test_large_arrays_are_made_before_the_device_has_opened(rest, printed, auto):
    done = run_python("-Wignore", "-c", HELD_UP + rest)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "(1024, 512) (512, 1024) True 0\n" + printed


def test_a_device_that_cannot_open_raises_at_each_use(auto):
    code = """
import numpy, wgarray as np
x = np.array(numpy.ones(1 << 20))
for _ in range(2):
    try:
        x.sum()
    except ValueError as error:
        print(str(error)[:17])
"""
    done = run_python("-c", code, WGARRAY_DEVICE="no such GPU")
    assert (done.stdout, done.stderr) == ("no device matches\n" * 2, "")


def test_a_finaliser_may_use_an_array_that_waited_until_exit(auto):
    code = """
import numpy, wgarray as np
class Log:
    def __del__(self):
        print(self.x[5])
log = Log()
log.x = np.array(numpy.ones(1 << 20))
"""
    done = run_python("-Wignore", "-c", code)
    assert (done.stdout, done.stderr) == ("1.0\n", "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_opening_shows_in_neither_the_environment_nor_a_forked_child(auto):
    code = """
import os, sys, time, numpy, wgarray as np
x = np.array(numpy.ones(1 << 20))
while "cffi" not in sys.modules:
    time.sleep(0.001)
print("XDG_RUNTIME_DIR" in os.environ, flush=True)
if not os.fork():
    print(np._engine.open_devices.is_open(x._gate.home))
    sys.exit()
os.wait()
"""
    done = run_python("-Wignore", "-c", code, XDG_RUNTIME_DIR=None)
    assert (done.stdout, done.stderr) == ("False\nTrue\n", "")


def profiling():
    with wg.profile(quiet=True):
        pass


@pytest.mark.parametrize("call", [wg.synchronize, wg.stats, wg.reset_stats, profiling])
def test_what_times_or_counts_work_first_sends_the_arrays(call, auto, monkeypatch):
    monkeypatch.setattr(convert, "may_wait", lambda *_: True)
    x = wg.array(HOST)
    call()
    assert not isinstance(x._gate, Unsent)


def writing(x):
    x[1] = 5
    return x


USES = {
    "operator": lambda x: x + x,
    "element": lambda x: x[3, 4] + 1,
    "view": lambda x: writing(x[2:9]).base,
    "write": writing,
    "function": wg.max,
    "index": lambda x: wg.arange(7)[x],
    "loan": lambda x: (writing(numpy.asarray(x)), x)[1],
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "jit": lambda x: wg.jit(lambda: x + x)(),
}


@pytest.mark.parametrize("host", [HOST, HOST.T], ids="CF")
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_an_array_that_waited_is_placed_as_any_other(use, host, auto, monkeypatch):
    def outcome(waits):
        monkeypatch.setattr(convert, "may_wait", lambda *_: waits)
        with counted() as counts:
            x = wg.array(host)
            assert isinstance(x._gate, Unsent) == waits
            found = numpy.array(use(x))
        return found, x.strides, [counts[k] for k in ("dispatches", "downloads", "host_operations")]

    (want, *usual), (got, *waited) = outcome(False), outcome(True)
    assert_same(wg.array(got), want)
    assert waited == usual
