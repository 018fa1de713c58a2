"""`jit`"""

import collections
import concurrent.futures

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg
from wgarray import nn


def compiled(f, **options):
    """Return a function under `jit`, and a list with an entry for each trace."""
    traces = []
    return wg.jit(lambda *a, **k: traces.append(0) or f(*a, **k), **options), traces


def test_one_trace_for_each_signature():
    f, traces = compiled(lambda p, scale, n=1: {"y": p["x"] * scale + n, "note": "kept"})
    x = wg.arange(6, dtype="f4").reshape(2, 3)
    for row, scale in ((x[0], 0.5), (x[1], 2.0), (numpy.ones(3, "f4"), -0.0)):
        found = f({"x": row}, scale)
        assert_same(found["y"], numpy.asarray(row) * scale + 1)
    assert (len(traces), found["note"]) == (1, "kept")
    for args in (
        ({"x": x}, 1.0),
        ({"x": x.T}, 1.0),
        ({"x": x}, 1.0, 2),
        ({"x": x}, numpy.float64(1)),
    ):
        for _ in range(2):
            want = numpy.asarray(args[0]["x"]) * args[1] + (args[2:] or [1])[0]
            assert_same(f(*args)["y"], want)
    assert len(traces) == 5


def test_floats_promote_as_python_s_do():
    def f(np, x, s):
        others = x * (1j * s), x * round(s, 1), x * divmod(s, 0.2)[1] * ((s > 0) + (s > 0))
        return (
            *others,
            x * (1 - s / 2),
            np.where(x > s, x, -s),
            x.clip(-s, s),
            x * np.sqrt(s),
            s * 2,
        )

    x = sample(4)
    *found, scalar = wg.jit(lambda *args: f(wg, *args))(x, 0.3)
    assert_same(tuple(found), f(numpy, x, 0.3)[:-1])
    assert_same(scalar, numpy.float64(0.6))


def test_static_arguments():
    @wg.jit(static_argnames="by")
    def f(x, by, mode="a"):
        return x * by if by > 0 and mode == "a" else x

    x = wg.ones(1)
    assert [f(x, 2.0).item(), f(x, by=3.0).item(), f(x, -1.0).item(), f(x, 2.0, "b").item()] == [
        2,
        3,
        1,
        1,
    ]
    g = wg.jit(lambda x, by: x * by, static_argnums=-1)
    assert [g(wg.ones(1, bool), by).dtype for by in (1, 1.0, True)] == [int, float, bool]
    with pytest.raises(TypeError, match="hashed"):
        f(x, [1])
    with pytest.raises(ValueError, match="static_argnames"):
        wg.jit(lambda x: x, static_argnames="y")


def test_a_replay_plans_and_compiles_nothing(stream):
    f, x = wg.jit(lambda x: wg.tanh(x * 2 + 1) - x), wg.array(sample(100))
    f(x)
    plans = stream.plans.made
    with counted() as counts:
        for _ in range(3):
            x = f(x)
    assert (counts["dispatches"], counts["compiles"], stream.plans.made) == (3, 0, plans)


def test_state_is_read_afresh_and_written_in_place():
    count, step, log = wg.zeros((), int), wg.ones((), int), wg.zeros(100_000, int)

    @wg.jit
    def tick():
        count[...] += step
        log[count] = 7
        return count.copy(), log[:5].copy()

    first = tick()
    step += 1
    before = log.copy()
    second = tick()
    assert [x.tolist() for x in (*first, *second)] == [1, [0, 7, 0, 0, 0], 3, [0, 7, 0, 7, 0]]
    assert before.sum() == 7
    del before
    with counted() as counts:
        tick()
    assert counts["extra_bytes"] < log.nbytes / 10 and log.sum() == 21


def test_arrays_that_shared_their_contents_when_traced_stay_apart():
    a = wg.array([1, 2])
    b = a.copy()
    f = wg.jit(lambda: a - b)
    assert not f().any()
    a += 1
    assert f().tolist() == [1, 1]


def test_an_outside_index_is_checked_at_each_replay():
    x, index = wg.arange(3), wg.array([0, 1])
    f = wg.jit(lambda: x[index])
    assert f().tolist() == [0, 1]
    index[1] = 10**6
    with pytest.raises(IndexError):
        f().tolist()


