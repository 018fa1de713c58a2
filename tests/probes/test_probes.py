"""Each probe catches its fault, and the route that it chooses gives NumPy's results."""

import copy
import fractions
import math

import numpy
import planted
import pytest
from support import assert_same, run_python

import wgarray as wg
from wgarray import _config
from wgarray._engine import probe_cases
from wgarray._engine.plan_cache import PlanCache
from wgarray._engine.probes import describe_target, findings
from wgarray._layouts import dense
from wgarray._lru import LruCache

pytestmark = pytest.mark.native_only


@pytest.fixture(autouse=True)
def nothing_forced(monkeypatch):
    monkeypatch.delenv("WGARRAY_AVOID", raising=False)


@pytest.fixture
def plant(stream, monkeypatch):
    """Return a function that makes the device's compiler rewrite every shader from then on."""
    driver = stream.runtime.queue.driver
    compile_module = driver.shader_module

    def install(*rewrites):
        def shader_module(text, trusted=True):
            for rewrite in rewrites:
                text = rewrite(text)
            return compile_module(text, trusted)

        monkeypatch.setattr(driver, "shader_module", shader_module)
        monkeypatch.setattr(stream.runtime, "_pipelines", LruCache(100))

    yield install
    wg.synchronize()


@pytest.fixture
def adopt(stream, monkeypatch):
    """Return a function that makes the stream write its shaders for another target."""

    def install(target):
        monkeypatch.setattr(stream, "target", target)
        monkeypatch.setattr(stream, "plans", PlanCache(target, stream.runtime))

    return install


def posing(stream, **attributes):
    """Return the stream's device with other attributes."""
    device = copy.copy(stream.device)
    vars(device).update(attributes)
    return device


def require_float64(stream, *words):
    """Skip a test if any of the words is about float64, and the device has none."""
    if not stream.target.float64 and any("f64" in word for word in words):
        pytest.skip("the device has no float64")


def samples(dtype):
    """Return the probes' own operands, and others of every size that leads to no subnormal."""
    rng, reach = numpy.random.default_rng(0), numpy.finfo(dtype).maxexp // 2 - 2
    others = rng.choice([-1, 1], (2, 3000)) * 2 ** rng.uniform(-reach, reach, (2, 3000))
    whole = rng.integers(-99, 99, (2, 500))
    return numpy.hstack([probe_cases.operands(numpy.dtype(dtype)), others, whole]).astype(dtype)


def assert_numpys_bits(function, dtype):
    x, y = samples(dtype)
    with numpy.errstate(all="ignore"):
        for got, want in zip(function(wg, wg.array(x), wg.array(y)), function(numpy, x, y)):
            assert_same(got, want)
            is_number = want == want
            assert (numpy.signbit(numpy.asarray(got)) == numpy.signbit(want))[is_number].all()


def dividing(np, x, y):
    return x / y, np.sqrt(x)


def comparing(np, x, y):
    return x <= y, ~(x >= y), x == y, x != x, x < y


def adding(np, x, y):
    return x + y, x - y, x * y, x - x


def rounding(np, x, y):
    return np.floor(x), np.ceil(x), np.trunc(x)


def converting(np, x, y):
    inside = np.where(abs(x) < 2e9, x, 0)
    ways = [x.view(f"{kind}{x.itemsize}").astype(x.dtype) for kind in "iu"]
    narrowed = np.where(abs(x) < 1e-30, 0, x).astype("f4").astype(x.dtype)
    return *ways, inside.astype("i4"), (inside * 1e9).astype("i8"), narrowed


def halving(np, x, y):
    return (x.astype("f2"),)


