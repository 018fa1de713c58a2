"""A plan is plain data: it is made for any target, and loaded on a device in a step of its own."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import assert_same, counted, run_python, sample

import wgarray as wg
from wgarray._codegen.target import Target
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.plan import make_plan
from wgarray._engine.plan_cache import PlanCache
from wgarray._engine.program import Options, Program
from wgarray._runtime.interface import Runtime

CORE_WEBGPU = Target()
DESKTOP = Target(int64=True, float64=True, immediate_bytes=256)


def work(x):
    return wg.cumsum(x[1:] * 0.5 + x[:-1], axis=0).T @ x[1:]


@pytest.fixture
def program(stream):
    """The pending program of `work`, in float64."""
    result = work(wg.array(sample((9, 7), "float64")))
    yield Program(stream.nodes, ())
    del result


def leaves(data):
    if isinstance(data, tuple):
        return [leaf for part in data for leaf in leaves(part)]
    return [data]


def test_making_a_plan_touches_no_device(program):
    before = wg.stats()
    plan = make_plan(program, DESKTOP, Options())
    assert len(plan.dispatches) >= 2 and wg.stats() == before


def test_the_planner_never_imports_wgpu():
    done = run_python("-c", "import sys, wgarray._engine.plan; print('wgpu' in sys.modules)")
    assert done.stdout == "False\n", done.stderr


def test_a_plan_is_plain_data(program):
    plan = make_plan(program, DESKTOP, Options())
    assert {type(x) for x in leaves(plan)} <= {bool, int, float, str}
    assert pickle.loads(pickle.dumps(plan)) == plan == make_plan(program, DESKTOP, Options())


def test_shaders_follow_the_target_and_not_the_open_device(program, stream):
    core, desktop = (make_plan(program, x, Options()).dispatches for x in (CORE_WEBGPU, DESKTOP))
    assert "array<f64>" in desktop[0].source.text and desktop[0].source.immediate_size
    for dispatch in core:
        assert "array<f64>" not in dispatch.source.text and not dispatch.source.immediate_size
        assert stream.runtime.validate(dispatch.source.text)


def test_a_plan_for_core_webgpu_runs_on_any_device(stream, monkeypatch):
    monkeypatch.setattr(stream, "plans", PlanCache(CORE_WEBGPU, stream.runtime))
    host = sample((9, 7))
    assert_same(wg.array(host) * 3 + 1, host * 3 + 1)
    assert stream.plans.made == 1


def test_shaders_compile_in_threads_and_loading_then_compiles_nothing(stream):
    host = sample((9, 7), "int32")
    result = (wg.array(host) ^ 0x5A5A).T.cumsum(0)[::2].max(1)
    plan = make_plan(Program(stream.nodes, ()), stream.target, Options())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stream.runtime.compile, [x.source for x in plan.dispatches] * 2))
    compiles = wg.stats()["compiles"]
    assert LoadedPlan(pickle.loads(pickle.dumps(plan)), stream.runtime).plan == plan
    assert_same(result, (host ^ 0x5A5A).T.cumsum(0)[::2].max(1))
    assert wg.stats()["compiles"] == compiles


def test_the_engine_needs_only_the_runtime_s_interface(stream, monkeypatch):
    """The stream is given a runtime that has no other attribute."""
    real = stream.runtime
    names = {*Runtime.__annotations__, *(x for x in vars(Runtime) if not x.startswith("_"))}

    class Narrow:
        def __getattr__(self, name):
            assert name in names, f"the engine used runtime.{name}"
            return getattr(real, name)

    monkeypatch.setattr(stream, "runtime", Narrow())
    monkeypatch.setattr(stream, "plans", PlanCache(stream.target, stream.runtime))
    host = sample((9, 7))
    with counted() as counts:
        assert_same(wg.jit(lambda x: x * 3 + 1)(wg.array(host)) * 3 + 1, (host * 3 + 1) * 3 + 1)
    assert counts["dispatches"] == 2


CUTS = """
import sys, wgarray as wg
from wgarray._engine import stream

x = wg.ones(5, "i4")
for name in sys.argv[1:]:  # the history: these ops are made first
    getattr(wg, name)(x, 3)
nodes = x._storage.node.stream.nodes
start = len(nodes)
for _ in range(60):
    x = ((x + 3) * 3 - 3 ^ 3) | 3
print([stream.choose_cut(nodes[start:stop]) for stop in range(len(nodes) - 5, len(nodes))])
"""


def test_where_a_stream_is_cut_does_not_depend_on_what_ran_earlier():
    histories = [], ["bitwise_or", "subtract", "maximum", "add", "bitwise_xor"]
    runs = [
        run_python("-c", CUTS, *names, PYTHONHASHSEED=str(seed))
        for seed, names in enumerate(histories)
    ]
    assert runs[0].stdout.startswith("[") and runs[0].stdout == runs[1].stdout, runs[0].stderr


def test_a_second_run_with_small_uploads_has_the_plans_of_the_first(stream):
    def run():
        x, y, z = (wg.array(sample(11, "int32", seed)) for seed in (77, 77, 78))
        z[1:] += 1
        x, y = x * y, None
        return x.tolist(), z.tolist()

    first, plans = run(), stream.plans.made
    assert run() == run() == first and stream.plans.made == plans


@pytest.mark.parametrize("join", [wg.block, wg.linalg.multi_dot])
def test_no_temporary_waits_for_the_collector(join):
    parts = [wg.ones((3, 3)) for _ in range(3)]
    storage = weakref.ref(parts[0]._storage)
    gc.disable()
    try:
        join(parts)
        del parts
        assert storage() is None
    finally:
        gc.enable()
