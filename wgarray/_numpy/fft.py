"""The functions of `numpy.fft`. The transform itself is the primitive in `_primitives.fft`."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy

from wgarray._array.convert import device_dtype, to_device, to_host
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT32, component, is_complex, is_float
from wgarray._errors import warn
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import (
    as_integer,
    deliver,
    device_output,
    normalize_axis_index,
    require_cast,
)
from wgarray._numpy.creation.ranges import arange
from wgarray._numpy.manipulation import rearranging
from wgarray._numpy.sorting import searching
from wgarray._primitives.elementwise import cast, copy
from wgarray._primitives.fft import Transform, fourier
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import ArrayLike, Axes, DTypeLike

Normalisation: TypeAlias = Literal["backward", "ortho", "forward"] | None
# The side of a transform that is real, if any. The other side then holds half of the spectrum.
RealSide: TypeAlias = Literal["", "input", "output"]


def _scale(n: int, norm: Normalisation, inverse: bool) -> float:
    """Return the factor by which `norm` scales a transform of `n` points."""
    if inverse and not isinstance(norm, Hashable):
        raise TypeError(f"norm must be a string or None, not {type(norm).__name__}")
    if norm == "ortho":
        return 1 / math.sqrt(n)
    if norm not in (None, "backward", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return 1 / n if inverse != (norm == "forward") else 1.0


def _transform_axis(
    x: Value, n: Any, axis: SupportsIndex, norm: Normalisation, inverse: bool, real: RealSide = ""
) -> Value:
    """Return the transform of `n` points along one axis. None gives NumPy's default for `n`."""
    if n is None:
        n = 2 * (x.shape[axis] - 1) if real == "output" else x.shape[axis]
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    n = as_integer(n)
    scale, axis = _scale(n, norm, inverse), normalize_axis_index(axis, x.ndim)
    if real == "input" and is_complex(x.dtype):
        raise TypeError(f"a real transform cannot take {x.dtype} input")
    dtype = numpy.result_type(x.dtype, 1.0)
    keep, hermitian = n // 2 + 1 if real == "input" else n, real == "output"
    transform = Transform(n, keep, inverse, scale, hermitian, hermitian)
    found = fourier(cast(x, numpy.promote_types(dtype, FLOAT32)), axis, transform)
    return cast(found, component(dtype)) if hermitian else found


def _finish(x: Value, out: Array | None) -> ndarray:
    """Return the result of a transform, or write it to `out`."""
    if out is not None and out.shape == x.shape:
        require_cast(x.dtype, out.dtype, "same_kind")
    return deliver(x, out)


def _transform_1d(
    a: ArrayLike,
    n: SupportsIndex | None,
    axis: SupportsIndex,
    norm: Normalisation,
    out: AnyArray | None,
    inverse: bool,
    real: RealSide = "",
) -> ndarray:
    """Compute a one-dimensional transform from the arguments of a public function."""
    out = device_output(out)
    return _finish(_transform_axis(to_device(a), n, axis, norm, inverse, real), out)


def _lengths(
    x: Value, s: Sequence[int] | None, axes: Sequence[int] | None
) -> list[tuple[int | None, int]]:
    """Return the length and the axis of each transform. None stands for the default length."""
    if axes is None:
        if s is not None:
            warn("`axes` should not be `None` if `s` is not `None`", DeprecationWarning)
        axes = range(-(x.ndim if s is None else len(s)), 0)
    if s is None:
        return [(None, axis) for axis in axes]
    if len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    if any(n is None for n in s):
        warn("Passing an array containing `None` values to `s` is deprecated", DeprecationWarning)
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in zip(s, axes)]


def _transform_nd(
    a: ArrayLike,
    s: Sequence[int] | None,
    axes: Sequence[int] | None,
    norm: Normalisation,
    out: AnyArray | None,
    inverse: bool,
    real: RealSide = "",
) -> ndarray:
    """Compute a transform along several axes. Only the one along the last of `axes` may be real."""
    out = device_output(out)
    x: Value = to_device(a)
    jobs = _lengths(x, s, axes)
    if not jobs and not real:
        return wrap(copy(x))  # NumPy too leaves `out` alone
    last = jobs[-1]
    if s is None:  # an axis may be named again after the real transform has changed its length
        jobs = [(x.shape[axis], axis) for _, axis in jobs]
    if real != "output":
        x = _transform_axis(x, *last, norm, inverse, real)
    for n, axis in jobs[:-1] if real == "output" else jobs[-2::-1]:
        x = _transform_axis(x, n, axis, norm, inverse)
    if real == "output":
        x = _transform_axis(x, *last, norm, inverse, real)
    return _finish(x, out)


@implements(numpy.fft.fft)
def fft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the discrete Fourier transform along one axis."""
    return _transform_1d(a, n, axis, norm, out, inverse=False)


@implements(numpy.fft.ifft)
def ifft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the inverse discrete Fourier transform along one axis."""
    return _transform_1d(a, n, axis, norm, out, inverse=True)


