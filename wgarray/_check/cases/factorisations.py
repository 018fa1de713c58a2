"""Factorisations of well-conditioned matrices.

Their errors may be `n * eps` times the largest element, where `n` is the longest side. In QR, whose
errors grow with the norm of a column, `n` is the width plus the square root of the height.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy

from wgarray._check import samples
from wgarray._check.case import for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import doubled, in_norm, on_device
from wgarray._dtypes import DType
from wgarray._types import HostArray


def _hermitian(dtype: DType, n: int) -> HostArray:
    a = samples.normal(dtype, n, n)
    return a + a.conj().T


def _positive(dtype: DType, n: int) -> HostArray:
    """Return a positive definite matrix whose condition number is about 3."""
    return _hermitian(dtype, n) + 8 * math.sqrt(n) * numpy.eye(n, dtype=dtype)


def _orthonormal(units: float, name: str, a: HostArray, columns: HostArray) -> Comparison:
    gram = doubled(columns).conj().T @ columns
    return in_norm(units, f"{name}.T @ {name}", [a], gram, numpy.eye(len(gram)))


def _solve(n: int, dtype: DType) -> Iterator[Comparison]:
    a = numpy.random.default_rng(0).permutation(_positive(dtype, n))  # so that rows must be swapped
    b = samples.normal(dtype, n, 5)
    for label, x in on_device(lambda a, b: {"solve": numpy.linalg.solve(a, b)}, a, b).items():
        yield in_norm(n, label, [a, b], x, numpy.linalg.solve(doubled(a), b))


def _cholesky(n: int, dtype: DType) -> Iterator[Comparison]:
    a = _positive(dtype, n)
    for label, factor in on_device(lambda a: {"cholesky": numpy.linalg.cholesky(a)}, a).items():
        yield in_norm(n, label, [a], factor, numpy.linalg.cholesky(doubled(a)))


def _qr(m: int, n: int, dtype: DType) -> Iterator[Comparison]:
    a, units = samples.normal(dtype, m, n), n + math.sqrt(m)
    q, r = on_device(lambda a: dict(zip("qr", numpy.linalg.qr(a))), a).values()
    yield in_norm(units, "q @ triu(r)", [a], doubled(q) @ numpy.triu(r), a)
    yield _orthonormal(units, "q", a, q)


def _eigh(n: int, dtype: DType) -> Iterator[Comparison]:
    a = _hermitian(dtype, n)
    w, v = on_device(lambda a: dict(zip("wv", numpy.linalg.eigh(a))), a).values()
    yield in_norm(n, "eigenvalues", [a], w, numpy.linalg.eigvalsh(doubled(a)))
    yield in_norm(n, "v * w @ v.T", [a], doubled(v) * w @ v.conj().T, a)
    yield _orthonormal(n, "v", a, v)


def _svd(m: int, n: int, dtype: DType) -> Iterator[Comparison]:
    a = samples.normal(dtype, m, n)
    u, s, vh = on_device(lambda a: dict(zip("usv", numpy.linalg.svd(a, False))), a).values()
    yield in_norm(m, "singular values", [a], s, numpy.linalg.svdvals(doubled(a)))
    yield in_norm(m, "u * s @ vh", [a], doubled(u) * s @ vh, a)
    yield _orthonormal(m, "u", a, u)


CASES = [
    *for_dtypes("solve", partial(_solve, 70), "float32 float64 complex64"),
    *for_dtypes("cholesky", partial(_cholesky, 70), "float32 float64"),
    *for_dtypes("qr-small", partial(_qr, 14, 12), "float32 float64"),
    *for_dtypes("qr-tall", partial(_qr, 4200, 12), "float32"),
    *for_dtypes("qr-blocked", partial(_qr, 140, 132), "float32"),
    # Where float64 is emulated, these are large enough for their products to be sliced.
    *for_dtypes("solve-sliced", partial(_solve, 530), "float64"),
    *for_dtypes("cholesky-sliced", partial(_cholesky, 530), "float64"),
    *for_dtypes("qr-sliced", partial(_qr, 630, 190), "float64"),
    *for_dtypes("eigh-small", partial(_eigh, 14), "float64"),
    *for_dtypes("eigh-large", partial(_eigh, 40), "float32"),
    *for_dtypes("svd", partial(_svd, 20, 14), "float32"),
]
