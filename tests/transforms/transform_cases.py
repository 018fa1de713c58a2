"""Functions of a (3, 4) array that between them use every rule of every primitive."""

import numpy
from support import sample

import wgarray as wg
from wgarray import nn
from wgarray._array.core import wrap
from wgarray._primitives.select import ranked_positions
from wgarray._primitives.sort import reordered
from wgarray.nn import functional as F


def overwrite(np, x):
    y = x * x
    y[1:, ::2] = x[:-1, :2] * y[0, 0]
    return y * x


def gate(np, x):
    state = x[:2, None, :2] * np.linspace(1, 2, 1024)[:, None] + x[2, 0]
    return np.tensordot(x.reshape(3, 2, 2), state, ([1, 2], [2, 0]))[:, ::300]


def overlapping_update(np, x):
    x[1:] *= x[:-1]
    x.T[0] += x[0, :3]
    x *= x
    return x


def recurrence(np, x):
    a = np.zeros((4, 4))
    for i in range(1, 4):
        a[i] = a[i - 1] * a[i - 1] + x[i - 1]
    return a


def scatter(np, x):
    y = x * 2
    y[[0, 2, 0], [1, 1, 1]] = x[0, :3] * x[1, :3]
    y[:, [3, 3]] = x[2, 2]
    y[x > 0.5] = x[0, 0]
    return y


def parts(np, x):
    z = np.zeros(4, complex)
    z.real, z.imag = x[0], x[1]
    return (z * z + x[2]).imag


def colliding(np, x):
    totals = np.ones(3) * x[0, 0]
    np.add.at(totals, [2, 0, 2, 2], x[1])
    np.multiply.at(totals, [1, 1, 0, 1], x[2])
    return np.concatenate([totals, np.maximum.reduceat(x[0], [0, 3])])


def tallied(np, x):
    totals = x[0] * 1
    np.add.at(totals, numpy.arange(4096) % 3, np.tile(x[1] * x[2], 1024) / 1024)
    return totals


def indexed_by_values(np, x):
    y = x * x
    y[x[:, 0].argmax(), x[0].argmin()] = x[1, 1]
    y[x[:, 1].argmin()] += x[2]
    return y * x[np.arange(3), x.argmax(1)][:, None]


def square(np, x):
    return x[:, :3] + x[:, 3:] + 4 * np.eye(3)


def wide(np, x):
    """Return an operand that is large enough for the tiled product."""
    return np.concatenate([x, x * x])


def qr(np, x):
    return np.concatenate([y.ravel() for a in (x, x.T) for y in np.linalg.qr(a)])


def eigh(np, x):
    values, vectors = np.linalg.eigh(x[:, :3])
    return (vectors * np.exp(values.real)) @ vectors.conj().T


def svd(np, x):
    u, values, vh = np.linalg.svd(x)
    tall = np.linalg.svd(x.T, full_matrices=False)
    return (u * values**2) @ vh[:3] + x @ vh[3:].conj().T @ vh[3:] + (tall.U @ tall.Vh).T


def convolutions(x):
    images = x.reshape(2, 2, 3)
    features = F.conv1d(images, sample((4, 1, 2), "f8"), padding=1, groups=2)
    return F.conv_transpose1d(features, x.T[:, None], stride=2, groups=2)


def pools(x):
    return F.max_pool2d(x[None], 2, 1) * F.adaptive_avg_pool2d(x[None] * x, (2, 3))


def attention(x):
    tokens = wide(wg, x)
    return F.scaled_dot_product_attention(tokens, tokens[::-1], tokens * x[0], is_causal=True)


def norms(x):
    y = F.layer_norm(x, 4, x[0], x[1]) + F.batch_norm(x, None, None, x[1], x[2], training=True)
    return F.softmax(F.gelu(y)) * F.log_softmax(F.silu(x), 0) + F.gelu(F.rms_norm(x, 4), "tanh")


def on_device(function):
    """Wrap a function that NumPy lacks. Its values are checked against PyTorch's elsewhere."""
    return lambda np, x: np.asarray(function(wg.asarray(x)))


def quantized(np, x):
    return F.quantized_linear(x.astype("f4"), nn.quantize(sample((2, 4))))


def selected(np, x):
    """Pick ranks from each row by the kernels that only long rows would get."""
    if np is numpy:
        return numpy.sort(x)[:, [2, 0]]
    return wrap(reordered(x, ranked_positions(x, wg.array([2, 0], "uint32")), 1))


def attention_in_a_loop(np, x):
    """Run attention in a loop, whose graph holds the kernels unless a derivative is under way."""
    return wg.fori_loop(0, 1, lambda _, y: attention(y)[:3], x)


