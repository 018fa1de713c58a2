"""NumPy's exact streams from seeds, and the device generator's statistics, state and costs."""

import copy
import importlib
import pickle

import numpy
import pytest
from scipy import stats
from support import assert_same, check, counted, run_python, sample

import wgarray as wg
from wgarray._primitives import random_bits
from wgarray._random import generators, host

N = 20_000
LEVEL = 1e-4  # seeds are fixed, so this only has to tell right from wrong


def is_even(counts, chances=None):
    counts = numpy.ravel(counts)
    expected = None if chances is None else numpy.ravel(chances) * counts.sum()
    return stats.chisquare(counts, expected).pvalue > LEVEL


@pytest.fixture
def device_only(monkeypatch):
    def refuse(function, *args, **kwargs):
        raise AssertionError(f"{function} ran on the host")

    monkeypatch.setattr(host, "draw", refuse)


# Seeded streams


def test_pcg64_interleaves_with_host_draws():
    ours, theirs = wg.random.default_rng(11), numpy.random.default_rng(11)
    draws = [
        *(lambda g, n=n: g.random(n, "float32") for n in (3, 0, 2, 5, 4099, 6)),
        lambda g: g.integers(9, size=1, dtype="int32"),
        lambda g: g.random((3, 2049)),  # leaves the buffered half alone
        lambda g: g.random((), "float32"),
        lambda g: g.normal(size=3),
        lambda g: g.uniform(-3, 0.1, (5, 7)),
        lambda g: g.uniform([1, 2], [[3], [4.5]]),
        lambda g: g.random(7, "float32")[::-2],
    ]
    for draw in draws:
        assert_same(draw(ours), draw(theirs))
        assert ours.bit_generator.state == theirs.bit_generator.state


def test_pcg64_compiles_once_and_uploads_only_its_tables():
    ours, theirs = wg.random.default_rng(2**70), numpy.random.default_rng(2**70)
    assert_same(ours.random(9), theirs.random(9))
    with counted() as counts:
        for size in (2, 2047, 2048, (7, 11, 13), 2**20 - 2, 2**20 + 1):
            assert_same(ours.random(size), theirs.random(size))
    assert counts["compiles"] == 0 and counts["uploads"] <= 1 and counts["dispatches"] == 6


@pytest.mark.parametrize("bits", ["PCG64", "SFC64"])
def test_seeded_draws_on_device_arrays(bits):
    def draws(np, x):
        rng = np.random.Generator(getattr(np.random, bits)(5))
        filled = [np.zeros((4, 3)).T for _ in range(4)]
        assert rng.random(out=filled[0]) is filled[0]
        rng.standard_normal((3, 4), out=filled[1])
        assert rng.standard_gamma(2.0, None, "float64", filled[2]) is filled[2]
        rng.permuted(x, out=filled[3])
        rng.shuffle(x, axis=1)
        rng.shuffle(x[::2])
        return (
            x, *filled, rng.normal(x, 2), rng.uniform(x, 9), rng.exponential(abs(x)),
            rng.permutation(x, 1), rng.permuted(x, axis=0), rng.permuted(x.T), rng.permuted(x),
            rng.choice(x, (2, 1), False, axis=-1, shuffle=False),
            rng.choice(x), rng.choice(x[0]), rng.choice(x[0], ()), rng.poisson(abs(x)),
            rng.choice(x, 5, p=np.array([0.2, 0.3, 0.5])),
            rng.permutation(np.ones(5, int).sum()), rng.spawn(2)[1].random(3),
        )  # fmt: skip

    check(draws, sample((3, 4), "float64"))


def test_seeded_legacy_draws():
    def draws(np, x):
        np.random.seed(np.arange(3))
        state, own = np.random.get_state(), np.random.RandomState(4)
        first = np.random.randn(3)
        np.random.set_state(state)
        np.random.shuffle(x)
        own.randn()  # leaves a normal number cached
        twin = pickle.loads(pickle.dumps(own))
        chosen = np.random.choice(x, 3, replace=False), own.permutation(x), own.normal(x)
        return first, x, *chosen, twin.randn(2), np.random.default_rng(own).random(2)

    check(draws, sample(6, "float64"))


