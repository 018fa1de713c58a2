"""The passes through memory that the layers of a training step make, and their large forms."""

import numpy
import pytest
from support import assert_same, sample, use_own_plans

import wgarray as wg
from wgarray._codegen.target import Target
from wgarray._engine.plan import make_plan
from wgarray._engine.program import Options, Program
from wgarray._kernels import pooling
from wgarray.nn import functional as F

pytestmark = pytest.mark.native_only


@pytest.fixture
def kernels_of(stream):
    """Return a function that names the kernels of some work, none of which is run."""

    def plan(work, *arrays):
        arrays = list(map(wg.array, arrays))
        wg.synchronize()
        kept = work(*arrays)
        found = make_plan(Program(stream.nodes, ()), Target(max_bindings=16), Options())
        assert kept is not None
        return [dispatch.name for dispatch in found.dispatches]

    return plan


def batch_norm(x, weight, bias, mean, variance):
    return F.relu(F.batch_norm(x, mean, variance, weight, bias, training=True))


@pytest.mark.parametrize(("side", "each_way"), [(7, 1), (28, 3)])
def test_batch_norm_takes_few_kernels(side, each_way, kernels_of):
    x, each = sample((16, 32, side, side)), [sample(32, seed=n) for n in range(4)]
    assert len(kernels_of(batch_norm, x, *each)) == each_way

    def both_ways(x, g, *each):
        result, pull_back = wg.vjp(lambda *xs: batch_norm(*xs, *each[2:]), x, *each[:2])
        return result, pull_back(g)

    # The forward pass's last loop may join the first one of the backward pass, or come apart.
    assert len(kernels_of(both_ways, x, x + 1, *each)) <= 2 * each_way + 2


def test_layer_norm_stores_nothing_large_for_its_gradient(kernels_of):
    def work(a, b, c, g, weight):
        normalize = lambda x, weight: F.layer_norm(x, 256, weight)  # noqa: E731
        result, pull_back = wg.vjp(normalize, a * b + c, weight)
        return result, pull_back(g)

    arrays = [sample((1024, 256), seed=n) for n in range(4)]
    # There is one kernel along the rows each way, and three give the weight's gradient.
    assert len(kernels_of(work, *arrays, sample(256))) == 5


def test_layer_norm_with_a_bias_alone_has_a_gradient():
    x = sample((3, 4))
    found = wg.grad(lambda bias: (F.layer_norm(x, 4, None, bias) * x).sum())(wg.zeros(4, "f4"))
    assert_same(found, x.sum(0), scaled_atol=1e-6)


@pytest.mark.thorough
def test_batch_norm_by_planes_keeps_its_variance_beside_a_large_mean():
    x = sample((6, 2, 40, 40)) + sample((6, 2, 1, 1), seed=1) + numpy.float32(1e4)
    mean, variance = wg.zeros(2, "f4"), wg.zeros(2, "f4")
    F.batch_norm(x, mean, variance, training=True, momentum=1)
    for found, exact in (mean, numpy.mean), (variance, lambda *xs: numpy.var(*xs, ddof=1)):
        assert_same(found, exact(x.astype("f8"), (0, 2, 3)).astype("f4"), rtol=1e-6)


@pytest.mark.parametrize(
    ("parts", "is_filled"),
    [
        ([numpy.s_[:, 0], numpy.s_[:, 1], numpy.s_[:, 2]], False),
        ([numpy.s_[:, 0], numpy.s_[:, 1]], True),
        ([numpy.s_[:, 0], numpy.s_[:, 1], numpy.s_[:, 1]], True),
        ([numpy.s_[:, 0], numpy.s_[:, 1], numpy.s_[:, :, 2]], True),
    ],
)
def test_the_cotangents_of_parts_that_fill_a_value_need_no_zeros(parts, is_filled, kernels_of):
    x, want = sample((5, 3, 3)), numpy.zeros((5, 3, 3), "f4")
    gradient = wg.grad(lambda x: sum((x[part] ** 2).sum() for part in parts))
    for part in parts:
        want[part] += 2 * x[part]
    assert ("fill" in kernels_of(gradient, x)) == is_filled
    assert_same(gradient(x), want, scaled_atol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize("window", [(3, 2, 1), ((2, 1), (3, 1), 0), ((3, 2), (1, 2), 1)])
def test_pooling_with_constant_windows_changes_no_bit(window, monkeypatch, stream):
    x, found = sample((3, 2, 20, 23)).round(), []
    x[0, 0, 4, 5], x[1] = numpy.nan, -numpy.inf
    for count in (pooling.MIN_FIXED_COUNT, 1):
        monkeypatch.setattr(pooling, "MIN_FIXED_COUNT", count)
        use_own_plans(stream, monkeypatch)
        for pool in F.max_pool2d, F.avg_pool2d:
            result, pull_back = wg.vjp(lambda x, f=pool: f(x, *window, ceil_mode=True), x)
            found += map(numpy.asarray, (result, *pull_back(sample(result.shape))))
    assert [y.tobytes() for y in found[:4]] == [y.tobytes() for y in found[4:]]
