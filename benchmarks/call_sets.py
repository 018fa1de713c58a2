"""The two sets of sixty calls that calls.py times, and their inputs.

A call is an expression in `np` and the names of `inputs`. The first set is mostly float64. The
second has other shapes, dtypes and axes, and shows whether a gain on the first is general.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy

FIRST = """
np.median(v)
np.percentile(t, [5, 95], axis=0)
np.partition(v, 100)
np.argpartition(m, 10, axis=1)
np.argsort(v)
np.sort(m, axis=0)
np.unique(k, return_counts=True)
np.bincount(k, v)
np.histogram(v, 256)
np.histogram2d(v, v[::-1], 128)
np.searchsorted(g, v)
np.isin(k, k[:1000])
np.interp(v, g, g)
np.convolve(v, w)
np.nonzero(v > .5)
v[v > .5]
v[p]
np.add.at(y := np.zeros(len(g)), k, v) or y
np.cumsum(m, axis=0)
np.cumprod(t, axis=1)
np.gradient(c)
np.roll(c, 1, 2) + np.roll(c, 1, 0)
np.pad(c, 2, "reflect")
np.repeat(v, 3)
np.cross(xyz, xyz[::-1])
np.linalg.norm(xyz, axis=1)
np.nanmean(t, axis=0)
t.std(axis=0)
np.cov(t.T)
t.T @ t
z @ z
i @ i
s @ s
b @ b
np.einsum("nij,nj->ni", s, s[:, 0])
np.kron(q[:tenth, :tenth], q[:tenth, :tenth])
np.linalg.inv(m)
np.linalg.inv(s)
np.linalg.inv(b)
np.linalg.slogdet(m)
np.linalg.solve(m, m[0])
np.linalg.cholesky(spd)
np.linalg.qr(m)
np.linalg.lstsq(t, v[:len(t)], rcond=None)
np.linalg.eigh(spd)
np.linalg.eigh(s + s.transpose(0, 2, 1))
np.linalg.svd(m)
np.linalg.svd(s)
np.linalg.eigvals(q)
np.linalg.pinv(q)
np.fft.fft2(z)
np.fft.rfftn(c)
np.fft.fft(v[:prime])
np.fft.rfft(t, axis=1)
np.fft.irfft2(z[:, :len(z) // 2 + 1])
np.random.default_rng(1).normal(size=n)
np.random.default_rng(1).random(n)
np.random.default_rng().normal(size=n)
np.random.seed(0) or np.random.randn(n)
np.random.permutation(n)
"""

SECOND = """
np.sort(f)
np.argsort(labels, kind="stable")
np.median(wide, axis=1)
np.quantile(f, .99)
np.unique(ids, return_inverse=True)
np.digitize(f, edges)
np.bincount(labels)
np.bincount(labels, f)
np.histogram(f, edges)
np.histogram(f, 50, (-3, 3), weights=f * f)
np.add.at(y := np.zeros_like(table), tokens, rows) or y
table[tokens]
np.take(a, columns, axis=1)
np.take_along_axis(a, order, 1)
a[columns[:, None], columns]
np.argwhere(image > 250)
points[points[:, 0] > 0]
np.where(a > 0, a, .1 * a)
np.clip(image * 1.2, 0, 255).astype("u1")
image.mean(axis=2)
image.transpose(2, 0, 1).astype("f4")
np.pad(image, ((8, 8), (8, 8), (0, 0)), "edge")
np.pad(a, 3)
np.tile(wide[:, :1000], (4, 25))
np.repeat(table, 4, axis=0)
np.repeat(f[:len(counts)], counts)
np.concatenate([a, a[::-1]], axis=1)
np.stack([f, f * 2, f * 3], axis=-1)
np.roll(a, (5, -7), (0, 1))
np.triu(a, 1)
np.diff(wide, 2, axis=1)
np.gradient(field, .1, axis=1)
np.trapezoid(wide, axis=1)
np.cumsum(ids)
np.argmax(rows, axis=1)
batch.var(axis=(0, 2, 3))
batch.max(axis=1)
np.count_nonzero(a > 1, axis=0)
np.allclose(a, a.T)
np.linalg.norm(points[:, None] - points[:16], axis=2).argmin(axis=1)
np.corrcoef(wide)
np.polyval(edges[:8], f)
np.correlate(f, edges[:31], "same")
np.outer(a[0], a[1])
a @ a[0]
rows @ table[:1000].T
np.einsum("bhqd,bhkd->bhqk", batch, batch)
np.moveaxis(np.tensordot(gate, state, (1, 7)), 0, 7)
points @ points[:3]
np.linalg.solve(systems, systems[:, :, :1])
np.linalg.det(frames)
np.linalg.cholesky(gram)
np.linalg.eigvalsh(gram)
np.linalg.qr(rows[:, :64])
np.linalg.svd(table, full_matrices=False)
np.fft.fft(signal)
np.fft.rfft(wide, axis=1)
np.fft.ifft(field, axis=0)
np.fft.irfft2(np.fft.rfft2(batch) ** 2)
np.random.default_rng(2).integers(0, 1000, n)
"""

SETS = {"first": FIRST.strip().splitlines(), "second": SECOND.strip().splitlines()}

# Where a call has several right answers, these give what the answers share. The key is a part of
# the call's text, and the function takes the list of its results.
INVARIANTS: dict[str, Callable[[list[Any]], list[Any]]] = {
    "np.partition": lambda x: [numpy.sort(x[0][:100]), x[0][100]],
    "np.argpartition": lambda x: [numpy.sort(x[0][:, :10]), x[0][:, 10]],
    "linalg.qr": lambda x: [abs(part) for part in x],
    "linalg.eigh": lambda x: x[:1],
    "linalg.eigvals(": lambda x: [numpy.sort(abs(x[0]))],
    "linalg.svd": lambda x: x[1:2],
    "default_rng()": lambda x: [abs(x[0].mean()) < 0.1, abs(x[0].std() - 1) < 0.1],
    "permutation": lambda x: [numpy.sort(x[0])],
}


def inputs(shrink: int, r: numpy.random.Generator) -> dict[str, Callable[[], Any]]:
    """Return what makes each input from `r`, with about `shrink` times fewer elements."""

    def cut(length: int, axes: int = 1) -> int:
        return max(12, round(length / shrink ** (1 / axes)))

    def normal(*shape: int) -> Any:
        return r.standard_normal(shape, "f4")

    def gram(x: Any, ridge: int) -> Any:
        return x @ x.T + ridge * numpy.eye(len(x), dtype=x.dtype)

    def prime_below(limit: int) -> int:
        candidates = range(limit, 1, -1)
        return next(x for x in candidates if all(x % y for y in range(2, math.isqrt(x) + 1)))

    n, side, bins = cut(10**7), cut(2000, 2), cut(10**5)
    long, width, words, tokens = cut(2**24), cut(4096, 2), cut(50_000), cut(65_536)
    return {
        "n": lambda: n,
        "prime": lambda: prime_below(cut(10**6)),
        "tenth": lambda: cut(60, 4),
        "v": lambda: r.random(n),
        "k": lambda: r.integers(0, bins, n),
        "p": lambda: r.permutation(n),
        "m": lambda: r.random((side, side)),
        "s": lambda: r.random((bins, 4, 4)) + numpy.eye(4),
        "b": lambda: r.random((cut(512), 64, 64)) + 8 * numpy.eye(64),
        "t": lambda: r.random((cut(10**6), 32)),
        "c": lambda: r.random((cut(256, 3),) * 3, "f4"),
        "w": lambda: r.random(1001),
        "g": lambda: numpy.sort(r.random(bins)),
        "xyz": lambda: r.random((cut(4 * 10**6), 3)),
        "z": lambda: r.random((side, side)) + 1j * r.random((side, side)),
        "q": lambda: r.random((cut(600, 2),) * 2),
        "i": lambda: r.integers(0, 9, (cut(1500, 2),) * 2),
        "spd": lambda: gram(r.random((side, side)), 1),
        "f": lambda: normal(long),
        "labels": lambda: r.integers(0, 100, long, "i4"),
        "ids": lambda: r.integers(0, 10**6, cut(5 * 10**6), "i4"),
        "counts": lambda: r.integers(0, 6, cut(2 * 10**6)),
        "edges": lambda: numpy.sort(normal(65)),
        "wide": lambda: normal(cut(200, 2), cut(48_000, 2)),
        "a": lambda: normal(width, width),
        "columns": lambda: r.integers(0, width, cut(3000, 2)),
        "order": lambda: r.integers(0, width, (width, cut(512, 2))),
        "table": lambda: normal(words, 128),
        "tokens": lambda: r.integers(0, words, tokens),
        "rows": lambda: normal(tokens, 128),
        "image": lambda: r.integers(0, 256, (cut(2160, 2), cut(3840, 2), 3), "u1"),
        "points": lambda: normal(cut(2 * 10**6), 3),
        "field": lambda: r.random((cut(1080, 2), cut(1920, 2))),
        "batch": lambda: normal(cut(64, 2), cut(48, 2), 64, 64),
        "gate": lambda: r.random((2, 2)) + 1j * r.random((2, 2)),
        "state": lambda: r.random((2,) * (cut(2**22).bit_length() - 1)) * (1 + 1j),
        "systems": lambda: normal(cut(20_000), 12, 12) + 12 * numpy.eye(12, dtype="f4"),
        "frames": lambda: r.random((cut(10**6), 3, 3)),
        "gram": lambda: gram(normal(cut(1024, 2), 1024), 1024),
        "signal": lambda: normal(2 * long).view("c8"),
    }
