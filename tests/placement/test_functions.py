"""No program can tell on which side a function, a method or a random draw ran."""

import sys
import warnings

import numpy
import pytest
from placements import placement
from support import ROOT, assert_same, run_python

import wgarray as wg

sys.path.append(str(ROOT / "tests" / "names"))

from misuse_calls import UNSEEDED, WITH_TWINS
from names_table import Variant, compare, evaluate, leaves_of, load_cases, public_type

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("allow_fallback")]

# Calls that the table of names lacks, and that take other paths on the host.
ODDITIES = {
    "flat": [
        "(a.T.flat[-1], a.T.flat[::-3], a.T.flat[[[1], [-2]]], a.T.flat[i], a.T.flat[...])",
        "(a.T.flat[i[0]], a.T.flat[2:2], a.T.flat[m.ravel()], a.T.flat[i.astype('int8')])",
        "(next(a.flat), a.T.flat[(3,)], a.flat < b.T.flat)", "a.T.flat[-13]", "a.T.flat[i + 10]",
        "a.T.flat.__setitem__(5, 1)", "a.T.flat.__setitem__(slice(9, 1, -2), v[:3])",
        "a.T.flat.__setitem__(m.ravel(), b)", "a.T.flat.__setitem__(i, [1, 0])",
        "setattr(a.T, 'flat', b.flat)", "a.T.flat.__setitem__(12, 1)",
    ],
    "take and put": [
        "np.tile(t, (9, 9, 9)).T.take([[5, -1]])", "np.tile(t, (9, 9, 9)).T.take(i, 1)[0]",
        "np.tile(t, (9, 9, 9)).T.take(10**6, mode='clip')", "np.tile(t, (9, 9, 9)).T.take(10**6)",
        "np.tile(t, (9, 9, 9)).T.take(i - 10**6, out=v, mode='wrap')",
        "a.T.put([1, -2, 1], v[:2])", "a.T.put([[20], [-20]], v, 'wrap')", "a.T.put(20, 1, 'clip')",
        "np.take_along_axis(a.T, i - 1, None)", "np.take_along_axis(a, i + 10, None)",
        "np.compress([0, 1, 1], a.T)", "np.resize(a.T, 3)",
    ],
    "scalars": [
        "np.unravel_index(5, (2, 3))", "np.unravel_index(a.argmax(), a.shape)",
        "np.ravel_multi_index((1, 2), (2, 3))", "np.linspace(0, 1, 3, retstep=True)",
        "np.linspace(v[0], 1, 3, retstep=True)", "np.unravel_index(i[:, None] + i, (2, 3), 'F')",
    ],
    "views": [
        "a.squeeze()", "np.atleast_2d(v, [1, 2], 3)", "np.meshgrid(v, w[:1], copy=False)",
        "np.transpose([v, w])", "np.zeros_like([v, w])", "np.broadcast_arrays([z, z], 1)",
        "np.array_split([v, w], 2)", "np.flip([v, w])", "np.reshape([v, w], -1, copy=True)",
        "np.imag(a.T)", "np.ix_(i, m[0])", "np.array(a, ndmin=3, copy=None)",
        "np.histogram2d(v, w, [0, 1, 2])", "np.histogramdd(a[:, :2], [numpy.arange(3), r])",
    ],
    "conversions": [
        "np.array(__import__('collections').deque([v, w]))", "np.sum(range(5))", "v + range(5)",
        "np.fromiter((x for x in v), float)", "np.require([v, w], 'complex128', 'F')",
        "np.r_[[z, z], 1:4, 0.5]", "np.r_[0, 0, 0, 0, 0, 0, 0, 0, i]", "np.zeros(2, like=a)",
        "np.piecewise([z, z], [[True, False]], [1, 2])", "np.nan_to_num(n, copy=False)",
        "np.apply_along_axis(np.sort, 0, [v, w])", "np.vectorize(lambda x: x + x)(a)",
        "np.arange(3, device='cpu')", "np.asarray(a, device='cpu')", "a.to_device('cpu')",
        "np.eye(2, device='cpu')", "np.linspace(0, 1, 3, device='cpu')", "np.isin(a, b, True)",
        "(a.byteswap(), a.tobytes(), a.T.tobytes('F'), a.T.item(5), a.fill(1), a.byteswap(True))",
        "((c := a.copy()).resize((5, 5), refcheck=False), c)",
        "[(x + x).item() for x in np.nditer(a.T)]",
    ],
}  # fmt: skip

