"""The estimates of work: small operands may make large work, and large ones small work."""

import inspect
import pickle
import sys
import tracemalloc

import numpy
import pytest
from placements import placement
from support import ROOT, assert_same, counted, sample

import wgarray as wg
from wgarray._array.dispatch import registry
from wgarray._array.fallback import name_of
from wgarray._array.hosted import is_on_host
from wgarray._placement import rules
from wgarray._runtime.stats import counters

sys.path.append(str(ROOT / "tests" / "names"))

from names_table import leaves_of

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("auto")]

N = 1500  # a vector of this length is small, and a square of this side is large on any device

LARGE_WORK = [
    "c + v", "np.hypot(c, v)", "np.add(c, v, dtype='f8')", "np.where(c > 0, v, 0)",
    "np.clip(v, c, 9)", "np.clip(v, max=c)", "np.isclose(c, v)", "np.subtract.outer(v, v)",
    "np.broadcast_to(v, (N, N)) * 2", "np.choose(i * 0, (c,))", "np.select([v > 0], [c])",
    "np.add(c.tolist(), v)",
    "np.ravel_multi_index((i, i[:, None]), (N, N))", "np.polyval(c[None], v)",
    "np.zeros((N, N))", "np.ones(shape=(N, N))", "np.empty(N * N)", "np.full((N, N), v)",
    "np.zeros_like(v, shape=(N, N))", "np.full_like(v, 2, None, 'K', True, (N, N))",
    "np.eye(N)", "np.eye(N=2, M=N * N)", "np.identity(N)", "np.tri(N)", "np.tril(v)", "np.diag(v)",
    "np.diagflat(v[:2], k=N)", "np.vander(v[:3], N * N)", "np.triu_indices(N)",
    "np.diag_indices(N * N)", "np.arange(N * N)", "np.arange(0, -1, -1e-6)",
    "np.arange(stop=N * N)", "np.linspace(0, 1, N * N)", "np.linspace(v, 1, N)",
    "np.logspace(0, 1, N, True, v)", "np.geomspace(1, 2, num=N * N)", "np.hamming(M=N * N)",
    "np.kaiser(N * N, 2)", "np.meshgrid(v, v)", "np.meshgrid(v[:400], v[:400])",
    "np.indices((N, N))", "np.mgrid[:N, :N]", "np.fromfunction(lambda y, x: y, (400, 400))",
    "np.r_[: N * N]", "np.tile(v, N)", "np.repeat(v, N)", "np.repeat(v[:2], i[:2] + N * N)",
    "np.resize(v, (N, N))", "np.pad(v, N * N)", "np.pad(c, ((0, 0), (0, N)))",
    "np.pad(c, {1: N})", "np.insert(c, 0, c, 1)", "np.insert(c, i * 0, 1, 1)",
    "np.concatenate([v] * N)", "np.stack([v] * N)", "np.block([[v]] * N)",
    "np.unpackbits(i.astype('u1'), count=N * N)", "np.roll(np.broadcast_to(v, (N, N)), 1)",
    "np.fft.fft(v, N * N)", "np.fft.irfft(c, n=N)", "np.fft.fft2(c, (N, N))",
    "np.fft.rfftn(c, [N], [1])", "np.fft.fftfreq(N * N)", "np.outer(v, v)", "np.kron(v, v)",
    "np.linalg.outer(v, v)", "c @ c.T", "np.linalg.matmul(c, c.T)", "np.dot(c, c.T)", "c.dot(c.T)",
    "np.inner(c, c)", "np.tensordot(v, v, 0)", "np.einsum('i,j', v, v)", "np.vecdot(c[:, None], c)",
    "np.matvec(c[..., None, None], c)", "np.vecmat(c[:, None], c[..., None])",
    "np.linalg.multi_dot([c, c[:1], c.T])", "np.cross(p[:, None], p)",
    "np.cross(p.T[..., None], p.T[:, None], axis=0)", "np.linalg.cross(p[:, None], p)",
    "np.linalg.matrix_power(np.ones((170, 170), int) + 1, 2)", "np.convolve(w, w)",
    "np.correlate(w, w, 'full')", "np.cov(p)", "np.corrcoef(p)", "np.bincount(i + N * N)",
    "np.bincount(i, minlength=N * N)", "np.histogram(v, N * N)[0]", "np.histogram2d(v, v, N)[0]",
    "np.histogramdd(p, 128)[0]", "np.quantile(p, i / N, 1)", "np.quantile(p, i / N, (1,))",
    "np.add.reduceat(c, i * 0, 1)", "c[i[:, None], i * 0]", "c[:, i * 0]", "c.take(i * 0, 1)",
    "np.take_along_axis(c, i[None] * 0, 1)", "np.linalg.solve(c[:, None, None] + 9, c[..., None])",
    "rng.random((N, N))", "rng.normal(size=N * N)", "rng.normal(c, v * v)",
    "rng.integers(0, 9, N * N)",
    "rng.permutation(N * N)", "rng.choice(c.T, N)", "rng.multinomial(5, v * 0 + 1 / N, 200)",
    "rng.dirichlet(v * v + 1, 200)", "np.random.RandomState().rand(N, N)",
]  # fmt: skip

