"""Faults that need a process of their own: a lost device, forks, exits and broken caches."""

import os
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
