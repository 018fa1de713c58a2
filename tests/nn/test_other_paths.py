"""A differentiated module that is read other than through the function's argument."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
from small import Holder, gradient, numbers, one, scaling, total

import wgarray as wg
from wgarray import nn

stop = wg.stop_gradient

DERIVATIVES = {
    "grad": lambda f, m: wg.grad(f)(m),
    "value_and_grad": lambda f, m: wg.value_and_grad(f)(m)[1],
    "vjp": lambda f, m: wg.vjp(f, m)[1](numpy.float32(1))[0],
    "jacrev": lambda f, m: wg.jacrev(f)(m),
    "jacfwd": lambda f, m: wg.jacfwd(f)(m),
    "jit of grad": lambda f, m: wg.jit(lambda: wg.grad(f)(m))(),
    "argument of jit": lambda f, m: wg.jit(wg.grad(f))(m),
    "grad in a dict": lambda f, m: wg.grad(lambda tree: f(tree["m"]))({"m": m})["m"],
}
INSIDE = {
    "plain": lambda f: f(one()),
    "jit": lambda f: wg.jit(f)(one()),
    "checkpoint": lambda f: wg.checkpoint(f)(one()),
    "two checkpoints": lambda f: wg.checkpoint(wg.checkpoint(f))(one()),
    "scan": lambda f: wg.scan(lambda x, _: (f(x), None), one(), length=1)[0],
    "vmap": lambda f: wg.vmap(f)(one()[None])[0],
    "grad": lambda f: wg.grad(lambda x: f(x).sum())(one()),
}
each_derivative = pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES)
each_inside = pytest.mark.parametrize("inside", INSIDE.values(), ids=INSIDE)


def refused(name="Linear.weight"):
    return pytest.raises(TypeError, match=rf"{name} is read.*\.py\", line.*stop_gradient")


@each_derivative
@each_inside
def test_a_closed_over_model_is_refused(derive, inside):
    model = scaling()
    with refused():
        derive(lambda m: total(m) + inside(model).sum(), model)
    assert numbers(gradient(model)) == [1] and model.weight._storage.marks is None


@each_derivative
@each_inside
def test_stop_gradient_makes_it_a_constant(derive, inside):
    model = scaling()
    before = stop(model)
    for constant in (before, lambda x: stop(model)(x), lambda x: x * stop(model.weight)):
        assert numbers(derive(lambda m, f=constant: total(m) * inside(f).sum(), model)) == [2]


@pytest.mark.parametrize(
    "derive",
    [
        lambda f, m: wg.jvp(f, (m,), (m,)),
        lambda f, m: wg.hessian(f)(m),
        lambda f, m: wg.vmap(lambda _: wg.grad(f)(m))(one()),
    ],
)
def test_a_bound_method_is_refused(derive):
    model = Holder(scaling())
    with refused("Holder.part.weight"):
        derive(model.loss, model)


@pytest.mark.parametrize("is_placed", [False, True])
@pytest.mark.parametrize(
    "read",
    [
        lambda w: (w**2).sum(),
        lambda w: w[0, 0],
        lambda w: w.T.copy().sum(),
        lambda w: numpy.sum(w),
        lambda w: w[wg.asarray([0])].sum(),
        lambda w: wg.linalg.inv(w).sum(),
        lambda w: (wg.zeros((1, 1), "f4").__iadd__(w)).sum(),
    ],
)
def test_a_parameter_that_was_taken_out_beforehand_is_refused(read, is_placed, request):
    if is_placed:
        request.getfixturevalue("auto")
    model = scaling()
    (weight,) = model.parameters()
    assert weight.item() == 2
    for loss in (lambda m: total(m) + read(weight), lambda _: read(weight)):
        with refused():
            wg.grad(loss)(model)


def test_the_error_has_the_line_of_the_first_read():
    model = scaling()

    def loss(m):
        penalty = model.weight**2
        return total(m) + penalty.sum()

    with pytest.raises(TypeError, match=f"line {loss.__code__.co_firstlineno + 1};"):
        wg.grad(loss)(model)


def test_reads_that_leave_the_derivative_right_are_allowed():
    model = scaling()

    def loss(m):
        target, label = stop(model(one())), model(one()) > 0
        return (m(one()) * target * label).sum(), (f"{model.weight}", model(one()))

    grads, (text, output) = wg.grad(loss, has_aux=True)(model)
    assert (numbers(grads), text, output.item()) == ([2], "[[2.]]", 2)


def test_frozen_parameters_other_models_and_plain_arrays_are_constants():
    model, other, x = Holder(scaling()).freeze("part"), scaling(5), one()
    assert numbers(wg.grad(lambda m: m.head(model.part(other(x))).sum())(model)) == [0, 10]
    assert wg.grad(lambda y: (x * y).sum())(x).item() == 1
    assert wg.grad(lambda w: (w * other(x)).sum())(other.weight).item() == 5


def test_parameters_that_are_views_of_one_array_are_told_apart():
    both, first, second = wg.asarray([[2, 5]], "f4"), scaling(), scaling()
    first.weight, second.weight = both[:, :1], both[:, 1:]
    assert numbers(wg.grad(lambda m: total(m) * total(second))(first)) == [5]
    with refused():
        wg.grad(lambda m: total(m) * both.sum())(first)


def test_a_parameter_in_a_second_argument():
    @dataclasses.dataclass
    class Settings:
        unset: int = dataclasses.field(init=False)

    first = Holder(scaling())
    second = Holder(first.part)

    def product(a, b, _=None):
        return total(a) * total(b)

    assert numbers(wg.grad(product)(first, second, Settings())) == [18, 12]
    assert numbers(wg.grad(product)(first, b=first)) == [18, 12]
    assert numbers(wg.grad(product, (0, 1))(first, second)) == [18, 12] * 2


def test_nested_derivatives():
    model = scaling()

    def cube(m):
        return total(m) ** 3

    def adapted(m):
        return cube(wg.tree.map(lambda p, g: p - g / 12, m, wg.grad(cube)(m)))

    def penalty(m):
        return wg.grad(lambda x: m(x).sum())(one()).sum() ** 2

    for wrap in (lambda f: f, wg.jit):
        assert numbers(wrap(wg.grad(lambda m: adapted(m) + cube(m)))(model)) == pytest.approx([12])
        assert numbers(wrap(wg.grad(penalty))(model)) == [4]
    assert numbers(wg.jvp(wg.grad(cube), (model,), (model,))[1]) == [24]
    with refused():
        wg.grad(lambda m: wg.grad(lambda _: cube(m))(m).weight.sum())(model)
    with refused():
        wg.grad(lambda _: wg.grad(cube)(model).weight.sum())(model)


@pytest.mark.parametrize("is_placed", [False, True])
def test_another_thread_may_use_the_model_meanwhile(is_placed, request):
    if is_placed:
        request.getfixturevalue("auto")
    model = scaling()

    def elsewhere():
        compiled, doubled = wg.jit(lambda x: model(x)), model.weight * 2
        found = compiled(one()), numpy.asarray(doubled), gradient(model).weight
        return [float(x.sum()) for x in found]

    def loss(m, is_wrong):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(elsewhere).result() == [2, 4, 1]
        return total(m) * (model.weight.sum() if is_wrong else 3)

    assert numbers(wg.grad(loss)(model, False)) == [3]
    with refused():
        wg.grad(loss)(model, True)


def test_threads_that_differentiate_one_model_at_once():
    model, barrier = scaling(), threading.Barrier(2, timeout=60)

    def loss(m, is_wrong):
        barrier.wait()
        found = total(model if is_wrong else m)
        barrier.wait()
        return found

    with ThreadPoolExecutor(2) as pool:
        right, wrong = (pool.submit(wg.grad(loss), model, x) for x in (False, True))
        assert numbers(right.result()) == [1]
        with refused():
            wrong.result()


def test_a_borrowed_parameter_stays_lent(auto):
    model = nn.Sequential(scaling())
    borrowed = numpy.asarray(model[0].weight)
    gradient(model)
    borrowed[...] = 7
    assert total(model) == 7


@pytest.mark.parametrize("is_placed", [False, True])
@pytest.mark.parametrize("name", ["plain", "jit", "scan", "vmap", "grad"])
def test_a_worker_s_read_of_the_closed_over_model_is_refused(name, is_placed, request):
    if is_placed:
        request.getfixturevalue("auto")
    model = scaling()

    def loss(m, prepare):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: total(m) * INSIDE[name](prepare(model)).sum()).result()

    with refused():
        wg.grad(loss)(model, lambda x: x)
    assert numbers(wg.grad(loss)(model, stop)) == [2]


def test_a_trace_for_another_model_does_not_hide_the_read():
    model = scaling()
    jitted = wg.jit(wg.grad(lambda _: total(model)))
    assert numbers(jitted(scaling())) == [0]
    with refused():
        jitted(model)
