"""Training in mixed precision."""

import numpy
import pytest
from support import assert_same, counted
from training import X, moved, square_network, values

import wgarray as wg
from wgarray import nn
from wgarray.nn.amp import GradScaler
from wgarray.nn.optim import SGD, Adam, AdamW, clip_grad_norm, clip_grad_value


@pytest.mark.thorough
def test_a_float16_model_trains_without_reading_back():
    model, x, y = square_network().half(), wg.array(X, "f2"), wg.array(X.argmax(1), "i4")
    optimizer, scaler = AdamW(model, 0.05), GradScaler()

    @wg.jit
    def step():
        grads = wg.grad(lambda m: scaler.scale(nn.losses.cross_entropy(m(x), y)))(model)
        scaler.step(optimizer, clip_grad_norm(scaler.unscale(grads), 1.0)[0])
        scaler.update()

    with counted() as counts:
        for _ in range(60):
            step()
    assert counts["downloads"] == 0 and 1024 <= scaler.get_scale() <= 65536
    assert model[0].weight.dtype == "f2" and (model(x).argmax(1) == y).all()


def test_a_float16_loss_is_scaled_in_float32():
    assert_same(GradScaler().scale(wg.float16(3)), numpy.float32(3 * 65536))


def test_small_steps_add_up_and_an_outside_write_is_followed():
    x = wg.ones(2, "f2")
    optimizer = SGD([x], 2**-14)
    step = wg.jit(lambda: optimizer.step([wg.ones(2, "f2")]))
    for number in range(16):
        if number == 8:
            x[1] = 0.125
        step()
    assert x.tolist() == [1 - 2**-10, 0.125 - 2**-11]


@pytest.mark.parametrize("bad", [numpy.inf, numpy.nan])
@pytest.mark.parametrize("clips", [False, True])
def test_a_step_with_a_bad_gradient_changes_nothing(bad, clips):
    params = [wg.ones(3, "f2"), wg.ones(5, "f4")]
    optimizer, scaler = AdamW([{"params": x} for x in params], 0.1), GradScaler(init_scale=8)

    def step(value):
        grads = [wg.ones(3, "f2"), wg.array([1, 1, value, 1, 1], "f4")]
        scaler.step(optimizer, clip_grad_value(scaler.unscale(grads), 1) if clips else grads)
        scaler.update()
        return params, optimizer.state_dict()["state"]

    before = values(step(1))
    assert not any(moved(step(bad), before)) and scaler.get_scale() == 4
    assert all(moved(step(1), before))


def test_unscaling_in_the_step_takes_no_kernel_or_memory_of_its_own():
    params = [wg.ones(size, "f2") for size in (5000, 7000, 9000)]
    grads, scaler = [x * 2 for x in params], GradScaler()
    optimizer = Adam(params, weight_decay=0.1, amsgrad=True)
    with counted() as check:
        finite = [wg.isfinite(x).all() for x in grads]
    with counted() as counts:
        scaler.step(optimizer, grads)
    assert all(finite) and counts["extra_bytes"] < 8000
    assert counts["dispatches"] <= check["dispatches"] + len(params) + 5


def test_each_call_may_be_compiled_on_its_own():
    x = wg.zeros(1, "f4")
    optimizer, scaler = SGD([x], 1), GradScaler(init_scale=8)
    unscale, update = wg.jit(scaler.unscale), wg.jit(scaler.update)
    step = wg.jit(lambda grads: scaler.step(optimizer, grads))
    for number in range(1, 6):
        grads = [wg.full(1, 8, "f4")]
        step(unscale(grads) if number % 2 else grads)
        update()
        assert x.item() == -number


def test_two_optimizers_share_a_scaler():
    a, b = wg.zeros(1, "f4"), wg.zeros(1, "f4")
    first, second, scaler = SGD([a], 1), SGD([b], 1), GradScaler(init_scale=8)
    grads = clip_grad_value(scaler.unscale([a + 8, b + 80]), 2)
    scaler.step(first, grads[:1])
    scaler.step(second, grads[1:])
    scaler.update()
    scaler.step(first, [wg.full(1, numpy.inf, "f4")])
    scaler.step(second, [wg.full(1, 8, "f4")])
    scaler.update()
    assert (a.item(), b.item(), scaler.get_scale()) == (-1, -3, 4)


def test_misuse_raises():
    x, scaled = wg.zeros(1, "f4"), [wg.full(1, 8, "f4")]
    optimizer, other, scaler = SGD([x], 1), SGD([x], 1), GradScaler(init_scale=8)
    clipped, _ = clip_grad_norm(scaler.unscale(scaled), 5)
    with pytest.raises(RuntimeError, match="unscaled already"):
        scaler.unscale(clipped)
    with pytest.raises(RuntimeError, match="did not come from it"):
        scaler.step(optimizer, scaled)
    scaler.step(optimizer, clipped)
    with pytest.raises(RuntimeError, match="did not come from it"):
        scaler.step(other, [scaled[0] * 1])
    with pytest.raises(RuntimeError, match="call update"):
        scaler.step(optimizer, clipped)
    scaler.update()
    with pytest.raises(RuntimeError, match="before the last update"):
        scaler.step(optimizer, clipped)
    assert x.item() == -1


@pytest.mark.parametrize("scale, value", [(2.0**127, 1), (2.0**-126, numpy.nan)])
def test_the_scale_stays_finite_and_above_zero(scale, value):
    scaler = GradScaler("cuda", growth_interval=1)
    scaler.update(scale)
    scaler.unscale([wg.full(1, value, "f4")])
    scaler.update()
    assert scaler.get_scale() == scale


def test_a_disabled_scaler_only_steps():
    x, scaler = wg.ones(1, "f4"), GradScaler(enabled=False)
    scaler.step(SGD([x], 0.25), scaler.unscale([scaler.scale(x * 2)]))
    scaler.update()
    assert (x.item(), scaler.get_scale(), scaler.is_enabled()) == (0.5, 1, False)
