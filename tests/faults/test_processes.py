"""Faults that need a process of their own: a lost device, forks, exits and broken caches."""

import os
import platform
import sys

import pytest
from support import run_python

LOSS = """
import pickle, numpy, wgarray as wg
from wgarray._engine.open_devices import stream_of

step = wg.jit(lambda x: x + 1)
x = wg.ones(9000, "f4")
step(x).tolist()
pending = x * 2
{loss}
uses = (
    lambda: {first}, pending.tolist, x.tolist, lambda: x + 1, lambda: x.fill(0), lambda: step(x),
    lambda: wg.array([1.0]), lambda: wg.grad(wg.sum)(x), lambda: pickle.dumps(x), wg.synchronize,
    wg.empty_cache,
)
messages = set()
for use in uses:
    try:
        print("no error:", use())
    except wg.DeviceError as error:
        messages.add(str(error))
print(*messages, sep="\\n")
"""
DESTROYED = "stream_of().runtime._gpu.destroy()"


@pytest.mark.parametrize(
    "first", ["pending.tolist()", "wg.array(numpy.ones(50_000))", "wg.sort(x).tolist()"]
)
def test_a_lost_device_gives_one_error_for_every_use(first):
    done = run_python("-Wignore", "-c", LOSS.format(loss=DESTROYED, first=first))
    assert done.returncode == 0, done.stderr
    (message,) = done.stdout.splitlines()
    assert "was lost" in message and "start a new process" in message


FORKS = """
import multiprocessing, os, wgarray as wg
from wgarray._runtime import adapters

def total(x):
    return x.sum() + wg.ones(2, "f4").sum()

def child():
    another = adapters.Device(99, x.device._adapter)
    for use in (x.tolist, lambda: x + 1, lambda: wg.array([1]), lambda: wg.ones(1, device=another)):
        try:
            use()
        except wg.DeviceError as error:
            print("'spawn'" in str(error), flush=True)

if __name__ == "__main__":
    x = wg.ones(9000, "f4")
    wg.synchronize()
    if not os.fork():
        child()
        del x
        os._exit(0)
    print(os.wait()[1], int(x.sum()), flush=True)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print([int(y) for y in pool.map(total, [x, x * 2])])
"""


@pytest.mark.native_only
@pytest.mark.thorough
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_forked_child_is_told_to_spawn_which_works(tmp_path):
    (script := tmp_path / "forks.py").write_text(FORKS)
    done = run_python("-Wignore", script)
    assert done.stdout.splitlines() == [*["True"] * 4, "0 9000", "[9002, 18002]"], done.stderr


EXIT = """
import threading, wgarray as wg

def forever():
    while True:
        (x @ x).tolist()

x = wg.ones((300, 300), "f4")
(x @ x).tolist()
threading.Thread(target=forever, daemon=True).start()
started = [x @ x for _ in range(20)]
wg.flush()
waiting = wg.sort(x) + 1
"""


@pytest.mark.native_only
@pytest.mark.thorough
def test_an_exit_with_work_pending_is_silent():
    done = run_python("-Wignore", "-c", EXIT)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.native_only
