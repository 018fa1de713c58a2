"""Selections by a mask: the uses that need no wait, and that deferral never shows."""

import copy
import pickle
import sys
import threading

import numpy
import pytest
from support import assert_same, check, check_derivatives, counted, sample

import wgarray as wg
from wgarray._array.masks import deferred, mask
from wgarray._array.masks.deferred import is_deferred

pytestmark = pytest.mark.native_only  # these only compose kernels that other tests cover

HOST = {
    "a": sample(24),
    "b": sample(24, seed=1),
    "m": sample(24, bool, 2),
    "p": sample((24, 3), seed=3),
    "v": sample((24, 3), seed=4),
}
WRITES = [
    "a[m] = np.sqrt(b[m] ** 2)",
    "a[m] += 2",
    "a[a < 0] = -a[a < 0]",
    "a[~m] = b[~m]",
    "a[(a > 0) & (abs(b) < 1)] = b[(a > 0) & (abs(b) < 1)]",
    "a[m] = np.where(b[m] > 0, b[m], a[0]).clip(0, 1).astype('i4')",
    "a[m] -= numpy.float32(2) * a[m].mean()",
    "p[m] += v[m] * a[m][:, None] + [0, 0, 1]",
    "p[m] /= np.linalg.norm(p[m], axis=1, keepdims=True)",
    "v[m, 0] *= -1",
    "v[m, 1:] = 0",
]
REDUCTIONS = [
    "out = a[m].sum(), a[m].mean(), np.std(a[m], ddof=1), p[m].mean(axis=0)",
    "out = (a[m] > 1).any(), np.all(a[m]), np.count_nonzero(a[m] > 0), a[m].max(initial=0)",
    "out = (a[a > 0] * b[a > 0]).sum(), a[m] @ b[m]",
]


def run(code, np, arrays):
    scope = {name: x.copy() for name, x in arrays.items()}
    exec(code, {"np": np, "numpy": numpy}, scope)
    return [scope[name] for name in sorted(scope)]


def on_device(*names):
    """Return new arrays. Equal uploads would share a node, and so what is known of a mask."""
    return [~wg.array(~HOST[name]) if name == "m" else wg.array(HOST[name]) for name in names]


@pytest.mark.parametrize("code", WRITES + REDUCTIONS)
def test_idiom_reads_nothing_back(code):
    arrays = dict(zip(HOST, on_device(*HOST)))
    with counted() as counts:
        found = run(code, wg, arrays)
    assert counts["downloads"] == 0
    assert_same(found, run(code, numpy, HOST), 1e-5, scaled_atol=1e-6)


@pytest.mark.parametrize("code", ["a[m] = -b[m]", "a[m] += 2", "out = a[m].sum()"])
def test_large_arrays_need_no_wait_by_default(code, auto):
    host = {"a": sample(100_000), "b": sample(100_000, seed=1), "m": sample(100_000, bool)}
    arrays = {name: wg.array(x) for name, x in host.items()}
    with counted() as counts:
        found = run(code, wg, arrays)
    assert counts["downloads"] == 0 and counts["dispatches"] <= 2
    assert_same(found, run(code, numpy, host), 1e-4)


def test_selections_are_large_uses_that_keep_their_source_on_the_device(auto):
    a = wg.array(sample(100_000)) + 1
    m = a > 1
    with counted() as counts:
        for _ in range(100):
            a[:2] + a[m].sum()
    assert counts["downloads"] == 0


@pytest.mark.parametrize("code", [*WRITES[1:5], WRITES[9], REDUCTIONS[2]])
def test_idiom_works_under_jit_and_vmap(code):
    code = compile(code, "<idiom>", "exec")
    arrays = {name: wg.array(x) for name, x in HOST.items()}
    want = run(code, numpy, HOST)
    assert_same(wg.jit(lambda x: run(code, wg, x))(arrays), want, 1e-5)
    batch = {name: wg.array([x[::-1], x]) for name, x in HOST.items()}
    found = wg.vmap(lambda x: run(code, wg, x))(batch)
    assert_same(wg.tree.map(lambda x: x[1], found), want, 1e-5)


