"""Solvers, inverses, determinants and Cholesky factors, against LAPACK's errors."""

import numpy
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from support import assert_same, check, counted, sample, thorough_except, use_own_plans

import wgarray as wg
import wgarray._numpy.linalg.solvers
from wgarray._array.core import wrap
from wgarray._codegen.shader import THREADS
from wgarray._kernels.linalg import lu
from wgarray._kernels.linalg.triangular import PANEL
from wgarray._primitives.linalg.lu import determinant_factors

FLOATS = ["float32", "float64", "complex64", "complex128"]
SIZES = [1, 2, 3, 5, 16, 17, PANEL - 1, PANEL, PANEL + 1, 2 * PANEL, 96, 97]


def wide(x):
    x = numpy.asarray(x)
    return x.astype(numpy.clongdouble if x.dtype.kind == "c" else numpy.longdouble)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def with_spectrum(values, dtype, hermitian=False):
    n = len(values)
    u, v = (numpy.linalg.qr(sample((n, n), dtype, seed))[0] for seed in (1, 2))
    return ((u * values) @ adjoint(u if hermitian else v)).astype(dtype)


def definite(shape, dtype="float64"):
    a = sample(shape, dtype)
    return a @ adjoint(a) + numpy.eye(shape[-1], dtype=dtype)


def assert_near_lapack(error, ours, lapacks):
    """Assert that our error is at most ten times LAPACK's.

    SciPy is the reference because NumPy does single precision in double. LAPACK's error counts as
    at least a twentieth of an ulp, since it can be zero by luck.
    """
    assert (ours.shape, ours.dtype) == (lapacks.shape, lapacks.dtype)
    assert error(wide(ours)) <= 10 * max(error(wide(lapacks)), numpy.finfo(ours.dtype).eps / 20)


def check_solve(a, b, x):
    def error(x):
        return abs(wide(a) @ x - b).max() / (abs(a).sum(1).max() * abs(x).max())

    assert_near_lapack(error, x, scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b))


def check_cholesky(a):
    def error(factor):
        return abs(factor @ adjoint(factor) - a).max() / abs(a).max()

    found = numpy.asarray(wg.linalg.cholesky(wg.array(a)))
    assert not numpy.triu(found, 1).any() and not found.diagonal().imag.any()
    assert (found.diagonal().real > 0).all()
    assert_near_lapack(error, found, scipy.linalg.cholesky(a, lower=True))


@pytest.mark.parametrize("dtype", thorough_except(FLOATS, "float32"))
def test_residuals_around_each_boundary(dtype):
    for n in SIZES:
        a, b = sample((n, n), dtype, n), sample((n, 3), dtype)
        check_solve(a, b, wg.linalg.solve(a, b))
        check_cholesky(definite((n, n), dtype))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("dtype", "n"), [("float32", THREADS), ("float32", 2 * THREADS + 9), ("complex64", THREADS + 1)]
)
def test_panels_taller_than_a_workgroup(dtype, n):
    a, b = sample((n, n), dtype), sample((n, 2), dtype, 1)
    check_solve(a, b, wg.linalg.solve(a, b))


