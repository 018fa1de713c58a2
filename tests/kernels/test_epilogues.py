"""Elementwise work that runs in the kernel of the product before it."""

import numpy
import pytest
from support import assert_same, counted, sample, use_own_plans

import wgarray as wg
from wgarray._engine.program import Options
from wgarray._kernels.products import matmul, shares
from wgarray._kernels.products.tiles import Tile, TileSide

F = wg.nn.functional
M, K, N = 38, 9, 44


@pytest.fixture
def compare(stream, monkeypatch):
    """Return a function that checks the bits of fused work, and counts its dispatches."""
    monkeypatch.setattr(matmul, "MIN_FUSED_BYTES", 0)
    monkeypatch.setattr(shares, "MANY_ELEMENTS", 0)

    def run(work, *arrays):
        found = []
        for options in Options(fuse=False), Options():
            use_own_plans(stream, monkeypatch)
            stream.plans.configure(options)
            operands = [wg.array(x) for x in arrays]
            with counted() as counts:
                results = work(*operands)
            found.append([numpy.array(x).tobytes() for x in (*results, *operands)])
        assert found[0] == found[1]
        return counts["dispatches"]

    return run


def operands(dtype="float32", k=K):
    return [sample(shape, dtype, seed) for seed, shape in enumerate([(M, k), (k, N), (M, N)])]


def pre_activation(a, b, c):
    z = a @ b + c[0]
    return z, wg.maximum(z, 0)


def kept_product(a, b, c):
    z = a @ b
    return z, z * c


def into_a_view(a, b, c):
    c[::-1] -= a @ b
    return ()


def past_another_product(a, b, c):
    z, other = a @ b, a @ b[:, ::-1]
    return z * c, other


def after_a_write(a, b, c):
    z = a @ b
    c[1:] = c[:-1]
    return (z * c,)


def before_a_read(a, b, c):
    z, total = a @ b, c.sum()
    c[::-1] -= z
    return (total,)


def over_a_factor(a, b, c):
    c[::-1] += c[:, :K] @ b
    return ()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("work", "dispatches"),
    [
        (pre_activation, 1),
        (into_a_view, 1),
        (lambda a, b, c: [(a @ b).astype("f2")], 1),
        (before_a_read, 3),
        (over_a_factor, 2),
        (lambda a, b, c: [(a @ b)[1:] + 1], 2),
        slow(kept_product, 1),
        slow(past_another_product, 2),
        slow(after_a_write, 4),
        slow(lambda a, b, c: [c.__iadd__(a @ b)], 1),
        slow(lambda a, b, c: [c.__iadd__(c[:, :K] @ b)], 1),
        slow(lambda a, b, c: [(a @ b).reshape(2, 19, 4, 11) + c[:19, None, :11]], 1),
        slow(lambda a, b, c: [(a @ b).reshape(N, M) + c[:, 0]], 2),
        slow(lambda a, b, c: [(a @ b[:, 1:]).astype("f2")], 2),
        slow(lambda a, b, c: [(a @ b[:, :2]) * c[:, :2]], 1),
        slow(lambda a, b, c: [(lambda z: z - z[::-1])(a @ b)], 2),
    ],
)
def test_fusing_keeps_every_bit(work, dispatches, compare):
    assert compare(work, *operands()) == dispatches


@pytest.mark.parametrize("dtype", ["float32", slow("float16")])
def test_the_sum_of_shares_runs_the_epilogue(dtype, compare, monkeypatch):
    monkeypatch.setattr(matmul, "MAX_DEPTH", 16)
    a, b, c = (x % 8 // 1 for x in operands(dtype, 40))
    assert compare(lambda a, b, c: [a @ b + c], a, b, c) == 2
    assert_same(wg.array(a) @ wg.array(b) + wg.array(c), a @ b + c)


@pytest.mark.slow
@pytest.mark.parametrize("work", [wg.tanh, lambda z: z > 0])
def test_a_tile_with_two_quads_each_way(work, compare, monkeypatch):
    monkeypatch.setattr(matmul, "TILES", {Tile(TileSide(8, 2), TileSide(16, 2), 4): (1e9, 0)})
    a, b = sample((2, 131, 5)), sample((2, 5, 140), seed=1)
    assert compare(lambda a, b: [work(a @ b)], a, b) == 1


@pytest.mark.slow
def test_a_convolution_adds_its_bias_and_a_residual(compare):
    x, w, bias = sample((3, 4, 7, 5)), sample((4, 4, 3, 3)), sample(4)

    def work(x, w, bias):
        return [F.relu(F.conv2d(x, w, bias, padding=1) + x)]

    assert compare(work, x, w, bias) == 1


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "int8"])
def test_other_dtypes(dtype, compare):
    compare(lambda a, b, c: [a @ b * c], *operands(dtype))


@pytest.mark.slow
def test_a_gradient_keeps_its_bits(compare):
    def work(a, b, c):
        return wg.vjp(lambda a: F.relu(a) @ b, a)[1](c)

    compare(work, *operands())


@pytest.mark.slow
def test_changing_sizes_are_planned_by_formulas(compare, stream):
    def work(a, b, c):
        for n in range(5, N):
            c[: n - 2, :n] += a[: n - 2] @ b[:, :n]
        return ()

    assert compare(work, *[x[:, :N] for x in (sample((N, K)), sample((K, N)), sample((N, N)))]) < 45
    assert stream.plans.formulas.made and not stream.plans.formulas.refused


def test_a_small_product_keeps_its_one_shader():
    a, b, c = map(wg.array, operands())
    with counted() as counts:
        found = a @ b + c
    assert counts["dispatches"] == 2 and found.shape == (M, N)