DRAWS = {name: calls for name, calls in WITH_TWINS.items() if name.startswith("random.")}
for _generator in "default_rng()", "default_rng(0)", "RandomState()", "RandomState(0)":
    _calls = [
        "normal()", "normal(loc=1)", "normal(size=())", "normal(z)", "normal(v[0], 1, 2)",
        "random((2, 3))", "uniform(v[0], 9)", "uniform(high=r[:, None])", "choice(v)", "choice(5)",
        "choice([1.5, 2])", "choice(5, 2)", "choice(['a', 'b'], 2)", "choice(2, p=r[:2] / 3)",
        "permutation(5)", "permutation(a.T)", "permutation([1, 2])", "shuffle([1, 2, 3])",
        "shuffle([v, w])", "shuffle(a.T)", "poisson(r[0])", "binomial(1, r[0] / 2)",
    ]  # fmt: skip
    _name = f"random.{_generator}"
    DRAWS[_name] = [f"np.{_name}.{call}" for call in _calls]

CASES = load_cases() | ODDITIES | DRAWS
# NumPy drops a name now and then, and wgarray keeps it.
NAMES = [x for x in CASES if not x.isidentifier() or hasattr(numpy, x) or x in ODDITIES]
UNREPEATABLE = {*UNSEEDED, "random.default_rng()", "random.RandomState()"}

FORMS = [Variant("float64", form) for form in ("dense", "dispatch", "list", "empty")]
OTHER_DTYPES = [
    *(Variant(dtype, "strided") for dtype in ("int32", "float32")),
    *(Variant(dtype, "dense") for dtype in ("bool", "uint8", "complex64")),
]


def calls_of(names, variants):
    """Pair calls with variants. The oddities are not written for NumPy's own namespace."""
    pairs = [(name, x) for name in names for x in variants]
    pairs = [(name, x) for name, x in pairs if name not in ODDITIES or x.form != "dispatch"]
    return [(call, variant) for name, variant in pairs for call in CASES[name]]


def device_work():
    counts = wg.stats()
    return counts["uploads"], counts["dispatches"], counts["downloads"]


@pytest.mark.parametrize("name", [x for x in NAMES if x not in DRAWS])
def test_small_calls_agree_with_numpy_and_move_nothing(name, auto):
    for call, variant in calls_of([name], FORMS + OTHER_DTYPES):
        before = device_work()
        try:
            assert not compare(call, variant) or device_work() == before
        except BaseException as error:
            error.add_note(f"in {call} with {variant} inputs")
            raise


@pytest.mark.parametrize("name", ODDITIES)
@pytest.mark.parametrize("side", ["device", pytest.param("restless", marks=pytest.mark.slow)])
def test_oddities_agree_with_numpy_elsewhere(name, side):
    with placement(side):
        for call in CASES[name]:
            compare(call, Variant("float64", "dense"))


@pytest.mark.filterwarnings("ignore:This function is deprecated")
@pytest.mark.parametrize("name", [x for x in DRAWS if x not in UNREPEATABLE])
def test_seeded_draws_are_numpys(name, auto):
    for call in CASES[name]:
        want, _ = evaluate(call, FORMS[0], numpy)
        got, _ = evaluate(call, FORMS[0], wg)
        numpy.testing.assert_equal(wg.tree.map(numpy.asarray, got), want, call)


