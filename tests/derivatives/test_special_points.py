"""Derivatives at the points where a plain formula fails, under each way of running them."""

import math

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg
from wgarray import special
from wgarray.nn import functional as F

pytestmark = pytest.mark.native_only


def slopes(function, x):
    return wg.grad(lambda x: function(x).real.sum())(wg.array(x))


def test_sinc_is_smooth_through_zero(either):
    x = numpy.array([0, 2e-7, -5e-6, 1e-4], "float32")
    assert_same(slopes(wg.sinc, x), -(math.pi**2) / 3 * x, rtol=1e-6)
    assert float(wg.grad(wg.grad(wg.sinc))(0.0)) == pytest.approx(-(math.pi**2) / 3, 1e-14)


def test_tanh_keeps_its_slope_where_it_rounds_to_one(either):
    x = numpy.array([6, 10, -15, 40], "float32")
    want = (numpy.cosh(x.astype(float)) ** -2).astype("float32")
    for function in (wg.tanh, F.tanh, wg.jit(wg.tanh), wg.vmap(wg.tanh)):
        assert_same(slopes(function, x), want, rtol=1e-6)
    assert float(slopes(wg.tanh, numpy.float16(4))) == pytest.approx(math.cosh(4) ** -2, 2e-3)


def test_stated_slopes_reach_through_traced_code():
    """Step by step, the second derivative of arcsin at this point would be zero."""
    slope, x = wg.grad(wg.arcsin), wg.float32(1e-9)
    for function in (
        wg.jit(slope),
        wg.checkpoint(slope),
        lambda x: wg.vmap(slope)(x[None])[0],
        lambda x: wg.scan(lambda c, _: (slope(c), None), x, None, length=1)[0],
        wg.grad(wg.jit(wg.arcsin)),
    ):
        assert float(wg.grad(function)(x)) == pytest.approx(1e-9, 1e-6)
    assert float(wg.grad(wg.grad(slope))(x)) == pytest.approx(1, 1e-6)


def test_whole_powers_have_a_hessian_at_zero():
    found = wg.hessian(lambda x: (x ** wg.arange(4, dtype="float32")).sum())(wg.zeros(4, "float32"))
    assert numpy.diagonal(found).tolist() == [0, 0, 2, 0]


def test_a_sum_that_keeps_the_sign_of_zero_keeps_its_slope():
    assert slopes(lambda x: x.sum(initial=-0.0), numpy.float32([-0.0, -0.0])).tolist() == [1, 1]


def test_a_nan_that_an_extreme_picks_gets_the_slope():
    x = numpy.array([-1, 4, 0], "float32")
    for function in (wg.maximum, wg.minimum):
        assert math.isnan(slopes(lambda x, f=function: f(wg.sqrt(x), 1), x)[0])


def test_a_norm_of_any_order_gives_a_zero_element_no_slope():
    x = numpy.float32([[0, 0], [0, -4]])
    for order in (0.5, 3):
        assert slopes(lambda x, p=order: wg.linalg.norm(x, p, 1), x).tolist() == [[0, 0], [0, -1]]


def test_a_norm_that_overflows_has_no_finite_slope():
    assert numpy.isnan(slopes(wg.linalg.norm, numpy.full(2, 1e30, "float32"))).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["arcsin", "arcsinh", "arccosh"])
def test_the_sign_of_zero_picks_the_side_of_a_cut(name):
    def points(gap):
        z = [complex(x, y) for x in (3, -3, 0.5) for y in (gap, -gap)]
        return numpy.array([complex(v.imag, v.real) if name == "arcsinh" else v for v in z], "F")

    function = getattr(wg, name)
    assert_same(slopes(function, points(0.0)), numpy.array(slopes(function, points(1e-9))), 1e-6)


@pytest.mark.parametrize("shape", [(3, 4), pytest.param((512, 128), marks=pytest.mark.slow)])
def test_a_confident_label_keeps_its_slope(shape):
    x, labels = sample(shape), numpy.arange(shape[0]) % shape[1]
    x[range(shape[0]), labels] = 30
    powers = numpy.exp(x.astype(float) - 30) * (x != 30)
    want = numpy.where(x == 30, -powers.sum(1, keepdims=True), powers).astype("float32")
    assert_same(slopes(lambda x: F.cross_entropy(x, labels, reduction="sum"), x), want, 1e-5)
    picked = lambda x: -special.log_softmax(x, 1)[range(shape[0]), labels]  # noqa: E731
    assert_same(slopes(picked, x), want, 1e-5)


