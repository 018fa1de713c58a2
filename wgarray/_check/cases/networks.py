"""The kernels of neural networks: convolution, pooling, int8 weights and attention."""

import math
from collections.abc import Iterator
from functools import partial

import numpy
from numpy.lib.stride_tricks import sliding_window_view

import wgarray
from wgarray import nn
from wgarray._check import samples
from wgarray._check.case import Case
from wgarray._check.comparison import Comparison
from wgarray._check.promises import (
    Results,
    doubled,
    epsilon,
    exactly,
    in_any_order,
    in_norm,
    on_device,
)
from wgarray._dtypes import FLOAT32, INT8
from wgarray._engine.apply import stream_for
from wgarray._kernels.pooling import MIN_FIXED_COUNT
from wgarray._kernels.products.attention_tiling import (
    LONG_PAIRS,
    LONG_SQUARES,
    LONG_TOKENS,
    MEDIUM_PAIRS,
    choose_tiling,
)
from wgarray._types import HostArray
from wgarray.nn import Quantized, functional


def _windows(x: HostArray, size: int, stride: int) -> HostArray:
    return sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]


def _convolution() -> Iterator[Comparison]:
    def reference(x: HostArray, w: HostArray) -> Results:
        padded = numpy.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
        return {"conv2d": numpy.einsum("bihwkl,oikl->bohw", _windows(padded, 3, 2), w)}

    x, w = samples.normal(FLOAT32, 3, 5, 17, 19), samples.normal(FLOAT32, 11, 5, 3, 3)
    return in_any_order(
        w[0].size,
        lambda x, w: {"conv2d": functional.conv2d(x, w, stride=2, padding=1)},
        x,
        w,
        reference=reference,
    )


def _pooling(planes: int) -> Iterator[Comparison]:
    def formula(x: wgarray.ndarray) -> Results:
        return {
            "max_pool2d": functional.max_pool2d(x, 2),
            "its gradient": wgarray.grad(lambda x: functional.max_pool2d(x, 2).sum())(x),
            "avg_pool2d": functional.avg_pool2d(x, 2),
        }

    def reference(x: HostArray) -> Results:
        greatest = _windows(x, 2, 2).max((4, 5))
        return {
            "max_pool2d": greatest,
            "its gradient": (x == greatest.repeat(2, 2).repeat(2, 3)).astype(x.dtype),
            "avg_pool2d": _windows(x, 2, 2).mean((4, 5)),
        }

    distinct = numpy.random.default_rng(0).permutation(2 * planes * 18 * 22).astype(FLOAT32)
    return exactly(formula, distinct.reshape(2, planes, 18, 22), reference=reference)


def _batch_norm(*shape: int) -> Iterator[Comparison]:
    """Normalise channels that fit in registers, or else their planes, and move running means."""
    x, axes = samples.normal(FLOAT32, *shape), (0, 2, 3)

    def formula(x: wgarray.ndarray) -> Results:
        mean = wgarray.zeros(shape[1], FLOAT32)
        found = functional.batch_norm(x + 1, mean, None, training=True, momentum=1.0, eps=0)
        return {"batch_norm": found, "its running mean": mean}

    exact = doubled(x + 1)
    mean = exact.mean(axes, keepdims=True)
    wanted = (exact - mean) / exact.std(axes, keepdims=True), mean.ravel()
    for (label, got), want in zip(on_device(formula, x).items(), wanted):
        yield in_norm(16, label, [x], got, want)


