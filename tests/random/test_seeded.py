"""Large draws of seeded generators, which the device makes from NumPy's own sequences."""

import concurrent.futures
import os

import numpy
import pytest
from compilers.lint import complaints
from compilers.shaders import planned
from compilers.targets import TARGETS
from support import assert_same, counted, run_python, use_own_plans

import wgarray as wg
from wgarray._core.policy import policy
from wgarray._dtypes import FLOAT32, FLOAT64
from wgarray._kernels.seeded import attempts, twister
from wgarray._random.seeded import draws, polynomials, samplers, sequences, variates, ziggurats
from wgarray._random.seeded.ziggurats import Ziggurat

N = 3001
USUAL = [("Generator", "PCG64"), ("RandomState", "MT19937")]
KINDS = [
    *USUAL,
    pytest.param("Generator", "MT19937", marks=pytest.mark.native_only),
    pytest.param("RandomState", "PCG64", marks=pytest.mark.native_only),
]
ZIGGURATS = [
    pytest.param(
        Ziggurat(f"standard_{name}", dtype),
        id=f"{name} {dtype}",
        marks=[pytest.mark.native_only] * (name != "normal" or dtype != FLOAT64),
    )
    for name in ("normal", "exponential")
    for dtype in (FLOAT64, FLOAT32)
]


@pytest.fixture(autouse=True)
def followed(monkeypatch):
    """Let the device make small draws too, and list the counts of those that it completes."""
    counts, draw = [], samplers.draw

    def spy(generator, sampler, count, *rest):
        found = draw(generator, sampler, count, *rest)
        counts.append(count)
        return found

    monkeypatch.setattr(variates, "FEWEST", 20)
    monkeypatch.setattr(samplers, "draw", spy)
    return counts


def twins(kind="Generator", bits="PCG64", seed=0):
    return [getattr(np.random, kind)(getattr(np.random, bits)(seed)) for np in (wg, numpy)]


def assert_in_step(pair):
    numpy.testing.assert_equal(*map(sequences.state_of, pair))


def compare(pair, call, ulp=0, atol=0.0, **names):
    """Make a call on both generators, and compare the results and the states."""
    got, want = (
        eval(f"g.{call}", {"g": g, "np": np, "N": N, **names}) for g, np in zip(pair, (wg, numpy))
    )
    if ulp:
        assert wg.is_wgarray(got) and (got.shape, got.dtype) == (want.shape, want.dtype), call
        assert (abs(numpy.array(got) - want) <= ulp * numpy.spacing(abs(want)) + atol).all(), call
    else:
        assert_same(got, want)
    assert_in_step(pair)


def starting_with(words, kind="Generator"):
    """Return twins whose first words are chosen ones."""
    pair = twins(kind, "MT19937")
    for generator in pair:
        state = sequences.state_of(generator)
        state["state"]["key"][: len(words)], state["state"]["pos"] = words, 0
        sequences.set_state(generator, state)
    return pair


# Each call takes the state from the one before. The small ones leave halves of words and of pairs.
STANDARD = {
    "Generator": [
        ("standard_normal(n)", 2), ("random(3, 'f')", 0), ("integers(-5, 1000, n)", 0),
        ("normal()", 0), ("integers(9, size=(n, 2))", 0), ("random(n)", 0),
    ],
    "RandomState": [
        ("randn(n)", 2), ("randint(-5, 600, n)", 0), ("randn(n, 3)", 2), ("randn()", 0),
        ("rand(n)", 0), ("randint(7, size=3)", 0), ("standard_normal(n)", 2),
    ],
}  # fmt: skip


@pytest.mark.parametrize(("kind", "bits"), KINDS)
def test_large_and_small_draws_keep_numpys_sequence(kind, bits, followed):
    for seed, n in enumerate([21, 311, 312, 624, 625, 9001]):
        pair = twins(kind, bits, seed)
        for call, ulp in STANDARD[kind]:
            compare(pair, call, ulp, n=n)
    assert len(followed) == 6 * (3 + (kind == "RandomState") + (bits == "MT19937"))


