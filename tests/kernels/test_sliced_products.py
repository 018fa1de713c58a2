"""Products of emulated float64 by integer slices, beside exact arithmetic.

float64 is emulated here on every device, so that a GPU which has it tests these kernels too.
"""

import math

import numpy
import pytest
from support import assert_same, check, counted, sample, use_own_plans

import wgarray as wg
from wgarray._codegen.scalar.value import constant
from wgarray._codegen.step import Block, Place
from wgarray._codegen.target import Target
from wgarray._kernels.products.matmul import product_steps
from wgarray._kernels.products.operands import Factor
from wgarray._kernels.products.product import Product
from wgarray._kernels.products.sliced import combine, moduli, recompute, steps
from wgarray._primitives.matmul import TOTAL
from wgarray._runtime import pacing

CORE = Target()
UNIT = 1074  # Every float64 is a whole multiple of 2 ** -UNIT.
LARGEST, TINY = numpy.finfo(float).max, 2.0**-UNIT


@pytest.fixture
def emulated(stream, monkeypatch):
    monkeypatch.setattr(stream, "target", stream.target._replace(float64=False))
    use_own_plans(stream, monkeypatch)


@pytest.fixture
def sliced(emulated, monkeypatch):
    """Slice every product of matrices, however small."""
    monkeypatch.setattr(steps, "FURTHER_DISPATCHES", -math.inf)


@pytest.fixture
def small_pieces(sliced, monkeypatch):
    """Give each tile, and each 16 terms, a piece of its own."""
    monkeypatch.setattr(steps, "MAX_PLANE_BYTES", moduli.SIDE**2 * steps.RESULT_BYTES)
    monkeypatch.setattr(steps, "MAX_SPAN", 16)


@pytest.fixture
def uncertified(sliced, monkeypatch):
    """Return a function that gives the share of a product that emulated arithmetic computes."""
    monkeypatch.setattr(
        recompute, "_partial_sum", lambda *_: constant(math.nan, numpy.dtype(float))
    )
    monkeypatch.setattr(steps, "cached_source", steps.cached_source.__wrapped__)
    return lambda a, b: numpy.isnan(product(a, b)).mean()


def product(a, b):
    return numpy.array(wg.array(a, order="C") @ wg.array(b, order="C"))


