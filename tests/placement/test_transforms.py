"""Transforms, networks and custom kernels, given arrays that are on the host."""

import numpy
import pytest
from placements import placement
from sides import STATES, assert_both_sides, in_state, large_size, placed  # noqa: F401
from support import assert_same, counted

import wgarray as wg
from wgarray import special

HOST = numpy.float32([1, 2, 3, 4])


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("is_large", [False, True])
def test_jit_and_the_host_take_turns_to_write_a_closure(state, is_large):
    want = numpy.arange(large_size() if is_large else 4, dtype="f4")
    x, total = in_state(want, state), wg.zeros(2, "f4")
    view, traces = x[:2], []

    @wg.jit
    def step():
        traces.append(None)
        total[...] += view
        x[1:] += 1

    want_total = numpy.zeros(2, "f4")
    for number in range(4):
        view[0] = want[0] = number
        step()
        want_total += want[:2]
        want[1:] += 1
        assert_same([view, total], [want[:2], want_total])
    assert len(traces) == 1
    assert_both_sides(x, want)


@pytest.mark.parametrize("state", STATES)
def test_jit_writes_to_views_and_returns_views(state):
    def step(a, b):
        a += 1
        b *= a
        return a[::-1]

    x, want, compiled = in_state(HOST, state), HOST.copy(), wg.jit(step)
    for _ in range(3):
        compiled(x[:2], x[1:3])[0] = 2
        step(want[:2], want[1:3])[0] = 2
        x[0] = want[0] = 1
    assert_both_sides(x, want)


def test_a_host_scalar_that_jit_closes_over_or_takes():
    x = wg.array(HOST)
    scale = x[1] * 2
    compiled = wg.jit(lambda y: y * scale + x[0])
    assert compiled(x[2]) == 13
    x[0] = 5
    assert (compiled(x[3]), scale + 1) == (21, 5)


def energy(x, weights):
    y = wg.zeros(4, "f4")
    y[1:] = wg.sin(x[1:] * weights[0])
    y[0] = x[0] * weights.sum()
    y += wg.exp(x) / weights
    return (y * y).sum()


def transforms(f):
    return {
        "grad": wg.grad(f),
        "jvp": lambda x: wg.jvp(f, (x,), (x,))[1],
        "hessian": wg.hessian(f),
        "vmap": lambda x: wg.vmap(f)(x[None]),
        "jit": wg.jit(f),
        "scan": lambda x: wg.scan(lambda c, y: (c * 0.5, f(c) * y), x, x)[1],
        "cond": lambda x: wg.vmap(lambda y: wg.cond(y[0] > 0, f, wg.sum, y))(x[None]),
        "checkpoint": wg.grad(wg.checkpoint(f)),
    }


@pytest.mark.parametrize("name", transforms(energy))
def test_a_transform_gives_the_bits_that_the_device_would(name):
    def run():
        x, weights = wg.array(HOST), wg.array(HOST)
        function, found = transforms(lambda x: energy(x, weights))[name], []
        for _ in range(2):
            found.append(numpy.asarray(function(x)))
            x[1] = weights[1] = 0.5
        return found

    with placement("device"):
        want = run()
    numpy.testing.assert_array_equal(run(), want)


def test_a_pullback_keeps_the_values_that_the_host_later_writes():
    x, weights = wg.array(HOST), wg.array(HOST)
    _, pullback = wg.vjp(lambda x: x * x * weights, x)
    x[0] = weights[1] = 0
    assert_same(pullback(wg.ones(4, "f4"))[0], 2 * HOST * HOST)


def test_reading_a_followed_value_does_not_lose_its_derivative():
    def f(x):
        for _ in range(60):
            x = x * 1 if x[0] > 0 and wg.stop_gradient(x).tolist() else x * 0
        return x.sum()

    assert wg.grad(f)(wg.array(HOST)).tolist() == [1] * 4


@pytest.mark.parametrize("state", ["host", "both", "device"])
@pytest.mark.parametrize("read", [float, bool, int, wg.ndarray.tolist, numpy.asarray])
def test_a_closure_cannot_be_read_inside_jit(state, read):
    x = in_state(HOST, state)
    for closed_over in (x[0, ...], x[0]):
        if wg.is_wgarray(closed_over) or read is not wg.ndarray.tolist:
            with pytest.raises(wg.TracingError):
                wg.jit(lambda y=closed_over: read(y))()


@pytest.mark.parametrize("state", ["host", "both"])
def test_a_failed_trace_leaves_a_host_array_as_it_was(state):
    x = in_state(HOST, state)

    def fails(y):
        x[0] = y[0] + 7
        raise KeyError

    for call in (wg.jit(fails), lambda y: wg.scan(lambda c, _: fails(c), y, y)):
        with pytest.raises(KeyError):
            call(wg.array(HOST))
        assert_same(x, HOST)
    assert_both_sides(x, HOST)


DOUBLE = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3<u32>) { y[id.x] = 2.0 * x[id.x]; }
"""


def test_custom_kernels_see_what_the_host_wrote():
    x, shader, expression = wg.array(HOST), wg.kernel(DOUBLE), wg.elementwise("x * y", "x, y")
    for number in range(3):
        x[0] = number
        want = numpy.float32([number, 2, 3, 4]) * 2
        assert_same(shader(x, outputs=[(4, "f4")], workgroups=1)[0], want)
        assert_same(expression(x, x[1]), want)


EXTREMES = numpy.float32([[-numpy.inf, -numpy.inf], [numpy.inf, 1], [3e38, -3e38]])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: special.softmax(x, 1),
        lambda x: special.log_softmax(x, 1),
        lambda x: special.logsumexp(x, 1),
        lambda x: special.logsumexp(x, 1, b=wg.array([0, -1], "f4")),
        lambda x: special.logsumexp(x[:0]),
    ],
)
def test_the_steps_of_a_special_function_give_no_warning(call):
    with placement("device"):
        want = numpy.asarray(call(wg.array(EXTREMES)))
    numpy.testing.assert_array_equal(call(wg.array(EXTREMES)), want)


def test_special_functions_that_numpy_can_compose_stay_on_the_host():
    with counted() as counts:
        x = wg.array(HOST)
        found = special.softmax(x).sum(), special.logsumexp(special.log_softmax(x))
    assert [float(y) for y in found] == pytest.approx([1, 0], abs=1e-6)
    assert counts["dispatches"] == counts["uploads"] == 0