REAL = {
    "arithmetic": lambda np, x: x * x[0] - x / (x[:, :1] + 5) + 1 / (x + 5),
    "functions": lambda np, x: np.exp(x) * np.tanh(x) + np.log(x * x) + np.sqrt(abs(x)),
    "powers": lambda np, x: abs(x) ** x + 2**x + x**3 + abs(x) ** 1.7,
    "half powers": lambda np, x: sum((x * x + 1) ** n for n in (1.5, -0.5, -1.5)),
    "branch cut": lambda np, x: np.arcsin((x * x + 2).astype(complex)),
    "stencil": lambda np, x: x[1:, 1:] * x[:-1, 1:] + x[1:, :-1] * x[1:, 1:] + x[:, :3].sum(0),
    "choices": lambda np, x: np.where(x > 0, x * x, -x) + np.maximum(x, x[::-1] + 0.1).clip(0, 1),
    "views": lambda np, x: x.T[::-1] * x.reshape(4, 3) + x.T.reshape(-1)[:3] + x[1, 2],
    "broadcast": lambda np, x: np.broadcast_to(x[:, None], (3, 2, 4)) * x.diagonal()[:2, None],
    "windows": lambda np, x: numpy.lib.stride_tricks.sliding_window_view(x, 2, 1),
    "moments": lambda np, x: x.sum(0) * x.mean() + x.var(0) + x.std(1)[0],
    "extremes": lambda np, x: x.max(1) * x.min() + x.prod(1) + (x * [0, 1, 1, 1]).prod(),
    "folds": lambda np, x: np.logaddexp.reduce(x) + np.hypot.reduce(x),
    "thin products": lambda np, x: (x @ x.T) @ x[:, 0] + x[0] @ x[1],
    "products": lambda np, x: wide(np, x) @ np.stack([wide(np, x), sample((6, 4))]).mT,
    "weights": lambda np, x: wide(np, x) @ sample((4, 5)),
    "small matrix": gate,
    "einsum": lambda np, x: np.einsum("ij,kj,ii->k", x, x, x[:, :3]),
    "gathers": lambda np, x: x[[0, 2, 0, 0]] * x[np.array([[1], [1]]) * 1, [3, 0, 3, 3]].sum(0),
    "dispatch": lambda np, x: numpy.linalg.norm(numpy.vstack([x, numpy.exp(x)]), axis=0),
    "rolls": lambda np, x: np.roll(x.T, (1, -1), (0, 1)) * np.roll(x, 5).T,
    "sums": lambda np, x: x.cumsum(1) * x.cumsum(0),
    "scans": lambda np, x: (x * [1, 0, 1, 1]).cumprod() + np.maximum.accumulate(x.ravel()),
    "sort": lambda np, x: np.sort(x) * np.median(x, 0),
    "select": selected,
    "search": lambda np, x: np.interp(x[0], np.sort(x[1]), x[2]) * np.searchsorted([0, 1], x[0]),
    "convolve": lambda np, x: np.convolve(x.ravel(), x[0, :3], "same"),
    "real fft": lambda np, x: np.fft.irfft(np.fft.rfft(x) ** 2, 5),
    "cholesky": lambda np, x: np.linalg.cholesky(square(np, x)),
    "solve": lambda np, x: np.linalg.solve(square(np, x), x) * np.linalg.det(x[:, 1:]),
    "singular values": lambda np, x: np.linalg.svdvals(x),
    "least squares": lambda np, x: np.linalg.lstsq(x.T, x[0] ** 2)[0] * np.linalg.pinv(x),
    "in place": overwrite,
    "overlapping update": overlapping_update,
    "recurrence": recurrence,
    "scatter": scatter,
    "colliding": colliding,
    "tallied": tallied,
    "indexed by values": indexed_by_values,
    "parts": parts,
    "qr": qr,
    "eigh": eigh,
    "svd": svd,
    **{f.__name__: on_device(f) for f in (convolutions, pools, attention, norms)},
}

COMPLEX = {
    "arithmetic": lambda np, z: z * z.conj() / (z + 3) + z.real * z[::-1] + abs(z) * np.sign(z),
    "products": lambda np, z: (wide(np, z) @ wide(np, z).T) * z.prod(),
    "fft": lambda np, z: np.fft.ifft(np.fft.fft(z) * z, 7) + np.correlate(z[0], z[1], "full"),
    "small matrix": gate,
    "cholesky": REAL["cholesky"],
    "solve": REAL["solve"],
    "least squares": REAL["least squares"],
    "qr": qr,
    "eigh": eigh,
    "svd": svd,
}