def test_traced_masks_that_may_differ_are_refused():
    def move(x, low, high):
        x[x < low] = -x[x < high]

    (a,) = on_device("a")
    with pytest.raises(wg.TracingError, match=r"shape of a result.*test_masks.py"):
        wg.jit(move)(a, 0.5, 0.5)
    with pytest.raises(wg.TracingError, match="shape of a result"):
        wg.vmap(lambda x: move(x, 0.5, 1.5))(a[None])


def test_a_transform_sees_writes_to_a_selection_from_outside_it():
    def repeated(x):
        s = x[x > 0]
        wg.fori_loop(0, 3, lambda i, c: (s.__iadd__(1), c)[1], x[0])
        return s.sum()

    a, m = on_device("a", "m")
    with pytest.raises(wg.TracingError, match="shape of a result"):
        wg.jit(repeated)(a)
    assert_same(repeated(a), (HOST["a"][HOST["a"] > 0] + 3).sum(), 1e-6)
    s = a[m]
    with pytest.raises(wg.TracingError):
        wg.vmap(lambda c: (s.__iadd__(c), c)[1])(a)
    assert_same(s, HOST["a"][HOST["m"]])


def test_a_flush_between_equal_masks_changes_no_result():
    def product(x, flush):
        first, second = x[x > 0], x > 0
        flush(second)
        return (first * x[second]).sum()

    (a,) = on_device("a")
    assert_same(product(a, lambda y: y.tolist()), numpy.array(product(a, id))[()])
    found = wg.vmap(lambda x: product(x, lambda y: wg.synchronize()))(a[None])
    assert_same(found[0], product(HOST["a"], id), 1e-6)


@pytest.mark.parametrize(
    "code",
    [
        "s = a[m]; a += 1; m[:5] = True; b[m] = s[:1]; s = s + 0",
        "s = a[m]; t = s * 2; s += 1; u = s; u[0] = 7; a[m] = t",
        "s = p[m]; t = s[:, 0]; s += 1; a[m] = t; t += 1; out = np.array(t.base is s)",
        "c = np.ones((), 'f4'); s = a[m] * c; c += 1; a[m] = s",
        "s = a[m]; t = np.asarray(s); u = s.copy(); t += 1; a[m] = s - u",
        "s = a[a > 0]; a *= -1; a[a > 0] = s[:1]",
        "a[:12][m[:12]] = a[12:][m[:12]]; a[m] = a[::-1][m]; m[m] = a[m] > 0",
        "m = np.arange(24) < 12; a[m] = b[~m]; out = a[m] + b[~m]",
        "s = p[m]; t = s[:, 0]; u = t[:, None]; s += 1; t.shape = (1, -1); s.shape = (-1,)",
        "s = p[m]; t = s[:, 0]; s.dtype = 'i4'",
    ],
)
@pytest.mark.filterwarnings("ignore:Setting the (shape|dtype) on a NumPy array")  # from NumPy 2.5
def test_selection_is_a_snapshot_and_an_array_like_any_other(code):
    assert_same(run(code, wg, dict(zip(HOST, on_device(*HOST)))), run(code, numpy, HOST))


def test_a_deferred_array_describes_and_copies_itself():
    a, p, m = on_device("a", "p", "m")
    s, want = p[m] * 2, HOST["p"][HOST["m"]] * 2
    assert (type(s), s.dtype, s.ndim, s.base, s.itemsize) == (wg.ndarray, "f4", 2, None, 4)
    assert is_deferred(s)
    for use in (
        pickle.loads(pickle.dumps(p[m] * 2)),
        copy.deepcopy(p[m] * 2),
        wg.jit(abs)(s) * 0 + s,
    ):
        assert_same(use, want)
    closed = a[m] + 1
    assert_same(wg.jit(lambda x: closed * x)(a[0]), (HOST["a"][HOST["m"]] + 1) * HOST["a"][0])