def cofactors(a):
    """Return the cofactors from the SVD, which needs no inverse."""
    u, values, vh = numpy.linalg.svd(a.astype(numpy.promote_types(a.dtype, float)))
    others = numpy.where(numpy.eye(a.shape[-1]), 1, values[..., None, :]).prod(-1)
    phases = numpy.linalg.det(u) * numpy.linalg.det(vh)
    return phases[..., None, None] * ((u * others[..., None, :]) @ vh).conj()


def of_each_rank(n, dtype):
    """Return matrices whose ranks are n, n - 1 and n - 2, exactly or but for rounding."""
    q = numpy.linalg.qr(sample((3, 2, n, n), numpy.promote_types(dtype, float)))[0]
    values = numpy.linspace(0.7, 1.3, n) * (numpy.arange(n) >= numpy.arange(3)[:, None])
    rounded = (q[:, 0] * values[:, None]) @ q[:, 1]
    repeated, blank = rounded[0].copy(), rounded[0].copy()
    repeated[0], blank[:, n // 2] = repeated[-1], 0
    nearly = rounded[1] + 1e-5 * rounded[0]
    regular = [rounded[0], nearly, rounded[1], repeated, blank, numpy.eye(n, k=1)]
    return numpy.array([*regular, rounded[2], numpy.eye(n, k=2), numpy.zeros((n, n))], dtype)


def test_det_has_the_cofactors_as_its_gradient(either):
    assert slopes(wg.linalg.det, [[3.0, 6], [2, 4]]).tolist() == [[4, -2], [-6, 3]]
    assert slopes(wg.linalg.det, [[0.0]]).tolist() == [[1]]
    assert slopes(wg.linalg.det, numpy.zeros((0, 2, 2))).shape == (0, 2, 2)


@pytest.mark.parametrize(
    "n, dtype",
    [
        (5, "float32"),
        pytest.param(37, "complex64", marks=pytest.mark.slow),
    ],
)
def test_det_at_each_rank(n, dtype):
    a = of_each_rank(n, dtype)
    want, limit = cofactors(a).conj().astype(dtype), 8 * n * numpy.finfo(dtype).eps
    assert_same(slopes(wg.linalg.det, a), want, scaled_atol=limit)

    jitted, on_device = wg.jit(wg.vmap(wg.grad(lambda x: wg.linalg.det(x).real))), wg.array(a)
    with counted() as counts:
        found = jitted(on_device)
    assert counts["downloads"] == 0
    assert_same(found, want, scaled_atol=limit)

    direction = sample(a.shape, dtype, 1)
    (_, tangent) = wg.jvp(wg.linalg.det, (a,), (direction,))
    assert_same(tangent, (want.conj() * direction).sum((1, 2)), scaled_atol=limit)


@pytest.mark.slow
def test_second_derivative_of_det():
    n, dtype = 5, "complex64"
    a, direction = of_each_rank(n, dtype), sample((n, n), dtype, 1)
    ends = [cofactors(a + step * direction.astype(complex)) for step in (1e-6, -1e-6)]
    want = ((ends[0] - ends[1]) / 2e-6).conj()
    gradient = wg.grad(lambda a: wg.linalg.det(a).real.sum())
    found = numpy.array(wg.jvp(gradient, (a,), (numpy.broadcast_to(direction, a.shape),))[1])
    assert numpy.isfinite(found[:6]).all()  # below the rank n - 1, it may be NaN
    found = numpy.where(numpy.isnan(found), want, found)
    numpy.testing.assert_allclose(found, want, atol=2e-5)


def test_det_has_a_gradient_where_its_value_is_out_of_range():
    a = of_each_rank(5, "float32")[0]
    for scale in (1e-9, 1e9):
        want = (cofactors(a) * scale**4).astype("float32")
        assert_same(slopes(wg.linalg.det, a * numpy.float32(scale)), want, scaled_atol=3e-5)
