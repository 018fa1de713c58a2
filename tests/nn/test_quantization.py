"""Quantized weights, and the products with them."""

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg
from wgarray import nn
from wgarray.nn.functional import quantized_linear


def restored(weight):
    values, scales, size = weight
    return numpy.asarray(values) * numpy.asarray(scales).repeat(size, -1)[..., : values.shape[-1]]


@pytest.mark.parametrize("shape, size", [((5, 128), 64), ((2, 3, 70), 32), ((7,), 64), ((0, 9), 4)])
def test_round_trip_is_within_half_a_step(shape, size):
    x = sample(shape)
    weight = nn.quantize(x, size)
    assert weight.values.dtype == "int8" and weight.scales.shape[-1] == -(-shape[-1] // size)
    assert_same(nn.dequantize(weight), restored(weight))
    step = restored(weight._replace(values=numpy.ones(shape, "i1")))
    assert (abs(restored(weight) - x) <= 0.5001 * step).all()
    assert (abs(weight.values[..., :size]).max(-1) == 127).all()


def test_special_blocks():
    x = numpy.array([0, 0, 1, numpy.nan, numpy.inf, 1, -254, 4], "f4")
    want = numpy.array([0, 0, *[numpy.nan] * 4, -254, 4], "f4")
    assert_same(nn.dequantize(nn.quantize(x, 2)), want)


@pytest.mark.parametrize(
    "rows, k, size",
    [(1, 4112, 64), (3, 48, 16), (3, 12, 8), (1, 70, 32), (5, 64, 6), (40, 600, 64)],
)
def test_product_with_every_byte(rows, k, size):
    weight = nn.Quantized(sample((13, k), "int8"), sample((13, -(-k // size))), size)
    x, bias = sample((rows, k), seed=1), sample(13, seed=2)
    assert_same(quantized_linear(x, weight, bias), x @ restored(weight).T + bias, scaled_atol=1e-6)


@pytest.mark.parametrize("rows", [1, 40])
def test_product_makes_no_float_copy(rows):
    weight, x = nn.quantize(sample((512, 256))), wg.array(sample((rows, 256)))
    with counted() as counts:
        y = quantized_linear(x, weight)
    assert counts["dispatches"] == 1 and counts["extra_bytes"] <= y.nbytes


def test_transforms():
    weight, x, v = nn.quantize(sample((6, 16)), 8), sample((3, 2, 16)), sample((3, 2, 16), seed=1)
    matrix = restored(weight)

    def f(x):
        return quantized_linear(x, weight)

    assert_same(wg.jit(wg.vmap(f))(x), x @ matrix.T, scaled_atol=1e-6)
    assert_same(wg.jvp(f, (x,), (v,))[1], v @ matrix.T, scaled_atol=1e-6)
    assert_same(
        wg.grad(lambda x: (f(x) ** 2).sum())(x), 2 * x @ matrix.T @ matrix, scaled_atol=1e-6
    )
    assert_same(f(x.astype("f2")), (x.astype("f2") @ matrix.T).astype("f2"), scaled_atol=1e-3)

    def with_scales(scales):
        return quantized_linear(x[0], weight._replace(scales=scales))

    products = numpy.asarray(weight.values) * x[0].sum(0)
    by_scales = wg.grad(lambda scales: with_scales(scales).sum())(weight.scales)
    assert_same(by_scales, products.reshape(6, 2, 8).sum(-1), scaled_atol=1e-6)
    both = wg.vmap(with_scales)(wg.stack([weight.scales, -weight.scales]))
    assert_same(both, numpy.stack([x[0] @ matrix.T, -x[0] @ matrix.T]), scaled_atol=1e-6)


def test_quantized_model_is_close_and_loads():
    def network():
        return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 32), nn.Linear(32, 5))

    nn.manual_seed(0)
    model, x = network(), sample((4, 64))
    compiled = wg.jit(lambda x: model(x))
    before = numpy.asarray(compiled(x))
    assert nn.quantize_model(model, where=lambda name, _: name != "3") is model
    assert [type(m).__name__[0] for m in model] == ["Q", "R", "Q", "L"]
    after = numpy.asarray(compiled(x))
    assert 0 < abs(after - before).max() < 0.02 * abs(before).max()
    assert_same(
        nn.functional.linear(x, model[0].weight, model[0].bias),
        model[0](x).__array__(),
        scaled_atol=1e-6,
    )
    fresh = nn.Sequential(
        nn.QuantizedLinear(64, 32), nn.ReLU(), nn.QuantizedLinear(32, 32), network()[3]
    )
    fresh.load_state_dict(model.state_dict())
    assert_same(fresh(x), after)


def test_errors():
    weight = nn.quantize(sample((4, 8)))
    with pytest.raises(ValueError, match="does not fit"):
        quantized_linear(sample((2, 7)), weight)
    with pytest.raises(ValueError, match="do not fit"):
        nn.dequantize(weight._replace(block_size=4))
    with pytest.raises(ValueError, match="no blocks"):
        nn.quantize(sample(4), 0)
    with pytest.raises(TypeError, match="floating-point"):
        nn.quantize([1, 2])


def test_scales_of_small_weights_survive_half_precision():
    model, x = nn.Linear(64, 8, bias=False), sample((2, 64), "f2") * 1000
    model.weight *= 1e-4
    want = numpy.asarray(model(x)).astype("f2")
    assert_same(nn.quantize_model(model).half()(x), want, scaled_atol=0.02)
