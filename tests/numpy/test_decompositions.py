"""QR, eigenvalues and singular values, against NumPy's values and LAPACK's errors."""

import numpy
import pytest
from numpy.linalg import LinAlgError
from support import assert_same, check, counted, sample, thorough_except, use_own_plans

import wgarray as wg
from wgarray._array.core import wrap
from wgarray._kernels.linalg import block_reflector, inverse_iteration, tall_panel
from wgarray._primitives.linalg import jacobi, qr

INEXACT = ["float32", "float64", "complex64", "complex128"]
KINDS = ["random", "zero", "ones", "low rank", "repeated", "graded", "large", "small"]


def adjoint(x):
    return x.conj().mT


def awkward(m, n, dtype):
    """Return a stack with a matrix of each kind. The square ones are Hermitian."""
    k, wide = min(m, n), numpy.promote_types(dtype, "float64")
    u = numpy.linalg.qr(sample((m, k), wide, 1)).Q
    v = u if m == n else numpy.linalg.qr(sample((n, k), wide, 2)).Q
    noise, steps = sample(k, "float64"), numpy.arange(k)
    extreme = 1e30 if numpy.finfo(dtype).bits == 32 else 1e300
    spectra = [noise, 0 * noise, 0 * noise, noise * (steps < k // 2), steps % 3 - 1]
    spectra += [numpy.logspace(0, -18, k), noise * extreme, noise / extreme]
    stack = numpy.stack([u * s @ adjoint(v) for s in spectra])
    stack[KINDS.index("ones")] = 1
    return ((stack + adjoint(stack)) / 2 if m == n else stack).astype(dtype)


def widened(results):
    return [numpy.asarray(x).astype("complex128") for x in results]


def assert_rebuilds(a, product):
    """Assert that the product of some factors is near the matrix.

    LAPACK's relative residual is 1.3 epsilons at order 3, and 5 to 10 from order 33 to 200.
    """
    size = abs(a).max((-2, -1), keepdims=True).astype("float64")
    size[size == 0] = 1
    error, whole = (numpy.linalg.matrix_norm(x / size) for x in (product - a, a))
    bound = (5 + 2 * min(a.shape[-2:]) ** 0.5) * numpy.finfo(a.dtype).eps
    assert (error <= bound * whole).all(), error / whole / bound


def assert_orthonormal(columns, dtype):
    """Assert that columns are orthonormal. LAPACK's depart by about an epsilon for each column."""
    k = columns.shape[-1]
    error = numpy.linalg.matrix_norm(adjoint(columns) @ columns - numpy.eye(k))
    assert (error <= (6 + 2 * k) * numpy.finfo(dtype).eps).all(), error


def assert_spectra(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    bound = 16 * numpy.finfo(want.dtype).eps * abs(want).max(-1, keepdims=True)
    assert (abs(numpy.asarray(got) - want) <= bound).all()


def check_qr(a):
    q, r = widened(wg.linalg.qr(wg.array(a)))
    assert_rebuilds(a, q @ r)
    assert_orthonormal(q, a.dtype)
    assert not numpy.tril(r, -1).any()


def check_eigh(a):
    found = wg.linalg.eigh(wg.array(a))
    assert_spectra(found.eigenvalues, numpy.linalg.eigvalsh(a))
    assert found.eigenvectors.dtype == a.dtype
    w, v = widened(found)
    assert_rebuilds(a, v * w[..., None, :] @ adjoint(v))
    assert_orthonormal(v, a.dtype)


def check_svd(a, **options):
    found, want = wg.linalg.svd(wg.array(a), **options), numpy.linalg.svd(a, **options)
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in want]
    assert_spectra(found.S, want.S)
    (u, s, vh), k = widened(found), min(a.shape[-2:])
    assert_rebuilds(a, u[..., :k] * s[..., None, :] @ vh[..., :k, :])
    assert_orthonormal(u, a.dtype)
    assert_orthonormal(adjoint(vh), a.dtype)


@pytest.mark.parametrize("dtype", thorough_except(INEXACT, "float32"))
def test_awkward_matrices(dtype):
    a = awkward(9, 9, dtype)
    check_qr(a)
    check_eigh(a)
    check_svd(a)


@pytest.mark.thorough
@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 8, 16, 17, 33])
def test_orders_around_each_change_of_method(n):
    a = awkward(n, n, "float32")
    check_qr(a)
    check_eigh(a)
    check_svd(a)