def test_the_polar_method_stays_near_to_either_rounding_of_its_logarithm():
    """glibc misrounds the logarithms of these points, and the later steps make 3 ulp of that."""
    outputs = [
        0x1679BD0E, 0xEDFC2665, 0x5EE16ABC, 0x3BB20C17, 0xDD1CE7AB, 0x4A5AF4FB, 0x2E93C722,
        0x61B661EF, 0x6ADAD1DC, 0xB57BF537, 0x5AD6B8DA, 0xBE02B1C2,
    ]  # fmt: skip
    key = ziggurats.untempered(numpy.array(outputs, "uint32"))
    compare(starting_with(key, "RandomState"), "randn(40)", 2)


@pytest.mark.native_only
def test_pcg64_is_not_waited_for_if_nothing_can_be_rejected():
    pair = twins()
    for call in "integers(2, size=N)", "integers(-5, 2**24 - 5, N, 'i4')", "choice([-1, 1], N)":
        with counted() as counts:
            eval(f"pair[0].{call}", {"pair": pair, "N": N})
        assert counts["downloads"] == 0
        eval(f"pair[1].{call}", {"pair": pair, "N": N})
        compare(pair, call)
    compare(pair, "integers(2**25, size=N)")


@pytest.mark.parametrize(("kind", "bits"), USUAL)
def test_integers_of_every_width(kind, bits, followed):
    pair, name = twins(kind, bits), "integers" if kind == "Generator" else "randint"
    ranges = [
        (0, 2, "bool"), (-100, 30, "int8"), (0, 256, "uint8"), (7, 40_000, "uint16"),
        (-(2**31), 2**31, "int32"), (0, 2**31 + 1, "uint32"), (-3, 2**32 - 3, "int64"),
        (0, 2**32 + 1, "int64"), (-(2**63), 2**63, "int64"), (5, 2**63 + 9, "uint64"),
    ]  # fmt: skip
    for low, high, dtype in ranges:
        compare(pair, f"{name}({low}, {high}, N, {dtype!r})")
    assert len(followed) == len(ranges)
    for bounds in "4, 5", "[1, 2, 3], 9", "0, 7.5", "np.array(3), np.int8(9)", "0, 1e3":
        compare(pair, f"{name}({bounds}, (100, 3))")
    if kind == "Generator":
        compare(pair, "integers(1, 6, N, endpoint=True)")


