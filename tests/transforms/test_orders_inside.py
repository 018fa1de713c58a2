"""Transformed code sees its arguments in their own memory order, and so gives the plain values."""

import numpy
import pytest
from support import assert_same, counted, difference, sample

import wgarray as wg

HOST = sample((2, 3, 4), "float64")
VIEWS = {
    "transposed": lambda a: a.T,
    "rotated": lambda a: a.transpose(1, 2, 0),
    "with gaps": lambda a: a.transpose(2, 0, 1)[::-2],
}
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def telling(x):
    """Return an array in the order of `x`, whose values show that order."""
    return x * x.ravel("K")[1] + (x * 2).cumsum(1).ravel("K")[2]


def loss(x):
    return (telling(x).ravel("K") * numpy.arange(x.size)).sum()


def assert_same_order(got, want):
    assert_same(got, want, scaled_atol=1e-13)
    assert got.strides == want.strides


def slope(function, view, direction):
    return difference(lambda a: function(view(a)), HOST, direction)


@each_view
def test_jit(view):
    assert_same_order(wg.jit(telling)(view(wg.array(HOST))), telling(view(HOST)))
    assert_same_order(wg.jit(telling)(view(HOST)), telling(view(HOST)))


@each_view
def test_jit_returns_views_of_its_arguments_and_writes_to_them(view):
    def row(x):
        x[0] += 1
        return x[1]

    ours, theirs = wg.array(HOST), HOST.copy()
    wg.jit(row)(view(ours))[...] = 7
    row(view(theirs))[...] = 7
    assert_same(ours, theirs)


@each_view
def test_derivatives(view):
    x, direction = view(wg.array(HOST)), sample(HOST.shape, "float64", 1)
    value, gradient = wg.value_and_grad(loss)(x)
    assert float(value) == pytest.approx(loss(view(HOST)))
    assert float((gradient * view(direction)).sum()) == pytest.approx(slope(loss, view, direction))
    assert gradient.strides == view(HOST).copy("K").strides

    y, tangent = wg.jvp(telling, (x,), (view(direction).copy(),))
    assert_same_order(y, telling(view(HOST)))
    assert_same(tangent, slope(telling, view, direction), scaled_atol=1e-8)
    weights = sample(y.shape, "float64", 2)
    (pulled,) = wg.vjp(telling, x)[1](weights)
    assert float((pulled * view(direction)).sum()) == pytest.approx(
        float((tangent * weights).sum())
    )


@pytest.mark.parametrize("jacobian", [wg.jacfwd, wg.jacrev])
def test_jacobians(jacobian):
    view, direction = VIEWS["rotated"], sample(HOST.shape, "float64", 1)
    found = numpy.asarray(jacobian(lambda x: telling(x).T)(view(wg.array(HOST))))
    want = slope(lambda x: telling(x).T, view, direction)
    numpy.testing.assert_allclose(numpy.tensordot(found, view(direction), 3), want, 0, 1e-7)


def test_errors_name_the_shapes_that_the_user_sees():
    x = wg.array(HOST).transpose(1, 2, 0)
    with pytest.raises(TypeError, match=r"not shape \(3, 4, 2\)"):
        wg.grad(lambda x: x)(x)
    with pytest.raises(TypeError, match=r"must have shape \(3, 4, 2\)"):
        wg.jvp(lambda x: x, (x,), (HOST,))


@each_view
def test_custom_rules_and_other_wrappers(view):
    backwards, forwards = wg.custom_vjp(telling), wg.custom_jvp(telling)
    backwards.defvjp(lambda x: wg.vjp(telling, x), lambda pullback, g: pullback(g))
    forwards.defjvp(lambda primals, tangents: wg.jvp(telling, primals, tangents))
    x = view(wg.array(HOST))
    want = numpy.asarray(wg.grad(lambda x: loss(telling(x)))(x))
    for function in backwards, forwards, wg.checkpoint(telling):
        assert_same_order(function(x), telling(view(HOST)))
        gradient = wg.grad(lambda x, f=function: loss(f(x)))
        assert_same(gradient(x), want, scaled_atol=1e-13)
    stopped = wg.jit(lambda x: telling(wg.stop_gradient(x)))
    assert_same_order(stopped(x), telling(view(HOST)))


@each_view
def test_vmap_and_scan_see_each_row_in_its_order(view):
    rows = view(wg.array(HOST))
    want = numpy.stack([telling(row) for row in view(HOST)])
    assert_same_order(wg.vmap(telling)(rows), want)
    assert_same_order(wg.scan(lambda _, row: (None, telling(row)), None, rows)[1], want)
    assert_same(wg.vmap(telling, out_axes=1)(rows), want.swapaxes(0, 1), scaled_atol=1e-13)


def test_vmap_writes_to_transposed_rows():
    def change(row):
        row[0] = row[1]

    ours, theirs = wg.array(HOST), HOST.copy()
    wg.vmap(change)(ours.T)
    theirs.T[:, 0] = theirs.T[:, 1]
    assert_same(ours, theirs)


@each_view
def test_a_carry_keeps_its_order(view):
    x, want = view(wg.array(HOST)), telling(telling(view(HOST)))
    assert_same_order(wg.fori_loop(0, 2, lambda _, x: telling(x), x), want)
    last = wg.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, telling(c[1])), (0, x))
    assert_same_order(last[1], want)


def test_a_gradient_transposes_nothing():
    plain = wg.array(HOST)

    def dispatches(x):
        with counted() as counts:
            held = wg.grad(lambda x: (x * x).sum())(x)
        del held
        return counts["dispatches"]

    assert dispatches(plain.T) == dispatches(plain)