def test_a_graded_complex_matrix():
    check_eigh(awkward(17, 17, "complex64"))


@pytest.mark.parametrize("shape", [(7, 3), (3, 7), (5, 1), (513, 3), (1025, 4), (4, 300)])
def test_oblong_matrices(shape):
    a = awkward(*shape, "float32")
    check_qr(a)
    check_svd(a, full_matrices=max(shape) < 10)


@pytest.fixture
def small_panels(stream, monkeypatch):
    """Make small matrices take the paths of large ones."""
    use_own_plans(stream, monkeypatch)
    for name, value in {"PANEL": 5, "FEW_REFLECTIONS": 5, "TALL_ROWS": 40}.items():
        monkeypatch.setattr(qr, name, value)
    monkeypatch.setattr(block_reflector, "SLAB_ROWS", 20)
    monkeypatch.setattr(tall_panel, "SLAB_ROWS", 4)
    monkeypatch.setattr(tall_panel, "MAX_SLABS", 7)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((201, 3), "float32"), ((23, 11), "float32"), ((11, 23), "float32"), ((43, 47), "complex64")],
)
def test_panels_and_slabs_of_ragged_sizes(small_panels, shape, dtype):
    a = awkward(*shape, dtype)
    check_qr(a)
    check(lambda np, a: np.linalg.qr(a, "raw"), sample(a.shape, dtype), scaled_atol=1e-4)
    if dtype == "float32":
        check_svd(a, full_matrices=False)
        assert_spectra(wg.linalg.svdvals(wg.array(a)), numpy.linalg.svdvals(a))


@pytest.mark.native_only
@pytest.mark.thorough
@pytest.mark.parametrize("shape", [(4500, 3), (4200, 18), (600, 131)])
def test_a_large_qr_takes_about_a_dispatch_for_each_column(shape):
    a = awkward(*shape, "float32")[[KINDS.index(kind) for kind in ("ones", "low rank")]]
    with counted() as counts:
        check_qr(a)
    assert counts["dispatches"] <= 1.2 * shape[1] + 25


@pytest.mark.parametrize("mode", ["reduced", "complete", "r", "raw", "nonsense"])
@pytest.mark.parametrize("shape", [(2, 5, 3), (2, 3, 5), (3, 0), (0, 3), (0, 2, 2), (3,)])
def test_qr_has_lapacks_signs(mode, shape):
    def factors(np, a):
        found = np.linalg.qr(a, mode)
        return found if mode == "r" else tuple(found)

    check(factors, sample(shape, "complex64"), scaled_atol=2e-6)


def test_qr_leaves_a_triangle_alone_and_scales_each_column():
    check(lambda np, a: tuple(np.linalg.qr(a)), numpy.triu(sample((4, 4))))
    a = sample((4, 4)) * numpy.float32([1e30, 1, 1e-30, 1])
    check(lambda np, a: np.linalg.qr(a).Q, a, scaled_atol=2e-6)


@pytest.mark.parametrize("triangle", ["L", "u", "X"])
def test_eigh_reads_one_triangle(triangle):
    a = sample((2, 3, 4, 4), "complex64")
    a[..., *((0, 3) if triangle == "L" else (3, 0))] = numpy.nan
    check(lambda np, a: np.linalg.eigvalsh(a[:, ::-1], triangle), a, scaled_atol=2e-6)
    check(lambda np, a: abs(np.linalg.eigh(a, triangle).eigenvectors), a, scaled_atol=2e-5)


def test_hermitian_svd():
    check_svd(awkward(9, 9, "float32"), hermitian=True)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (0, 2, 2), (3,)])
