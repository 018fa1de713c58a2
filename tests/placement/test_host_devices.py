"""Small arrays belong to their devices as large ones do, wherever their elements are."""

import copy

import numpy
import pytest
from sides import STATES, device_side, in_state, placed  # noqa: F401
from support import assert_same, counted

import wgarray as wg
from wgarray import nn

HOST = numpy.float32([1, 2, 3, 4])

RESULTS = [
    "x", "x[1]", "x[1:]", "x[[0, 1]]", "x[x > 1]", "-x", "x + HOST", "HOST + x",
    "x[0] * 2", "x @ x",
    "x.sum()", "x.copy()", "x.astype('i4')", "x.view('i4')", "next(iter(x))", "x.flat[1]",
    "x.reshape(2, 2).T", "wg.sort(x)", "wg.where(HOST > 1, x, 0)", "wg.concatenate([HOST, x])",
    "wg.array([x, x])", "wg.array([x[0], 1])", "wg.array(x)", "wg.zeros_like(x)", "wg.fft.fft(x)",
    "wg.linalg.inv(wg.diag(x))", "wg.linalg.eigvals(wg.diag(x))", "wg.nonzero(x)[0]",
    "wg.linspace(x[0], 2, 3)", "wg.full(2, x[0])", "wg.interp(HOST, HOST, x)", "divmod(x, 2)[1]",
    "wg.add.reduce(x)", "copy.copy(x)", "copy.deepcopy(x)", "copy.deepcopy(x[0])",
    "wg.zeros(2, device=x.device)", "wg.arange(2, device=x.device)", "wg.eye(2, device=x.device)",
    "wg.asarray([1], device=x.device)", "wg.asarray(wg.ones(2), device=x.device)",
    "wg.ones_like(wg.ones(2), device=x.device)", "wg.ones(2).to_device(x.device)",
    "wg.ones(2)[0].to_device(x.device)", "wg.astype(wg.ones(2), 'f4', device=x.device)",
    "wg.zeros(2, like=x)", "wg.array([1], like=x)", "wg.special.softmax(x)",
    "wg.special.logsumexp(HOST, b=x)", "nn.functional.linear(HOST, x)", "wg.grad(wg.sum)(x)",
    "wg.jit(wg.add)(x, HOST)", "wg.random.default_rng(0).permutation(x)",
    "wg.random.default_rng(0).normal(x)", "wg.random.default_rng(0).choice(x)",
]  # fmt: skip

MIXTURES = [
    "x + y", "x[0] + y[0]", "x * y[0]", "x[0] * y", "x == y", "x @ y", "wg.dot(x, y)",
    "wg.maximum(x, y)", "wg.maximum(x, y[0])", "wg.where(x > 0, x, y)", "wg.concatenate([x, y])",
    "wg.array([x, y])", "wg.array([x[0], y[0]])", "wg.add(x, 1, out=y)", "x.__iadd__(y)",
    "x.__iadd__(y[0])", "x.__setitem__(0, y[0])", "x.__setitem__(..., y)", "x[y > 1]",
    "x[y.astype('i4') - 1]", "x.clip(y[0], 9)", "wg.copyto(x, y)", "x.fill(y[0])",
    "wg.outer(x, y)", "x.sum(where=y > 1)", "wg.add.at(x, [0], y[0])", "wg.jit(wg.add)(x, y)",
    "wg.grad(lambda x: x @ y)(x)", "nn.functional.mse_loss(x, y)",
]  # fmt: skip


def run(code, **arrays):
    return eval(code, {"wg": wg, "nn": nn, "copy": copy, "HOST": HOST, **arrays})


def on(device, state="host"):
    with wg.default_device(device):
        return in_state(HOST, state)


@pytest.mark.usefixtures("allow_fallback")
@pytest.mark.parametrize("state", ["host", "device"])
def test_a_result_is_on_the_device_of_its_operands(second, state):
    assert [code for code in RESULTS if run(code, x=on(second, state)).device is not second] == []


@pytest.mark.parametrize("states", [("host", "host"), ("both", "device"), ("device", "host")])
def test_mixing_devices_raises_and_writes_nothing(second, states):
    passed = []
    for code in MIXTURES:
        x, y = on(None, states[0]), on(second, states[1])
        try:
            run(code, x=x, y=y)
            passed.append(code)
        except ValueError as error:
            assert "different devices" in str(error), code
            assert_same([x, y], [HOST, HOST])
    assert passed == []


@pytest.mark.parametrize("state", STATES)
def test_asking_for_the_device_moves_nothing(second, state):
    x = on(second, state)
    with counted() as counts:
        assert x.device is x[1:].device is second
    assert counts["uploads"] == counts["downloads"] == counts["dispatches"] == 0


@pytest.mark.parametrize("state", STATES)
def test_a_move_is_a_copy(second, state):
    x = on(None, state)
    moved = x.to_device(second)
    x[0], moved[1] = 7, 8
    assert x.to_device(x.device) is x
    assert [device_side(y).tolist() for y in (x, moved)] == [[7, 2, 3, 4], [1, 8, 3, 4]]


def test_the_default_device_takes_new_arrays_but_not_results(second):
    x = on(None)
    with wg.default_device(second):
        new = [wg.ones(2), wg.array([1]), wg.arange(3), wg.add([1], 2), wg.random.rand(2)]
        results = [x + 1, wg.stack([HOST, x]), wg.zeros_like(x), x.sum()]
    assert {y.device for y in new} == {second} and {y.device for y in results} == {x.device}


def test_a_module_moves_with_what_the_host_wrote(second):
    model = nn.Linear(2, 1)
    model.weight, model.bias = wg.array(HOST[None, :2]), wg.zeros(1, "f4")
    weight, earlier = model.weight, model.weight[0]
    model.bias[0] = 5
    assert model.to(second).weight is weight and weight.device is second
    earlier[0], weight[0, 1] = 100, 3
    found = model(HOST[:2])
    assert (found.device, found.tolist()) == (second, [12])
    assert model.half().weight.dtype == "f2" and weight.tolist() == [[1, 3]]
