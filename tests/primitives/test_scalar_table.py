"""The scalar table: every ufunc is in it, and its derivatives are right."""

import numpy
import pytest
from support import ROOT, assert_same, run_python

import wgarray as wg

NOT_ELEMENTWISE = {"matmul", "matvec", "vecmat", "vecdot", "isnat"}
NAMES = sorted(
    {x.__name__ for x in vars(numpy).values() if isinstance(x, numpy.ufunc)} - NOT_ELEMENTWISE
)


def accepts(name, code):
    """Return whether a ufunc maps this dtype to an inexact one."""
    loops = [loop.split("->") for loop in getattr(numpy, name).types]
    return any(given[0] == code and result[0] in "dD" for given, result in loops)


def test_every_ufunc_is_on_the_device():
    assert [name for name in NAMES if not isinstance(getattr(wg, name), wg.ufunc)] == []


@pytest.mark.parametrize(
    "name, code", [(name, code) for code in "dD" for name in NAMES if accepts(name, code)]
)
def test_partial_derivatives(name, code):
    rng = numpy.random.default_rng(0)
    low, high = {"arccosh": (1.1, 3), "arcsin": (-0.9, 0.9), "arccos": (-0.9, 0.9)}.get(
        name, (-2, 2)
    )
    if name in ("arctanh", "log", "log2", "log10", "log1p", "sqrt", "power", "float_power"):
        low, high = 0.1, 0.9
    count = getattr(numpy, name).nin
    inputs = [rng.uniform(low, high, 24).astype(code) for _ in range(count)]
    if code == "D":
        inputs = [x * rng.choice([-1, 1], 24) + 1j * rng.uniform(-2, 2, 24) for x in inputs]
    fixed = [inputs.pop().astype("i4")] if name == "ldexp" else []
    weight = 0.7 - 0.4j if code == "D" else 0.7

    def each(np, *xs):
        found = getattr(np, name)(*xs, *fixed)
        return (weight * (sum(found) if isinstance(found, tuple) else found)).real

    places = tuple(range(len(inputs)))
    gradients = wg.grad(lambda *xs: each(wg, *xs).sum(), places)(*inputs)
    for place, gradient in zip(places, gradients):

        def nudged(step, place=place):
            return each(numpy, *(x + step * (i == place) for i, x in enumerate(inputs)))

        directions = (1, 1j) if code == "D" else (1,)
        want = sum(d * (nudged(1e-6 * d) - nudged(-1e-6 * d)) / 2e-6 for d in directions)
        assert_same(gradient + 1, want + 1, rtol=1e-6)


@pytest.mark.slow
def test_generated_coefficients_are_current():
    done = run_python(str(ROOT / "scripts/coefficients"), "--check")
    assert done.returncode == 0, done.stderr
