"""No kernel reaches a 64-bit division or root that its target avoids."""

import re

import numpy
import pytest
from support import assert_same, sample, use_own_plans

import wgarray as wg
from wgarray._codegen.target import Target
from wgarray._engine.plan import make_plan
from wgarray._engine.plan_cache import PlanCache
from wgarray._engine.program import Options, Program

pytestmark = pytest.mark.native_only

METAL = Target(int64=True, fused_float32=True, avoids=frozenset(["divide-i64", "compare-f32"]))
MESA = Target(int64=True, float64=True, avoids=frozenset(["divide-i64", "divide-f64", "sqrt-f64"]))

PAIR_QUOTIENT = "return vec2(a.x / b.x, 0u);"  # the one division that is no `let`, of two u32

INTEGER_WORK = [
    "n // m", "n % 2", "divmod(n.view('u8'), 7)", "wg.fmod(n, m)", "wg.gcd(n, m)", "wg.lcm(n, m)",
    "wg.take(x, n, mode='wrap')", "wg.fft.fft(wg.ones(40009, 'c8'))", "wg.roll(n, 3).T.sum(0)",
]  # fmt: skip
FLOAT_WORK = [
    "x / x.T", "wg.sqrt(x)", "x // x.T", "wg.log1p(x)", "wg.tan(x)", "wg.arcsinh(x)", "x ** x",
    "wg.special.gammaln(x)", "wg.special.erfc(x)", "z / z.T", "wg.sqrt(z)", "abs(z)", "x.std(0)",
    "wg.linalg.solve(x, x)", "wg.linalg.cholesky(x @ x.T)", "wg.linalg.qr(x)",
    "wg.random.default_rng(0).gamma(x * x) + x",
]  # fmt: skip


def wide_divisions(text, stream):
    """Return the statements of a shader that divide in 64 bits, or take such a root.

    The validator finds their types: each result is read as a u32, which needs it to be as narrow.
    """
    found, lines = [], [line.partition("//")[0] for line in text.splitlines()]
    for number, line in enumerate(lines):
        if re.search(r"[/%]|\b(sqrt|inverseSqrt)\(", line) and line.strip() != PAIR_QUOTIENT:
            name = re.fullmatch(r" *let (\w+) = .*;", line)[1]
            check = f"let narrow: u32 = bitcast<u32>({name});"
            try:
                stream.runtime.validate(
                    "\n".join([*lines[: number + 1], check, *lines[number + 1 :]])
                )
            except wg.KernelError:
                found.append(line)
    return found


@pytest.fixture
def shaders_of(stream, monkeypatch):
    """Return a function that gives the shaders that a target would get for an expression."""

    def collect(expression, target):
        if not stream.target.int64 or target.float64 > stream.target.float64:
            pytest.skip("the device cannot validate such shaders")
        dtypes = {"n": "i8", "m": "i8", "x": "f8", "z": "c16"}
        names = {name: wg.array(sample((9, 9), dtype)) for name, dtype in dtypes.items()}
        use_own_plans(stream, monkeypatch)
        texts, make = set(), stream.plans.make

        def note(program):
            texts.update(x.source.text for x in make_plan(program, target, Options()).dispatches)
            return program

        monkeypatch.setattr(stream.plans, "make", lambda program: make(note(program)))
        result = eval(expression, {"wg": wg, **names})  # only what it waits for is run
        note(Program(stream.nodes, ()))
        assert texts, result
        return texts

    return collect


@pytest.mark.parametrize("expression", ["n % 2", "x / x.T", "wg.sqrt(x)"])
def test_wide_divisions_are_noticed(expression, shaders_of, stream):
    (text,) = shaders_of(expression, Target(int64=True, float64=True))
    assert wide_divisions(text, stream)


@pytest.mark.parametrize("expression", [*INTEGER_WORK, "x / x.T", "wg.sin(x)", "x % 3"])
def test_metal_gets_no_64_bit_division(expression, shaders_of, stream):
    for text in shaders_of(expression, METAL):
        assert wide_divisions(text, stream) == []


@pytest.mark.parametrize("expression", FLOAT_WORK)
def test_no_kernel_gets_round_a_route(expression, shaders_of, stream):
    for text in shaders_of(expression, MESA):
        assert wide_divisions(text, stream) == []


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_that_are_divided_in_pairs(dtype, stream, monkeypatch):
    target = stream.target._replace(avoids=stream.target.avoids | {"divide-i64"})
    monkeypatch.setattr(stream, "plans", PlanCache(target, stream.runtime))
    shifts = numpy.random.default_rng(0).integers(0, 64, (2, 4000)).astype(dtype)
    x, y = sample((2, 4000), dtype) >> shifts
    with numpy.errstate(all="ignore"):
        assert_same(divmod(wg.array(x), wg.array(y)), divmod(x, y))
