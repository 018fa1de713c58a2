"""Gradients, against finite differences of the same code run by NumPy."""

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg


def finite_differences(function, x, step=1e-6):
    gradient = numpy.zeros_like(x)
    for index in numpy.ndindex(x.shape):
        for direction in (1, 1j) if x.dtype.kind == "c" else (1,):
            nudge = numpy.zeros_like(x)
            nudge[index] = direction * step
            gradient[index] += direction * (function(x + nudge) - function(x - nudge)) / (2 * step)
    return gradient


def scalar_of(function):
    """Weigh a function's results unevenly, and bend them, so that every derivative matters."""

    def loss(np, x):
        y = function(np, x)
        return (abs(y + sample(y.shape, "float64", seed=5)) ** 2).sum()

    return loss


def check_gradient(function, x, second_order=True):
    loss = scalar_of(function)
    gradient = wg.grad(lambda x: loss(wg, x))
    assert_same(gradient(x), finite_differences(lambda x: loss(numpy, x), x), rtol=1e-6)
    if second_order and x.dtype.kind == "f":
        v = sample(x.shape, "float64", seed=6)
        got = wg.grad(lambda x: (gradient(x) * v).sum())(x)
        want = (
            numpy.asarray(gradient(x + 1e-6 * v)) - numpy.asarray(gradient(x - 1e-6 * v))
        ) / 2e-6
        assert_same(got, want, rtol=1e-6)


def overwrite(np, x):
    y = x * x
    y[1:, ::2] = x[:-1, :2] * y[0, 0]
    return y * x


def overlapping_update(np, x):
    x[1:] *= x[:-1]
    x.T[0] += x[0, :3]
    x *= x
    return x


def recurrence(np, x):
    a = np.zeros((4, 4))
    for i in range(1, 4):
        a[i] = a[i - 1] * a[i - 1] + x[i - 1]
    return a


def scatter(np, x):
    y = x * 2
    y[[0, 2, 0], [1, 1, 1]] = x[0, :3] * x[1, :3]
    y[:, [3, 3]] = x[2, 2]
    y[x > 0.5] = x[0, 0]
    return y


def branches(np, x):
    while x.max() > 0.3:
        x = x * x.max() / 3
    return x if x.sum() > 0 else -x


def parts(np, x):
    z = np.zeros(4, complex)
    z.real, z.imag = x[0], x[1]
    return (z * z + x[2]).imag