def test_local_arrays_start_afresh():
    def f(x):
        total = wg.array([1.0, 2.0])
        total[0] += x
        return total, wg.array([5, 6])

    f = wg.jit(f)
    for _ in range(2):
        total, constant = f(1.0)
        assert (total.tolist(), constant.tolist()) == ([2, 2], [5, 6])
        constant[0] = 0


def test_aliased_arguments_behave_as_in_numpy():
    def program(wrap, a, b):
        def f(x, y):
            x += 1
            return y * a[0]

        f, found = wrap(f), []
        for _ in range(2):
            pairs = (a, b), (b, b), (b[1:], b[:-1]), (b[:3], b[3:]), (a[::-1], a), (a[:2], b[:2])
            found += [f(*pair) for pair in pairs]
        return *found, a, b

    want = program(lambda f: f, numpy.arange(6), numpy.arange(6) * 10)
    assert_same(program(wg.jit, wg.arange(6), wg.arange(6) * 10), want)


def test_results_alias_as_they_did():
    x = wg.zeros((2, 2))
    view, y, flipped = wg.jit(lambda x: (x[0], (y := x + 1), y[::-1]))(x)
    view[0], y[0] = 5, 9
    assert x.tolist() == [[5, 0], [0, 0]] and flipped.tolist() == [[1, 1], [9, 9]]


def test_host_and_read_only_arguments():
    f, host = wg.jit(lambda x: x.__iadd__(1).sum()), numpy.zeros(2)
    assert f(host) == 2 and host.tolist() == [1, 1]
    with pytest.raises(ValueError, match="read-only"):
        f(wg.broadcast_to(wg.zeros(()), 2))


def test_a_failure_leaves_the_state_as_it_was():
    state = wg.zeros(2)

    def f(a, fail):
        state[0] += 1
        return wg.linalg.svdvals(a + state[0]) / (1 // fail)

    with pytest.raises(ZeroDivisionError):
        wg.jit(f)(wg.eye(2), 0)
    with pytest.raises(numpy.linalg.LinAlgError):
        wg.jit(f)(wg.full((2, 2), numpy.nan), 1)
    assert state.tolist() == [0, 0]


def test_random_counters_advance():
    ours, plain, unseeded = (
        wg.random.device_rng(3),
        wg.random.device_rng(3),
        wg.random.default_rng(),
    )
    draw = wg.jit(lambda: (ours.random(3), unseeded.random(3), wg.random.device_rng(1).random(3)))
    first, second = draw(), draw()
    assert_same(
        [first[0], second[0], ours.random(3)], [numpy.array(plain.random(3)) for _ in range(3)]
    )
    assert (first[1] != second[1]).all() and (first[2] == second[2]).all()


def test_training_matches_the_uncompiled_step_in_fewer_dispatches():
    def train(wrap):
        nn.manual_seed(0)
        model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3))
        optimizer, x, y = (
            nn.optim.AdamW(model, lr=0.1),
            wg.array(sample((24, 5))),
            wg.arange(24) % 3,
        )

        @wrap
        def step(model, x, y):
            value, grads = wg.value_and_grad(lambda m: nn.losses.cross_entropy(m(x), y))(model)
            optimizer.step(grads)
            return value

        with counted() as counts:
            losses = [float(step(model, x[i : i + 8], y[i : i + 8])) for i in (0, 8, 16)]
        return losses, counts["dispatches"]

    (want, plain), (got, replayed) = train(lambda f: f), train(wg.jit)
    assert got == pytest.approx(want, 1e-5) and replayed <= plain + 2 * 3  # the slices are copied


def test_a_compiled_optimizer_follows_its_settings():
    x = wg.ones(1)
    optimizer = nn.optim.AdamW([x], lr=0.5, eps=0, weight_decay=0)
    step, traces = compiled(lambda: optimizer.step([wg.ones(1)]))
    for lr, decay, want in ((0.5, 0, 0.5), (0.25, 0, 0.25), (0.5, 1, -0.375)):
        optimizer.lr, optimizer.weight_decay = lr, decay
        step()
        assert x.item() == pytest.approx(want, 1e-12)
    assert len(traces) == 2