# These wait for the device, and so take long enough to be left out of the quick tests.
LARGE_FACTORISATIONS = [
    "np.linalg.svd(c)[0]", "np.linalg.qr(c, 'complete')[0]", "np.linalg.lstsq(c.T, c.T)[0]",
    "np.polymul(w, w)", "np.polyfit(i[:2], w[:2, None] * w, 20, cov=False)",
]  # fmt: skip


@pytest.mark.filterwarnings("ignore::numpy.exceptions.RankWarning")
@pytest.mark.parametrize(
    "call", [*LARGE_WORK, *(pytest.param(x, marks=pytest.mark.slow) for x in LARGE_FACTORISATIONS)]
)
def test_small_operands_that_make_large_work_go_to_the_device(call):
    shapes = {"v": N, "w": 10 * N, "c": (N, 1), "p": (N, 3)}
    given = {name: wg.array(sample(shape)) for name, shape in shapes.items()}
    given |= {"np": wg, "N": N, "i": wg.arange(N), "rng": wg.random.default_rng()}
    assert not any(map(is_on_host, leaves_of(eval(call, given))))


SMALL_WORK = [
    "a.take(5)", "a.take([1, 2], 1)", "a.T.take([1, -2])", "a.T.take(3, 0)", "a.put([1, 2], 7)",
    "a.T.put([1, 2], 7)", "a.item(5)", "a.item(1, 2)", "a.flat[5]", "a.T.flat[-5]", "a.flat[2:9]",
    "a.T.flat[[1, 2]]", "a.T.flat.__setitem__(slice(3), 1)", "a.flat.__setitem__([1, 2], 1)",
    "a.diagonal() + 1", "np.diag(a, 1) + 1", "a.trace()", "np.linalg.trace(a)",
    "np.fill_diagonal(a, 1)", "np.searchsorted(a.ravel(), a[3, :4])",
    "np.searchsorted(a=a.ravel(), v=a[3, 4])", "np.interp([0.5, 7], a.ravel(), a.ravel())",
    "np.take_along_axis(a, a[:, :1].astype(int) % 9, 1)", "np.take_along_axis(a.T, i, None)",
    "np.put_along_axis(a, i[None], 1, 1)", "np.add.at(a, (i, i), 1)", "np.dot(a[1], a[2])",
    "np.vdot(a[:, 1], a[2])", "a[1] @ a[:, 2]", "np.copyto(a[1], a[2])", "np.diag_indices_from(a)",
    "np.indices(a.shape, sparse=True)", "np.meshgrid(a[0], a[1], sparse=True)",
]  # fmt: skip


@pytest.mark.parametrize("call", SMALL_WORK)
def test_small_work_on_a_large_host_array_moves_nothing(call):
    host = numpy.arange(500.0 * 500).reshape(500, 500)
    given = {"np": wg, "a": wg.array(host), "i": wg.arange(3)}
    with counted() as counts:
        found = eval(call, given)
        want = eval(call, {"np": numpy, "a": host, "i": numpy.arange(3)})
        assert_same([found, given["a"]], [want, host])
    assert counts["uploads"] == counts["dispatches"] == counts["downloads"] == 0


