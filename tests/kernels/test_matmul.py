"""Matrix products, in each dtype and with each tile."""

import numpy
import pytest
from support import (
    DTYPES,
    assert_same,
    check,
    counted,
    sample,
    thorough_except,
    tolerance,
    use_own_plans,
)

import wgarray as wg
from wgarray._codegen.target import Target
from wgarray._kernels.products import matmul
from wgarray._runtime.cores import typical_cores


@pytest.mark.parametrize("dtype", thorough_except(DTYPES, "int8", "float32", "float64"))
def test_dtypes(dtype):
    a, b = sample((9, 21), dtype), sample((21, 7), dtype, seed=1)
    check(lambda np, a, b: (a @ b, a @ b[:, 0]), a, b, scaled_atol=tolerance(dtype))


@pytest.mark.parametrize(
    "a, b",
    [
        ((5,), (5,)),
        ((5,), (2, 5, 7)),
        ((2, 7, 5), (5,)),
        ((3, 1, 6, 5), (4, 5, 7)),
        ((3, 6, 5), (5, 7)),
        ((6, 5), (3, 5, 7)),
        ((6, 1), (1, 7)),
        ((40, 3, 3), (40, 3, 3)),
        ((33, 1000), (1000, 31)),
        ((6, 0), (0, 7)),
        ((2, 3), (2, 3)),
        ((2, 2, 3), (3, 3, 2)),
        ((), (3,)),
    ],
)
def test_shapes(a, b):
    x, y = sample(a, "int32"), sample(b, "int32", seed=1)
    check(lambda np, x, y: x @ y, x, y)
    check(lambda np, x, y: np.dot(x, y), x, y)


@pytest.mark.thorough
@pytest.mark.parametrize("tile", matmul.TILES | matmul.LONG_TILES, ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_every_tile_on_ragged_edges(tile, transposed, stream, monkeypatch):
    fits = tile.shared_bytes(numpy.dtype("f4")) <= stream.target.workgroup_bytes
    monkeypatch.setattr(matmul, "TILES", {tile: (1e9, 0)} if fits else matmul.TILES)
    use_own_plans(stream, monkeypatch)
    rows, columns = tile.rows.length, tile.columns.length
    for m, k, n in [(rows, tile.depth, columns), (rows + 1, 37, 2 * columns - 1), (5, 2, 6)]:
        a, b = (sample(s, "int8").astype("f4") for s in ((k, m), (n, k)))
        a[-1, -1] = numpy.inf  # must reach its own row only, not the padding
        if transposed:
            check(lambda np, a, b: a.T @ b.T, a, b)
        else:
            check(lambda np, a, b: a @ b, a.T, b.T)


def test_strided_operands_are_not_copied():
    a, b = sample((64, 90), "int32"), sample((120, 64), "int32")
    check(lambda np, a, b: a[::-1, ::3].T @ b[::2].T, a, b)
    x, y = wg.array(a), wg.array(b)
    with counted() as counts:
        product = x.T @ y.T
    assert counts["dispatches"] == 1 and counts["extra_bytes"] < 1.1 * product.nbytes


@pytest.mark.parametrize(
    "call",
    [
        lambda np, a: np.matmul(a, a, out=a),
        lambda np, a: a.__imatmul__(a),
        lambda np, a: a @ a.astype("f4"),
        lambda np, a: [[1] * 6] @ a,
        lambda np, a: np.matmul(a, a, dtype="i4"),
        lambda np, a: np.vdot(a + 1j, a),
        lambda np, a: np.outer(a[0], a[1:3]),
        lambda np, a: a.dot(2),
    ],
)
def test_other_forms(call):
    check(call, sample((6, 6), "int8"))


def test_real_numpy_dispatches():
    a = sample((6, 6), "int32")
    assert all(wg.is_wgarray(x) for x in (a @ wg.array(a), numpy.dot(wg.array(a), a)))


@pytest.mark.parametrize(
    ("device", "cores"),
    [
        (("discrete", "NVIDIA H100 80GB HBM3", "Vulkan"), 132),
        (("virtual", "NVIDIA A10-24Q", "D3D12"), 132),
        (("discrete", "AMD Radeon Pro 5500M", "Metal"), 80),
        (("discrete", "Intel(R) Arc(tm) A770 Graphics", "Vulkan"), 32),
        (("integrated", "Apple M2", "Metal"), 32),
        (("integrated", "AMD Radeon 780M", "Vulkan"), 12),
        (("integrated", "Intel(R) Iris(R) Plus Graphics", "Metal"), 12),
    ],
)
def test_cores_follow_from_the_class_of_a_device(device, cores):
    assert typical_cores(*device) == cores


def test_a_small_gpu_splits_less():
    def span(cores):
        target = Target(workgroup_bytes=48 << 10, cores=cores)
        return matmul.choose_tiling(target, numpy.dtype("f4"), 1, 512, 512, 4096, 1 << 30)[1]

    assert span(132) < span(12)


def test_bands_of_tiles_cover_the_result():
    a, b = sample((2, 330, 9), "int32"), sample((2, 9, 70), "int32", seed=1)
    check(lambda np, a, b: a @ b, a, b)


@pytest.fixture
def aligned(stream, monkeypatch):
    """Let products of any size have the kernels that move vectors."""
    monkeypatch.setattr(matmul, "MIN_ALIGNED_TERMS", 0)
    use_own_plans(stream, monkeypatch)


@pytest.mark.parametrize(
    "call",
    thorough_except(
        [
            both := lambda np, a, b: (a @ b, b.T @ a.T),
            lambda np, a, b: a[:32].T @ b[::-1],
            lambda np, a, b: a[1:] @ b[:, :-1],
        ],
        both,
    ),
)
def test_vectors(call, aligned):
    a, b = (sample(shape, "int8").astype("f4") for shape in ((36, 32), (32, 44)))
    check(call, a, b)


@pytest.mark.slow
def test_vectors_in_a_gradient(aligned):
    a, b = (abs(sample(shape, "int8").astype("f4")) + 1 for shape in ((32, 16), (16, 48)))
    a[3, 5] = b[6, 7] = numpy.inf
    by_a, by_b = wg.grad(lambda a, b: (a @ b)[1, 2], (0, 1))(wg.array(a), wg.array(b))
    assert_same(by_a, numpy.pad(b[None, :, 2], [(1, 30), (0, 0)]))
    assert_same(by_b, numpy.pad(a[1, :, None], [(0, 0), (2, 45)]))


@pytest.mark.parametrize("transposed", [False, True])
def test_two_vectors(transposed):
    a, b = sample((2, 40), "int32"), sample((40, 30), "int32", seed=1)
    check(lambda np, a, b: b.T @ a.T if transposed else a @ b, a, b)