@pytest.mark.parametrize(
    "code",
    [
        "k = np.arange(24, dtype='i4') - 5; k[k >= 0] = 2 ** k[k >= 0]",
        "k = np.arange(24, dtype='i4') * 2; out = a[k[k < 24]]",
        "k = np.arange(24, dtype='i4'); k[m] ** -1",
        "k = np.arange(24, dtype='i4'); k[m] += 0.5",
        "np.arange(24, dtype='u1')[m] + 300",
        "-m[m]",
        "s = p[m]; t = s[:, 0]; s.resize((2, 2))",
        "a[m] + p[m]",
        "a[m] + a",
        "p[m] = a[m]",
        "a[m[1:]] += 1",
        "p[m, 3] = 0",
        "p[m].sum(axis=2)",
        "a[a > 9].max()",
        "np.nanmin(p[a > 9], axis=0)",
        "a.flags.writeable = False; a[m] += 1",
        "out = a[a > 9].sum(), a[a > 9].mean(), a[a > 9].std(), p[a > 9].max(axis=1)",
    ],
)
def test_errors_are_those_of_the_selected_elements_and_come_at_the_call(code):
    check(lambda np, *arrays: run(code, np, dict(zip(HOST, arrays))), *HOST.values())


def test_the_extreme_of_nothing_raises_late_under_jit():
    largest, (a,) = wg.jit(lambda x: x[x > 0].max()), on_device("a")
    assert float(largest(a)) == HOST["a"].max()
    with pytest.raises(ValueError, match="zero-size array"):
        float(largest(-abs(a)))


def test_errstate_sees_only_the_selected_elements(allow_fallback):
    (a,) = on_device("a")
    earlier = wg.sqrt(a[a < 0])
    with numpy.errstate(all="raise"):
        a[a > 0] = wg.sqrt(a[a > 0])
        assert numpy.isnan(earlier.tolist()).all()
        with pytest.raises(FloatingPointError):
            wg.sqrt(a[a < 0])


def test_a_late_error_in_a_mask_waits_for_a_use_or_for_synchronize():
    (a,) = on_device("a")
    s = a[a[wg.arange(24, dtype="i4") + wg.ones(24, "i4")] > 0]
    with pytest.raises(IndexError):
        wg.synchronize()
    wg.synchronize()
    with pytest.raises(IndexError):
        len(s)


def test_derivatives_gain_nothing_from_unselected_elements():
    def function(np, x):
        y = x.copy()
        y[x > 0] = np.sqrt(x[x > 0]) * x[1]
        return y + np.sqrt(x[x > 0]).mean()

    x, v = sample(24, "f8"), sample(24, "f8", 1)
    check_derivatives(function, x, v)
    check_derivatives(lambda np, x: x[x > 0] * 2, x, v)


def test_unselected_places_take_no_share_of_the_slope_of_an_infinite_extreme():
    (m,) = on_device("m")
    found = wg.grad(lambda x: x[m].max())(wg.full(24, -numpy.inf, "f4"))
    assert_same(found, (HOST["m"] / HOST["m"].sum()).astype("f4"), 1e-6)


def test_unselected_places_keep_the_sign_of_a_sum_of_zeros():
    zeros, (m,) = wg.full(24, -0.0, "f4"), on_device("m")
    assert numpy.signbit(float(zeros[m].sum(initial=-0.0)))


def test_a_selection_that_outlives_a_trace_was_made_inside_it():
    def outer(x):
        kept = []
        wg.vmap(lambda y: kept.append(x[x > 0]) or y)(wg.ones(2))
        return kept[0][::-1].sum()

    assert_same(wg.grad(outer)(wg.array(HOST["a"])), (HOST["a"] > 0).astype("f4"))


def test_kept_selections_let_go_of_their_sources(monkeypatch):
    monkeypatch.setattr(deferred, "HELD_BYTES", 0)
    m = wg.arange(50_000, dtype="i4") < 2
    with counted() as counts:
        before = wg.stats()["bytes_in_use"]
        kept = [wg.array(numpy.full(50_000, n, "f4"))[m] for n in range(60)]
        assert sum(map(is_deferred, kept)) == deferred.MIN_LIFETIME
    assert counts["bytes_in_use"] - before < 10 * 200_000 and not any(map(is_deferred, kept))
    assert [x.tolist() for x in kept] == [[n, n] for n in range(60)]


