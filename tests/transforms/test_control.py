"""Loops, branches and `checkpoint`, against the Python loops that they stand for."""

import types

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg

pytestmark = pytest.mark.native_only


def python_scan(f, carry, xs, reverse=False):
    ys, carry = [], wg.tree.map(wg.copy, carry)
    for x in xs[:: -1 if reverse else 1]:
        carry, y = f(carry, x)
        ys.append(y.copy())
    return carry, wg.stack(ys[:: -1 if reverse else 1])


def python_fori_loop(lower, upper, body, value):
    value = wg.tree.map(wg.copy, value)
    for i in range(lower, upper):
        value = body(i, value)
    return value


def python_while_loop(test, body, value):
    while test(value):
        value = body(value)
    return value


PYTHON = types.SimpleNamespace(
    scan=python_scan,
    fori_loop=python_fori_loop,
    while_loop=python_while_loop,
    cond=lambda p, yes, no, *xs: yes(*xs) if p else no(*xs),
    checkpoint=lambda f: f,
)


def recurrent(flow, x):
    def step(carry, row):
        h, n = carry
        return (wg.tanh(h * x[0] + row), n + 1), h[:2] * row[1] * n

    (h, _), ys = flow.scan(step, (x[1], wg.ones((), int)), x, reverse=True)
    return h.sum() * ys.sum()


def in_place(flow, x):
    def step(i, a):
        a[i] = a[i - 1] * a[i] + i * x[i, 0]
        return a

    return (flow.fori_loop(1, 3, step, x) ** 2).sum()


def nested_with_state(flow, x):
    total = wg.zeros(4)

    def inner(c, y):
        total[...] += c
        return flow.cond(y > 0, lambda: c * y, lambda: c - x[0]), y

    flow.fori_loop(0, 3, lambda i, c: flow.scan(inner, c, x[i])[0], x[2])
    return (total**2).sum()


def branching(flow, x):
    y = x * 2

    def scaled(a):
        a[0] *= x[1]
        return a.sum()

    return flow.cond(x[0, 0] > 0.2, scaled, lambda a: (a * a).sum(), y) * y.sum()


def recomputed(flow, x):
    y = x + 1

    def block(a):
        y[0] *= a[1]
        return {"z": wg.tanh(a * x), "note": "kept"}

    return (flow.checkpoint(block)(flow.checkpoint(wg.square)(x))["z"] * y).sum()


def until_small(flow, x):
    return flow.while_loop(lambda y: abs(y).max() > 0.05, lambda y: y * x / 4, x).sum()


def forward(f):
    return lambda x: wg.jvp(f, (x,), (x * x,))[1]


TRANSFORMS = {
    "plain": lambda f: f,
    "jvp": forward,
    "grad": wg.grad,
    "second order": lambda f: wg.grad(forward(f)),
}
BATCH = numpy.stack([sample((3, 4), "float64", seed) for seed in (0, 1)])
PROGRAMS = [recurrent, in_place, nested_with_state, branching, recomputed]
CASES = [
    pytest.param(program, name, marks=[pytest.mark.slow] * (name == "second order"))
    for program in PROGRAMS
    for name in TRANSFORMS
]