FUNCTIONS = [
    lambda np, x: x * x[0] - x / (x[:, :1] + 5) + 1 / (x + 5),
    lambda np, x: np.exp(x) * np.tanh(x) + np.log(x * x) + np.sqrt(abs(x)),
    lambda np, x: abs(x) ** x + 2**x + x**3 + abs(x) ** 1.7,
    lambda np, x: np.where(x > 0, x * x, -x) + np.maximum(x, x[::-1] + 0.1) + x.clip(-0.5, 0.4),
    lambda np, x: x.T[::-1] * x.reshape(4, 3) + x.T.reshape(-1)[:3] + x[1, 2],
    lambda np, x: np.broadcast_to(x[:, None], (3, 2, 4)) * x.diagonal()[:2, None],
    lambda np, x: numpy.lib.stride_tricks.sliding_window_view(x, 2, 1),
    lambda np, x: x.sum(0) * x.mean() + x.var(0) + x.std(1)[0],
    lambda np, x: x.max(1) * x.min() + x.prod(1) + (x * [0, 1, 1, 1]).prod(),
    lambda np, x: (x @ x.T) @ x[:, 0] + x[0] @ x[1],
    lambda np, x: np.concatenate([x, x * x]) @ np.stack([x, 2 * x]).mT @ x[:, :3],
    lambda np, x: x[[0, 2, 0, 0]] * x[np.array([[1], [1]]) + 0, [3, 0, 3, 3]].sum(0),
    lambda np, x: x[np.arange(3), x.argmax(1)],
    lambda np, x: numpy.linalg.norm(numpy.vstack([x, numpy.exp(x)]), axis=0),
    overwrite,
    overlapping_update,
    recurrence,
    scatter,
    branches,
    parts,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_first_and_second_derivatives(function):
    check_gradient(function, sample((3, 4), "float64"))


@pytest.mark.parametrize(
    "function",
    [lambda np, z: z * z.conj() / (z + 3) + z.real * z[::-1], lambda np, z: (z @ z) * z.prod(0)],
)
def test_complex_gradients_point_uphill(function):
    check_gradient(function, sample((5, 5), "complex128") / 2)


def test_argnums_aux_and_trees():
    def f(scale, p, *, shift):
        return scale * (p["a"] * p["b"][0]).sum() + shift, {"note": p["a"] + 1}

    p = {"a": wg.array([1, 2], "f4"), "b": [numpy.array([3, 4], "f4"), wg.ones(2, "f2")]}
    (value, aux), (by_scale, by_p) = wg.value_and_grad(f, (0, -1), has_aux=True)(2.0, p, shift=1)
    assert (value, by_scale, aux["note"].tolist()) == (23, 11, [2, 3])
    assert_same(
        [by_p["a"], *by_p["b"]],
        [numpy.array(*v) for v in (([6, 8], "f4"), ([2, 4], "f4"), ([0, 0], "f2"))],
    )
    assert wg.grad(f, has_aux=True)(2.0, p, shift=1)[0] == 11


def test_nested_gradients_keep_their_perturbations_apart():
    assert wg.grad(lambda x: x * wg.grad(lambda y: x + y)(x))(3.0) == 1
    assert wg.grad(wg.grad(wg.grad(lambda x: x**4)))(2.0) == 48
    assert wg.grad(lambda x, y: x * y * y, (0, 1))(*[wg.array(3.0)] * 2) == (9, 18)


def test_arguments_are_private_and_closures_are_written():
    x, log = wg.ones(3, "f4"), wg.zeros(3, "f4")

    def f(x):
        x *= 2
        log[1:] = x[1:]
        return (log * log).sum()

    for _ in range(2):
        assert wg.grad(f)(x).tolist() == [0, 8, 8]
    assert (x.tolist(), log.tolist()) == ([1, 1, 1], [0, 2, 2])


def test_gradients_do_not_alias():
    a, b = wg.grad(lambda a, b: (a + b).sum(), (0, 1))(wg.ones(3, "f4"), wg.ones(3, "f4"))
    a[1:] += 1
    assert b.tolist() == [1, 1, 1]


def test_zero_cotangents_stay_zero():
    assert wg.grad(lambda x: wg.where(x > 0, wg.sqrt(x), 3 * x))(-4.0) == 3
    assert wg.grad(lambda x: wg.linalg.norm(x) ** 2)(wg.zeros(4)).tolist() == [0] * 4
    assert wg.grad(lambda x: (x ** wg.arange(3)).sum())(0.0) == 1
    assert wg.grad(abs)(0.0) == wg.grad(lambda x: 5.0)(1.0) == 0


def test_ties_share_the_gradient():
    assert wg.grad(lambda x: wg.exp(x).max())(wg.array([0, -1, 0], "f4")).tolist() == [0.5, 0, 0.5]


def test_colliding_gather_is_exact_and_repeatable():
    index = numpy.random.default_rng(0).integers(0, 5, 3000, "i4") ** 2
    weights = wg.array(sample(3000, "int8"), "f4")
    got = wg.grad(lambda x: (x[wg.array(index) + 0] * weights).sum())(wg.ones(17, "f4"))
    assert_same(got, numpy.bincount(index, numpy.asarray(weights)).astype("f4"))


def test_float16_gradients_are_summed_before_they_are_rounded():
    small = wg.grad(lambda b: (wg.ones(100_000, "f4") * b).mean() * 1e-3)(wg.ones(1, "f2"))
    assert_same(small, numpy.array([1e-3], "f2"))
    assert wg.grad(wg.max)(wg.zeros(2**17, "f2")).sum(dtype="f4") == 1


def test_floats_kept_in_bytes():
    def f(x):
        held = wg.zeros(12, "u1").view("f4")
        held[:] = x
        return (held * held).sum()

    assert wg.grad(f)(wg.array([1, 2, 3], "f4")).tolist() == [2, 4, 6]


def test_stop_gradient():
    assert wg.grad(lambda x: x * wg.stop_gradient({"x": x})["x"])(3.0) == 3


def test_recurrence_keeps_no_copy_per_step():
    def f(a):
        for i in range(1, 200):
            a[i] = wg.tanh(a[i - 1]) * a[i]
            if i % 20 == 0:
                wg.flush()
        return a[-1].sum()

    a = wg.ones((200, 256), "f4")
    with counted() as counts:
        gradient = wg.grad(f)(a)
    assert counts["extra_bytes"] < 8 * a.nbytes and gradient[-1, 0] > 0


@pytest.mark.parametrize(
    "function, argument, message",
    [
        (lambda x: x, numpy.ones(2), "returns a scalar"),
        (lambda x: (x, x), 1.0, "has_aux"),
        (lambda x: x > 0, 1.0, "real floating-point result"),
        (lambda x: x * 1.0, 1, "floating-point or complex inputs"),
        (lambda x: numpy.asarray(x), 1.0, "stop_gradient"),
        (lambda x: x.view("f4").sum(), numpy.ones(2), "no derivative"),
    ],
)
def test_misuse(function, argument, message):
    with pytest.raises(TypeError, match=message):
        wg.grad(function)(argument)


def test_leaving_the_device_is_never_silent(allow_fallback):
    with pytest.raises(wg.HostFallbackError, match="derivative"):
        wg.grad(lambda x: wg.linalg.eigvals(x).real.sum())(numpy.eye(2))
    with pytest.warns(wg.GradientWarning, match="stop_gradient"):
        wg.grad(lambda x: x * float(x))(2.0)
    value, _ = wg.value_and_grad(lambda x: x * int(x) if x else x)(2.0)
    assert float(value) == 4