@implements(numpy.fft.rfft)
def rfft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the Fourier transform of real values along one axis, without negative frequencies."""
    return _transform_1d(a, n, axis, norm, out, inverse=False, real="input")


@implements(numpy.fft.irfft)
def irfft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the real signal whose `rfft` is `a`. Pass `n` to recover an odd length."""
    return _transform_1d(a, n, axis, norm, out, inverse=True, real="output")


@implements(numpy.fft.hfft)
def hfft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the real spectrum of a conjugate-symmetric signal, given the signal's first half."""
    return _transform_1d(a, n, axis, norm, out, inverse=False, real="output")


@implements(numpy.fft.ihfft)
def ihfft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the first half of the conjugate-symmetric signal whose real spectrum is `a`."""
    return _transform_1d(a, n, axis, norm, out, inverse=True, real="input")


@implements(numpy.fft.fft2)
def fft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the discrete Fourier transform along two axes, by default the last two."""
    return _transform_nd(a, s, axes, norm, out, inverse=False)


@implements(numpy.fft.ifft2)
def ifft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the inverse discrete Fourier transform along two axes, by default the last two."""
    return _transform_nd(a, s, axes, norm, out, inverse=True)


@implements(numpy.fft.rfft2)
def rfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the Fourier transform of real values along two axes, by default the last two.

    The negative frequencies of the second axis are left out.
    """
    return _transform_nd(a, s, axes, norm, out, inverse=False, real="input")


@implements(numpy.fft.irfft2)
def irfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the real signal whose `rfft2` is `a`. Pass `s` to recover an odd length."""
    return _transform_nd(a, s, axes, norm, out, inverse=True, real="output")


@implements(numpy.fft.fftn)
def fftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the discrete Fourier transform along several axes, by default all."""
    return _transform_nd(a, s, axes, norm, out, inverse=False)


@implements(numpy.fft.ifftn)
def ifftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the inverse discrete Fourier transform along several axes, by default all."""
    return _transform_nd(a, s, axes, norm, out, inverse=True)


@implements(numpy.fft.rfftn)
def rfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the Fourier transform of real values along several axes, by default all.

    The negative frequencies of the last of these axes are left out.
    """
    return _transform_nd(a, s, axes, norm, out, inverse=False, real="input")


@implements(numpy.fft.irfftn)
def irfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Normalisation = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the real signal whose `rfftn` is `a`. Pass `s` to recover an odd length."""
    return _transform_nd(a, s, axes, norm, out, inverse=True, real="output")


def _frequencies(
    n: object, d: ArrayLike, dtype: DTypeLike | None, device: DeviceLike | None, signed: bool
) -> ndarray:
    """Return the frequencies of `fft` if `signed` is true, and otherwise those of `rfft`."""
    if not isinstance(n, Integral):
        raise ValueError("n should be an integer")
    if dtype is not None and not is_float(device_dtype(dtype)):
        raise ValueError(f"frequencies need a real floating dtype, not {numpy.dtype(dtype)}")
    step, n = 1.0 / (to_host(n) * d), int(n)
    if signed and n < 0:
        raise ValueError("negative dimensions are not allowed")
    counts = arange(n if signed else n // 2 + 1, device=device)
    if signed:
        counts = searching.where(counts < (n + 1) // 2, counts, counts - n)
    found = counts * step
    return found if dtype is None else found.astype(dtype, copy=False)


@implements(numpy.fft.fftfreq, creates=True)
def fftfreq(
    n: SupportsIndex,
    d: ArrayLike = 1.0,
    device: DeviceLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> ndarray:
    """Return the frequency of each element of the `fft` of `n` samples that lie `d` apart.

    `device` may be any of wgarray's devices. `dtype` comes from the Array API standard, and must be
    a real floating-point type.
    """
    return _frequencies(n, d, dtype, device, signed=True)


@implements(numpy.fft.rfftfreq, creates=True)
def rfftfreq(
    n: SupportsIndex,
    d: ArrayLike = 1.0,
    device: DeviceLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> ndarray:
    """Return the frequency of each element of the `rfft` of `n` samples that lie `d` apart.

    `device` may be any of wgarray's devices. `dtype` comes from the Array API standard, and must be
    a real floating-point type.
    """
    return _frequencies(n, d, dtype, device, signed=False)


def _shifted(x: ArrayLike, axes: Any, sign: int) -> ndarray:
    """Roll `x` by half its length along each of `axes`, forwards or backwards by `sign`."""
    x = to_device(x)
    if axes is None:
        axes = range(x.ndim)
    axes = (int(axes),) if isinstance(axes, Integral) else tuple(axes)
    return rearranging.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


@implements(numpy.fft.fftshift)
def fftshift(x: ArrayLike, axes: Axes = None) -> ndarray:
    """Return a spectrum rolled so that frequency zero is in the middle."""
    return _shifted(x, axes, 1)


@implements(numpy.fft.ifftshift)
def ifftshift(x: ArrayLike, axes: Axes = None) -> ndarray:
    """Return a spectrum rolled so that frequency zero is first again, which undoes `fftshift`."""
    return _shifted(x, axes, -1)