def traits(call, variant):
    """Return all that a program can learn of a call's results, apart from their values."""
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            found, given = evaluate(call, variant, wg)
            if isinstance(_outcome_on_numpy(call, variant), Exception):
                wg.synchronize()  # the error may be a late one
        except Exception:
            return "an error"
    results = leaves_of(found)
    arrays = {k: x for k, x in [*given.items(), *enumerate(results)] if wg.is_wgarray(x)}

    def describe(x):
        if not wg.is_wgarray(x):
            return type(x), getattr(x, "dtype", None), getattr(x, "shape", None)
        flags = [x.flags[name] for name in "CFWO"]
        kin = {k: (x is y, x.base is y, wg.shares_memory(x, y)) for k, y in arrays.items()}
        return x.dtype, x.shape, flags, kin

    return type(found), [describe(x) for x in results]


def _outcome_on_numpy(call, variant):
    try:
        return evaluate(call, variant, numpy)
    except Exception as error:
        return error


PARTS = 8  # the names are shared among this many tests


@pytest.mark.parametrize(
    "names",
    [
        pytest.param([*ODDITIES, "random.default_rng()", "random.RandomState(0)"], id="oddities"),
        *(pytest.param(NAMES[n::PARTS], id=str(n), marks=pytest.mark.slow) for n in range(PARTS)),
    ],
)
def test_results_have_the_same_traits_on_both_sides(names):
    faults = []
    for call, variant in calls_of(names, [*FORMS, Variant("float32", "strided")]):
        with placement("auto"):
            on_host = traits(call, variant)
        with placement("device"):
            if on_host != traits(call, variant):
                faults.append(f"{call} with {variant} inputs")
    assert not faults, "\n".join(faults)


# Calls for which wgarray promises more than NumPy does, or something else.
GUARANTEES = {
    "sorts": [
        "np.argsort(np.arange(99) % 3, kind='quicksort')",
        "np.partition(np.arange(99) * 7 % 50, 3)",
        "np.argpartition(np.arange(99) % 3, 50)", "np.sort(n, descending=True)",
        "np.argsort(n, None, descending=True)", "np.signbit(np.sort(np.tile([0.0, -0.0], 50)))",
        "np.unique(np.arange(99) * 7 % 50, sorted=False)",
        "np.unique_values(np.arange(99) * 7 % 50)",
        "(np.median(a, overwrite_input=True), np.quantile(b, 0.5, None, None, True))",
        "np.isin(np.arange(99) % 3, np.arange(50) + 5, assume_unique=True)",
        "np.isin(i, [0, 2**60], kind='table')",
    ],
    "overlaps": [
        "np.concatenate([v[2:], v[:2]], out=v)", "np.stack([a[2], a[0], a[1]], out=a)",
        "np.ptp(a, 0, a[0])", "np.var(a, 0, out=a[0])", "np.nanmax(n, 0, n[1])",
        "np.einsum('ij,jk', s, s, out=s)", "np.linalg.multi_dot([s, s, s], out=s)",
        "np.dot(s, s, s)", "np.matmul(s, s, s)", "np.cumsum(v[::-1], out=v)", "v.take(i, out=v)",
        "np.cumulative_sum(v[:4], out=v, include_initial=True)", "np.choose(i, [v[::-1]] * 3, v)",
        "np.clip(v[::-1], v, 1, v)", "np.sum(a, 0, out=a[1])", "np.outer(s[1], s[0], s)",
        "np.put(v, i, v)", "np.copyto(v[::2], v[1:4])", "np.putmask(v, i < 9, v[::-1])",
        "np.place(v, i > 0, v[::-1])", "np.fill_diagonal(s, s[::-1, 0])", "np.add.at(v, i, v)",
        "np.put_along_axis(v, i, v, 0)", "np.put_along_axis(a.T, i, v, None)",
        "v.flat.__setitem__(slice(None), v[::-1])", "np.median(a, 0, a[0])",
    ],
    "whole writes": [
        "np.put(v, [0, 9], 7)", "a.T.put([0, 99], 7)", "np.add.at(v, [0, 9], 7)",
        "a.T.flat.__setitem__([0, 99], 7)", "v.flat.__setitem__([0, 9], 7)",
        "np.put_along_axis(v, i * 4, 7, 0)", "np.put(v, [0, 1], [7, 'x'])",
        "np.take(v, [0, 1, 2, 3, 9], out=w)", "np.choose(i, [v, v], out=w)",
        "np.power(i + 2, 1 - i[::-1], out=i)", "i.__ipow__(np.array([3, 3, -1, 3, 3]))",
    ],
    "casts": [
        "(n * 1e30).astype('int32')", "np.array(n * 1e30, 'uint8')", "np.full_like(i, n[0, 1])",
        "np.linspace(0, 1e30, 3, dtype='int32')", "np.logspace(0, 30, 3, dtype='int32')",
        "np.geomspace(1, 1e30, 3, dtype='int32')", "np.insert(i, 1, n[0] * 1e30)",
        "np.full(4, n[0] * 1e30, 'int32')", "np.copyto(i, v * 1e30, 'unsafe')",
        "np.multiply(v, 1e30, out=i, casting='unsafe')", "np.put(i, [0, 1], n[0, :2] * 1e30)",
        "np.concatenate([v * 1e30], dtype='int32', casting='unsafe')", "i.fill(z * 0 + 3.5)",
        "np.sum(n * 1e30, 0, 'int32')", "i.flat.__setitem__(slice(2), n[0] * 1e30)",
        "np.pad(i, 1, constant_values=v[:2] * 1e30)", "np.reciprocal(i)", "np.reciprocal(m)",
    ],
    "others": [
        "np.fft.fftfreq(4, dtype='float32')", "np.fft.rfftfreq(4, 1j)", "np.expand_dims(v)",
        "np.tri(2.0)",
        "np.triu_indices(3, k=1.0)", "np.stack([v, w], True)", "np.var(a, mean=t)",
        "a.std(mean=1j)", "np.nanvar(n, ddof=v)", "np.linalg.eigh(h * np.nan)",
        "np.isnan(np.linalg.inv(np.diag(np.r_[1, np.nan, np.ones(68)]) + 1)).all()",
    ],
}  # fmt: skip