@pytest.mark.slow
@pytest.mark.parametrize("held", [lu.HELD_NUMBERS, 8], ids=["held", "in sections"])
def test_tall_panels_choose_lapacks_pivots(held, stream, monkeypatch):
    use_own_plans(stream, monkeypatch)
    for name in "HELD_NUMBERS", "FEW_HELD_NUMBERS":
        monkeypatch.setattr(lu, name, held)
    n = 2 * THREADS + 21
    a = numpy.stack([sample((n, n)), numpy.roll(numpy.eye(n, dtype="float32"), -1, 0)])
    a[0, :, :PANEL] = a[0, :, :PANEL].round(1)  # so that candidates tie
    a[0, :, 0] = numpy.sign(a[0, :, 0])
    pivots = numpy.asarray(wrap(determinant_factors(wg.array(a))))
    for ours, matrix in zip(pivots, a):
        packed, partners = scipy.linalg.lu_factor(matrix)
        theirs = numpy.where(partners == numpy.arange(n), 1, -1) * packed.diagonal()
        numpy.testing.assert_allclose(ours[: 2 * PANEL], theirs[: 2 * PANEL], rtol=1e-3)
    a[0, :, 200] = 0
    assert_same(wg.linalg.det(a), numpy.array([0, 1], "float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pivots_at_the_ends_of_the_range(dtype):
    info = numpy.finfo(dtype)
    scales = numpy.array([info.max / 16, 3, 7 * info.tiny], dtype)[:, None, None]
    a = numpy.array([[4, 0], [2, 1]], dtype) * scales
    check(lambda np, a: np.linalg.solve(a, a), a, rtol=0, scaled_atol=float(info.eps))
    assert_same(wg.linalg.inv(numpy.diag(numpy.array([numpy.inf, 2], dtype))).sum().item(), 0.5)
    twins = sample((500, 1, 2), dtype).repeat(2, 1)
    assert not wg.linalg.det(twins).any()


@pytest.mark.parametrize("dtype", FLOATS)
def test_ill_conditioned(dtype):
    n, eps = 70, numpy.finfo(dtype).eps
    graded = numpy.geomspace(1, 100 * eps, n)
    check_cholesky(with_spectrum(graded, dtype, hermitian=True))
    scaled = sample((n, n), dtype) * graded[:, None].astype(dtype)
    for a in (with_spectrum(graded, dtype), scaled):
        b = a @ sample((n, 3), dtype)
        check_solve(a, b, wg.linalg.solve(a, b))


def test_rank_deficient_but_for_rounding():
    a = with_spectrum(numpy.arange(70) < 40, "float64")
    b = a @ sample((70, 3), "float64")
    check_solve(a, b, wg.linalg.solve(a, b))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_inverse(dtype):
    for n in (4, PANEL + 1, 65):
        a = sample((n, n), dtype)
        check_solve(a, numpy.eye(n, dtype=dtype), wg.linalg.inv(a))


def test_permutations_are_exact():
    rng = numpy.random.default_rng(0)
    a = numpy.stack([numpy.eye(70, dtype="float32")[rng.permutation(70)] for _ in range(5)])
    a[0] = numpy.roll(numpy.eye(70), -1, 0)  # every exchange is with the last row
    check(lambda np, a: (np.linalg.inv(a), np.linalg.det(a)), a)


@pytest.mark.parametrize("shape", [(300, 1, 1), (2, 70, 3, 3), (17, 9, 9), (3, 40, 40)])
def test_batches(shape):
    def everything(np, a, h):
        linalg = np.linalg
        return linalg.solve(a, h), linalg.inv(a), linalg.slogdet(a), linalg.cholesky(h)

    a = sample(shape) + 3 * shape[-1] * numpy.eye(shape[-1], dtype="float32")[::-1]
    check(everything, a, definite(shape, "float32"), scaled_atol=1e-5)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 3), (3,)), ((2, 3, 3), (3,)), ((3, 3, 3), (3, 3)), ((3, 3), (4, 3, 2)),
        ((2, 1, 3, 3), (4, 3, 2)), ((4, 3, 3), (2, 1, 3, 1)), ((1, 3, 3), (3, 2)),
        ((0, 0), (0,)), ((0, 3, 3), (3, 2)), ((3, 3), (3, 0)), ((3, 3), (0, 3, 2)),
        ((3, 3), (2,)), ((3, 3), ()), ((2, 3, 3), (2, 3)), ((2, 3, 3), (4, 3, 1)),
        ((3,), (3,)), ((2, 3), (2,)),
    ],
)  # fmt: skip
def test_solve_shapes(left, right):
    check(
        lambda np, a, b: np.linalg.solve(a, b),
        sample(left),
        sample(right, seed=1),
        scaled_atol=1e-4,
    )


@pytest.mark.parametrize(
    "dtypes", [("int8", "float32"), ("float32", "complex64"), ("float32", "float16")]
)
def test_solve_dtypes(dtypes):
    a, b = sample((3, 3), dtypes[0]), sample((3, 2), dtypes[1])
    check(lambda np, a, b: np.linalg.solve(a, b), a, b, scaled_atol=1e-5)


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky"])
def test_empty_and_unfit_arguments(name):
    shapes = [(0, 0), (2, 0, 0), (0, 3, 3), (3,), (2, 3)]
    for a in [*map(sample, shapes), numpy.eye(2, dtype="float16")]:
        check(lambda np, a: getattr(np.linalg, name)(a), a)


