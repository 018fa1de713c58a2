"""What comparing with PyTorch does not show of attention, convolution and pooling."""

import numpy
import pytest
from support import assert_same, counted, sample, use_own_plans

import wgarray as wg
from wgarray import nn
from wgarray._codegen.target import Target
from wgarray._kernels.products import attention as kernels
from wgarray._kernels.products import attention_tiling as tiling
from wgarray.nn import functional as F
from wgarray.nn._functions import attention as rules

attention = F.scaled_dot_product_attention


def value_and_gradients(*arrays, **options):
    nn.manual_seed(0)
    result, pullback = wg.vjp(lambda *xs: attention(*xs, **options), *arrays)
    return [result, *pullback(sample(result.shape, seed=9))]


def plainly(monkeypatch, *arrays, **options):
    with monkeypatch.context() as patch:
        patch.setattr(rules, "MAX_WIDTH", 0)
        return list(map(numpy.asarray, value_and_gradients(*arrays, **options)))


@pytest.mark.thorough
def test_row_that_sees_nothing_gives_zeros():
    for tokens in (2, 9):
        x, seen = wg.ones((1, tokens, 4), "f4"), numpy.zeros((tokens, tokens), bool)
        seen[0, 0] = True
        result, *gradients = value_and_gradients(x, x, x, attn_mask=seen)
        assert result[0, 0].tolist() == [1] * 4 and not result[0, 1:].any()
        assert all(wg.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.thorough
def test_dropout_and_shares_of_keys_agree_with_the_plain_formula(monkeypatch, stream):
    arrays = [sample((2, n, 8), seed=seed) for seed, n in enumerate((70, 150, 150))]
    options = {"dropout_p": 0.3, "is_causal": True, "attn_mask": sample((70, 150), bool)}
    want = plainly(monkeypatch, *arrays, **options)
    assert_same(value_and_gradients(*arrays, **options), want, scaled_atol=1e-5)
    monkeypatch.setattr(kernels, "MAX_PASSES", 1)
    assert_same(value_and_gradients(*arrays, **options), want, scaled_atol=1e-5)


@pytest.mark.slow
def test_long_tiles_agree_with_the_plain_formula(monkeypatch, stream):
    if stream.target.workgroup_bytes < 48 << 10:
        pytest.skip("this device has too little workgroup memory for them")
    for name in "LONG_TOKENS", "LONG_PAIRS", "MEDIUM_PAIRS":
        monkeypatch.setattr(tiling, name, 1)
    use_own_plans(stream, monkeypatch)
    arrays = [sample(shape, seed=n) for n, shape in enumerate([(300, 40), (270, 40), (270, 50)])]
    want = plainly(monkeypatch, *arrays, is_causal=True)
    assert_same(value_and_gradients(*arrays, is_causal=True), want, scaled_atol=1e-5)


@pytest.mark.parametrize("kib", [16, 32, 48, 64])
def test_the_tiles_grow_with_the_device_and_the_work(kib):
    def choose(results, tokens, features):
        target, dtype = Target(workgroup_bytes=kib << 10), numpy.dtype("f4")
        found = tiling.choose_tiling(target, dtype, results, 32, tokens, tokens, features)
        assert found.shared_bytes(dtype) <= kib << 10
        return found

    for results in (1, 2):
        assert (choose(results, 16384, 64).square in tiling.LONG_SQUARES) == (kib >= 48)
        assert (choose(results, 256, 64).square == tiling.MEDIUM_SQUARE) == (kib >= 32)
    for tokens in (256, 16384) if kib >= 32 else ():  # a wide head's weights are formed once
        assert choose(1, tokens, 128).strip.columns.length == 128


@pytest.mark.parametrize(
    ("wanted", "expected"), [((0, 1, 2), ["query", "key+value"]), ((0, 2), ["query", "value"])]
)
def test_keys_and_values_share_a_kernel_for_their_gradients(wanted, expected, stream):
    x = wg.array(sample((9, 8)))
    found = wg.grad(lambda *xs: attention(*xs).sum(), wanted)(x, x, x)
    names = [node.op.primitive.describe(node.op) for node in stream.nodes]
    assert [x[10:] for x in names if x.startswith("attention.")] == ["output", *expected], found


@pytest.mark.slow
@pytest.mark.parametrize("wanted", [1, 2])
def test_a_gradient_is_the_same_alone(wanted):
    arrays, options = [sample((70, 8), seed=seed) for seed in range(3)], {"is_causal": True}
    both = wg.grad(lambda *xs: (attention(*xs, **options) ** 2).sum(), (1, 2))(*arrays)
    alone = wg.grad(lambda *xs: (attention(*xs, **options) ** 2).sum(), wanted)(*arrays)
    assert_same(alone, numpy.asarray(both[wanted - 1]), scaled_atol=1e-6)


def test_dropout_drops_its_share_afresh_and_independently():
    blank, identity = wg.zeros((200, 4), "f4"), wg.eye(200, dtype="f4")
    nn.manual_seed(0)
    weights = wg.jit(lambda: attention(blank, blank, identity, dropout_p=0.25))
    first, second = (numpy.asarray(weights()) for _ in range(2))
    assert first.mean() * 200 == pytest.approx(1, abs=0.015)
    for other in (second, numpy.roll(first, 1, 0), numpy.roll(first, 1, 1), numpy.triu(first, 1).T):
        pairs = numpy.tril_indices(200, -1)
        assert ((first == 0) & (other == 0))[pairs].mean() == pytest.approx(1 / 16, abs=0.008)


@pytest.mark.thorough
def test_huge_scores_and_nan(monkeypatch):
    arrays, bias = [sample((9, 8), seed=seed) for seed in range(3)], numpy.zeros((9, 9), "f4")
    bias[1], bias[2, 3:], bias[3, 3] = -1e9, numpy.finfo("f4").min, 1e30
    assert_same(
        value_and_gradients(*arrays, attn_mask=bias),
        plainly(monkeypatch, *arrays, attn_mask=bias),
        scaled_atol=1e-5,
    )
    arrays[0][4, 0] = numpy.nan
    assert wg.isnan(attention(*arrays)).all(1).tolist() == [n == 4 for n in range(9)]


def test_traced_scale_is_applied_in_float32():
    x = sample((6, 4), "f2") * 100
    found = wg.jit(lambda scale: attention(x, x, x, scale=scale))(1000.0)
    assert_same(found, numpy.asarray(attention(x, x, x, scale=1000.0)))


@pytest.mark.thorough
def test_attention_trains_in_memory_linear_in_its_length():
    x = wg.array(sample((2048, 8)))
    with counted() as counts:
        gradient = wg.grad(lambda x: attention(x, x, x, is_causal=True).sum())(x)
    assert counts["extra_bytes"] < 20 * x.nbytes < 2048**2 and wg.isfinite(gradient).all()


@pytest.mark.thorough
def test_convolution_stores_no_patches():
    x, weight = wg.array(sample((2, 8, 40, 40))), wg.array(sample((8, 8, 5, 5)))
    with counted() as counts:
        gradients = wg.grad(lambda *xs: (F.conv2d(*xs, padding=2) ** 2).sum(), (0, 1))(x, weight)
    assert counts["extra_bytes"] < 4 * x.nbytes and all(g.any() for g in gradients)


def test_empty_batches():
    images, weight = wg.zeros((0, 2, 5, 5), "f4"), wg.ones((3, 2, 2, 2), "f4")
    assert F.max_pool2d(F.conv2d(images, weight), 2).shape == (0, 3, 2, 2)
    assert not wg.grad(lambda w: F.avg_pool2d(F.conv2d(images, w), 2).sum())(weight).any()
    assert attention(images, images, images).shape == images.shape
    keys = wg.zeros((0, 4), "f4")
    assert attention(wg.ones((2, 4), "f4"), keys, keys).tolist() == [[0] * 4] * 2


def test_batch_norm_under_vmap_averages_its_running_statistics():
    x, mean, variance = sample((4, 6, 3)), wg.zeros(3, "f4"), wg.zeros(3, "f4")
    found = wg.vmap(lambda x: F.batch_norm(x, mean, variance, training=True, momentum=1, eps=0))(x)
    assert_same(found, (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True), scaled_atol=1e-6)
    assert_same([mean, variance], [x.mean((0, 1)), x.var(1, ddof=1).mean(0)], scaled_atol=1e-6)


IMAGES, WEIGHT = numpy.ones((1, 4, 5, 5), "f4"), numpy.ones((6, 4, 3, 3), "f4")


@pytest.mark.parametrize(
    "call, kind, words",
    [
        (lambda: F.conv2d(IMAGES[:, :3], WEIGHT), ValueError, "takes 4 channels"),
        (lambda: F.conv2d(IMAGES, WEIGHT, groups=4), ValueError, "4 groups"),
        (lambda: F.conv2d(IMAGES, WEIGHT, dilation=3), ValueError, "too small"),
        (lambda: F.conv2d(IMAGES, WEIGHT, stride=0), ValueError, "at least 1"),
        (lambda: F.conv2d(IMAGES, WEIGHT, stride=2**40), ValueError, "too large"),
        (lambda: F.conv2d(IMAGES, WEIGHT, stride=2, padding="same"), ValueError, "stride of 1"),
        (lambda: F.conv2d(IMAGES, WEIGHT, WEIGHT[0, 0, 0]), ValueError, "bias"),
        (lambda: F.conv1d(IMAGES, WEIGHT), ValueError, "axes"),
        (lambda: F.conv2d(IMAGES + 0j, WEIGHT), TypeError, "floating-point"),
        (lambda: F.conv_transpose2d(IMAGES, WEIGHT[:4], output_padding=1), ValueError, "smaller"),
        (lambda: F.max_pool2d(IMAGES, 6), ValueError, "too small"),
        (lambda: F.max_pool2d(IMAGES[..., :1], 2, 1, 1, 2), ValueError, "too small"),
        (lambda: F.avg_pool2d(IMAGES, 2, padding=2), ValueError, "half"),
        (lambda: F.layer_norm(IMAGES, 4), ValueError, "normalized_shape"),
        (
            lambda: F.batch_norm(IMAGES[..., 0, 0], None, None, training=True),
            ValueError,
            "one value",
        ),
        (lambda: attention(IMAGES, WEIGHT, WEIGHT), ValueError, "attention needs"),
        (lambda: attention(*[IMAGES] * 3, WEIGHT), ValueError, "does not fit"),
        (lambda: attention(*[IMAGES] * 3, IMAGES.astype(int)), TypeError, "boolean"),
        (lambda: attention(IMAGES, *[IMAGES[:, :3]] * 2, enable_gqa=True), ValueError, "share"),
    ],
)
def test_errors(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_layer_norm_over_strided_rows_is_as_few_kernels_as_over_dense_ones():
    host = sample((2, 32, 8, 8))
    counts = []
    for x in wg.array(host).transpose(0, 2, 3, 1), wg.array(host.transpose(0, 2, 3, 1).copy()):
        with counted() as work:
            found = wg.nn.functional.layer_norm(x, 32)
        counts.append(work["dispatches"])
        assert found.flags.c_contiguous
    assert counts[0] == counts[1]