def effects(call):
    """Return a call's results or the type of its error, and its inputs afterwards."""
    given = {}
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            found = leaves_of(evaluate(call, FORMS[0], wg, given)[0])
            found = [numpy.asarray(x) for x in found if x is not None]
        except Exception as error:
            found = public_type(error)
    return found, [numpy.asarray(x) for x in given.values()]


@pytest.mark.parametrize("call", [call for calls in GUARANTEES.values() for call in calls])
def test_the_host_keeps_the_guarantees_of_the_device(call):
    with placement("auto"):
        got, inputs = effects(call)
    with placement("device"):
        want, wanted_inputs = effects(call)
    if isinstance(want, type):
        assert got is want
    else:
        assert_same([*map(wg.array, got)], want, 1e-13)
    assert_same([*map(wg.array, inputs)], wanted_inputs, 1e-13)


SMALL_USES = """
import contextlib, copy, io, pickle, sys, warnings
import numpy, wgarray as np
from test_functions import FORMS, NAMES, _outcome_on_numpy, calls_of, evaluate

warnings.simplefilter("ignore")
for call, variant in calls_of(NAMES, FORMS[:3]):
    if not isinstance(_outcome_on_numpy(call, variant), Exception):
        evaluate(call, variant, np)
        assert "wgpu" not in sys.modules, f"{call} with {variant} inputs"

a, i = np.arange(6.0).reshape(2, 3), np.arange(3)
for line in sys.argv[1:]:
    with contextlib.suppress(*[TypeError, ValueError, IndexError] * line.endswith("# raises")):
        exec(line)
        assert not line.endswith("# raises"), line
    assert "wgpu" not in sys.modules, line
"""
STATEMENTS = [
    "np.save('a', a); np.savez('b', a=a); assert (np.load('a.npy') == np.load('b.npz')['a']).all()",
    "np.savetxt('a', a); assert np.loadtxt('a').sum() == np.genfromtxt('a').sum() == 15",
    "a.tofile('a'); assert np.fromfile('a').sum() == np.frombuffer(a.tobytes()).sum() == 15",
    "assert pickle.loads(pickle.dumps((a.T, a[0, 1])))[1] == copy.deepcopy(a)[0, 1]",
    "print(a, repr(a.T), f'{a.sum():.2f}', np.array2string(a), np.arange(2000))",
    "np.testing.assert_allclose(a, a + 1e-9, atol=1e-6); numpy.testing.assert_array_equal(a, a)",
    "p = np.poly1d(a[1]); p(a), p.roots, p * p, np.polynomial.Polynomial.fit(i, a[0], 1)(i)",
    "np.emath.sqrt(-a), np.emath.logn(2, -a), np.from_dlpack(numpy.ones(2)), np.unstack(a)",
    "np.array(['a', 'b', 'c'])[i], np.where(a > 1, 'x', 'y'), a.astype(str), np.char.mod('%d', i)",
    "s = numpy.array(['1', '2', '3']); s.astype(float) + i, np.take(s, i), np.where(i, s, 'x')",
    "np.select([i > 0], [s], ''), np.compress(i, s), np.lexsort((s, i)), np.r_[s, i], a == 'x'",
    "np.zeros((99, 99)).T.ravel(), np.full(9999, a[0, 1]).sum(), np.ones_like(np.ones(9999)) + 1",
    "i.astype('m8[s]'), np.concatenate([i, ['a']]), np.array([a[0, 0], None])",
    "with np.nditer(a.copy(), op_flags=['readwrite']) as it:\n for x in it: x[...] = 2 * x",
    "np.random.shuffle(a); np.random.seed(0); np.random.rand(2), np.random.randint(5, size=2)",
    "r = np.random.default_rng(); r.random(out=a); r.integers(i + 1); pickle.dumps(r); r.spawn(2)",
    "np.fft.fftfreq(4, dtype='float32'), np.sort(a, descending=True), np.expand_dims(a)",
    "np.frompyfunc(abs, 1, 1)(a), np.ma.masked_less(a, 2).sum(), list(np.ndenumerate(a))",
    "np.arange(3, like=a), np.eye(2, like=a), np.array([a[0], a[1]], like=a)",
    "np.bincount(i.flat), np.sum(a.flat), a.ravel() + a.T.flat; a.ravel()[:] = a.T.flat",
    "print(np.zeros(9999), np.zeros((99, 99)).T.item(5))",
    "np.datetime64('2020-01-01') + i, i * np.timedelta64(1, 's'), a + np.ma.array(a)",
    "a + np.ones(4)  # raises",
    "a @ a  # raises",
    "~a  # raises",
    "a.reshape(4)  # raises",
    "a.sum(2)  # raises",
    "a.take(9)  # raises",
    "a.T.flat[9]  # raises",
    "np.concatenate([a, i])  # raises",
    "np.linalg.inv(np.zeros((2, 2)))  # raises",
    "np.zeros(-1)  # raises",
    "np.zeros(2.5)  # raises",
    "np.add(a, a, out=i)  # raises",
    "np.gradient(a > 0)  # raises",
    "np.r_[a, i]  # raises",
    "np.random.default_rng().normal(0, -1, 3)  # raises",
]


def test_small_uses_never_import_wgpu(auto, tmp_path):
    folders = [str(ROOT / "tests" / "placement"), str(ROOT / "tests")]
    script = f"import sys; sys.path += {folders}{SMALL_USES}"
    done = run_python("-c", script, *STATEMENTS, cwd=tmp_path)
    assert not done.returncode, done.stderr


@pytest.mark.parametrize("name", ["ifft2", "irfft2", "hfft"])
def test_a_transform_fills_its_output_on_the_host(name, auto):
    x, function = wg.arange(12.0).reshape(3, 4), getattr(wg.fft, name)
    out = wg.zeros_like(want := function(x))
    assert function(x, out=out) is out and out.tolist() == want.tolist()