@pytest.mark.parametrize("ziggurat", ZIGGURATS)
def test_every_branch_of_a_ziggurat(ziggurat, followed):
    table, full = ziggurats.table_of(ziggurat), 2**ziggurat.step_bits
    cores = table[attempts.CORES : attempts.HEIGHTS].astype("int64")
    call = f"{ziggurat.name}(N, {ziggurat.dtype.name!r})"

    def point(layer, steps):
        return ziggurat.points(numpy.array([layer]), numpy.array([steps])).tolist()

    def units(*fractions):
        return ziggurat.units(numpy.array(fractions)).tolist()

    tail, wedge = point(0, full - 1), point(1, full // 2)
    cases = [
        tail + units(0.3, 0.9) + point(0, full - 257) + units(0.0, 0.5),
        tail + units(0.999, 0.01) * 6 + units(0.5, 0.9),  # this is as long as an attempt may be
        tail + units(0.999, 0.01) * 9,
        wedge * 201,  # only the start of the sequence shows which of these begin attempts
        point(5, 1) + wedge * 200 + tail * 40,
        [x for n in range(0, 256, 5) for k in (-1, 0) for x in point(n, cores[n] + k) + units(0.4)],
    ]
    for slots in cases:
        compare(starting_with(ziggurat.key_for(numpy.array(slots, "uint64"))), call, 2)
    for seed in range(3):
        compare(twins(seed=seed), call.replace("N", "20_000"), 2)
    assert len(followed) == len(cases) + 3


@pytest.mark.parametrize("ziggurat", ZIGGURATS)
def test_numpy_settles_each_tie(ziggurat):
    table, full = ziggurats.table_of(ziggurat).astype(float), 2**ziggurat.step_bits
    layers, call = numpy.arange(2, 256, 36), f"{ziggurat.name}(99, {ziggurat.dtype.name!r})"
    steps = (table[attempts.CORES + layers] + full) // 2
    top, bottom = table[attempts.HEIGHTS + layers - 1], table[attempts.HEIGHTS + layers]
    density = numpy.exp(ziggurat.log_density(steps * table[layers]))
    for nudge in 2, 0, -2:
        height = density * (1 + nudge * numpy.finfo(ziggurat.dtype).eps)
        columns = ziggurat.points(layers, steps), ziggurat.units((height - bottom) / (top - bottom))
        key = ziggurat.key_for(numpy.stack(columns, 1).ravel())
        compare(starting_with(key), call, 2)
    ours = starting_with(key)[0]
    with counted() as counts:
        getattr(ours, ziggurat.name)(99, ziggurat.dtype)
    assert counts["downloads"] > len(layers) // 2


@pytest.mark.native_only
def test_attempts_that_give_nothing():
    half, most = ziggurats.untempered(numpy.array([2**31, 2**32 - 1], "uint32"))
    # The centre of the polar method's disc is rejected, and so are so many corners that the first
    # piece falls short.
    compare(starting_with([half, 0, half, 0] + [most] * 600, "RandomState"), "randn(40)", 2)
    compare(starting_with([0] * 620), "integers(7, size=40)")
    compare(starting_with([most] * 620, "RandomState"), "randint(5, size=40, dtype='u1')")
    compare(starting_with([5, 6, 0, 0, 0, 0]), "logistic(size=40)", 2)
    compare(starting_with([5, 6, 0, 0, 0, 0]), "random(40)")


@pytest.mark.native_only
@pytest.mark.parametrize(("kind", "bits"), USUAL)
def test_a_long_draw_goes_by_pieces(kind, bits, monkeypatch):
    pair, name = twins(kind, bits), "integers" if kind == "Generator" else "randint"
    calls = "standard_normal(N)", f"{name}(100, size=N, dtype='u1')", f"{name}(600, size=N)"
    for most in samplers.MOST_SLOTS, 992:
        monkeypatch.setattr(samplers, "MOST_SLOTS", most)
        monkeypatch.setattr(samplers, "FEWEST_LEFT", 300)
        for call in calls:
            compare(pair, call, 2 * ("normal" in call))


@pytest.mark.native_only
def test_the_polynomials_jump_by_their_distances():
    words = ziggurats.untempered(numpy.random.MT19937(1).random_raw(2**17 + 9).astype("uint32"))
    for k, row in enumerate(polynomials.jumps(2**15, 3).reshape(3, -1)):
        terms = numpy.flatnonzero(numpy.unpackbits(row.view("u1"), bitorder="little"))
        assert terms[0] > 0
        assert numpy.bitwise_xor.reduce(words[terms + 8]) == words[(2**15 << k) + 8]
    assert (ziggurats.untempered(twister.tempered(words)) == words).all()


@pytest.mark.native_only
@pytest.mark.parametrize("segments", [3, pytest.param(7, marks=pytest.mark.slow)])
def test_the_twister_jumps_to_each_segment(segments, monkeypatch):
    monkeypatch.setattr(sequences, "SEGMENT", 2**15)
    compare(starting_with([0x12345678], "RandomState"), f"rand({segments} * 2**14 + 99)")


# The bounds allow for the 2 ulp of a standard variate, after any cancellation.
DERIVED = [
    ("normal(np.arange(3.0), [[1], [2]], (500, 2, 3))", 2, 4e-15),
    ("normal(numpy.zeros(N))", 2, 0),
    ("uniform(-1, np.arange(N))", 0, 0),
    ("exponential(2, N)", 2, 0),
    ("standard_exponential(N)", 2, 0),
    ("choice(7, (N, 2))", 0, 0),
    ("choice(np.arange(5.0), N, p=np.array([0, 0.5, 0.2, 0.3, 0]))", 0, 0),
    ("choice([4, 5, 6], N, p=numpy.float32([0.1, 0.2, 0.7]))", 0, 0),
]
RARER = [
    ("lognormal(0.5, 0.25, N)", 4, 0),
    ("laplace(0, 2, N)", 2, 0),
    ("logistic(0, 2, N)", 2, 0),
    ("gumbel(0, 2, N)", 2, 1e-15),
    ("rayleigh(2, N)", 2, 0),
    ("weibull(2.5, N)", 2, 0),
    ("triangular(1, 2, 5, N)", 0, 0),
    ("standard_cauchy((N, 2))", 8, 0),
]


@pytest.mark.native_only
@pytest.mark.parametrize("calls", [DERIVED, pytest.param(RARER, marks=pytest.mark.thorough)])
@pytest.mark.parametrize(("kind", "bits"), USUAL)
def test_derived_distributions(kind, bits, calls, monkeypatch):
    pair = twins(kind, bits)
    monkeypatch.setattr(wg._random.host, "sample", None)
    monkeypatch.setattr(wg._random.sources.ExactSource, "_drawn", None)
    for call, ulp, atol in calls:
        compare(pair, call, ulp, atol, numpy=numpy)


@pytest.mark.native_only
def test_other_forms_of_a_call():
    pair = twins(bits="MT19937")
    compare(pair, "standard_normal(out=np.zeros((50, 7)).T)", 2)
    compare(pair, "random(N, 'float32')")
    compare(pair, "choice(np.arange(6).reshape(2, 3), (40, 2), axis=-1)")
    for call in [
        "standard_exponential(N, method='inv')", "weibull(0, N)", "choice(1, N)", "gamma(2, 1, N)",
        "choice(N, 50, replace=False)", "choice(N, 50, p=np.full(N, 1 / N))",
    ]:  # fmt: skip
        compare(pair, call)
    compare(twins(bits="SFC64"), "standard_normal(N)")


@pytest.mark.native_only
@pytest.mark.parametrize(("kind", "bits"), USUAL)
def test_misuse_raises_as_in_numpy_and_draws_nothing(kind, bits):
    pair, name = twins(kind, bits), "integers" if kind == "Generator" else "randint"
    for call in [
        "normal(0, -1, N)", "normal([1, 2], 1, N)", "standard_normal((-N, -2))", "rayleigh(-1, N)",
        "uniform(0, np.inf, N)", "triangular(1, 1, 1, N)", "weibull(-1, N)", "choice(0, N)",
        "choice([], N)", "choice(2.5, N)", "choice(2, N, p=[0.5, 0.6])", "choice(3, N, p=[1, 0])",
        "choice(2, N, p=[1.5, -0.5])", "choice(2, N, p=[np.nan, 1])", "choice([1, 2], N, axis=1)",
        f"{name}(3, 3, N)", f"{name}(0, 257, N, 'u1')", f"{name}(-1, 5, N, 'u8')",
        f"{name}(0, 5, N, float)", f"{name}(0, 3, N, bool)", f"{name}(0, 2**64, N)",
    ]:  # fmt: skip
        with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as theirs:
            eval(f"g.{call}", {"g": pair[1], "np": numpy, "N": N})
        with pytest.raises(theirs.type):
            eval(f"g.{call}", {"g": pair[0], "np": wg, "N": N})
    with pytest.raises(MemoryError):
        pair[0].standard_normal(2**40)
    with pytest.raises(wg.TracingError, match="device_rng"):
        wg.jit(lambda: pair[0].standard_normal(N))()
    assert_in_step(pair)


@pytest.mark.native_only
@pytest.mark.parametrize(("kind", "bits"), USUAL)
def test_a_draw_reads_back_once_and_uploads_at_most_a_key(kind, bits):
    ours = twins(kind, bits)[0]
    for _ in range(2):
        with counted() as counts:
            kept = [ours.normal(1, 2, 5000) for _ in range(3)]
    assert counts["downloads"] == len(kept) and counts["compiles"] == 0
    assert counts["uploads"] == len(kept) * (bits == "MT19937")
    assert counts["dispatches"] <= 5 * len(kept)


@pytest.mark.native_only
def test_numpys_own_functions_go_on_from_the_global_state(followed):
    theirs = numpy.random.RandomState(3)
    wg.random.seed(3)
    try:
        for _ in range(2):
            assert_same(wg.random.randn(N), theirs.randn(N), rtol=5e-16)
            numpy.testing.assert_equal(numpy.random.get_state(), theirs.get_state())
            assert numpy.random.rand() == theirs.rand()
    finally:
        wg.random.seed()
    assert followed == [N, N]


@pytest.mark.native_only
def test_threads_share_out_one_sequence(auto, monkeypatch):
    monkeypatch.setattr(variates.SeededSource, "require_gain", lambda *_, **__: None)
    ours, theirs = pair = twins("RandomState", "MT19937")
    sizes = [40_000, numpy.int64(5), 7] * 3
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda n: numpy.array(ours.rand(n)), sizes, timeout=60))
    assert (numpy.sort(numpy.concatenate(found)) == numpy.sort(theirs.rand(sum(sizes)))).all()
    assert_in_step(pair)


