"""A float32 causal transformer block with rotary positions and tied output embeddings."""

import math

import numpy as np

SMALL = {"batch": 2, "length": 96, "width": 64, "heads": 4, "vocab": 500}
LARGE = {"batch": 8, "length": 1024, "width": 768, "heads": 12, "vocab": 8_000}
RTOL = 1e-4


def setup(batch, length, width, heads, vocab):
    rng = np.random.default_rng(23)
    shapes = [
        (vocab, width),
        (width, 3 * width),
        (width, width),
        (width, 4 * width),
        (4 * width, width),
    ]
    params = [rng.standard_normal(s, dtype=np.float32) / math.sqrt(width) for s in shapes]
    return rng.integers(vocab, size=(batch, length)), heads, *params


def norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def rotate(x):
    length, dim = x.shape[-2:]
    angle = np.outer(np.arange(length), 10000.0 ** (-np.arange(0, dim, 2) / dim))
    cos, sin = np.cos(angle).astype(x.dtype), np.sin(angle).astype(x.dtype)
    out = np.empty_like(x)
    out[..., 0::2] = x[..., 0::2] * cos - x[..., 1::2] * sin
    out[..., 1::2] = x[..., 0::2] * sin + x[..., 1::2] * cos
    return out


def run(tokens, heads, embedding, w_qkv, w_out, w_up, w_down):
    B, T = tokens.shape
    x = embedding[tokens]
    q, k, v = (
        part.reshape(B, T, heads, -1).transpose(0, 2, 1, 3)
        for part in np.split(norm(x) @ w_qkv, 3, axis=-1)
    )
    scores = rotate(q) @ rotate(k).swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    scores = np.where(np.tri(T, dtype=bool), scores, -np.inf)
    weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    weights /= np.sum(weights, axis=-1, keepdims=True)
    x = x + np.einsum("bhts,bhsd->bthd", weights, v, optimize=True).reshape(B, T, -1) @ w_out
    h = norm(x) @ w_up
    x += (h / (1 + np.exp(-h))) @ w_down
    logits = norm(x) @ embedding.T
    logits -= logits.max(-1, keepdims=True)
    logp = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    loss = -np.take_along_axis(logp[:, :-1], tokens[:, 1:, None], axis=-1).mean()
    return {"hidden": x, "last_attention": weights[:, :, -1], "loss": loss}