FEW_ELEMENTS = [
    "a.flat[5]", "a.flat[-5]", "a.flat[[1, 2]]", "a.flat[3:9]", "a.flat[i]", "a.flat[i[1]]",
    "next(a.flat)", "a.take(5)", "a.take(i)", "a.take(i, mode='wrap')", "a.take(i[:1], 1)",
    "np.take_along_axis(a, i, None)", "a.flat.__setitem__(5, 1)", "a.flat.__setitem__(-5, 1)",
    "a.flat.__setitem__([1, 2], [3, 4])", "a.flat.__setitem__(slice(3, 9), i)",
    "a.flat.__setitem__(i, 1)", "a.put(5, 1)", "a.put(i, i, 'clip')", "a.item(1, 2)",
    "a.item(5)",
]  # fmt: skip
FEW_ON_THE_DEVICE = ["np.compress([1, 0, 1], a)", "np.resize(a, 3)"]


@pytest.mark.parametrize("view", ["T", "[:, 1:]"])
@pytest.mark.parametrize(
    ("call", "side"),
    [
        *((call, side) for call in FEW_ELEMENTS for side in ("auto", "device")),
        *((call, "device") for call in FEW_ON_THE_DEVICE),
    ],
)
def test_a_few_elements_of_a_scattered_array_do_not_cost_all_of_it(call, side, view):
    host = sample((1000, 500))
    with placement(side):
        ours, theirs = (
            {"np": np, "a": x.T if view == "T" else x[:, 1:], "i": np.arange(3) * 700 % 490}
            for np, x in ((wg, wg.array(host)), (numpy, host))
        )
        want = eval(call, theirs)
        eval(call, ours)  # compiling takes memory on the host too
        tracemalloc.start()
        try:
            with counted() as counts:
                found = eval(call, ours)
            host_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert_same([found, ours["a"]], [want, theirs["a"]])
    assert max(counts["extra_bytes"], host_bytes) < host.nbytes / 4


def test_a_small_put_uploads_only_what_it_changed():
    x = wg.array(sample((1000, 500)))
    (x + 1).sum().item()
    x.T.put([1, 2], 7)
    with counted():
        assert (x == 7).sum() == 2
    assert 0 < counters.moved_bytes < x.nbytes / 10


FUNCTIONS = {name_of(x): x for x in registry if not isinstance(x, str)}


def test_every_name_in_the_tables_is_a_registered_function():
    tables = [x for name, x in vars(rules).items() if name[0] == "_" and name[1:].isupper()]
    names = {x for table in tables for x in table if isinstance(x, str)}
    draws = set(rules._VECTOR_DRAWS)
    assert len(names) > 150 and not names - draws - set(FUNCTIONS)
    assert draws < set(dir(numpy.random.Generator))


@pytest.mark.parametrize("name", sorted({*rules._WORK, *rules._TOUCHED} - {"arange"}))
def test_an_estimate_takes_its_functions_keywords(name):
    """An estimate that cannot be called counts as no work."""
    estimate = inspect.signature(rules._WORK.get(name) or rules._TOUCHED[name])
    parameters = inspect.signature(registry[FUNCTIONS[name]]).parameters.values()
    by_position = [x for x in parameters if x.kind is x.POSITIONAL_ONLY]
    by_name = {x.name: x for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}
    estimate.bind(*by_position, **by_name)


def test_reduceat_counts_the_overlap_of_its_slices():
    x, starts = wg.array(numpy.ones(8000, "int64")), numpy.arange(4000)
    assert is_on_host(wg.add.reduceat(x, starts))
    pairs = numpy.stack([starts, starts + 3000], 1).ravel()
    assert is_on_host(wg.subtract.reduceat(x, pairs))  # the device would go step by step
    sums = wg.add.reduceat(x, pairs)
    assert not is_on_host(sums) and (sums[::2] == 3000).all()


@pytest.mark.parametrize("size", [5, 100_000])
def test_host_copies_of_unpickled_arrays_have_numpys_own_dtypes(size):
    host = pickle.loads(pickle.dumps(numpy.ones((2, size)))).T
    for x in wg.array(host), wg.asarray(host), wg.add(host[:3], host[:3]), wg.flip(wg.array(host)):
        assert x.dtype is numpy.dtype(float)  # the quick ways compare dtypes by identity
    assert wg.array(host).flags.fnc
