"""Covariance and correlation matrices. `correlate` is beside `convolve`, in `maths.convolution`."""

from __future__ import annotations

import math

import numpy

from wgarray._array.convert import all_to_device, device_dtype, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any
from wgarray._dtypes import FLOAT64, is_complex
from wgarray._engine.apply import stream_for
from wgarray._errors import warn
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.operands import as_parameter
from wgarray._numpy.arguments.results import owning
from wgarray._numpy.arguments.slopes import differentiated_as
from wgarray._numpy.manipulation import joining, shapes
from wgarray._numpy.statistics.averages import average
from wgarray._primitives.assign import empty
from wgarray._types import ArrayLike, DTypeLike


def _weights(given: ArrayLike | None, name: str, rows: Array) -> ndarray | None:
    """Check the `fweights` or `aweights` of `cov`, and return them on the device as float64."""
    if given is None:
        return None
    weights = as_parameter(given, stream_for([rows])).astype(FLOAT64)
    if name == "fweights" and numpy.any(weights != numpy.rint(weights)):
        raise TypeError("fweights must be integer")
    if weights.ndim > 1:
        raise RuntimeError(f"cannot handle multidimensional {name}")
    if weights.shape[0] != rows.shape[1]:
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    weights = unless_any(weights, weights < 0, ValueError, f"{name} cannot be negative")
    return to_device(weights, None, stream_for([rows]))


def _variables(m: ArrayLike, y: ArrayLike | None, rowvar: bool, dtype: DTypeLike | None) -> ndarray:
    """Return the observations of `m` and `y` as one matrix, with a row for each variable.

    As in NumPy, `y` is left out if `m` has no variables.
    """
    parts = all_to_device([m] if y is None else [m, y])
    for name, x in zip("my", parts):
        if x.ndim > 2:
            raise ValueError(f"{name} has more than 2 dimensions")
    if dtype is None:
        dtype = numpy.result_type(*(x.dtype for x in parts), FLOAT64)
    rows, *others = (shapes.atleast_2d(to_device(x, device_dtype(dtype))) for x in parts)
    if not rowvar:
        rows = rows if parts[0].ndim == 1 else rows.T
        others = [x if len(x) == 1 else x.T for x in others]
    return joining.concatenate([rows, *others]) if others and len(rows) else rows


@implements(numpy.cov, creates=True)
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> ndarray:
    """Return the covariance matrix of some variables, each of which is a row by default.

    The terms are added in another order than in NumPy, so the last bits may differ.

    A call with `fweights` or `aweights` waits for the device to check them. Inside `jit` or `vmap`,
    bad weights are reported when the result is read instead, and `fweights` cannot be traced.
    """
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    ddof = int(bias == 0 if ddof is None else ddof)
    rows = _variables(m, y, rowvar, dtype)
    if not len(rows):
        return wrap(empty((0, 0), FLOAT64, stream_for([rows])))
    repeats, reliability = (
        _weights(fweights, "fweights", rows),
        _weights(aweights, "aweights", rows),
    )
    weights = (
        reliability
        if repeats is None
        else repeats
        if reliability is None
        else repeats * reliability
    )
    centre = average(rows, 1, weights, keepdims=True)
    rows = (rows - centre).astype(rows.dtype, casting="same_kind")
    scale: float | ndarray
    if weights is None:
        freedom = rows.shape[1] - ddof
        if freedom <= 0:
            warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
        scale, weighted = 1 / freedom if freedom > 0 else math.inf, rows
    else:
        total = weights.sum()
        lost = (
            ddof
            if reliability is None or not ddof
            else ddof * (weights * reliability).sum() / total
        )
        scale, weighted = 1 / ufuncs.maximum(total - lost, 0), rows * weights
    return owning((rows @ weighted.T.conj() * scale).squeeze())


@implements(numpy.corrcoef, creates=True)
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> ndarray:
    """Return the matrix of Pearson correlations of some variables, each a row by default.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    found = cov(x, y, rowvar, dtype=dtype)
    if not found.ndim:
        return found / found
    deviations = ufuncs.sqrt(found.diagonal().real)
    found = found / deviations[:, None] / deviations
    # Rounding can take a coefficient just beyond its range.
    clipped = found.copy("K")
    for part in (clipped.real, clipped.imag) if is_complex(found.dtype) else (clipped,):
        part.clip(-1, 1, out=part)
    return differentiated_as(clipped, found)
