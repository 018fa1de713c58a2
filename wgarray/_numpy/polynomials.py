"""Polynomials as vectors of coefficients, the highest power first."""

from __future__ import annotations

from typing import Any

import numpy

from wgarray._array.convert import HostOnly, all_to_device, stream_among, to_device
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._dtypes import FLOAT16, FLOAT64, is_complex, is_inexact
from wgarray._errors import warn
from wgarray._numpy import ufuncs
from wgarray._numpy.creation import from_shape, ranges
from wgarray._numpy.creation.matrices import vander
from wgarray._numpy.linalg import least_squares, solvers
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.maths.convolution import convolve
from wgarray._numpy.mirror import runs_on_host


def _coefficients(*given: Any) -> list[Any]:
    if any(isinstance(x, numpy.poly1d) for x in given):
        raise HostOnly  # the result is to be a poly1d too
    return all_to_device(given)


def _vectors(*given: Any) -> list[Any]:
    return [numpy.atleast_1d(x) for x in _coefficients(*given)]


def _without_leading(p: Any, negligible: Any) -> Any:
    """Drop negligible coefficients from the front, but keep the last."""
    if len(p) < 2:
        return p
    places = ranges.arange(len(p), device=p.device)
    return p[int(numpy.where(negligible, len(p) - 1, places).min()) :]


@implements(numpy.poly)
def poly(seq_of_zeros: Any) -> Any:
    """The polynomial with these roots. Of a matrix it needs `eigvals`, a host fallback."""
    zeros = shapes.atleast_1d(to_device(seq_of_zeros))
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] != 0:
        zeros = numpy.linalg.eigvals(zeros)
    if zeros.ndim != 1:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    if not zeros.size:
        return 1.0
    if not is_inexact(zeros.dtype) or zeros.dtype == FLOAT16:
        zeros = zeros.astype(FLOAT64)
    found = from_shape.zeros(len(zeros) + 1, zeros.dtype, device=zeros.device)
    found[0] = 1
    for count, zero in enumerate(zeros, 1):
        found[1 : count + 1] -= zero * found[:count]
    if is_complex(zeros.dtype) and (numpy.sort(zeros) == numpy.sort(zeros.conj())).all():
        return found.real.copy()
    return found


def _aligned(a1: Any, a2: Any) -> list[Any]:
    both = _vectors(a1, a2)
    length = max(map(len, both))

    def padded(p: Any) -> Any:
        return numpy.concatenate([from_shape.zeros(length - len(p), p.dtype, device=p.device), p])

    return [p if len(p) == length else padded(p) for p in both]


@implements(numpy.polyadd)
def polyadd(a1: Any, a2: Any) -> Any:
    """The sum of two polynomials. Coefficients start at the highest power."""
    return numpy.add(*_aligned(a1, a2))


@implements(numpy.polysub)
def polysub(a1: Any, a2: Any) -> Any:
    """The difference of two polynomials. Coefficients start at the highest power."""
    return numpy.subtract(*_aligned(a1, a2))


@implements(numpy.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    """The product of two polynomials. Coefficients start at the highest power."""
    both = _vectors(a1, a2)
    if any(p.ndim > 1 for p in both):
        raise ValueError("Polynomial must be 1d only.")
    return convolve(
        *(_without_leading(p, p == 0) if p.size else numpy.zeros_like(p, shape=1) for p in both)
    )


@implements(numpy.polydiv)
def polydiv(u: Any, v: Any) -> Any:
    """The quotient and remainder of two polynomials. Coefficients start at the highest power."""
    u, v = (p + 0.0 for p in _vectors(u, v))
    dtype, scale = (u[0] + v[0]).dtype, 1.0 / v[0]
    steps, rest = len(u) - len(v) + 1, u.astype(dtype)
    quotient = from_shape.zeros(max(steps, 1), dtype, device=u.device)
    for k in range(steps):
        quotient[k] = scale * rest[k]
        rest[k : k + len(v)] -= quotient[k] * v
    return quotient, _without_leading(rest, abs(rest) <= 1e-8)


def _order(m: Any, what: str) -> int:
    if int(m) < 0:
        raise ValueError(f"Order of {what} must be positive")
    return int(m)


@implements(numpy.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    """A polynomial's derivative of order `m`. Coefficients start at the highest power."""
    m, (p,) = _order(m, "derivative"), _coefficients(p)
    for _ in range(min(m, len(p) + 1)):
        p = ranges.arange(len(p) - 1, 0, -1, device=p.device) * p[:-1]
    return p


@implements(numpy.polyint)
def polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    """A polynomial integrated `m` times. Coefficients start at the highest power."""
    m = _order(m, "integral")
    p, k = _coefficients(p, 0.0 if k is None else k)
    k = numpy.atleast_1d(k)
    if len(k) == 1 and m > 1:
        k = k * from_shape.ones(m, device=k.device)
    if len(k) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for step in range(m):
        powers = ranges.arange(len(p), 0, -1, device=p.device)
        p = numpy.concatenate([p / powers, k[step : step + 1]])
    return p


@implements(numpy.polyval)
def polyval(p: Any, x: Any) -> Any:
    """A polynomial's values at `x`. Coefficients start at the highest power."""
    if isinstance(x, numpy.poly1d):
        raise HostOnly
    p = p.coeffs if isinstance(p, numpy.poly1d) else p
    p, x = all_to_device([p, x])
    total = from_shape.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


def _check_fit(x: Array, y: Array, degree: Any, w: Array | None) -> None:
    if degree < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size:
        raise TypeError("expected a non-empty 1D vector for x")
    if y.ndim not in (1, 2) or y.shape[0] != x.size:
        raise TypeError("expected a 1D or 2D array for y, of the same length as x")
    if w is not None and w.shape != x.shape:
        raise TypeError("expected a 1D array for weights, of the same length as y")


@implements(numpy.polyfit)
def polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None, cov: Any = False
) -> Any:
    """The least-squares polynomial through points. Coefficients start at the highest power."""
    if x is None or y is None:
        raise TypeError("expected arrays for x and y, not None")
    stream, terms = stream_among((x, y, w)), int(deg) + 1
    x, y, w = (v if v is None else ufuncs.add(to_device(v, None, stream), 0.0) for v in (x, y, w))
    _check_fit(x, y, deg, w)
    rcond = len(x) * numpy.finfo(x.dtype).eps if rcond is None else rcond
    design, per_row = vander(x, terms), (...,) + (None,) * (y.ndim - 1)
    if w is not None:
        design *= w[:, None]
        y *= w[per_row]
    # Columns of equal length are better conditioned.
    lengths = numpy.sqrt((design * design).sum(0))
    design = design / lengths
    found, residuals, rank, values = least_squares.lstsq(design, y, rcond)
    found = found / lengths[per_row]
    if full:
        return found, residuals, rank, values, rcond
    if not isinstance(rank, Array) and rank != terms:
        warn("Polyfit may be poorly conditioned", numpy.exceptions.RankWarning)
    if not cov:
        return found
    spread = (solvers.inv(design.T @ design) / (lengths[:, None] * lengths))[per_row]
    if cov == "unscaled":
        return found, spread
    if len(x) <= terms:
        raise ValueError(
            "the number of data points must exceed order to scale the covariance matrix"
        )
    return found, spread * (residuals / (len(x) - terms))


@runs_on_host(numpy.roots)
def roots(p: Any) -> Any:
    """The zeros of a polynomial whose coefficients start at the highest power. Runs on the host."""