def _quantized(vectors: int) -> Iterator[Comparison]:
    rows, length, block = 37, 96, 32
    return in_any_order(
        length,
        lambda x, w, s: {"x @ w.T": functional.quantized_linear(x, Quantized(w, s, block))},
        samples.normal(FLOAT32, vectors, length),
        samples.whole(INT8, rows, length, low=-127, high=128),
        abs(samples.normal(FLOAT32, rows, length // block, seed=1)),
        reference=lambda x, w, s: {"x @ w.T": x @ (w * s.repeat(block, 1)).T},
    )


def _causal_attention(tokens: int, width: int, copies: int) -> Iterator[Comparison]:
    """Compare causal attention and its gradients, as sums whose weights have errors too.

    The device works on some `copies` of each matrix, of which the last is compared.
    """
    inputs = [samples.normal(FLOAT32, 2, tokens, width, seed=n) for n in range(4)]

    def formula(*arrays: wgarray.ndarray) -> Results:
        attend = partial(functional.scaled_dot_product_attention, is_causal=True)
        *operands, cotangent = (wgarray.broadcast_to(x, (copies, *x.shape)) for x in arrays)
        output, pull_back = wgarray.vjp(attend, *operands)
        found = [x[-1] for x in (output, *pull_back(cotangent))]
        return dict(zip(["output", "d query", "d key", "d value"], found))

    q, k, v, g = map(doubled, inputs)
    scale = 1 / math.sqrt(width)
    weights = numpy.exp(scale * q @ k.mT) * numpy.tri(tokens)
    weights /= weights.sum(-1, keepdims=True)

    def sums(q: HostArray, k: HostArray, v: HostArray, g: HostArray, sign: int) -> list[HostArray]:
        output = weights @ v
        slopes = scale * weights * (g @ v.mT + sign * (g * output).sum(-1, keepdims=True))
        return [output, slopes @ k, slopes.mT @ q, weights.mT @ g]

    wanted, sizes = sums(q, k, v, g, -1), sums(abs(q), abs(k), abs(v), abs(g), 1)
    for (label, got), want, size in zip(on_device(formula, *inputs).items(), wanted, sizes):
        yield Comparison(label, inputs, got, want, (tokens + width) * epsilon(FLOAT32) * size)


def _attention() -> Iterator[Comparison]:
    """Compare a short sequence, and a long one too if this device has other tiles for it."""
    yield from _causal_attention(75, 16, MEDIUM_PAIRS // (2 * 75**2) + 1)
    tokens, width, target = LONG_TOKENS + 75, 64, stream_for([wgarray.zeros(1)]).target
    copies = LONG_PAIRS // (2 * LONG_TOKENS**2)
    if choose_tiling(target, FLOAT32, 1, 2 * copies, tokens, tokens, width).square in LONG_SQUARES:
        yield from _causal_attention(tokens, width, copies)


def _attention_dropout() -> Iterator[Comparison]:
    """Attend equally to the rows of an identity matrix, so that the result is dropout's mask."""
    tokens, state = 64, nn.get_rng_state()
    inputs = numpy.zeros((2, tokens, 16), FLOAT32), numpy.eye(tokens, dtype=FLOAT32)[None]
    attend = partial(functional.scaled_dot_product_attention, dropout_p=0.5)
    nn.manual_seed(0)
    try:
        (got,) = on_device(lambda q, v: {"output": attend(q, q, v)}, *inputs).values()
    finally:
        nn.set_rng_state(state)
    kept, deviation = got != 0, 0.5 / math.sqrt(got.size)
    yield in_norm(tokens, "the weights that are kept", inputs, got, kept * (2 / tokens))
    share, half = numpy.asarray(kept.mean()), numpy.array(0.5)
    yield Comparison("the share that is kept", inputs, share, half, numpy.array(5 * deviation))


CASES = [
    Case("conv2d", _convolution),
    Case("pool2d", partial(_pooling, 3)),
    Case("pool2d-large", partial(_pooling, MIN_FIXED_COUNT // (2 * 9 * 11) + 1)),
    Case("batch_norm", partial(_batch_norm, 8, 4, 7, 7)),
    Case("batch_norm-planes", partial(_batch_norm, 40, 16, 16, 16)),
    Case("quantized-vectors", partial(_quantized, 2)),
    Case("quantized-matrix", partial(_quantized, 40)),
    Case("attention", _attention),
    Case("attention-dropout", _attention_dropout),
]