# Each is a fault, all that must be avoided because of it, and some work that it would spoil.
FAULTS = {
    "Mesa's quotient": (planted.mesa_division, "divide-f64", dividing),
    "a rounded reciprocal": (planted.rounded_division, "divide-f64", dividing),
    "Mesa's root": (planted.mesa_root, "sqrt-f64", dividing),
    "a short root": (planted.short_root, "sqrt-f64", dividing),
    "finite estimates": (planted.finite_estimates, "divide-f32", lambda np, x, y: [x / y]),
    "fast-math in f32": (planted.fast_math("f32"), "compare-f32", comparing),
    "fast-math in f64": (planted.fast_math("f64"), "compare-f64", comparing),
    "one zero in f32": (planted.unsigned_zeros("f32"), "zeros-f32", adding),
    "one zero in f64": (planted.unsigned_zeros("f64"), "zeros-f64", adding),
    "floor in f32": (planted.unsigned_floor("f32"), "floor-f32", rounding),
    "Intel's floor": (planted.unsigned_floor("f64"), "floor-f64", rounding),
    "no floor": (planted.no_float64_floor, "floor-f64", rounding),
    "short f16": (planted.short_halves, "convert-f16", halving),
    "short f32": (planted.short("f32", r"f32\(.*"), "convert-f32", converting),
    "short f64": (planted.short("f64", r"f64\(.*"), "convert-f64", converting),
    "short products": (planted.short("f64", r"\w+ \* .*"), "f64", adding),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_and_avoided(name, stream, plant, adopt):
    rewrite, word, work = FAULTS[name]
    require_float64(stream, word)
    plant(rewrite)
    target = describe_target(stream.device, stream.runtime)
    # Narrowing float64 is a conversion of both types.
    allowed = stream.target.avoids | {word} | ({"convert-f64"} if word == "convert-f32" else set())
    assert word in target.avoids and target.avoids <= allowed
    adopt(target)
    assert_numpys_bits(work, "f8" if "f64" in word else "f4")


def test_a_planted_fault_spoils_results_that_take_no_route(stream, plant, adopt):
    require_float64(stream, "f64")
    plant(planted.mesa_division, planted.mesa_root)
    adopt(stream.target._replace(avoids=frozenset()))
    x, y = wg.array([49, 1, 1e308, -4]), wg.array([49, math.nan, 1e308, 1])
    assert (x / y).tolist() == [0.9999999999999999, 0, 0, -4] and wg.sqrt(x)[3] == 2


@pytest.mark.parametrize(
    "rewrites",
    [
        (planted.mesa_division, planted.mesa_root),
        (planted.single_division, planted.short_root),
        (planted.wild_division, planted.wild_root),
    ],
    ids=["Mesa", "poor", "wild"],
)
def test_checked_quotients_and_roots_need_no_good_estimate(rewrites, stream, plant, adopt):
    require_float64(stream, "f64")
    plant(*rewrites, *[planted.fused_float64] * (not stream.target.fused_float64))
    adopt(stream.target._replace(fused_float64=True, avoids=frozenset(["divide-f64", "sqrt-f64"])))
    assert_numpys_bits(dividing, "f8")


def test_ordinary_quotients_and_roots_never_need_the_integers(stream, plant, adopt):
    require_float64(stream, "f64")
    no_integers = planted.fault(r"= softfloat_(divide|sqrt)_f64\(.*\);", "= f64();")
    fused = [planted.fused_float64] * (not stream.target.fused_float64)
    plant(planted.mesa_division, no_integers, *fused)
    adopt(stream.target._replace(fused_float64=True, avoids=frozenset(["divide-f64", "sqrt-f64"])))
    x, y = numpy.random.default_rng(0).lognormal(0, 30, (2, 5000))
    x[:1000], y[:1000] = numpy.arange(1000), 49
    assert_same(dividing(wg, wg.array(x), wg.array(y)), dividing(numpy, x, y))
    assert (wg.array(x) / wg.zeros(5000)).tolist() == [0] * 5000  # this one does need them


@pytest.mark.parametrize(
    "rewrite",
    [
        planted.fault(r"subgroupBallot\(", "subgroupBallot(!"),
        planted.fault("subgroupInclusiveAdd", "subgroupExclusiveAdd"),
        planted.fault(r"subgroup_id \* subgroup_size", "subgroup_id / 2u * subgroup_size"),
    ],
    ids=["votes", "sums", "numbers"],
)
def test_faulty_subgroups_are_not_used(rewrite, stream, plant):
    if not stream.target.subgroups:
        pytest.skip("the device has no subgroups")
    plant(rewrite)
    target = describe_target(posing(stream, features={"subgroup"}), stream.runtime)
    assert not target.subgroups and "subgroups" in target.avoids


def test_an_unfused_fma_is_caught(stream, plant):
    plant(planted.unfused)
    target = describe_target(posing(stream, features=frozenset()), stream.runtime)
    assert not target.fused_float32


def test_a_barrier_that_is_seen_through_is_strengthened(stream, plant, adopt):
    plant(planted.sees_parameters)
    target = describe_target(posing(stream, kind="discrete"), stream.runtime)
    assert target.inlines_parameters and target.float64 == stream.target.float64
    adopt(target)
    assert_numpys_bits(lambda np, x, y: [x - x], "f4")


@pytest.mark.thorough
def test_float64_that_does_not_compile_is_emulated(stream, plant, adopt):
    require_float64(stream, "f64")
    plant(planted.no_float64)
    adopt(describe_target(stream.device, stream.runtime))
    assert not stream.target.float64
    assert (wg.array([49.0]) / 49).tolist() == [1]
    with pytest.raises(TypeError, match="no float64 of its own"):
        wg.elementwise("x + x")(wg.ones(3))


@pytest.mark.parametrize(
    ("rewrite", "expression"),
    [
        (planted.short("f32", r"\w+ \+ .*"), r"x \+ y"),
        (planted.fault(r"\((\w+) - apart_f32\(\1\)\)", "(0f)"), "x - x"),
        (
            planted.fault(r"keep_f32\((\w+) \* (\w+)\)", r"keep_f32(\1 * \2 * 1.0000001f)"),
            r"x \* y",
        ),
        (planted.fault(r"keep_f32\(sqrt\(", "keep_f32(0.5f * sqrt("), r"sqrt\(x\)"),
    ],
    ids=["rounding", "folding", "products", "roots"],
)
def test_wrong_float32_is_refused(rewrite, expression, stream, plant):
    plant(rewrite)
    with pytest.raises(wg.DeviceError, match=f"in float32, {expression} gave .* instead of"):
        describe_target(posing(stream, features=frozenset()), stream.runtime)


def test_the_refusal_can_be_waived(stream, plant, monkeypatch):
    plant(planted.short("f32", r"\w+ \+ .*"))
    monkeypatch.setenv("WGARRAY_AVOID", "refusal")
    last = findings(posing(stream, features=frozenset()), stream.runtime)[-1]
    assert last.word == "refusal" and "x + y gave" in last.reason


@pytest.mark.parametrize("ulps", [-2, 2])
def test_estimates_that_wgsl_allows_are_not_refused(ulps, stream, plant, adopt):
    plant(planted.off_by(ulps))
    target = describe_target(stream.device, stream.runtime)
    assert target.avoids <= stream.target.avoids | {"divide-f32"}
    adopt(target)
    assert_numpys_bits(dividing, "f4")


def test_checked_float32_quotients_mend_what_newtons_method_does_not(stream, plant, adopt):
    if not stream.target.fused_float32:
        require_float64(stream, "f64")
    plant(planted.off_by(-1), *[planted.fused_float32] * (not stream.target.fused_float32))
    adopt(stream.target._replace(fused_float32=True, avoids=frozenset(["divide-f32"])))
    assert_numpys_bits(dividing, "f4")


@pytest.mark.parametrize("dtype", [numpy.dtype("f4"), numpy.dtype("f8")])
def test_no_trial_meets_a_subnormal(dtype, stream):
    def is_normal(x):
        return x.dtype.kind != "f" or not ((x != 0) & (abs(x) < numpy.finfo(x.dtype).tiny)).any()

    x, y = probe_cases.operands(dtype)
    assert is_normal(x) and is_normal(y) and len(x) == probe_cases.PAIRS
    everything = stream.target._replace(int64=True, float64=True, avoids=frozenset())
    for trial in probe_cases.trials(everything):
        if trial.dtype == dtype:
            counted = trial.counts(x, y) if trial.counts else slice(None)
            under = "ignore" if trial.text == "float16(x)" else "raise"  # which only picks a route
            with numpy.errstate(all="ignore", under=under):
                assert len(x[counted]) and is_normal(trial.reference(x[counted], y[counted]))


@pytest.mark.parametrize("dtype", [numpy.dtype("f4"), numpy.dtype("f8")])
def test_the_hard_cases_are_near_ties(dtype):
    def is_near(exact, rounded, power):
        gap = fractions.Fraction(float(numpy.spacing(rounded)))
        ties = [(fractions.Fraction(float(rounded)) + way * gap / 2) ** power for way in (1, -1)]
        return any(abs(tie / exact - 1) < 1000 * float(numpy.finfo(dtype).eps) ** 2 for tie in ties)

    pairs = [(x, y) for x, y in zip(*probe_cases.operands(dtype)) if 0 < abs(x) < 99 > abs(y) > 0]
    exact = [[fractions.Fraction(float(z)) for z in pair] for pair in pairs]
    assert sum(is_near(a / b, x / y, 1) for (x, y), (a, b) in zip(pairs, exact)) >= 100
    roots = [is_near(abs(a), numpy.sqrt(abs(x)), 2) for (x, _), (a, _) in zip(pairs, exact)]
    assert sum(roots) >= probe_cases.HARD_ROOTS


@pytest.mark.parametrize("rewrites", [(), (planted.mesa_division, planted.mesa_root)])
def test_two_probes_are_enough(rewrites, stream, plant, monkeypatch):
    plant(*rewrites)
    texts, probe = [], stream.runtime.probe
    monkeypatch.setattr(stream.runtime, "probe", lambda *a: texts.append(a[0]) or probe(*a))
    describe_target(stream.device, stream.runtime)
    assert len(texts) == 2


def test_metal_takes_its_routes_whatever_the_probes_say(stream):
    found = {x.word: x.reason for x in findings(posing(stream, backend="Metal"), stream.runtime)}
    assert "NaN" in found["compare-f32"] and ("divide-i64" in found) == stream.target.int64


def test_every_route_can_be_forced_and_passes_the_probes(stream, monkeypatch):
    words = [word for word in _config.AVOIDABLE if word not in ("f64", "refusal")]
    monkeypatch.setenv("WGARRAY_AVOID", "+".join(words))
    found = findings(stream.device, stream.runtime)
    assert {x.reason for x in found} == {"WGARRAY_AVOID names it"}
    assert [x.word for x in found] == words or not stream.target.float64


def test_the_variable_reaches_a_program():
    code = "import wgarray as np; print((np.array([49.0]) / 49).tolist())"
    done = run_python("-W", "always", "-c", code, WGARRAY_AVOID="f64, compare-f32")
    assert done.stdout == "[1.0]\n" and "emulates it exactly" in done.stderr


@pytest.mark.parametrize("words, cause", [("", "failed a probe"), ("f64", "WGARRAY_AVOID turns")])
def test_the_warning_says_why_float64_is_emulated(words, cause, stream, monkeypatch):
    require_float64(stream, "f64")
    monkeypatch.setenv("WGARRAY_AVOID", words)
    monkeypatch.setattr(stream, "target", stream.target._replace(float64=False, avoids={"f64"}))
    monkeypatch.setattr(stream, "owes_emulation_warning", True)
    with pytest.warns(wg.PerformanceWarning, match=cause):
        stream.warn_if_emulated((dense((3,), numpy.dtype(float)),))


@pytest.mark.parametrize("value", ["division", "f64+", "f64 fma-f32"])
def test_a_wrong_word_is_refused_with_the_right_ones(value, monkeypatch):
    monkeypatch.setenv("WGARRAY_AVOID", value)
    with pytest.raises(ValueError, match=r"WGARRAY_AVOID=.* is not valid.*divide-f64.*sqrt-f64"):
        _config.avoided()
