"""The interface of the derivatives. `test_rules` checks their values."""

import concurrent.futures

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg
from wgarray._kernels.elementwise import ElementwiseStep


def test_branches_and_masks_follow_values():
    def f(x):
        while x.max() > 1:
            x = x / 2
        return (x[x > 0] ** 2).sum()

    x = wg.array([4.0, -1, 2])
    assert wg.grad(f)(x).tolist() == [0.5, 0, 0.25] and wg.jvp(f, (x,), (x,)) == (1.25, 2.5)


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
    with pytest.raises(TypeError, match=message) as caught:
        wg.grad(function)(argument)
    assert __file__ in str(caught.value)


def test_leaving_the_device_is_never_silent(allow_fallback):
    with pytest.raises(wg.HostFallbackError, match="derivative"):
        wg.grad(lambda x: wg.linalg.eigvals(x).real.sum())(numpy.eye(2))
    with pytest.raises(TypeError, match="stop_gradient"):
        wg.grad(lambda x: x * float(x))(2.0)
    value, _ = wg.value_and_grad(lambda x: x * int(x) if x else x)(2.0)
    assert float(value) == 4


def test_the_gradient_of_a_recurrence_moves_linear_bytes(monkeypatch):
    moved = []

    def counting(self, binder):
        moved[-1] += numpy.prod(self.body.shape)
        return launch(self, binder)

    def f(a):
        for i in range(1, len(a)):
            a[i] = wg.tanh(a[i - 1]) * a[i]
        return a[-1].sum()

    launch = ElementwiseStep.launch
    monkeypatch.setattr(ElementwiseStep, "launch", counting)
    for n in (30, 300):
        moved.append(0)
        wg.jit(wg.grad(f))(wg.ones((n, 8), "f4"))  # one plan, so each step is launched once
    assert moved[0] > 8 * 30 and moved[1] < 11 * moved[0]


def test_vjp_can_be_pulled_back_many_times():
    x = wg.array([1.0, 2.0])
    out, pullback, aux = wg.vjp(lambda x, s: ({"y": x * x * s}, "note"), x, 3.0, has_aux=True)
    x[...] = out["y"][...] = 0
    for _ in range(2):
        by_x, by_s = pullback({"y": numpy.array([1.0, 10.0])})
        assert (by_x.tolist(), by_s, aux) == ([6, 120], 41, "note")
    for wrong in (wg.ones(2), {"y": wg.ones(3)}):
        with pytest.raises(TypeError, match="cotangent"):
            pullback(wrong)


def test_jvp_on_trees():
    def f(p):
        return [p["a"] * p["b"], p["a"].argmax(), wg.ones(1)], 7

    primal, tangent = {"a": wg.ones(2, "f4"), "b": 3.0}, {"b": 1.0, "a": numpy.array([1, 2])}
    _, (moved, whole, still), aux = wg.jvp(f, [primal], [tangent], has_aux=True)
    assert_same(moved, numpy.array([4, 7], "f4"))
    assert (whole, still.tolist(), aux) == (0, [0], 7)
    with pytest.raises(TypeError, match="tuples"):
        wg.jvp(wg.sin, 1.0, 1.0)


def test_nested_tangents_keep_their_perturbations_apart():
    def slope(f):
        return lambda x: wg.jvp(f, (x,), (1.0,))[1]

    assert slope(lambda x: x * slope(lambda y: x + y)(x))(3.0) == 1
    assert (
        slope(wg.grad(slope(lambda x: x**4)))(2.0)
        == wg.grad(slope(slope(lambda x: x**4)))(2.0)
        == 48
    )


@pytest.mark.parametrize("jacobian", [wg.jacfwd, wg.jacrev])
def test_jacobians_have_a_block_for_each_result_and_input(jacobian):
    a, x = sample((2, 3), "float64"), sample(3, "float64")
    found, aux = jacobian(lambda a, x: ({"y": a @ x, "s": x.sum()}, x * 2), (0, 1), True)(a, x)
    assert_same(found["y"], (numpy.einsum("ij,k->ijk", numpy.eye(2), x), a))
    assert_same((*found["s"], aux), (numpy.zeros((2, 3)), numpy.ones(3), x * 2))
    assert_same(jacobian(wg.square, holomorphic=True)(wg.array([1j])), numpy.array([[2j]]))
    with pytest.raises(TypeError, match="holomorphic"):
        jacobian(wg.square)(1j)


def test_hessian():
    def f(x):
        x[1:] *= x[:-1]
        return (x**2).sum()

    assert wg.hessian(f)(wg.array([1.0, 2.0])).tolist() == [[10, 8], [8, 2]]
    assert wg.grad(lambda z: z**3, holomorphic=True)(1j) == -3


def test_a_python_float_stays_weak():
    value, gradient = wg.value_and_grad(lambda s: (wg.ones(2, "f4") * (2 * s)).sum())(0.5)
    assert_same((value, gradient), (numpy.float32(2), numpy.float64(4)))


def test_equal_eigenvalues_and_singular_values_give_finite_gradients():
    for f in (wg.linalg.eigvalsh, wg.linalg.svdvals):
        assert_same(wg.grad(lambda a, f=f: f(a).sum())(wg.eye(3)), numpy.eye(3), scaled_atol=1e-14)
    assert_same(
        wg.grad(lambda a: wg.linalg.pinv(a).trace())(wg.eye(3)), -numpy.eye(3), scaled_atol=1e-14
    )


def test_a_derivative_crosses_threads():
    def f(x):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(wg.jit(lambda: x * x)).result()

    assert wg.grad(f)(3.0) == 6


def test_the_gradient_of_a_stencil_is_summed_in_one_pass():
    def f(u):
        return (
            (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - u[1:-1, 1:-1]) ** 2
        ).sum()

    u = wg.array(numpy.ones((600, 600), "f4"))
    with counted() as counts:
        gradient = wg.grad(f)(u)
    assert counts["dispatches"] == 2 and gradient[:3, 5].tolist() == [6, 12, 18]