def test_a_module_s_mode_and_settings_are_in_the_signature():
    class Scale(nn.Module):
        def __init__(self):
            self.weight, self.factor = wg.ones(1), 2

        def forward(self, x):
            return x * self.weight * (self.factor if self.training else 1)

    model, x = Scale(), wg.ones(1)
    (closing, traces), passing = compiled(lambda: model(x)), wg.jit(lambda model: model(x))
    for mode, factor, want in ((True, 2, 2), (False, 2, 1), (True, 2, 2), (True, 5, 5)):
        model.train(mode).factor = factor
        assert closing().item() == passing(model).item() == want
    assert len(traces) == 3


def test_it_inlines_under_other_transforms():
    f = wg.jit(lambda x: wg.jit(wg.sin)(x) * x)
    f(0.0)
    assert wg.grad(wg.grad(f))(0.0) == 2 and wg.vmap(f)(wg.zeros(2)).tolist() == [0, 0]


def test_retracing_warns_once():
    f = wg.jit(lambda n: wg.ones(1) * n)
    with pytest.warns(wg.PerformanceWarning, match="keeps retracing") as caught:
        assert [f(n).item() for n in range(12)] == list(range(12))
    assert sum("retracing" in str(w.message) for w in caught) == 1


def test_dict_subclasses_and_empty_arrays():
    f, traces = compiled(lambda p: wg.tree.map(lambda x: x + 1, p))
    for _ in range(2):
        found = f(collections.OrderedDict(a=wg.zeros(0), b=wg.zeros(1)))
    assert type(found) is collections.OrderedDict and len(traces) == 1
    assert [x.tolist() for x in found.values()] == [[], [1]]


def test_threads_share_one_function_and_its_state():
    total = wg.zeros(2, int)
    bump = wg.jit(lambda x: total.__setitem__(0, total[0] + x))
    bump(wg.zeros((), int))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bump(wg.asarray(n)), range(100)))
    assert total.tolist() == [4950, 0]


def test_aliased_copies_are_refused_rather_than_written_back_wrongly():
    def f(a, b):
        a[0], b[1] = 1, 2

    for wrap, x in ((wg.jit, numpy.zeros(2)), (wg.vmap, wg.zeros((2, 2)))):
        with pytest.raises(TypeError, match="shares memory"):
            wrap(f)(x, x)
        assert not x.any()


def test_a_result_may_view_a_slice_but_never_an_earlier_result():
    x, f = wg.zeros(5), wg.jit(lambda v: (v.__iadd__(1)[::-1], numpy.zeros(1)))
    for start in (1, 3):
        view, host = f(x[start : start + 2])
        assert host[0] == 0
        view[0] = host[0] = 9
    assert x.tolist() == [0, 1, 9, 1, 9]


def test_state_that_is_made_inside_lasts():
    state = {}

    def f(x):
        state.setdefault("total", wg.zeros(2))[...] += x

    f, traces = compiled(f)
    for count in range(1, 5):
        f(wg.ones(2))
        assert state["total"].tolist() == [count, count]
    assert len(traces) == 2


def test_state_that_is_reset_and_then_updated_does_not_warn():
    state = wg.ones(2)

    @wg.jit
    def f(x):
        state[...] = 0
        state[...] += x

    f(wg.full(2, 3.0))
    assert state.tolist() == [3, 3]


def test_keeping_small_results_needs_few_new_bind_groups(stream):
    @wg.jit
    def f(x):
        for _ in range(10):
            x = x / x.sum()
        return x.max()

    x = wg.ones(9, "f4")
    kept, before = [f(x)], len(stream.runtime._groups)
    kept += [f(x) for _ in range(20)]
    assert len(stream.runtime._groups) - before <= 20


def test_a_module_s_parts_are_watched_and_its_arrays_cannot_be_rebound():
    class Chain(nn.Module):
        factor = 1

        def __init__(self):
            self.steps, self.count = [wg.negative], wg.zeros(1)

        def run(self, x):
            return self.steps[0](x) * self.factor * self.training

        def forward(self, x):
            self.count += 1
            self.count = self.count + x

    model, x = Chain(), wg.ones(1)
    f = wg.jit(model.run)
    assert f(x) == -1
    model.factor = 2
    assert f(x) == -2
    model.steps[0] = wg.positive
    assert f(x) == 2 and wg.jit(model.eval().run)(x) == f(x) == 0
    with pytest.raises(TypeError, match="write it in place"):
        wg.jit(model)(x)