def integers(x):
    """Return the elements as Python's integers, in units of the smallest float64."""
    ratios = map(float.as_integer_ratio, x.ravel().tolist())
    return numpy.array([(p << UNIT) // q for p, q in ratios], object).reshape(x.shape)


def assert_within_bound(a, b):
    """Assert that each element is within k * eps / 2 of |a| @ |b|, apart from its underflows."""
    x, y, k = integers(a), integers(b), a.shape[-1]
    errors = abs((integers(product(a, b)) << UNIT) - x @ y)
    assert (errors <= (abs(x) @ abs(y) * k >> 53) + (k << UNIT - 1)).all()


def kernel_matrix(rng, m, n, scale=1.0):
    p, q = (rng.standard_normal((count, 2)) for count in (m, n))
    return numpy.exp(-scale * ((p[:, None] - q) ** 2).sum(-1))


def spread(rng, shape, bits):
    return numpy.ldexp(rng.standard_normal(shape), rng.integers(-bits, bits + 1, shape))


MATRICES = {
    "normal": lambda rng, m, n: rng.standard_normal((m, n)),
    "uniform": lambda rng, m, n: rng.random((m, n)),
    "kernel": kernel_matrix,
    "triangular": lambda rng, m, n: numpy.triu(rng.standard_normal((m, n))),
    "sparse": lambda rng, m, n: rng.standard_normal((m, n)) * (rng.random((m, n)) < 0.1),
    "identity": lambda rng, m, n: numpy.eye(m, n),
    "graded rows": lambda rng, m, n: rng.standard_normal((m, n)) * spread(rng, (m, 1), 400),
    "graded columns": lambda rng, m, n: rng.standard_normal((m, n)) * spread(rng, n, 400),
    "narrow kernel": lambda rng, m, n: kernel_matrix(rng, m, n, 30),
    "wide": lambda rng, m, n: spread(rng, (m, n), rng.choice([15, 25, 40, 60, 450])),
    "wide and sparse": lambda rng, m, n: spread(rng, (m, n), 35) * (rng.random((m, n)) < 0.2),
    "subnormal": lambda rng, m, n: spread(rng, (m, n), 30) * 2.0**-1040,
    "underflowing": lambda rng, m, n: spread(rng, (m, n), 10) * 2.0**-530,
    "all ones": lambda rng, m, n: numpy.full((m, n), rng.choice([-1, 1]) * (2 - 2.0**-52)),
}


def test_the_moduli_keep_every_sum_exact():
    largest = max(moduli.MODULI) // 2 + 3
    assert math.lcm(*moduli.MODULI) == moduli.RANGE < 2 ** (combine.LIMB_BITS * combine.LIMBS - 1)
    assert moduli.EXACT_TERMS * largest**2 + 2 * largest < 2**24
    assert moduli.PLANES * largest << combine.LIMB_BITS < 2**30
    assert 85 <= moduli.integer_bits(steps.MAX_SPAN) <= moduli.integer_bits(moduli.DEPTH) <= 99


def test_every_element_is_within_the_usual_bound(sliced):
    for seed in range(56):
        rng, names = numpy.random.default_rng(seed), list(MATRICES)
        left, right = names[seed % len(names)], rng.choice(names)
        m, n, k = *rng.integers(5, 12, 2), rng.choice([2, 8, 9, 33, 70])
        a, b = MATRICES[left](rng, m, k), MATRICES[right](rng, k, n)
        if seed % 3 == 0:  # All but the last bits cancel.
            a, b = numpy.hstack([a, a]), numpy.vstack([b, -numpy.nextafter(b, 0)])
        assert_within_bound(a, b)


def test_ordinary_elements_are_correctly_rounded(sliced):
    rng = numpy.random.default_rng(0)
    a, b = rng.standard_normal((9, 100)), rng.standard_normal((100, 11))
    a[0], a[1], b[:, 0], b[:, 1] = 0, 2 - 2.0**-52, 2 - 2.0**-52, 0
    # These are a tie, and the least amounts above and below one.
    a[2:5], b[:3, 1], a[2:5, :2], a[3:5, 2] = 0, [1, 2.0**-27, 2.0**-39], [1, 2.0**-26], 2.0**-39
    a[4, 2] *= -1
    assert_same(wg.array(product(a, b)), (integers(a) @ integers(b) / 4**UNIT).astype(float))


def test_integers_and_copies_are_exact(sliced):
    rng = numpy.random.default_rng(1)
    a, b = (rng.integers(-(2**23), 2**23, shape) for shape in ((9, 40), (40, 7)))
    b[0] = 0
    want, a = (a @ b).astype(float), a.astype(float)
    a[:, 0] = 2.0 ** numpy.arange(60, 150, 10)  # This would push the others out of the slices.
    assert (product(a, b.astype(float)) == want).all()
    for bits in 22, 30, 1000:
        x, order = spread(rng, (40, 40), bits), rng.permutation(40)
        assert (product(numpy.eye(40)[order], x) == x[order]).all()
        assert (product(x, numpy.eye(40)) == x).all()


def test_scattered_elements_are_recomputed(sliced):
    """Each result is one element of `x`, and about half are too small for their column's slices."""
    rng = numpy.random.default_rng(5)
    x = numpy.ldexp(rng.random((200, 40)), -100 * rng.integers(0, 2, (200, 40)))
    rows = rng.permutation(200)[:50]
    assert (product(numpy.eye(200)[rows], x) == x[rows]).all()


def test_the_error_bound_allows_for_every_term(sliced):
    """Many terms each lose a little, beside one that is large enough to hide any one such loss."""
    bits = moduli.integer_bits(256)
    a, b = numpy.full((48, 256), (1 - 2.0**-20) * 2.0 ** (1 - bits)), numpy.full((256, 5), 1.99)
    a[:, 0], b[0], a[:, 1] = 1, 0, 1.01 * 2.0 ** (numpy.arange(48) + 30 - bits)
    x, y = integers(a), integers(b)
    # A recomputed term meets 35 roundings: a product, 31 sums, and 3 between invocations.
    assert (abs((integers(product(a, b)) << UNIT) - x @ y) <= 35 * (x @ y) >> 53).all()


def test_special_values_are_where_numpy_has_them(sliced):
    rng = numpy.random.default_rng(2)
    for _ in range(4):
        a, b = (rng.integers(-2, 3, shape).astype(float) for shape in ((12, 9), (9, 14)))
        for x in a, b:
            x.flat[rng.choice(x.size, 7)] = [math.inf, -math.inf, math.nan, -0.0, *[math.inf] * 3]
        a[0], b[:, 0] = -0.0, 0
        check(lambda np, a, b: (a @ b, np.signbit(np.nan_to_num(a @ b))), a, b)


def test_overflow_and_underflow(sliced):
    sizes = [LARGEST, -LARGEST, LARGEST / 8, 2.0**512, 2.0**511, 1, 0, 2.0**-537, -3 * TINY]
    a, b = numpy.zeros((9, 4)), numpy.zeros((4, 9))
    a[:, 1], b[1] = sizes, sizes
    check(lambda np, a, b: a @ b, a, b)
    a, b = numpy.full((5, 4), LARGEST / 4), numpy.tile([1, 2, -1, -2, 0.5], (4, 1))
    check(lambda np, a, b: a @ b, a, b)  # No term overflows, but some sums do.
    a[:], b[:] = [LARGEST, -LARGEST, 0, 0], 4
    assert not numpy.isfinite(product(a, b)).any()  # The terms overflow before they can cancel.


def test_emulated_sums_skip_only_terms_that_change_nothing(sliced):
    rng = numpy.random.default_rng(4)
    a, b = spread(rng, (19, 30), 20), spread(rng, (30, 19), 20)
    a[:, 0], b[0] = 2.0**400, 0  # No element can be certified.
    assert (product(a, b) == (a[:, :, None] * b).cumsum(1)[:, -1]).all()


@pytest.mark.parametrize("enough_tiles", [0, 100], ids=["in turn", "side by side"])
@pytest.mark.native_only
def test_pieces_and_shares_cover_the_product(small_pieces, enough_tiles, monkeypatch):
    monkeypatch.setattr(steps, "ENOUGH_TILES", enough_tiles)
    a, b = (sample(shape, "int8").astype(float) for shape in ((131, 21), (21, 130)))
    a[130, 20], b[3, 129] = math.inf, 2.0**-60
    check(lambda np, a, b: a @ b, a, b, rtol=1e-15, scaled_atol=1e-20)


@pytest.mark.slow
def test_batches_views_and_complex_numbers(sliced):
    def views(np, a, b):
        return a[:, None, ::-1, 1:] @ b.swapaxes(1, 2)[:, 1:], a[0].T @ a[0]

    check(views, *(sample(shape, "int8").astype(float) for shape in ((2, 6, 10), (3, 7, 10))))
    z = numpy.round(100 * sample((9, 9), "complex128"))
    check(lambda np, z: z @ z, z)


@pytest.mark.slow
def test_derivatives_and_convolutions_are_alike_in_every_kernel(emulated, stream, monkeypatch):
    """Structural zeros must mask infinities in the product, and in the slopes that follow it."""
    a, b = (abs(sample(shape, "int8").astype(float)) % 4 for shape in ((6, 20), (20, 20)))
    b[2, 3], b[4, 19], a[5] = math.inf, math.nan, 0
    image, weight = (sample(x, "int8").astype(float) for x in ((2, 3, 5, 5), (4, 3, 3, 3)))

    def results():
        slopes = wg.grad(lambda a: (wg.sqrt(a) @ b)[:4, 3:19].sum())(a)
        return [numpy.array(x) for x in (slopes, wg.nn.functional.conv2d(image, weight, padding=1))]

    want = results()
    monkeypatch.setattr(stream, "target", stream.target._replace(few_registers=True))
    use_own_plans(stream, monkeypatch)
    numpy.testing.assert_equal(results(), want)
    check(lambda np, a: a @ a.T, sample((9, 40), "int8").astype("f4"))
    monkeypatch.setattr(steps, "FURTHER_DISPATCHES", -math.inf)
    monkeypatch.setattr(steps, "MAX_SPAN", 16)
    monkeypatch.setattr(steps, "ENOUGH_TILES", 0)
    use_own_plans(stream, monkeypatch)
    numpy.testing.assert_equal(results(), want)
    assert (want[0][4:] == 0).all() and numpy.isfinite(want[0][:4]).any()


@pytest.fixture
def narrow_panels(sliced, monkeypatch):
    """Give a small matrix the steps of a large one."""
    for module in "lu", "triangular":
        monkeypatch.setattr(f"wgarray._primitives.linalg.{module}.PANEL", 4)
    monkeypatch.setattr("wgarray._primitives.linalg.triangular.WIDE_PANEL", 8)
    monkeypatch.setattr("wgarray._primitives.linalg.qr.PANEL", 8)
    monkeypatch.setattr("wgarray._primitives.linalg.qr.FEW_REFLECTIONS", 0)
    monkeypatch.setattr("wgarray._kernels.linalg.triangular_update.STRIP", 6)
    monkeypatch.setattr("wgarray._kernels.linalg.block_reflector.SLAB_ROWS", 16)


@pytest.mark.slow
def test_factorisations(narrow_panels):
    a, b = sample((2, 19, 19), "float64"), sample((2, 19, 3), "float64", seed=1)
    check(lambda np, a, b: (np.linalg.solve(a, b), np.linalg.det(a)), a, b, scaled_atol=1e-12)
    check(lambda np, a: np.linalg.cholesky(a), a @ a.mT + numpy.eye(19), scaled_atol=1e-14)
    check(lambda np, a: tuple(np.linalg.qr(a)), a[..., :11], scaled_atol=1e-14)


@pytest.mark.slow
def test_complex_factorisations(narrow_panels):
    a = sample((9, 9), "complex128")
    check(lambda np, a: np.linalg.cholesky(a), a @ a.conj().T + numpy.eye(9), scaled_atol=1e-14)
    check(lambda np, a: np.linalg.qr(a, "r"), a, scaled_atol=1e-14)


@pytest.mark.native_only
def test_ordinary_matrices_need_no_emulated_arithmetic(uncertified):
    rng = numpy.random.default_rng(3)
    for name in "normal", "uniform", "triangular", "sparse", "identity", "kernel":
        a = MATRICES[name](rng, 100, 100)
        assert uncertified(a, MATRICES[name](rng, 100, 100)) <= 0.001 * (name == "kernel")
        assert uncertified(a, rng.standard_normal((100, 100))) == 0
    waves = numpy.cos(numpy.outer(numpy.arange(100), numpy.arange(100)) * numpy.pi / 50)
    assert uncertified(waves, waves) == 0  # The sums cancel, and some elements are nearly zero.
    assert uncertified(numpy.eye(100), spread(rng, (100, 100), 400)) > 0.5


def steps_for(m, k, n, target=CORE):
    """Return the steps of a product, and the bytes of their temporaries."""
    a, b, c = (
        Place(Block(8 * rows * columns), numpy.dtype(float), (columns, 1))
        for rows, columns in ((m, k), (n, k), (m, n))
    )
    found = product_steps(target, Product((), (m,), (n,), (k,), Factor(a), Factor(b), c), TOTAL)
    blocks = {x for step in found for x in step.writes()} - {c.block}
    return found, [x.nbytes for x in blocks]


def test_only_large_emulated_products_are_sliced():
    assert len(steps_for(200, 200, 200)[0]) == 7
    for sizes in (40, 40, 40), (4000, 4, 4000), (4000, 4000, 2):
        assert all(step.effort is None for step in steps_for(*sizes)[0])
    assert len(steps_for(4096, 4096, 4096, Target(float64=True))[0]) == 1


@pytest.mark.parametrize(
    "sizes", [(5792,) * 3, (1000,) * 3, (100, 300_000, 100), (300_000, 100, 100), (5000, 32, 5000)]
)
def test_temporaries_are_modest(sizes):
    (found, temporaries), (m, k, n) = steps_for(*sizes), sizes
    assert found[0].effort and max(temporaries) <= CORE.binding_bytes
    assert sum(temporaries) <= max(3 * steps.MIN_PLANE_BYTES, 8 * (m * k + k * n + m * n))


@pytest.mark.native_only
def test_the_worst_case_is_paced_however_quick_earlier_parts_were(sliced, stream, monkeypatch):
    a, queue = sample((64, 64), "float64"), stream.runtime.queue
    want, pace = product(a, a), pacing.Pace("discrete", "Vulkan")
    pace.rate = 64**3 * steps.EMULATED_EFFORT / 4  # Emulation would take 4 s.
    monkeypatch.setattr(queue, "pace", pace)
    use_own_plans(stream, monkeypatch)
    for _ in range(3):
        with counted() as counts:
            assert (product(a, a) == want).all()
    assert counts["submits"] >= 4 / pace.submission_seconds