def test_views_are_read_and_left_alone():
    def run(np, a):
        return np.linalg.solve(a[::-2, 1::2].T, a[3, 2:7]), a

    check(run, sample((10, 10)), scaled_atol=1e-5)
    assert wg.is_wgarray(numpy.linalg.inv(wg.array(sample((3, 3)))))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_cholesky_reads_one_triangle(dtype):
    a = definite((2, 40, 40), dtype)
    lower = numpy.where(numpy.tri(40, dtype=bool), a, numpy.nan)
    check(lambda np, a: np.linalg.cholesky(a), lower, scaled_atol=1e-5)
    check(lambda np, a: np.linalg.cholesky(a, upper=True), lower.mT.copy(), scaled_atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_determinants(dtype):
    for n in (4, 40):
        a = sample((6, n, n), dtype) / 3
        a[5, :, 2] = 0
        rtol = 1000 * float(numpy.finfo(dtype).eps)
        check(lambda np, a: (np.linalg.det(a), np.linalg.slogdet(a)), a, rtol=rtol)


def test_determinant_range():
    for diagonal in ([1e30, 1e30, 1e-30, -1e-30], [1e30] * 4, [1e-30] * 4, [1e30, 1e30, 1e30, 0]):
        a = numpy.diag(numpy.array(diagonal, "float32"))
        check(lambda np, a: np.linalg.det(a), a, rtol=1e-4)


@pytest.mark.parametrize(("n", "where"), [(1, 0), (4, 3), (70, 0), (70, 40), (70, 69)])
def test_singular_and_indefinite(n, where):
    a, h = sample((3, n, n)), definite((3, n, n), "float32")
    a[1, where], h[2, where, where] = 0, -1
    for call in (wg.linalg.inv, lambda a: wg.linalg.solve(a, a[0, 0])):
        with pytest.raises(LinAlgError, match="Singular"):
            call(a)
    with pytest.raises(LinAlgError, match="positive definite"):
        wg.linalg.cholesky(h)
    assert wg.linalg.det(a)[1] == 0


def test_repeated_rows_cancel_exactly():
    a = sample((20, 20))
    a[13] = a[4]
    assert wg.linalg.det(a) == 0
    with pytest.raises(LinAlgError):
        wg.linalg.cholesky(numpy.ones((3, 3), "float32"))


@pytest.mark.parametrize("n", [3, 70])
def test_nan_stays_in_its_matrix(n):
    a = definite((3, n, n), "float32")
    a[0], a[1, 1, 1] = numpy.nan, numpy.nan
    check(lambda np, a: np.linalg.cholesky(a), a, scaled_atol=1e-4)
    # OpenBLAS drops a NaN pivot, so NumPy is no reference for entries that all depend on one.
    inverse = wg.linalg.inv(a)
    assert numpy.isnan(numpy.asarray(inverse[:2])).all()
    assert_same(inverse[2], numpy.linalg.inv(a[2]), scaled_atol=1e-4)
    assert numpy.isnan(numpy.asarray(wg.linalg.det(a))[:2]).all()


@pytest.mark.parametrize("power", [0, 1, 2, 3, 10, -1, -3, 1.5])
def test_matrix_power(power):
    check(lambda np, a: np.linalg.matrix_power(a, power), sample((2, 5, 5)), scaled_atol=1e-4)
    if power >= 0:
        check(lambda np, a: np.linalg.matrix_power(a, power), sample((5, 5), "int32"))


def test_tensors():
    a, b = sample((6, 2, 3)), sample((6,), seed=1)
    for ind in (1, 2, 0):
        check(lambda np, a, ind=ind: np.linalg.tensorinv(a, ind), a, scaled_atol=1e-4)
    check(lambda np, a, b: np.linalg.tensorsolve(a, b), a, b, scaled_atol=1e-4)
    check(lambda np, a, b: np.linalg.tensorsolve(a.T, b, axes=(1, 0)), a, b, scaled_atol=1e-4)
    check(lambda np, a, b: np.linalg.tensorsolve(a[:5], b), a, b)


def test_work():
    n = 4 * PANEL
    a, many = wg.array(definite((n, n), "float32")), wg.array(definite((2000, 3, 3), "float32"))
    with counted() as counts:
        wg.linalg.solve(a, a[0])
    assert counts["dispatches"] <= 4 * 4 + 5 and counts["downloads"] == 1
    assert counts["extra_bytes"] <= 2.5 * a.nbytes
    with counted() as counts:
        wg.linalg.cholesky(a)
    assert counts["dispatches"] <= 3 * 4 + 2 and counts["extra_bytes"] <= 2.5 * a.nbytes
    with counted() as counts:
        wg.linalg.inv(many)
    assert counts["dispatches"] <= 10
    sides = wg.array(sample((50, n, 1)))
    with counted() as counts:
        wg.linalg.solve(a, sides)
    assert counts["extra_bytes"] <= 4 * a.nbytes  # not a copy of the matrix for each side


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(
    "function",
    [
        lambda np, a: np.linalg.solve(a, a.mT[..., :2]),
        lambda np, a: np.linalg.det(a)[:, None, None],
        lambda np, a: np.linalg.cholesky(a),
    ],
    ids=["solve", "det", "cholesky"],
)
def test_derivatives(function, dtype):
    a = definite((2, 3, 3), dtype) + sample((2, 3, 3), dtype, 1) / 10
    weights, direction = sample((2, 3, 1), dtype, 2), sample(a.shape, dtype, 3)

    def loss(np, a):
        return (function(np, a) * weights).real.sum()

    gradient = numpy.asarray(wg.grad(lambda a: loss(wg, a))(wg.array(a)))
    step = 1e-6 * direction.astype(numpy.promote_types(dtype, "float64"))
    slope = (loss(numpy, a + step) - loss(numpy, a - step)) / 2e-6
    assert numpy.vdot(gradient, direction).real == pytest.approx(slope, rel=1e-4)