def test_scalars_touch_no_device():
    code = """if True:
        import numpy, wgarray.random as random
        from wgarray._engine.open_devices import open_streams
        def draws(g): return [g.random(), g.uniform(1, 2), g.normal(), g.choice([1, 2])]
        want = draws(numpy.random.default_rng(1))
        assert draws(random.default_rng(1)) == want
        for source in (random.default_rng(1), random.default_rng(), random):
            assert list(map(type, draws(source)[:3])) == [float] * 3
        assert type(random.randint(4)) is int and not open_streams()
        assert random._global._active_philox()"""
    assert run_python("-c", code).stderr == ""


MISUSES = [
    lambda np, g: g.random(-1),
    lambda np, g: g.random(2.5),
    lambda np, g: g.random(2, "float16"),
    lambda np, g: g.random(out=np.zeros(4, "float32")),
    lambda np, g: g.random(out=np.zeros(4)[::2]),
    lambda np, g: g.random(3, out=np.zeros(4)),
    lambda np, g: g.standard_normal(out=np.broadcast_to(np.zeros(2), 2)),
    lambda np, g: g.uniform(2, 1, 3),
    lambda np, g: g.uniform(0, np.inf, 3),
    lambda np, g: g.uniform(np.zeros(2), 1, 3),
    lambda np, g: g.normal(np.zeros((2, 3)), 1, 3),
    lambda np, g: g.normal(0, np.array([1.0, -1.0])),
    lambda np, g: g.normal(1j, 1, 3),
    lambda np, g: g.exponential(-0.0, 2),
    lambda np, g: g.pareto(0, 2),
    lambda np, g: g.geometric(1.5, 2),
    lambda np, g: g.triangular(1, 1, 1, 2),
    lambda np, g: g.integers(3, 3, 2),
    lambda np, g: g.integers(0, 257, 2, "uint8"),
    lambda np, g: g.integers([-1, 0], 5, dtype="uint64"),
    lambda np, g: g.integers(0, 5, 2, float),
    lambda np, g: g.choice(0, 2),
    lambda np, g: g.choice(2.5, 2),
    lambda np, g: g.choice(np.ones(3), 4, replace=False),
    lambda np, g: g.choice(np.ones(2), 2, p=[0.5, 0.6]),
    lambda np, g: g.choice(2, 2, p=[1.5, -0.5]),
    lambda np, g: g.choice(2, 2, False, [1, 0]),
    lambda np, g: g.choice(np.ones(2), 2, axis=1),
    lambda np, g: g.shuffle(np.broadcast_to(np.zeros(2), 2)),
    lambda np, g: g.shuffle(np.zeros(())),
    lambda np, g: g.permutation(np.zeros(2), axis=1),
    lambda np, g: g.permuted(np.zeros(2), out=np.zeros(3)),
    lambda np, g: g.permuted(np.zeros(2), out=np.zeros(2, int)),
]


@pytest.mark.parametrize("make", [wg.random.default_rng, wg.random.device_rng])
def test_misuse_raises_as_in_numpy_and_draws_nothing(make):
    rng = make(0)
    state = rng.bit_generator.state
    for misuse in MISUSES:
        with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as theirs:
            misuse(numpy, numpy.random.default_rng(0))
        with pytest.raises(theirs.type):
            misuse(wg, rng)
    with pytest.raises(MemoryError):
        rng.random(2**40)
    assert rng.bit_generator.state == state


# The device generator


