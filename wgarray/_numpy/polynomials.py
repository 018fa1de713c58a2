"""The functions that go with NumPy's `poly1d`, on vectors of coefficients.

Coefficients start at the highest power. The package `numpy.polynomial` is NumPy's own.
"""

from __future__ import annotations

from typing import Any, Literal, SupportsInt, overload

import numpy

from wgarray._array.convert import HostOnly, all_to_device, stream_among, to_device
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import FLOAT16, FLOAT64, is_complex, is_inexact
from wgarray._errors import warn
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.operands import to_array
from wgarray._numpy.arguments.results import giving_host_scalars, owning
from wgarray._numpy.creation import from_shape, ranges
from wgarray._numpy.creation.matrices import vander
from wgarray._numpy.linalg import least_squares, solvers
from wgarray._numpy.manipulation import joining, shapes
from wgarray._numpy.maths.convolution import convolve
from wgarray._numpy.mirror import runs_on_host
from wgarray._types import ArrayLike


def _coefficients(*given: ArrayLike) -> list[ndarray]:
    """Return the arguments as device arrays, or raise HostOnly if one is a `poly1d`."""
    if any(isinstance(x, numpy.poly1d) for x in given):
        raise HostOnly  # only NumPy can return a poly1d
    return all_to_device(given)


def _vectors(*given: ArrayLike) -> list[ndarray]:
    """Return `_coefficients` of the arguments, each with at least one axis."""
    return [shapes.atleast_1d(x) for x in _coefficients(*given)]


def _without_leading(p: ndarray, negligible: ndarray) -> ndarray:
    """Drop the leading coefficients where `negligible` is true, but keep the last one.

    The number to drop is read from the device.
    """
    if len(p) < 2:
        return p
    places = ranges.arange(len(p), device=p.device)
    return p[int(numpy.where(negligible, len(p) - 1, places).min()) :]


@implements(numpy.poly)
def poly(seq_of_zeros: ArrayLike) -> ndarray:
    """Return the coefficients of the polynomial with these roots, the highest power first.

    A square matrix gives its characteristic polynomial, through `eigvals`, which is a host
    fallback. For complex roots, the call waits for the device to learn whether the result is real.
    """
    zeros = shapes.atleast_1d(to_device(seq_of_zeros))
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] != 0:
        zeros = to_device(numpy.linalg.eigvals(zeros))
    if zeros.ndim != 1:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    if not zeros.size:
        return 1.0  # type: ignore[return-value]  # as in NumPy
    if not is_inexact(zeros.dtype) or zeros.dtype == FLOAT16:
        zeros = zeros.astype(FLOAT64)
    found = from_shape.zeros(len(zeros) + 1, zeros.dtype, device=zeros.device)
    found[0] = 1
    for count, zero in enumerate(zeros, 1):
        found[1 : count + 1] -= zero * found[:count]
    if is_complex(zeros.dtype) and (numpy.sort(zeros) == numpy.sort(zeros.conj())).all():
        return found.real.copy()
    return found


@runs_on_host(numpy.roots)
def roots(p: ArrayLike) -> ndarray:  # type: ignore[empty-body]
    """Return the zeros of a polynomial whose coefficients start at the highest power.

    It runs in NumPy as a counted host fallback, so it has no derivative and cannot be traced.
    """


def _padded_to_one_length(a1: ArrayLike, a2: ArrayLike) -> list[ndarray]:
    """Return two polynomials, with zeros in front of the shorter to make them equally long."""
    both = _vectors(a1, a2)
    length = max(map(len, both))

    def padded(p: ndarray) -> ndarray:
        return joining.concatenate([from_shape.zeros(length - len(p), p.dtype, device=p.device), p])

    return [p if len(p) == length else padded(p) for p in both]


