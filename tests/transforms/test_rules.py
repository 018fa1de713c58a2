"""Each primitive's rules: against finite differences of NumPy, each other, and a loop."""

import functools

import numpy
import pytest
from support import assert_same, check_derivatives, difference, sample
from transform_cases import COMPLEX, REAL, attention_in_a_loop, quantized

import wgarray as wg
from wgarray._core.primitive import Primitive
from wgarray._primitives import compact, random_bits, seeded
from wgarray._primitives.linalg import jacobi, qr

pytestmark = pytest.mark.native_only

ITERATIVE = ("qr", "eigh", "svd", "singular values", "least squares")
CASES = [
    pytest.param(f, "float64", id=name, marks=[pytest.mark.slow] * (name in ITERATIVE))
    for name, f in REAL.items()
] + [
    pytest.param(f, "complex128", id=f"complex {name}", marks=[pytest.mark.slow] * (n > 1))
    for n, (name, f) in enumerate(COMPLEX.items())
]
each_case = pytest.mark.parametrize("function, dtype", CASES)


def inputs(dtype, count):
    return [sample((3, 4), dtype, seed) for seed in range(count)]


@each_case
def test_both_modes(function, dtype):
    check_derivatives(function, *inputs(dtype, 2))


@pytest.mark.slow
@each_case
def test_second_order(function, dtype):
    def loss(x):
        y = function(wg, x)
        return (abs(y + sample(y.shape, "float64", 5)) ** 2).sum()

    (x, v), gradient = inputs(dtype, 2), wg.grad(loss)
    want = difference(gradient, x, v)
    assert_same(wg.jvp(gradient, (x,), (v,))[1], want, scaled_atol=1e-6)
    assert_same(wg.grad(lambda x: (gradient(x).conj() * v).sum().real)(x), want, scaled_atol=1e-6)


@pytest.mark.thorough
@each_case
def test_vmap_matches_a_loop(function, dtype):
    batch = numpy.stack(inputs(dtype, 2))
    want = numpy.stack([function(numpy, x.copy()) for x in batch])
    assert_same(wg.vmap(lambda x: function(wg, x))(wg.array(batch)), want, rtol=1e-12)


@pytest.mark.slow
@each_case
def test_compiled_gradients_of_a_batch_match_a_loop(function, dtype):
    def loss(x):
        return (abs(function(wg, x)) ** 2).sum()

    batch = numpy.stack(inputs(dtype, 2))
    want = numpy.stack([numpy.asarray(wg.grad(loss)(x)) for x in batch])
    assert_same(wg.jit(wg.vmap(wg.grad(loss)))(batch), want, rtol=1e-11)


def test_vmap_of_a_loop_of_attention():
    batch = wg.array(inputs("float64", 2))
    want = numpy.stack([numpy.asarray(attention_in_a_loop(wg, x)) for x in batch])
    assert_same(wg.vmap(functools.partial(attention_in_a_loop, wg))(batch), want, scaled_atol=1e-12)


def primitives(base=Primitive):
    for kind in base.__subclasses__():
        yield from primitives(kind) if kind.__name__[0] != "_" else [kind, *primitives(kind)]


# These run only inside a decomposition, which has rules as a whole, or read only a constant.
NEVER_TRANSFORMED = (
    compact._CountTrue,
    compact._ListTrue,
    jacobi._Jacobi,
    qr._Householder,
    qr._Reflect,
    random_bits._Pcg64,
    seeded._Twister,
    seeded._Sample,
)
WITHOUT_OPERANDS = ("_Fill", "_Positions", "_Empty")
WITH_INTEGER_RESULTS = ("_Check", "_Search")
DIFFERENTIATED_AS_A_ROUTINE = ("_Attention",)
WRITES = ("_Assign", "_Scatter")


def required_rules():
    for kind in primitives():
        name = kind.__name__
        if kind not in NEVER_TRANSFORMED and name not in WITHOUT_OPERANDS:
            yield kind, "batch"
            if (
                kind.differentiable
                and name not in WITH_INTEGER_RESULTS + DIFFERENTIATED_AS_A_ROUTINE
            ):
                yield kind, "vjp"
                yield from [(kind, "jvp")] * (name not in WRITES)


def transform_and_drop(function, batch):
    gradient = wg.grad(lambda x: (function(wg, x).real ** 2).sum() + wg.stop_gradient(x).sum())
    second = wg.grad(lambda x: gradient(x).sum())
    wg.vmap(lambda x: wg.jvp(second, (x,), (x,)))(batch)


def test_every_primitive_has_its_rules_and_a_case_that_uses_them(monkeypatch):
    """The work is only recorded, and then dropped, so this needs next to no kernels."""
    used = set()

    def spying(kind, rule):
        original = getattr(kind, rule)
        assert original is not getattr(Primitive, rule), f"{kind.__name__} lacks {rule}"
        return lambda self, *args: used.add((type(self), rule)) or original(self, *args)

    for kind, rule, spy in [(*pair, spying(*pair)) for pair in required_rules()]:
        monkeypatch.setattr(kind, rule, spy)
    for name, function in [*REAL.items(), ("quantized", quantized)]:
        if name not in ITERATIVE:
            wg.jit(functools.partial(transform_and_drop, function))(wg.ones((2, 3, 4)))
    wg.jit(wg.vmap(functools.partial(attention_in_a_loop, wg)))(wg.ones((2, 3, 4)))
    assert not set(required_rules()) - used