@pytest.mark.thorough
@pytest.mark.parametrize("program, name", [*CASES, (until_small, "plain"), (until_small, "jvp")])
def test_compiled_and_batched(program, name):
    ours, plain = (TRANSFORMS[name](lambda x, flow=flow: program(flow, x)) for flow in (wg, PYTHON))
    want, f = numpy.stack([plain(wg.array(x)).__array__() for x in BATCH]), wg.jit(ours)
    assert_same(wg.stack([f(x) for x in BATCH]), want, rtol=1e-12)
    assert_same(wg.vmap(ours)(BATCH), want, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives_from_outside(program):
    x = wg.array(BATCH)
    want = numpy.stack([wg.hessian(lambda x: program(PYTHON, x))(row).__array__() for row in x])
    assert_same(
        wg.stack([wg.hessian(lambda x: program(wg, x))(row) for row in x]), want, rtol=1e-11
    )
    want = numpy.stack([wg.grad(lambda x: program(PYTHON, x))(row).__array__() for row in x])
    assert_same(wg.grad(lambda x: wg.vmap(lambda y: program(wg, y))(x).sum())(x), want, rtol=1e-12)


def test_a_loop_is_traced_once_and_not_unrolled(stream):
    def run(n):
        traces, plans = [], stream.plans.made
        f = wg.jit(lambda x: wg.fori_loop(0, n, lambda i, y: traces.append(0) or y + i, x))
        assert f(wg.zeros(2, int)).tolist() == [n * (n - 1) // 2] * 2
        return len(traces), stream.plans.made - plans

    run(2)
    assert run(3) == run(500) and run(500)[0] == 1


def test_python_numbers_take_the_dtype_that_they_meet():
    x = wg.arange(3, dtype="f4")
    total, sums = wg.scan(lambda c, y: (c + y, c), 0, x)
    assert_same((total, sums), (numpy.float32(3), numpy.array([0, 0, 1], "f4")))
    assert_same(wg.fori_loop(2, 4, lambda i, y: y * i, x), numpy.array([0, 6, 12], "f4"))
    choose = wg.jit(lambda x: wg.cond(x[1] > 0, x.sum, lambda: 0.0))
    assert_same([choose(x), choose(-x)], [numpy.float32(3), numpy.float32(0)])


def test_loops_of_no_steps_and_of_a_traced_length():
    carry, ys = wg.scan(lambda c, _: (c + 1, c), wg.ones(2), length=0)
    assert (carry.tolist(), ys.shape) == ([1, 1], (0, 2))
    count = wg.vmap(lambda n: wg.fori_loop(1, n, lambda i, total: total + i, 0))
    assert wg.jit(count)(wg.array([0, 5, 2])).tolist() == [0, 10, 1]


def test_the_gradient_of_a_loop_over_rows_saves_rows():
    def f(a, table):
        def step(i, a):
            a[i] = wg.tanh(a[i - 1]) * table[i]
            return a

        return wg.fori_loop(1, 200, step, a)[-1].sum()

    a = wg.ones((200, 256), "f4")
    with counted() as counts:
        gradients = wg.grad(f, (0, 1))(a, a)
    assert counts["extra_bytes"] < 12 * a.nbytes and gradients[1][-1, 0] > 0


def test_cond_runs_one_branch():
    x = wg.arange(3)
    safe = wg.jit(lambda i: wg.cond(i < 3, lambda: x[i], lambda: -1))
    assert [safe(wg.asarray(i)).item() for i in (2, 9)] == [2, -1]


def test_checkpoint_cuts_peak_memory():
    def block(x):
        for _ in range(8):
            x = wg.tanh(x)
        return x

    def peak(wrap):
        def f(x):
            for _ in range(8):
                x = wrap(block)(x)
            return x.sum()

        with counted() as counts:
            value, gradient = wg.jit(wg.value_and_grad(f))(x)
        return counts["extra_bytes"] / x.nbytes, float(value), float(gradient[0])

    x = wg.ones(2**16, "f4")
    (plain, *want), (less, *got) = peak(lambda f: f), peak(wg.checkpoint)
    assert plain >= 56 and less <= 20 and got == want  # 64 values, against 8 and a block's 8


def test_checkpoint_repeats_random_numbers_and_writes_once():
    rng, calls = wg.random.device_rng(0), wg.zeros((), int)

    @wg.checkpoint
    def masked(x):
        calls[...] += 1
        return x * (rng.random(64) < 0.5)

    y, pullback = wg.vjp(masked, wg.ones(64))
    assert (pullback(wg.ones(64))[0] == y).all() and 0 < y.sum() < 64 and calls == 1


@pytest.mark.parametrize(
    "call, kind, message",
    [
        (
            lambda: wg.scan(lambda c, x: (c, x), 0, [wg.ones(2), wg.ones(3)]),
            ValueError,
            "one length",
        ),
        (lambda: wg.scan(lambda c, x: c, wg.ones(2), length=1), TypeError, "pair"),
        (lambda: wg.scan(lambda c, x: (c, x.fill(0)), 0, wg.ones((2, 2))), ValueError, "read-only"),
        (lambda: wg.fori_loop(0, 2, lambda i, x: x[1:], wg.ones(2)), TypeError, "shape"),
        (lambda: wg.fori_loop(0, 2, lambda i, x: [x], wg.ones(2)), TypeError, "shape"),
        (lambda: wg.fori_loop(0, 2, lambda i, x: x / 2, wg.arange(2)), TypeError, "astype"),
        (lambda: wg.while_loop(lambda x: x > 0, wg.negative, wg.ones(2)), TypeError, "any or all"),
        (lambda: wg.grad(lambda x: until_small(wg, x))(1.0), TypeError, "jvp or jacfwd"),
    ],
)
def test_misuse(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_reverse_mode_may_pass_by_a_while_loop():
    assert wg.grad(lambda x: x * wg.stop_gradient(until_small(wg, x)))(1.0) == 1 / 64


def test_integer_counters():
    assert wg.while_loop(lambda i: i < 3, lambda i: i + 1, 0) == 3
    x = wg.ones(1, "f4")
    found = wg.fori_loop(0, 4, lambda i, y: y + x * ((i % 2 == 0) * 0.5 + (1 << i)), x)
    assert_same(found, numpy.array([17], "f4"))
    assert wg.jit(lambda n: wg.fori_loop(n, 3, lambda i, s: s + i, 0))(wg.asarray(1)) == 3


def test_a_branch_that_does_not_run_raises_nothing():
    f = wg.jit(lambda p: wg.cond(p, lambda: wg.linalg.inv(wg.zeros((2, 2))), lambda: wg.eye(2)))
    assert f(wg.asarray(False)).trace() == 2


@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit, wg.checkpoint])
def test_checkpoint_keeps_aliasing(wrap):
    def step(u):
        u *= 2
        w = u + 1
        return u[1:], w, w[::-1]

    def f(x):
        y = x * 1
        tail, w, flipped = wg.checkpoint(step)(y)
        tail += x[0]
        w[0] = x[1] * 5
        return y.sum() + flipped[1]

    value, gradient = (wg.jit if wrap is wg.jit else lambda g: g)(wg.value_and_grad(wrap(f)))(
        wg.ones(2)
    )
    assert (value, gradient.tolist()) == (10, [3, 7])


def scanned(block, x, w):
    return wg.scan(lambda y, _: (block(y, w), None), x, length=16)[0]


def counted_loop(block, x, w):
    return wg.fori_loop(0, 16, lambda i, y: block(y, w), x)


def nested_scans(block, x, w):
    def inner(y, _):
        return wg.scan(lambda y, _: (block(y, w), None), y, length=4)[0], None

    return wg.scan(inner, x, length=4)[0]


def second_derivative(f):
    return wg.grad(lambda w: wg.grad(f)(w).sum())


# Each way of differentiating, and how many values it may keep for each step of a loop.
DERIVATIVES = {
    "grad": (wg.grad, 1),
    "jit": (lambda f: wg.jit(wg.grad(f)), 1),
    "vmap outside": (lambda f: lambda w: wg.vmap(wg.grad(f))(w[None])[0], 1),
    "vmap inside": (lambda f: wg.grad(lambda w: wg.vmap(f)(w[None]).sum()), 1),
    "forward over reverse": (lambda f: lambda w: wg.jvp(wg.grad(f), (w,), (w,))[1], 2),
    "reverse over reverse": (second_derivative, 4),
}


@pytest.mark.parametrize(
    "loop, name",
    [(counted_loop, "grad"), (nested_scans, "jit"), *((scanned, name) for name in DERIVATIVES)],
)
def test_checkpoint_inside_a_loop_keeps_only_the_carry(loop, name):
    def block(y, w):
        for _ in range(6):
            y = wg.tanh(y * w)
        return y

    def peak(block):
        with counted() as counts:
            gradient = derivative(lambda w: loop(block, x, w).sum())(w).item()
        return counts["extra_bytes"] / x.nbytes, gradient

    (derivative, per_step), x, w = DERIVATIVES[name], wg.ones(2**13, "f4"), wg.full(1, 1.5, "f4")
    (plain, want), (less, got) = peak(block), peak(wg.checkpoint(block))
    assert plain >= 16 * 6 * per_step and less <= (16 + 20) * per_step
    assert got == pytest.approx(want, 1e-5)


def test_checkpoint_inside_a_scan_repeats_random_numbers_and_writes_once():
    rng, calls = wg.random.device_rng(0), wg.zeros((), int)

    @wg.checkpoint
    def masked(x, _):
        calls[...] += 1
        return x * (rng.random(64) < 0.8), None

    y, pullback = wg.vjp(lambda x: wg.scan(masked, x, length=3)[0], wg.ones(64))
    assert (pullback(wg.ones(64))[0] == y).all() and 0 < y.sum() < 45 and calls == 3