def test_empty_and_misshapen_input(shape):
    a = numpy.zeros(shape, "float32")
    check(lambda np, a: tuple(np.linalg.eigh(a)), a)
    check(lambda np, a: tuple(np.linalg.svd(a)), a)
    check(lambda np, a: tuple(np.linalg.svd(a, False)), a)
    check(lambda np, a: np.linalg.pinv(a), a)
    check(lambda np, a: numpy.asarray(np.linalg.matrix_rank(a)).tolist(), a)


def test_integers_become_float64_and_float16_is_refused():
    check(lambda np, a: np.linalg.svdvals(a), numpy.arange(6).reshape(2, 3), scaled_atol=1e-15)
    check(lambda np, a: np.linalg.svdvals(a), sample((2, 2), "float16"))


@pytest.mark.parametrize("bad", [numpy.nan, numpy.inf])
def test_input_that_is_not_finite(bad):
    a = sample((2, 3, 3))
    a[1, 2, 0] = bad
    check(lambda np, a: np.linalg.eigvalsh(a), a)
    check(lambda np, a: np.linalg.eigvalsh(a[:, ::2, ::2]), a, scaled_atol=2e-6)
    check(lambda np, a: np.linalg.svdvals(a), a, scaled_atol=2e-6)
    check(lambda np, a: np.linalg.cond(a), a, rtol=2e-5)
    r = numpy.asarray(wg.linalg.qr(wg.array(a), "r"))
    assert_same(wg.array(r[0]), numpy.linalg.qr(a[0], "r"), scaled_atol=2e-6)
    assert numpy.isnan(r[1]).any()
    with pytest.raises(LinAlgError):
        wg.linalg.lstsq(wg.array(a[1]), wg.array(a[0]))


def deficient(dtype):
    """Return a matrix whose rank is exactly 2."""
    rng = numpy.random.default_rng(0)
    return (rng.integers(-4, 5, (6, 2)) @ rng.integers(-4, 5, (2, 4))).astype(dtype)


@pytest.mark.parametrize(
    "options", [{}, {"rcond": 0.5}, {"rtol": None}, {"rtol": [0.1, 0.7]}, {"rcond": 1, "rtol": 1}]
)
def test_pinv(options):
    a = numpy.stack([deficient("float32"), sample((6, 4))])
    check(lambda np, a: np.linalg.pinv(a, **options), a, scaled_atol=4e-6)


def test_pinv_of_complex_matrices():
    a = sample((3, 3), "complex64")
    check(lambda np, a: np.linalg.pinv(a[:2]), a, scaled_atol=4e-6)
    check(lambda np, a: np.linalg.pinv(a, hermitian=True), a + adjoint(a), scaled_atol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"tol": 0.5}, {"rtol": 0.3}, {"hermitian": True}, {"tol": 1, "rtol": 1}]
)
def test_matrix_rank(options):
    check(lambda np, a: np.linalg.matrix_rank(a, **options), awkward(9, 9, "float32"))


@pytest.mark.parametrize(
    ("a", "b", "rcond"),
    [
        (sample((6, 4)), sample(6, seed=1), None),
        (sample((6, 4)), sample((6, 2), "complex64"), -1),
        (sample((6, 4)), sample((6, 2), seed=1), 0.6),
        (sample((4, 6)), sample(4, seed=1), None),
        (deficient("float32"), sample(6), None),
        (sample((0, 2)), sample(0), None),
        (sample((2, 0)), sample(2), None),
        (sample((6, 4)), sample((6, 0)), None),
        (sample((6, 4)), sample(5), None),
        (sample((2, 2, 2)), sample(2), None),
    ],
)
def test_lstsq(a, b, rcond):
    check(lambda np, a, b: np.linalg.lstsq(a, b, rcond), a, b, scaled_atol=4e-6)


def test_many_small_matrices_take_few_dispatches():
    a = sample((1030, 3, 3))
    check_svd(a)
    on_device = wg.array(a)
    for function, most in [(wg.linalg.qr, 12), (wg.linalg.eigh, 60), (wg.linalg.svd, 70)]:
        with counted() as counts:
            found = function(on_device)
        assert counts["dispatches"] <= most, (function, found)