@pytest.mark.native_only
def test_a_draw_that_is_cut_short_moves_nothing(monkeypatch):
    pair = twins("RandomState", "MT19937")
    compare(pair, "randn(N)", 2)

    def fail(*_):
        raise error

    monkeypatch.setattr(samplers, "assign", fail)
    error = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        pair[0].randn(N)
    assert_in_step(pair)
    error = MemoryError
    compare(pair, "randn(N)")


@pytest.mark.native_only
def test_a_numpy_that_draws_in_another_way_is_left_to_draw(monkeypatch, followed):
    pair, sampler = twins(), samplers.ziggurat("standard_normal", FLOAT64)
    for other in [
        lambda g, n: g.standard_normal(n) * (1 + 1e-14),
        lambda g, n: g.standard_normal(n + 1)[:-1],
    ]:
        monkeypatch.setattr(samplers, "ziggurat", lambda *_, f=other: sampler._replace(on_host=f))
        compare(pair, "standard_normal(N)")
    monkeypatch.setitem(draws._FORMULAS, "logistic", lambda v, n, loc, scale: v.unit(n))
    compare(pair, "logistic(size=N)")
    assert followed == []
    monkeypatch.setattr(Ziggurat, "log_density", lambda _, x: -0.5000001 * x * x)
    assert ziggurats.table_of.__wrapped__(sampler.ziggurat) is None


