"""Networks, optimizers and derivative rules keep to the device, however small their arrays are."""

import numpy
import pytest
from placements import placement
from sides import placed  # noqa: F401
from support import counted, sample

import wgarray as wg
from wgarray import nn
from wgarray.nn import functional

EXTREMES = numpy.float32([[-numpy.inf, -numpy.inf], [numpy.inf, 1], [3e38, -3e38]])


def stepped(x):
    weight = wg.array(EXTREMES)
    nn.optim.Adam([weight]).step([x])
    return weight


CALLS = {
    "softmax": functional.softmax,
    "log_softmax": functional.log_softmax,
    "leaky_relu": lambda x: functional.leaky_relu(x, 2),
    "linear": lambda x: functional.linear(x, x),
    "layer_norm": lambda x: functional.layer_norm(x, 2),
    "cross_entropy": lambda x: functional.cross_entropy(x, wg.array([-100] * 3)),
    "mse_loss": lambda x: functional.mse_loss(x, x),
    "kl_div": lambda x: functional.kl_div(x, wg.zeros_like(x)),
    "a layer": lambda x: nn.BatchNorm1d(2)(x),
    "clipping": lambda x: nn.optim.clip_grad_norm([x], 1.0)[0][0],
    "scaling": lambda x: nn.amp.GradScaler().scale(x),
    "unscaling": lambda x: nn.amp.GradScaler(init_scale=0.5).unscale(x),
    "a step": stepped,
}


@pytest.mark.parametrize("name", CALLS)
def test_no_step_gives_a_warning(name):
    with placement("device"):
        want = numpy.asarray(CALLS[name](wg.array(EXTREMES)))
    numpy.testing.assert_array_equal(CALLS[name](wg.array(EXTREMES)), want)


def train(width, wrap):
    """Train for 60 steps. Return the weights' bytes, and the counts of all but the first epoch."""
    nn.manual_seed(0)
    layers = nn.Linear(4, width), nn.BatchNorm1d(width), nn.Dropout(0.1), nn.Linear(width, 3)
    model = nn.Sequential(*layers)
    optimizer, scaler = nn.optim.AdamW(model.parameters()), nn.amp.GradScaler()
    schedule = nn.optim.lr_scheduler.CosineAnnealingLR(optimizer, 60)
    data = nn.batches(sample((20, 4)), numpy.arange(20) % 3, batch_size=4)

    @wrap
    def step(x, y):
        grads = wg.grad(lambda m: scaler.scale(functional.cross_entropy(m(x), y)))(model)
        scaler.step(optimizer, nn.optim.clip_grad_norm(scaler.unscale(grads), 1.0)[0])
        scaler.update()
        schedule.step()

    for epochs in (1, 11):
        with counted() as counts:
            for x, y in (batch for _ in range(epochs) for batch in data):
                step(x, y)
    return [x.tobytes() for x in model.state_dict().values()], counts


@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("width", [5, pytest.param(9000, marks=pytest.mark.slow)])
def test_training_reads_nothing_back_and_has_the_device_s_bits(width, wrap):
    with placement("device"):
        want, usual = train(width, wrap)
    weights, counts = train(width, wrap)
    assert counts["downloads"] == 0 and counts["uploads"] <= usual["uploads"]
    assert weights == want


def long_chain(x):
    for _ in range(120):
        x = wg.sin(x)
    return x


with_vjp, with_jvp = wg.custom_vjp(long_chain), wg.custom_jvp(long_chain)
with_vjp.defvjp(lambda x: (long_chain(x), None), lambda _, g: (long_chain(g),))
with_jvp.defjvp(lambda primals, tangents: (long_chain(*primals), tangents[0]))


@pytest.mark.parametrize(
    "derivative",
    [lambda x: wg.grad(lambda x: with_vjp(x).sum())(x), lambda x: wg.jvp(with_jvp, (x,), (x,))],
    ids=["custom_vjp", "custom_jvp"],
)
def test_a_derivative_s_rule_runs_on_the_device(derivative):
    x = wg.ones(3, "f4")
    with counted() as counts:
        derivative(x)
    assert counts["downloads"] == counts["host_operations"] == 0