@pytest.mark.thorough
def test_repeated_and_graded_spectra_take_few_sweeps(monkeypatch):
    sweeps, sweep = [], jacobi.sweep
    monkeypatch.setattr(jacobi, "sweep", lambda *given: sweeps.append(1) or sweep(*given))
    for kind in ("repeated", "graded"):
        sweeps.clear()
        check_eigh(awkward(32, 32, "float64")[KINDS.index(kind)])
        assert len(sweeps) <= 12
    sweeps.clear()
    check_svd(sample((40, 32), "float64") * numpy.logspace(-18, 0, 32))
    assert len(sweeps) <= 8


@pytest.mark.thorough
@pytest.mark.parametrize(("n", "dtype"), [(33, "complex64"), (131, "float32")])
def test_a_head_start_leaves_few_sweeps(n, dtype):
    a = sample((n, n), dtype)
    a += adjoint(a)
    for run in (check_eigh, check_svd):
        with counted() as counts:
            run(a)
        assert counts["dispatches"] <= 4 * n + 100


@pytest.mark.native_only
@pytest.mark.parametrize("dtype", thorough_except(["float32", "complex64"], "float32"))
def test_rotating_all_rows_at_once(dtype, monkeypatch):
    monkeypatch.setattr("wgarray._numpy.linalg.jacobi.AT_ONCE_FROM", 17)
    a = awkward(17, 17, dtype)
    check_eigh(a)
    check_svd(a)
    monkeypatch.setattr(jacobi, "sweep", None)  # Distinct values need no sweep.
    u = numpy.linalg.qr(sample((17, 17), numpy.promote_types(dtype, "float64"))).Q
    a[:] = u * numpy.arange(4, 21) @ adjoint(u)
    check_eigh(a)
    check_svd(a)


@pytest.mark.parametrize("estimate", [0, numpy.nan, numpy.inf, 1])
def test_a_bad_head_start_costs_only_time(monkeypatch, estimate):
    monkeypatch.setattr(jacobi, "estimate_eigenvectors", lambda x: wg.full_like(x, estimate))
    a = awkward(17, 17, "float32")
    check_eigh(a)
    check_svd(a)


def test_the_search_for_eigenvalues_is_split_among_dispatches(monkeypatch):
    monkeypatch.setattr(inverse_iteration, "MAX_PASSES", 100)
    a = sample((19, 19))
    a += a.T
    v = numpy.asarray(wrap(jacobi.estimate_eigenvectors(wg.array(a[None]))))[0]
    v = v / numpy.linalg.norm(v, axis=1, keepdims=True)
    assert abs(v @ a @ v.T - numpy.diag(numpy.linalg.eigvalsh(a))).max() < 1e-4 * abs(a).max()


def test_a_diagonal_matrix_has_exact_eigenvectors():
    a = numpy.diag(numpy.arange(17, dtype="float32") // 4)
    values, vectors = wg.linalg.eigh(wg.array(a))
    assert_same(values, a.diagonal())
    assert numpy.count_nonzero(numpy.asarray(vectors)) == 17


@pytest.mark.parametrize("n", [6, 13, 27])
def test_a_sweep_of_few_rows_is_one_dispatch(n):
    work = wg.array(sample((3, n, n + 2)))
    with counted() as counts:
        swept = jacobi.sweep(work, n)
    assert counts["dispatches"] == 2, swept  # with the copy


def test_one_plan_serves_every_sweep(monkeypatch):
    plans, lower = [], jacobi._Jacobi.lower
    monkeypatch.setattr(jacobi._Jacobi, "lower", lambda *given: plans.append(1) or lower(*given))
    check_svd(sample((13, 13)))
    assert len(plans) == 1


def test_a_derivative_is_refused_rather_than_wrong():
    with pytest.raises(TypeError, match="raw mode"):
        wg.grad(lambda a: wg.linalg.qr(a, "raw")[0].sum())(wg.array(sample((3, 3))))
