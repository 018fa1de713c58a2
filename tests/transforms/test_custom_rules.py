"""`custom_vjp` and `custom_jvp`. The rules here are wrong on purpose, to be told from the truth."""

import functools

import numpy
import pytest
import scipy.special
from support import assert_same

import wgarray as wg


@wg.custom_vjp
def backward(x, y=1.0):
    return x * x * y


backward.defvjp(lambda x, y: (backward(x, y), (x, y)), lambda saved, g: (30 * saved[0] * g, 7 * g))


@wg.custom_jvp
def forward(x, y=1.0):
    return x * x * y


forward.defjvps(lambda t, _, x, y: 30 * x * t, lambda t, *_: 7 * t)


@pytest.mark.parametrize("f", [backward, forward])
def test_the_rule_holds_under_every_transform(f):
    x = wg.array([1.0, 2.0])

    def looped(x):
        return wg.scan(lambda c, y: (c + f(y), None), 0.0, x)[0]

    def in_batch(x, y):
        return wg.vmap(f, (0, None))(x, y).sum()

    assert f(3.0, y=2.0) == 18 and wg.value_and_grad(f)(3.0) == (9, 90)
    assert wg.jvp(f, (3.0, 1.0), (1.0, 2.0)) == (9, 104)
    assert wg.grad(wg.grad(f))(3.0) == wg.hessian(f)(3.0) == 30
    for gradient in (
        wg.vmap(wg.grad(f)),
        wg.jit(wg.grad(lambda x: f(x).sum())),
        wg.grad(lambda x: wg.checkpoint(f)(x).sum()),
        wg.jit(wg.grad(looped)),
        lambda x: wg.jacfwd(wg.vmap(f))(x).diagonal(),
    ):
        assert gradient(x).tolist() == [30, 60]
    by_x, by_y = wg.grad(in_batch, (0, 1))(x, 1.0)
    assert (by_x.tolist(), by_y) == ([30, 60], 14)


def test_a_rule_may_leave_the_device():
    @wg.custom_vjp
    def bessel(x):
        return wg.asarray(scipy.special.j0(numpy.asarray(x)))

    bessel.defvjp(lambda x: (bessel(x), x), lambda x, g: (-g * scipy.special.j1(numpy.asarray(x)),))
    x = numpy.array([0.5, 2.0])
    assert_same(wg.grad(lambda x: bessel(x * 1).sum())(x), -scipy.special.j1(x))


def test_trees_none_and_arguments_without_derivatives():
    @functools.partial(wg.custom_vjp, nondiff_argnums=(0,))
    def f(scale, p, q):
        return {"y": scale(p["a"]) * q, "n": q.argmax()}

    f.defvjp(
        lambda *args: (f(*args), None), lambda scale, _, g: ({"a": scale(g["y"]), "b": None}, None)
    )
    x = wg.ones(2)
    p, q = wg.grad(lambda p, q: f(wg.negative, p, q)["y"].sum(), (0, 1))({"a": x, "b": x}, x)
    assert [y.tolist() for y in (p["a"], p["b"], q)] == [[-1, -1], [0, 0], [0, 0]]


def test_residuals_keep_their_values():
    def f(x):
        y = x * 1
        z = backward(y)
        y[...] = 0
        return z.sum()

    assert wg.grad(f)(wg.ones(2)).tolist() == [30, 30]


def scaling_by(k):
    f = wg.custom_vjp(lambda x: x * k)
    f.defvjp(lambda x: (f(x), None), lambda _, g: (10 * k * g,))
    return f


def test_closures():
    x = wg.array([1.0, 2.0])
    assert wg.grad(lambda y: wg.vmap(lambda a, k: scaling_by(k)(a))(y, x).sum())(x).tolist() == [
        10,
        20,
    ]
    with pytest.raises(TypeError, match="pass that value as an argument"):
        wg.grad(lambda x: scaling_by(x)(x))(1.0)


@pytest.mark.parametrize(
    "bwd, message", [(lambda _, g: g, "tuple of 1"), (lambda _, g: (g.sum(),), "must give shape")]
)
def test_a_misshapen_rule(bwd, message):
    f = wg.custom_vjp(wg.sin)
    with pytest.raises(TypeError, match="defvjp"):
        f(1.0)
    f.defvjp(lambda x: (x, None), bwd)
    with pytest.raises(TypeError, match=message):
        wg.grad(lambda x: f(x).sum())(wg.ones(2))


def drawing(kind, noise):
    """Return x * noise() as a function with a custom rule that is true."""
    f = kind(lambda x: x * noise())
    if kind is wg.custom_vjp:
        f.defvjp(lambda x: (x * (m := noise()), m.copy()), lambda m, g: (g * m,))
    else:
        f.defjvp(lambda xs, ts: (xs[0] * (m := noise()), ts[0] * m))
    return f


@pytest.mark.parametrize("kind", [wg.custom_vjp, wg.custom_jvp])
@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit])
def test_closures_inside_a_graph(kind, wrap):
    rng, w, x = wg.random.device_rng(0), wg.ones(3), wg.ones(3)

    def random(x):
        y, pullback = wg.vjp(wg.checkpoint(drawing(kind, lambda: rng.random(3))), x)
        return y, pullback(x)[0]

    def step(carry, row):
        w[...] += 1
        return drawing(kind, lambda: w * (row > 0))(carry), None

    random = wrap(random)
    (first, slope), (second, _) = random(x), random(x)
    assert (first == slope).all() and (first != second).all()
    both = wrap(wg.value_and_grad(lambda x: wg.scan(step, x, wg.array([[1, 1, 0]] * 2))[0].sum()))
    value, gradient = both(x)
    assert (value, gradient.tolist(), w.tolist()) == (12, [6, 6, 0], [3, 3, 3])


def test_arguments_are_private_and_host_residuals_are_copied():
    buffer = numpy.ones(2)
    f = wg.custom_vjp(lambda x: x.__imul__(2).sum())
    f.defvjp(lambda x: (f(x), buffer), lambda saved, g: (g * saved,))

    def loss(x):
        y = wg.zeros(2)
        y += x
        return f(y) + y.sum()

    x = wg.ones((1, 2))
    value, pullback = wg.vjp(wg.vmap(loss), x)
    buffer[:] = 7
    assert loss(x[0]) == value == 6 and pullback(wg.ones(1))[0].tolist() == [[2, 2]]