@implements(numpy.polyadd)
def polyadd(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    """Return the sum of two polynomials.

    Coefficients start at the highest power. A `poly1d` sends the call to the host.
    """
    return ufuncs.add(*_padded_to_one_length(a1, a2))


@implements(numpy.polysub)
def polysub(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    """Return the difference of two polynomials.

    Coefficients start at the highest power. A `poly1d` sends the call to the host.
    """
    return ufuncs.subtract(*_padded_to_one_length(a1, a2))


@implements(numpy.polymul)
def polymul(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    """Return the product of two polynomials.

    Coefficients start at the highest power. A `poly1d` sends the call to the host. The terms are
    added in another order than NumPy's, so the last bits may differ.
    """
    both = _vectors(a1, a2)
    if any(p.ndim > 1 for p in both):
        raise ValueError("Polynomial must be 1d only.")
    return convolve(
        *(_without_leading(p, p == 0) if p.size else numpy.zeros_like(p, shape=1) for p in both)
    )


@implements(numpy.polydiv)
def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[ndarray, ndarray]:
    """Return the quotient and the remainder of two polynomials.

    Coefficients start at the highest power. A `poly1d` sends the call to the host.
    """
    u, v = (p + 0.0 for p in _vectors(u, v))
    dtype, scale = (u[0] + v[0]).dtype, 1.0 / v[0]
    steps, rest = len(u) - len(v) + 1, u.astype(dtype)
    quotient = from_shape.zeros(max(steps, 1), dtype, device=u.device)
    for k in range(steps):
        quotient[k] = scale * rest[k]
        rest[k : k + len(v)] -= quotient[k] * v
    return quotient, owning(_without_leading(rest, abs(rest) <= 1e-8))


def _as_order(m: SupportsInt, what: str) -> int:
    """Return the order of a derivative or an integral as an int, which must not be negative."""
    if int(m) < 0:
        raise ValueError(f"Order of {what} must be positive")
    return int(m)


@implements(numpy.polyder)
def polyder(p: ArrayLike, m: SupportsInt = 1) -> ndarray:
    """Return a polynomial's derivative of order `m`.

    Coefficients start at the highest power. A `poly1d` sends the call to the host.
    """
    m, (p,) = _as_order(m, "derivative"), _coefficients(p)
    for _ in range(min(m, len(p) + 1)):
        p = ranges.arange(len(p) - 1, 0, -1, device=p.device) * p[:-1]
    return p


@implements(numpy.polyint)
def polyint(p: ArrayLike, m: SupportsInt = 1, k: ArrayLike | None = None) -> ndarray:
    """Return a polynomial integrated `m` times, with the constants of integration `k`.

    Coefficients start at the highest power. A `poly1d` sends the call to the host.
    """
    m = _as_order(m, "integral")
    p, k = _coefficients(p, 0.0 if k is None else k)
    k = shapes.atleast_1d(k)
    if len(k) == 1 and m > 1:
        k = k * from_shape.ones(m, device=k.device)
    if len(k) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for step in range(m):
        powers = ranges.arange(len(p), 0, -1, device=p.device)
        p = joining.concatenate([p / powers, k[step : step + 1]])
    return p


@implements(numpy.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> ndarray:
    """Return a polynomial's values at `x`.

    Coefficients start at the highest power. A `poly1d` as `x` sends the call to the host.
    """
    if isinstance(x, numpy.poly1d):
        raise HostOnly
    p = p.coeffs if isinstance(p, numpy.poly1d) else p
    p, x = to_array(p), to_array(x)
    total = from_shape.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


def _check_fit(x: Array, y: Array, degree: int | numpy.integer, w: Array | None) -> None:
    """Raise NumPy's errors for a bad degree, or for arrays whose shapes do not suit `polyfit`."""
    if degree < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size:
        raise TypeError("expected a non-empty 1D vector for x")
    if y.ndim not in (1, 2) or y.shape[0] != x.size:
        raise TypeError("expected a 1D or 2D array for y, of the same length as x")
    if w is not None and w.shape != x.shape:
        raise TypeError("expected a 1D array for weights, of the same length as y")


@overload
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int | numpy.integer,
    rcond: float | None = ...,
    full: Literal[False] = ...,
    w: ArrayLike | None = ...,
    cov: Literal[False] = ...,
) -> ndarray: ...
@overload
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int | numpy.integer,
    rcond: float | None = ...,
    full: Literal[False] = ...,
    w: ArrayLike | None = ...,
    *,
    cov: Literal[True, "unscaled"],
) -> tuple[ndarray, ndarray]: ...
@overload
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int | numpy.integer,
    rcond: float | None = ...,
    full: bool = ...,
    w: ArrayLike | None = ...,
    cov: bool | Literal["unscaled"] = ...,
) -> Any: ...
@giving_host_scalars()
@implements(numpy.polyfit)
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int | numpy.integer,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | Literal["unscaled"] = False,
) -> ndarray | tuple[Any, ...]:
    """Return the polynomial of degree `deg` that fits points best by least squares.

    Coefficients start at the highest power. `full` adds the residuals, rank, singular values and
    `rcond` to the result, and otherwise `cov` adds the covariance matrix. Traced code gives no
    RankWarning.
    """
    if x is None or y is None:
        raise TypeError("expected arrays for x and y, not None")
    stream, terms = stream_among((x, y, w)), int(deg) + 1
    x = ufuncs.add(to_device(x, None, stream), 0.0)
    y = ufuncs.add(to_device(y, None, stream), 0.0)
    w = None if w is None else ufuncs.add(to_device(w, None, stream), 0.0)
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
        return found, owning(spread)
    if len(x) <= terms:
        raise ValueError(
            "the number of data points must exceed order to scale the covariance matrix"
        )
    return found, spread * (residuals / (len(x) - terms))
