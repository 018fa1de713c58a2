"""`numpy.fft`."""

import math
from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array.convert import device_dtype, to_device, to_host
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT32, component, is_complex, is_float
from wgarray._errors import warn
from wgarray._numpy.arguments.common import as_integer, deliver, device_output, require_cast
from wgarray._numpy.creation.ranges import arange
from wgarray._primitives.elementwise import cast, copy
from wgarray._primitives.fft import Transform, fourier


def _scale(n: int, norm: Any, inverse: bool) -> float:
    if inverse and not isinstance(norm, Hashable):
        raise TypeError(f"norm must be a string or None, not {type(norm).__name__}")
    if norm == "ortho":
        return 1 / math.sqrt(n)
    if norm not in (None, "backward", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return 1 / n if inverse != (norm == "forward") else 1.0


def _along(x: Value, n: Any, axis: Any, norm: Any, inverse: bool, real: str = "") -> Value:
    """One transform. `real` names the side, "input" or "output", whose spectrum is halved."""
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


def _finish(x: Value, out: Array | None) -> Any:
    if out is not None and out.shape == x.shape:
        require_cast(x.dtype, out.dtype, "same_kind")
    return deliver(x, out)


def _one(a: Any, n: Any, axis: Any, norm: Any, out: Any, inverse: bool, real: str = "") -> Any:
    out = device_output(out)
    return _finish(_along(to_device(a), n, axis, norm, inverse, real), out)


def _lengths(x: Value, s: Any, axes: Any) -> list[tuple[Any, Any]]:
    """Each length with its axis. None stands for the default of a single transform."""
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


def _many(a: Any, s: Any, axes: Any, norm: Any, out: Any, inverse: bool, real: str = "") -> Any:
    out = device_output(out)
    x: Value = to_device(a)
    jobs = _lengths(x, s, axes)
    if not jobs and not real:
        return wrap(copy(x))  # NumPy too leaves `out` alone
    halved = jobs[-1]
    if s is None:  # an axis may be named again after the real transform has changed its length
        jobs = [(x.shape[axis], axis) for _, axis in jobs]
    if real != "output":
        x = _along(x, *halved, norm, inverse, real)
    for n, axis in jobs[:-1] if real == "output" else jobs[-2::-1]:
        x = _along(x, n, axis, norm, inverse)
    if real == "output":
        x = _along(x, *halved, norm, inverse, real)
    return _finish(x, out)


@implements(numpy.fft.fft)
def fft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    """The discrete Fourier transform along one axis."""
    return _one(a, n, axis, norm, out, inverse=False)


@implements(numpy.fft.ifft)
def ifft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    """The inverse of `fft`."""
    return _one(a, n, axis, norm, out, inverse=True)


@implements(numpy.fft.rfft)
def rfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    """The Fourier transform of real values along one axis, without negative frequencies."""
    return _one(a, n, axis, norm, out, inverse=False, real="input")


@implements(numpy.fft.irfft)
def irfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    """The inverse of `rfft`. Pass `n` to recover an odd length."""
    return _one(a, n, axis, norm, out, inverse=True, real="output")


@implements(numpy.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    """The real spectrum of a conjugate-symmetric signal, given the signal's first half."""
    return _one(a, n, axis, norm, out, inverse=False, real="output")


@implements(numpy.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    """The inverse of `hfft`."""
    return _one(a, n, axis, norm, out, inverse=True, real="input")


@implements(numpy.fft.fft2)
def fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    """The discrete Fourier transform along two axes, by default the last two."""
    return _many(a, s, axes, norm, out, inverse=False)


@implements(numpy.fft.ifft2)
def ifft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    """The inverse of `fft2`."""
    return _many(a, s, axes, norm, out, inverse=True)


@implements(numpy.fft.rfft2)
def rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    """The Fourier transform of real values along two axes, halved along the second."""
    return _many(a, s, axes, norm, out, inverse=False, real="input")


@implements(numpy.fft.irfft2)
def irfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    """The inverse of `rfft2`. Pass `s` to recover an odd length."""
    return _many(a, s, axes, norm, out, inverse=True, real="output")


@implements(numpy.fft.fftn)
def fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    """The discrete Fourier transform along several axes, by default all."""
    return _many(a, s, axes, norm, out, inverse=False)


@implements(numpy.fft.ifftn)
def ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    """The inverse of `fftn`."""
    return _many(a, s, axes, norm, out, inverse=True)


@implements(numpy.fft.rfftn)
def rfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    """The Fourier transform of real values along several axes, halved along the last."""
    return _many(a, s, axes, norm, out, inverse=False, real="input")


@implements(numpy.fft.irfftn)
def irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    """The inverse of `rfftn`. Pass `s` to recover an odd length."""
    return _many(a, s, axes, norm, out, inverse=True, real="output")


def _frequencies(n: Any, d: Any, dtype: Any, device: Any, signed: bool) -> Any:
    if not isinstance(n, Integral):
        raise ValueError("n should be an integer")
    if dtype is not None and not is_float(device_dtype(dtype)):
        raise ValueError(f"frequencies need a real floating dtype, not {numpy.dtype(dtype)}")
    step, n = 1.0 / (to_host(n) * d), int(n)
    if signed and n < 0:
        raise ValueError("negative dimensions are not allowed")
    counts = arange(n if signed else n // 2 + 1, device=device)
    if signed:
        counts = numpy.where(counts < (n + 1) // 2, counts, counts - n)
    found = counts * step
    return found if dtype is None else found.astype(dtype, copy=False)


@implements(numpy.fft.fftfreq, creates=True)
def fftfreq(n: Any, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
    """The frequency of each result of `fft`, for `n` samples that lie `d` apart."""
    return _frequencies(n, d, dtype, device, signed=True)


@implements(numpy.fft.rfftfreq, creates=True)
def rfftfreq(n: Any, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
    """The frequency of each result of `rfft`, for `n` samples that lie `d` apart."""
    return _frequencies(n, d, dtype, device, signed=False)


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    x = to_device(x)
    if axes is None:
        axes = range(x.ndim)
    axes = (int(axes),) if isinstance(axes, Integral) else tuple(axes)
    return numpy.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


@implements(numpy.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    """Roll a spectrum so that frequency zero is in the middle."""
    return _shifted(x, axes, 1)


@implements(numpy.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    """Undo `fftshift`."""
    return _shifted(x, axes, -1)