MIB = 1 << 20


@pytest.mark.parametrize("way", ["dropped", "written", "threads"])
def test_selections_of_many_large_arrays_need_room_for_few(way, room):
    def select(n):
        if way == "written":
            state[...] = n
        kept.append((state if way == "written" else wg.array(numpy.full(MIB // 4, n, "f4")))[m])
        wg.flush()

    state, m, kept = wg.zeros(MIB // 4, "f4"), wg.arange(MIB // 4, dtype="i4") < 2, []
    room(4)
    for n in range(8):
        if way == "threads":
            thread = threading.Thread(target=select, args=(n,))
            thread.start()
            thread.join()
        else:
            select(n)
    assert [x.tolist() for x in kept] == [[n, n] for n in range(8)]


@pytest.mark.parametrize("way", ["upload", "read", "long stream"])
def test_a_dropped_source_makes_way_when_memory_runs_out(way, room):
    host, m = numpy.ones((MIB // 64, 64), "f4"), wg.arange(MIB // 64, dtype="i4") < 2
    room(6)
    s = wg.array(host)[m]
    other = wg.array(host * 2) if way == "upload" else wg.full(host.shape, 2, "f4")
    for _ in range(1100 if way == "long stream" else 0):
        m = ~m
    assert other[0, :2].tolist() == [2, 2] and s.tolist() == host[:2].tolist()


@pytest.mark.parametrize(("selected", "is_sparse"), [(1, True), (24, False)])
def test_a_selection_that_is_used_often_is_made_real_if_it_is_sparse(selected, is_sparse):
    with counted() as counts:
        s = wg.ones(24, "f4")[wg.arange(24, dtype="i4") < selected]
        sums = [(s * n).sum() for n in range(20)]
        assert is_deferred(s) != is_sparse
    assert counts["downloads"] == 1 and list(map(float, sums)) == [selected * n for n in range(20)]


def test_a_step_that_broadcasts_widely_is_computed_for_the_selected_rows():
    x, row = wg.arange(100_000, dtype="f4"), wg.ones(100_000, "f4")
    assert float((x[x < 2][:, None] * row).sum()) == 100_000


def test_a_long_chain_is_cut_short(monkeypatch):
    monkeypatch.setattr(deferred, "MAX_DEPTH", 3)
    a, m = on_device("a", "m")
    s, states = a[m], []
    for _ in range(5):
        s += 1
        states.append(is_deferred(s))
    assert states == [True, True, True, False, False]
    assert_same(s, HOST["a"][HOST["m"]] + 1 + 1 + 1 + 1 + 1)


@pytest.mark.parametrize(("selected", "goes_by_position"), [(1, True), (24, False)])
def test_a_mask_that_is_used_often_is_counted_once(selected, goes_by_position, monkeypatch):
    monkeypatch.setitem(mask.FREE_WORK, wg.zeros(1).device.kind, 0)
    a, m, states = wg.zeros(24, "f4"), wg.arange(24, dtype="i4") < selected, []
    with counted() as counts:
        for _ in range(30):
            s = a[m] + 1
            a[m] = s
            states.append(is_deferred(s))
    assert counts["downloads"] == 1 and states[0] and states[-1] != goes_by_position
    assert a.tolist() == [30] * selected + [0] * (24 - selected)


def test_the_opposite_of_a_counted_mask_needs_no_wait():
    a, m = on_device("a", "m")
    with counted() as counts:
        lengths = len(a[m]), len(a[~m])
    assert lengths == (HOST["m"].sum(), 24 - HOST["m"].sum()) and counts["downloads"] == 1


def test_threads_lose_no_update():
    def work(own):
        for _ in range(20):
            a[own] += 1
            shared.__iadd__(1)
        len(shared)

    a, m = wg.zeros(24, "f4"), wg.array(HOST["m"])
    shared, interval = a[m], sys.getswitchinterval()
    threads = [threading.Thread(target=work, args=(x,)) for x in (m, ~m)]
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert a.tolist() == [20] * 24 and len(shared) == HOST["m"].sum()