@pytest.mark.thorough
def test_a_corrupt_or_unwritable_cache_is_ignored(tmp_path):
    """wgarray keeps nothing on disk, but drivers keep their shaders there."""

    def answer(folder):
        names = "XDG_CACHE_HOME", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"
        code = "import wgarray as wg; print(wg.arange(5, dtype='f4').sum())"
        return run_python("-c", code, **dict.fromkeys(names, str(folder))).stdout

    assert answer(tmp_path) == "10.0\n"
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        path.write_bytes(b"\xa5" * (path.stat().st_size // 2))
    assert answer(tmp_path) == "10.0\n"
    (tmp_path / "file").touch()
    assert answer(tmp_path / "file" / "folder") == "10.0\n"


SETTINGS = """
import os, wgarray as wg
for name in "FEATURES", "DEVICE", "EAGER", "MEMORY_LIMIT", "FALLBACK":
    before = os.environ.get(f"WGARRAY_{name}", "")
    os.environ[f"WGARRAY_{name}"] = "maybe"
    try:
        wg.linalg.eigvals(wg.eye(2))
    except Exception as error:
        print(type(error).__name__, *str(error).split())
    os.environ[f"WGARRAY_{name}"] = before
print(wg.ones(2, "f4").sum())
"""


def test_a_bad_setting_names_the_valid_ones(stream):
    *errors, answer = run_python("-c", SETTINGS).stdout.splitlines()
    valid = "baseline", stream.device.name.split()[0], "0, 1", "GiB", "warn, ignore, error"
    assert len(errors) == len(valid) and answer == "2.0", errors
    for error, words in zip(errors, valid):
        assert error.startswith("ValueError") and "maybe" in error and words in error


FORKED_DRAWS = """
import os, wgarray as wg
{seeding}
for _ in range(2):
    if not (child := os.fork()):
        print(wg.random.rand(), wg.random.rand(2).tolist(), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("seeding, distinct", [("", 2), ("wg.random.seed(0)", 1)])
def test_forked_children_draw_their_own_numbers_unless_seeded(seeding, distinct, auto):
    done = run_python("-Wignore", "-c", FORKED_DRAWS.format(seeding=seeding))
    lines = done.stdout.splitlines()
    assert (len(lines), len(set(lines))) == (2, distinct), done.stderr


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

POOLS = """
import multiprocessing, sys, threading, wgarray as wg
from concurrent.futures import ProcessPoolExecutor
from wgarray import _layouts, nn
from wgarray._core.home import home_of
from wgarray._engine import open_devices
from wgarray._runtime import adapters

LARGE, is_open = 1_000_000, sys.argv[1] == "open"
size = LARGE if is_open else 5
small, inherited, rng = wg.arange(3, dtype="f4"), wg.ones(size, "f4") + 0, wg.random.default_rng()
if is_open:
    inherited.sum().item()

def same(x): return x
def total(x): return x.sum()
def inherited_total(_): return inherited.sum() / size
def inherited_array(_): return inherited[:2]
def made(n): return wg.ones(n, "f4") * 2
def drawn(_): return (rng.random(LARGE, "f4") < 1).all()
def badly_indexed(_): return [small[(wg.ones(LARGE, "f4") * 7).astype("i4")]]
def failing(x): raise KeyError(x)

def tasks():
    large = wg.ones(LARGE, "f4")
    yield from [(len, small, 3), (total, small, 3), (same, small.sum(), 3), (len, large, LARGE)]
    yield from [(same, large, LARGE), (total, large, LARGE), (made, 3, 6), (made, LARGE, 2 * LARGE)]
    yield from [(inherited_total, 0, 1), (inherited_array, 0, 2), (drawn, 0, 1)]
    yield from [(failing, large, 0), (badly_indexed, 0, 0)]

def hold_the_locks():
    with home_of().lock, _layouts._interning, adapters._starting, open_devices._opening:
        with rng._philox._lock:
            held.set()
            forked.wait()

def outcome(wait, want):
    try:
        return "=" if wg.sum(wait(60)) == want else "wrong"
    except Exception as error:
        return next(x for x in ("spawn", "KeyError", "IndexError", "") if x in repr(error))

held, forked = threading.Event(), threading.Event()
threading.Thread(target=hold_the_locks).start()
held.wait()
context = multiprocessing.get_context("fork")
with ProcessPoolExecutor(1, context) as executor:
    executor.submit(int).result()
    with context.Pool(1) as pool:
        forked.set()
        print(*[outcome(pool.apply_async(f, [x]).get, want) for f, x, want in tasks()])
    print(*[outcome(executor.submit(f, x).result, want) for f, x, want in tasks()])
"""


@needs_fork
@pytest.mark.native_only
@pytest.mark.parametrize(
    "state, placement, outcomes",
    [
        ("open", "auto", "= = = = = spawn = spawn spawn spawn spawn KeyError spawn"),
        pytest.param(
            "closed", "auto", "= " * 11 + "KeyError IndexError", marks=pytest.mark.thorough
        ),
        pytest.param(
            "open",
            "device",
            "= spawn = = = " + "spawn " * 6 + "KeyError spawn",
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_a_forked_pool_gives_each_result_or_error(state, placement, outcomes):
    done = run_python("-Wignore", "-c", POOLS, state, WGARRAY_PLACEMENT=placement)
    assert done.stdout.splitlines() == [outcomes] * 2, done.stderr


ENDINGS = """
import atexit, ctypes, os, signal, sys, wgarray as wg, wgpu
from wgarray._engine.open_devices import stream_of

x = wg.ones(9000, "f4") + 1
x.tolist()
parent, library = os.getpid(), ctypes.CDLL(None)
library["__cxa_atexit"](library.pause, None, None)  # as a driver that waits for its threads does

def release(self):
    if os.getpid() != parent:
        os._exit(99)

for kind in type(x.device._adapter), *wgpu.backends.wgpu_native._api.GPUObjectBase.__subclasses__():
    kind._release = release

for ending in x.tolist, lambda: sys.exit(3), stream_of().runtime.clear_caches:
    if not os.fork():
        signal.alarm(60)
        atexit.register(print, "finished")
        ending()
        break
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
else:
    print(x.sum(), flush=True)
    os._exit(0)
"""


@pytest.mark.native_only
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs the GNU C library")
def test_a_forked_child_ends_without_calling_the_driver():
    done = run_python("-Wignore", "-c", ENDINGS)
    assert done.stdout.split() == [
        *["finished", "1", "finished", "3", "finished", "0"],
        "18000.0",
    ], done.stderr
    assert "DeviceError" in done.stderr