@pytest.mark.native_only
def test_placement_leaves_small_draws_and_software_adapters_to_numpy(
    auto, followed, monkeypatch, stream
):
    monkeypatch.setattr(variates, "FEWEST", 70_000)
    monkeypatch.setattr(policy, "newborn_bytes", 1 << 18)
    pair = twins()
    for kind, n in ("software", 400_000), ("discrete", 139_000), ("discrete", 141_000):
        monkeypatch.setattr(stream.device, "kind", kind)
        compare(pair, f"integers(9, size={n})")
    for n in 69_000, 71_000:
        compare(pair, f"standard_exponential({n}, 'float32')", 2)
    assert followed == [141_000, 71_000]


@pytest.mark.native_only
def test_a_result_that_could_wait_on_the_host_is_drawn_there(auto, followed, monkeypatch, stream):
    monkeypatch.setattr(stream.device, "kind", "discrete")
    monkeypatch.setattr(policy, "newborn_bytes", 1 << 19)
    pair, calls = twins(), [
        ("standard_normal(n)", 8), ("standard_cauchy(n)", 8), ("integers(9, size=n)", 8),
        ("integers(9, size=n, dtype='u1')", 1), ("choice([True, False], n)", 1),
        ("choice(3, n, p=[0.2, 0.3, 0.5])", 8), ("laplace([0.0], 1, n)", 8),
    ]  # fmt: skip
    for call, itemsize in calls:
        with counted() as counts:
            compare(pair, call, n=policy.newborn_bytes // itemsize)
        assert counts["uploads"] == counts["dispatches"] == 0, call
    compare(pair, "integers(9, size=n)", n=policy.newborn_bytes // 8 + 1)
    assert len(followed) == 1


@pytest.mark.native_only
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_forked_child_reads_and_makes_draws_that_wait_on_the_host(auto):
    code = """
import os, numpy, wgarray as wg
wg.devices()[0].kind = "discrete"
def draw(np):
    old, new = np.random.RandomState(0), np.random.default_rng(0)
    return old.randn(2000, 100), old.randint(9, size=200_000), new.normal(numpy.zeros(200_000))
early = draw(wg)
if not os.fork():
    print(all((numpy.array(x) == y).all() for x, y in zip(early + draw(wg), draw(numpy) * 2)))
else:
    os.wait()
"""
    done = run_python("-Wignore", "-c", code)
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.native_only
def test_odd_parameters_give_numpys_numbers():
    pair = twins()
    for corners in "-np.inf, 0, 1", "0, np.inf, np.inf", "0, 1, np.inf":
        compare(pair, f"triangular({corners}, N)")
    compare(pair, "choice(2, N, p=p)", p=numpy.ma.array([0.2, 0.8], mask=[False, True]))
    with pytest.raises(ValueError, match="ambiguous"):
        pair[0].choice(5, N, shuffle=numpy.ones(2))
    assert_in_step(pair)


@pytest.mark.native_only
def test_gradients_pass_through_the_parameters(followed):
    ours, theirs = twins()
    slope = wg.grad(lambda scale: ours.normal(1.0, scale).sum())(wg.full(N, 2.0))
    assert_same(slope, theirs.standard_normal(N), rtol=5e-16)
    assert followed == [N]


@pytest.mark.native_only
def test_no_shader_is_known_to_break_elsewhere(stream, monkeypatch):
    use_own_plans(stream, monkeypatch)
    found, make = set(), stream.plans.make

    def note(program):
        names = "webgpu", "dx12", "metal"
        found.update((x, text) for x in names for _, text in planned(program, TARGETS[x]))
        return make(program)

    monkeypatch.setattr(stream.plans, "make", note)
    monkeypatch.setattr(sequences, "SEGMENT", 2**15)
    twins()[0].standard_normal(N)
    twins("RandomState", "MT19937")[0].randn(26_000)
    assert len(found) >= 3 * 7
    assert [x for name, text in found for x in complaints(text, TARGETS[name])] == []


@pytest.mark.native_only
def test_numpy_makes_the_draws_that_fxc_would_take_long_over(auto, monkeypatch, stream):
    monkeypatch.setattr(stream.device, "kind", "discrete")
    monkeypatch.setattr(stream, "target", stream.target._replace(through_fxc=True))
    pair, unseeded, n = twins(), wg.random.default_rng(), 300_000
    with counted() as counts:
        compare(pair, "standard_normal(n)", n=n)
        assert numpy.array(unseeded.poisson(3, n)).mean() == pytest.approx(3, abs=0.05)
        assert numpy.array(unseeded.gamma(2, 1, n)).mean() == pytest.approx(2, abs=0.05)
    assert counts["dispatches"] == 0
    with counted() as counts:
        assert numpy.array(unseeded.binomial(1, 0.5, n)).mean() == pytest.approx(0.5, abs=0.05)
    assert counts["dispatches"] > 0
