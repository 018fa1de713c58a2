"""Shaders compile in the background, and nothing but time shows it."""

import gc
import threading

import fuzz
import numpy
import pytest
from support import assert_same, counted, run_python, use_own_plans

import wgarray as wg
from wgarray._engine import backlog
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._lru import LruCache
from wgarray._runtime import background

HOST = numpy.arange(9000, dtype="int32")


@pytest.fixture
def rewrite(stream, monkeypatch):
    """Return a function that passes each shader through another, which compiles it anew."""

    def install(change):
        create = stream.runtime._create_pipeline
        monkeypatch.setattr(stream.runtime, "_create_pipeline", lambda x: create(change(x)))
        monkeypatch.setattr(stream.runtime, "_pipelines", LruCache(100))
        monkeypatch.setattr(stream.runtime, "_compilations", LruCache(100))
        use_own_plans(stream, monkeypatch)

    return install


@pytest.fixture
def slow_compiler(monkeypatch):
    """Make each flush that may be postponed wait, as if its shaders were never ready."""
    monkeypatch.setattr(LoadedPlan, "is_compiled", lambda self: False)


def test_the_shaders_of_two_flushes_compile_at_once(stream, rewrite, monkeypatch):
    meeting = threading.Barrier(3, timeout=60)
    monkeypatch.setattr(background, "MAX_THREADS", 3)
    monkeypatch.setattr(background, "_workers", background._Workers())
    rewrite(lambda source: (meeting.wait(), source)[1])
    x = wg.array(HOST)
    y, z = x[:99] + 1, x * x
    stream.flush_when_compiled()
    assert len(stream.backlog) == 1 and not stream.nodes
    assert_same(z - x, HOST * HOST - HOST)
    assert_same(y, HOST[:99] + 1)


@pytest.mark.parametrize("is_postponed", [False, True])
def test_a_refused_shader_names_its_operation_and_spoils_only_its_readers(
    is_postponed, stream, rewrite, slow_compiler
):
    rewrite(lambda x: x._replace(text="nonsense") if "workgroupBarrier" in x.text else x)
    x, flush = wg.array(HOST), stream.flush_when_compiled if is_postponed else lambda: None
    x += 1
    flush()
    refused, other = x.cumsum(dtype="i4"), x * x
    flush()
    x += 1
    reader = refused + x
    flush()
    assert_same([x, other], [HOST + 2, (HOST + 1) ** 2])
    for spoilt in refused, reader:
        with pytest.raises(wg.DeviceError, match=r"shader of add\.accumulate did not compile"):
            numpy.array(spoilt)


def looping():
    x, totals = wg.array(HOST), []
    for i in range(3000):
        x[1:] += x[:-1] & 3
        if i % 1000 == 0:
            totals.append(x.max())
    return [x, *totals]


def test_postponing_changes_no_count(stream, monkeypatch):
    monkeypatch.setattr(stream, "max_weight", 256)
    with counted() as usual:
        want = [numpy.array(x)[()] for x in looping()]
    made = stream.plans.made
    monkeypatch.setattr(LoadedPlan, "is_compiled", lambda self: False)
    with counted() as postponed:
        found = looping()
        assert 0 < len(stream.backlog) <= backlog.MAX_PROGRAMS
        assert_same(found, want)
    assert stream.plans.made == made
    assert postponed["dispatches"] == usual["dispatches"]
    assert postponed["peak_bytes"] <= usual["peak_bytes"]


def test_a_postponed_value_that_lacks_memory_is_tried_again(
    stream, slow_compiler, room, monkeypatch
):
    # A GPU that has no limit shows its lack only when a buffer is asked for.
    monkeypatch.setattr(stream.runtime.pool, "is_within_limit", lambda nbytes: True)
    x = wg.array(HOST)
    room(1)
    large = wg.full(1 << 20, 3, "i4")
    stream.flush_when_compiled()
    x += 1
    stream.flush_when_compiled()
    assert_same(x, HOST + 1)
    with pytest.raises(MemoryError):
        numpy.array(large)
    wg.set_memory_limit(None)
    assert large[-1] == 3


def test_postponing_does_not_delay_a_lack_of_memory(stream, slow_compiler, room):
    room(1)
    large = wg.full(1 << 20, 3, "i4")
    stream.flush_when_compiled()
    with pytest.raises(MemoryError):
        large + 1


def test_a_postponed_program_frees_its_input_before_a_large_upload(
    stream, slow_compiler, monkeypatch
):
    monkeypatch.setattr(backlog, "MAX_UPLOADED_BYTES", HOST.nbytes)
    peaks = []
    for flush in stream.flush, stream.flush_when_compiled:
        with counted() as counts:
            first = wg.array(HOST)[:99] + 1
            flush()
            second = wg.array(HOST)[:99] + 1
            assert_same(first, numpy.array(second))
        del first, second
        peaks.append(counts["peak_bytes"])
    assert peaks[1] == peaks[0]


def test_a_finaliser_in_a_compiling_thread_may_compute(rewrite):
    x, found, ended = wg.array(HOST), [], threading.Event()
    caller = threading.get_ident()

    class Cycle:
        def __del__(self):
            if x._storage.node.stream.lock.acquire(timeout=20):
                x._storage.node.stream.lock.release()
                found.append(x + 1)
            ended.set()

    def collecting(source):
        if threading.get_ident() != caller and not ended.is_set():
            garbage = Cycle()
            garbage.itself = garbage
            del garbage
            gc.collect()
        return source

    rewrite(collecting)
    assert_same(x + 1, HOST + 1)
    assert ended.wait(60)
    assert_same(found, [HOST + 1])


def test_a_late_error_stays_with_a_postponed_value(stream, slow_compiler):
    x = wg.array(HOST)
    bad, good = x[x + 1], x + 1
    stream.flush_when_compiled()
    later = bad + 1
    stream.flush_when_compiled()
    assert_same(good, HOST + 1)
    with pytest.raises(IndexError):
        numpy.array(later)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_program_whose_flushes_are_postponed(seed, slow_compiler):
    fuzz.assert_agrees(fuzz.generate(100 + seed, mode="plain")._replace(short_stream=True))


def test_a_call_that_gets_no_thread_is_made_by_its_caller(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(background, "_workers", background._Workers())
    monkeypatch.setattr(background, "start_unlisted_thread", refuse)
    assert background.BackgroundCall(threading.get_ident).result() == threading.get_ident()


def test_at_exit_a_call_that_no_thread_took_is_made_by_its_caller(monkeypatch):
    monkeypatch.setattr(background, "_workers", background._Workers())
    monkeypatch.setattr(background, "start_unlisted_thread", lambda work: None)
    monkeypatch.setattr(background, "exiting", threading.Event())
    call = background.BackgroundCall(threading.get_ident)
    background.exiting.set()
    assert call.result() == threading.get_ident()


@pytest.mark.native_only
def test_exit_waits_only_for_the_calls_that_have_begun():
    code = """
import atexit, threading
atexit.register(lambda: print(len(made), calls[-1].result()))
from wgarray._runtime.background import MAX_THREADS, BackgroundCall, exiting
made, begun = [], threading.Semaphore(0)
def work():
    begun.release()
    exiting.wait()
    made.append(None)
    return "made"
calls = [BackgroundCall(work) for _ in range(MAX_THREADS + 20)]
for _ in range(MAX_THREADS):
    begun.acquire()
print(threading.active_count())
"""
    done = run_python("-c", code)
    assert (done.stdout, done.stderr) == (f"1\n{background.MAX_THREADS} made\n", "")