def test_philox_gives_the_published_vectors():
    def pair(*rows):
        return wg.array(numpy.array(rows, "uint32").view("uint64")[:, 0])

    ones = (0xFFFFFFFF,) * 2
    key = pair((0, 0), ones, (0xA4093822, 0x299F31D0))
    low = pair((0, 0), ones, (0x243F6A88, 0x85A308D3))
    high = pair((0, 0), ones, (0x13198A2E, 0x03707344))
    halves = [wg._array.core.wrap(random_bits.philox(key, low, high, half)) for half in (0, 1)]
    assert numpy.stack(list(map(numpy.asarray, halves)), 1).view("uint32").tolist() == [
        [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ]


def philox_block(key, counter):
    keys, words = [key % 2**32, key >> 32], [counter >> 32 * i & 0xFFFFFFFF for i in range(4)]
    for _ in range(10):
        a, b = divmod(words[0] * 0xD2511F53, 2**32)
        c, d = divmod(words[2] * 0xCD9E8D57, 2**32)
        words = [c ^ words[1] ^ keys[0], d, a ^ words[3] ^ keys[1], b]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return sum(word << 32 * i for i, word in enumerate(words))


def test_a_seed_gives_the_same_numbers_on_every_device():
    key, count = numpy.random.SeedSequence(1).generate_state(6, "uint64")[4:].tolist()
    first, second = ([philox_block(key, (count + n << 64) + i) for i in range(40)] for n in (0, 1))
    rng, span = wg.random.device_rng(1), 2**63 - 25
    assert rng.random(40).tolist() == [(x % 2**64 >> 11) / 2**53 for x in first]
    assert rng.integers(span, size=40).tolist() == [x * span >> 128 for x in second]


CONTINUOUS = [
    ("random", {}, stats.uniform()),
    ("random", {"dtype": "float32"}, stats.uniform()),
    ("uniform", {"low": -1, "high": 3}, stats.uniform(-1, 4)),
    ("normal", {"loc": 2, "scale": 3}, stats.norm(2, 3)),
    ("standard_normal", {"dtype": "float32"}, stats.norm()),
    ("exponential", {"scale": 2}, stats.expon(0, 2)),
    ("standard_exponential", {"dtype": "float32"}, stats.expon()),
    ("standard_cauchy", {}, stats.cauchy()),
    ("lognormal", {"mean": 1, "sigma": 0.5}, stats.lognorm(0.5, 0, numpy.e)),
    ("laplace", {"loc": 1, "scale": 2}, stats.laplace(1, 2)),
    ("logistic", {"loc": 1, "scale": 2}, stats.logistic(1, 2)),
    ("gumbel", {"loc": 1, "scale": 2}, stats.gumbel_r(1, 2)),
    ("rayleigh", {"scale": 2}, stats.rayleigh(0, 2)),
    ("weibull", {"a": 1.5}, stats.weibull_min(1.5)),
    ("pareto", {"a": 3}, stats.lomax(3)),
    ("power", {"a": 3}, stats.powerlaw(3)),
    ("triangular", {"left": 1, "mode": 2, "right": 5}, stats.triang(0.25, 1, 4)),
]


@pytest.mark.parametrize(("name", "options", "law"), CONTINUOUS, ids=[x[0] for x in CONTINUOUS])
def test_continuous_distributions(name, options, law, device_only):
    found = getattr(wg.random.device_rng(3), name)(size=N, **options)
    assert wg.is_wgarray(found) and found.dtype == options.get("dtype", "float64")
    assert stats.kstest(numpy.asarray(found), law.cdf).pvalue > LEVEL


def test_discrete_distributions(device_only):
    rng = wg.random.device_rng(4)
    trials = numpy.minimum(numpy.asarray(rng.geometric(0.5, N)), 4)
    assert is_even(numpy.bincount(trials - 1), [0.5, 0.25, 0.125, 0.125])
    assert rng.geometric(1, N).max() == 1
    assert is_even(numpy.bincount(numpy.asarray(rng.binomial(1, 0.2, N))), [0.8, 0.2])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64"])
def test_integers_fill_their_range_evenly(dtype, device_only):
    rng = wg.random.device_rng(5)
    least, most = (0, 1) if dtype == "bool" else (numpy.iinfo(dtype).min, numpy.iinfo(dtype).max)
    whole = most - least + 1
    # Over three quarters of the range, a remainder or a short product would be far from even.
    for span, cells in [(whole, 2)] if dtype == "bool" else [(whole, 16), (whole // 4 * 3, 3)]:
        found = rng.integers(least, least + span - 1, N, dtype, endpoint=True)
        assert found.dtype == dtype
        values = [x - least for x in found.tolist()]
        assert is_even(numpy.bincount([x * cells // span for x in values], minlength=cells))
        assert is_even(numpy.bincount([x % cells for x in values]))


def test_integers_between_arrays(device_only):
    low, high = wg.array([[-5], [7]], "int8"), [8, 10, 2**62]
    found = numpy.asarray(wg.random.device_rng(6).integers(low, high, (500, 2, 3)))
    assert (found >= low).all() and (found < high).all() and found.max() > 2**61
    assert found.min(0)[:, :2].tolist() == [[-5, -5], [7, 7]]
    assert found.max(0)[:, :2].tolist() == [[7, 9], [7, 9]]


def test_numbers_are_independent_within_and_between_streams():
    rng = wg.random.device_rng(0)
    others = [rng, rng, wg.random.device_rng(1), *rng.spawn(2)]
    rows = [numpy.asarray(g.random(N)) for g in others]
    rows += [numpy.roll(rows[0], lag) for lag in (1, 2, 3, 4, 256, 1024)]
    assert abs(numpy.corrcoef(rows) - numpy.eye(len(rows))).max() < 4.5 / N**0.5
    for x, y in [rows[:2], rows[3:5], (rows[0][::2], rows[0][1::2])]:
        assert is_even(numpy.histogram2d(x, y, 12, [(0, 1)] * 2)[0])


def test_permutations_are_uniform(device_only):
    rng = wg.random.device_rng(7)
    rows = numpy.asarray(rng.permuted(wg.tile(wg.arange(4), (6000, 1)).T, axis=0)).T
    orders, counts = numpy.unique(rows, axis=0, return_counts=True)
    assert len(orders) == 24 and (numpy.sort(orders) == range(4)).all() and is_even(counts)
    long = numpy.asarray(rng.permutation(N))
    assert (numpy.sort(long) == range(N)).all()
    assert is_even(numpy.histogram2d(long, range(N), 10)[0])
    x = wg.arange(60).reshape(2, 30)
    rng.shuffle(x, axis=1)
    first, second = x.tolist()
    assert first != sorted(first) == list(range(30)) and second == [n + 30 for n in first]


def test_choice(device_only):
    rng, p = wg.random.device_rng(8), numpy.array([0, 0.5, 0.2, 0.3, 0])
    counts = numpy.bincount(numpy.asarray(rng.choice(5, N, p=wg.array(p))), minlength=5)
    assert counts[0] == counts[4] == 0 and is_even(counts[1:4], p[1:4])
    assert is_even(numpy.bincount(numpy.asarray(rng.choice(range(7), N))))
    pairs = [rng.choice(5, 2, replace=False, p=p) for _ in range(300)]
    kinds, counts = numpy.unique([x.tolist() for x in pairs], axis=0, return_counts=True)
    assert len(kinds) == 6 and is_even(counts, [p[a] * p[b] / (1 - p[a]) for a, b in kinds])
    table = wg.arange(12).reshape(2, 6)
    columns = rng.choice(table, (2, 3), replace=False, axis=1)
    assert columns.shape == (2, 2, 3) and sorted(columns[1].ravel().tolist()) == list(range(6, 12))
    assert rng.choice(table[0]).shape == () and rng.choice(table).shape == (6,)


@pytest.mark.native_only
def test_a_small_sample_without_replacement_costs_no_more_for_a_large_population(device_only):
    rng = wg.random.device_rng(8)
    for population in (200_000, 2**32, 10**15):
        with counted() as counts:
            few = rng.choice(population, 5, replace=False)
        assert counts["extra_bytes"] < 20_000 and not counts["downloads"] and few.dtype == "int64"
        assert len(set(few.tolist())) == 5 and population / 20 < few.max() < population
    rows = numpy.asarray(wg.vmap(lambda _: rng.choice(720, 26, replace=False))(wg.arange(1500)))
    assert (numpy.diff(numpy.sort(rows)) > 0).all() and is_even(numpy.bincount(rows.ravel()))
    assert is_even(numpy.histogram2d(rows[:, 0], rows[:, -1], 6, [(0, 720)] * 2)[0])


def test_other_draws_come_from_a_host_stream_of_the_seed():
    def draws(rng):
        names = rng.choice(["a", "b"], 20)
        assert type(names) is numpy.ndarray
        found = rng.zipf(2, size=3), rng.multinomial(9, [0.5, 0.5]), rng.integers(5, size=0)
        assert all(wg.is_wgarray(x) for x in found)
        return names.tolist(), [x.tolist() for x in found], rng.random()

    assert draws(wg.random.device_rng(9)) == draws(wg.random.device_rng(9))


def test_unseeded_draws_stay_on_the_device(request):
    wg.random.seed()
    new, old = wg.random.default_rng().spawn(1)[0], wg.random.RandomState()
    request.getfixturevalue("device_only")
    assert new.random(3).tolist() != new.random(3).tolist()
    for source in (wg.random, old):
        found = source.rand(2, 3), source.randn(2, 3), source.randint(5, size=(2, 3))
        assert [(x.shape, x.dtype.kind) for x in found] == [((2, 3), kind) for kind in "ffi"]
        assert sorted(source.permutation(source.choice([1, 2], 2, False)).tolist()) == [1, 2]


def test_draws_fuse_and_index_without_checks():
    rng, x = wg.random.device_rng(0), wg.array(sample(N))
    with counted() as counts:
        y = x * (rng.random(N, "float32") < 0.5) + x[rng.integers(N, size=N)]
    assert counts["uploads"] == counts["downloads"] == 0
    assert counts["dispatches"] <= 3 and counts["extra_bytes"] < 2 * y.nbytes  # two are the counter


@pytest.mark.parametrize("make", [wg.random.default_rng, wg.random.device_rng])
def test_gradients_pass_through_parameters_and_shuffles(make):
    def total(scale):
        rng = make(0)
        return rng.normal(1.0, scale).sum() + rng.permutation(scale).sum()

    noise = numpy.asarray(make(0).standard_normal(5))
    assert_same(wg.grad(total)(wg.full(5, 2.0)), noise + 1, rtol=1e-15)


# Generators as objects


MAKERS = [
    lambda: wg.random.default_rng(1),
    lambda: wg.random.device_rng(1),
    wg.random.default_rng,
    wg.random.RandomState,
]


@pytest.mark.parametrize("make", MAKERS)
def test_copies_and_saved_states_repeat(make):
    def draws(rng):
        return rng.random(3).tolist(), rng.random()

    rng = make()
    draws(rng)
    twins = copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))
    assert all(type(twin) is type(rng) for twin in twins)
    assert draws(twins[0]) == draws(twins[1]) == draws(rng) != draws(rng)
    is_legacy = isinstance(rng, wg.random.RandomState)
    state = rng.get_state() if is_legacy else rng.bit_generator.state
    first = draws(rng)
    if is_legacy:
        rng.set_state(state)
    else:
        rng.bit_generator.state = state
    assert draws(rng) == first


def test_pickles_are_versioned():
    restore, (version, *rest) = wg.random.device_rng(0).__reduce__()
    assert restore is generators.restore_generator
    with pytest.raises(ValueError, match="newer"):
        restore(version + 1, *rest)


def test_numpy_s_own_seed_is_followed():
    wg.random.seed()
    numpy.random.seed(3)
    assert_same(wg.random.rand(3), numpy.random.RandomState(3).rand(3))


def test_names_and_classes():
    assert all(hasattr(wg.random, name) for name in dir(numpy.random) if name[0] != "_")
    assert sorted(wg.random.__all__) == sorted(numpy.random.__all__)
    assert importlib.import_module("wgarray.random.mtrand") is numpy.random.mtrand
    for name, seed in (("Generator", numpy.random.PCG64(0)), ("RandomState", 0)):
        ours, theirs = getattr(wg.random, name), getattr(numpy.random, name)
        assert all(getattr(ours, x) is not getattr(theirs, x) for x in dir(theirs) if x[0] != "_")
        assert isinstance(ours(seed), theirs) and isinstance(theirs(seed), ours)
    rng = wg.random.default_rng(0)
    assert not isinstance(rng, wg.random.RandomState) and wg.random.default_rng(rng) is rng


def test_libraries_draw_host_arrays():
    datasets = importlib.import_module("sklearn.datasets")

    def results(random):
        rng = random.default_rng(1)
        interval = stats.bootstrap((sample(9),), numpy.mean, n_resamples=20, rng=rng)
        blobs = datasets.make_blobs(9, random_state=random.RandomState(2))
        return interval.bootstrap_distribution, stats.norm.rvs(size=3, random_state=rng), *blobs

    for ours, theirs in zip(results(wg.random), results(numpy.random)):
        assert type(ours) is numpy.ndarray and (ours == theirs).all()


SINGLE_DRAWS = [
    "random()", "random(dtype='f4')", "normal()", "normal(1, 2.0)", "standard_normal()",
    "uniform(-1, high=1)", "exponential()", "standard_cauchy()", "lognormal()", "geometric(0.01)",
    "integers(1000)", "integers(5, 200, dtype='u1')", "integers(1000, dtype=int)", "choice(1000)",
    "choice(range(0, 3000, 3))", "choice(numpy.arange(1000.0))", "binomial(1, 0.5)",
]  # fmt: skip


@pytest.mark.native_only
@pytest.mark.parametrize("call", SINGLE_DRAWS)
def test_a_single_draw_inside_jit_is_fresh_and_promotes_as_it_does_outside(call, either):
    def draw(rng):
        return eval(f"rng.{call}", {"rng": rng, "numpy": numpy})

    rng, twin = wg.random.device_rng(0), wg.random.device_rng(0)
    f = wg.jit(lambda: [(x := draw(rng)), wg.zeros(1, "f2") + x, wg.zeros(1, "i2") + x])
    found = [f() for _ in range(8)]
    sized = call[:-1] + ("size=())" if call.endswith("()") else ", size=())")
    want = [eval(f"rng.{sized}", {"rng": twin, "numpy": numpy}).item() for _ in found]
    assert [x[0].item() for x in found] == want and len(set(want)) > 1
    plain = draw(numpy.random.default_rng(0))
    assert [x.dtype for x in found[0][1:]] == [
        (numpy.zeros(1, t) + plain).dtype for t in ("f2", "i2")
    ]


@pytest.mark.native_only
def test_single_draws_under_the_other_transforms():
    rng, ones = wg.random.device_rng(0), wg.ones(4, "f4")
    calls = [
        lambda: wg.vmap(lambda x: x * rng.random())(ones),
        lambda: wg.scan(lambda _, x: (None, x * rng.random()), None, ones)[1],
        lambda: wg.grad(lambda x: wg.vmap(wg.checkpoint(lambda y: y * rng.random()))(x).sum())(
            ones
        ),
    ]
    found = wg.concatenate([call() for call in calls * 2])
    assert found.dtype == "f4" and len(set(found.tolist())) == 24
    assert type(rng.random()) is float
    scaled = wg.jit(lambda sigma: ones * rng.normal(0, sigma))
    assert scaled(2.0).dtype == "f4" and scaled(0.0).tolist() == [0] * 4
    legacy = wg.random.RandomState()
    f = wg.jit(lambda: ones * (legacy.rand() + legacy.randn() + legacy.randint(9)))
    assert f().dtype == "f4" and f()[0] != f()[0]
    with pytest.raises(wg.TracingError, match="device_rng"):
        wg.jit(wg.random.default_rng(0).random)()


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.normal(0, -1),
        lambda rng, x: rng.normal(x, -1),
        lambda rng, x: rng.normal(x, size=2),
        lambda rng, x: rng.exponential(scale=[1, -1]),
        lambda rng, x: rng.integers(3, 3),
        lambda rng, x: rng.choice(x, 5, replace=False),
        lambda rng, x: rng.choice(2, p=[0.5, 0.6]),
        lambda rng, x: rng.random(2, "int32"),
        lambda rng, x: rng.random(out=x[0]),
    ],
)
def test_bad_arguments_in_traced_code_get_the_error_that_they_do_outside(draw):
    rng, x = wg.random.device_rng(0), wg.ones(3)
    before = rng.bit_generator.state
    with pytest.raises((TypeError, ValueError)) as outside:
        draw(rng, x)
    with pytest.raises(outside.type) as inside:
        wg.jit(lambda x: draw(rng, x))(x)
    assert str(inside.value) == str(outside.value) and rng.bit_generator.state == before


def test_a_valid_draw_that_only_the_host_can_make_is_refused_in_traced_code():
    rng = wg.random.device_rng(0)
    with pytest.raises(wg.TracingError, match="on the host"):
        wg.jit(lambda p: rng.logseries(p))(wg.full(3, 0.5))


def test_numpys_own_state_repeats_unseeded_draws_on_the_device():
    code = """
import numpy, wgarray as wg
def draws():
    return [wg.random.rand(5).tolist(), numpy.random.rand(), wg.random.randint(99, size=5).tolist()]
state = numpy.random.get_state()
first, second = draws(), draws()
numpy.random.set_state(state)
assert draws() == first != second == draws()
assert wg.stats()["dispatches"] and not wg.stats()["uploads"]
"""
    run_python(code)
