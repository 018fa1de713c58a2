"""Special functions, with the names, signatures and result dtypes of `scipy.special`.

They have device code, fuse, and can be differentiated to any order. The error bounds hold for
float32 and float64, except that a device may flush subnormal numbers to zero.

Unlike SciPy's, they take only real numbers of up to 64 bits, and raise TypeError for anything else.
The elementwise ones are ufuncs, with keywords such as `out` and `where`. They give float32 for
float32 arguments, even beside a Python number, and otherwise float64. Only `erfinv` also gives
float32 for narrower dtypes.

>>> import wgarray as np
>>> from wgarray import special
>>> special.expit(np.zeros(2)).tolist()
[0.5, 0.5]
"""

# The elementwise functions are declarations, whose bodies `_elementwise` supplies.
# mypy: disable-error-code="empty-body"

from __future__ import annotations as _annotations

import typing as _typing

import numpy as _numpy

from wgarray import _dtypes
from wgarray._array import convert as _convert
from wgarray._array import core as _core
from wgarray._array import ufunc as _ufunc
from wgarray._array.ndarray import ndarray as _ndarray
from wgarray._array.neighbours import is_foreign as _is_foreign
from wgarray._array.neighbours import overrides as _overrides
from wgarray._core.trace import requires_grad as _requires_grad
from wgarray._numpy import ufuncs as _ufuncs
from wgarray._numpy.manipulation import shapes as _shapes
from wgarray._numpy.maths import reductions as _reductions
from wgarray._numpy.sorting import searching as _searching
from wgarray._primitives.elementwise import MathValue as _MathValue
from wgarray._primitives.scalar import special as _operations
from wgarray._primitives.scalar import table as _table
from wgarray._primitives.scalar import transcendental as _transcendental
from wgarray._transforms import softmax_rules as _rules
from wgarray._transforms.gradients import stop_gradient as _stop_gradient
from wgarray._types import ArrayLike as _ArrayLike
from wgarray._types import Axes as _Axes
from wgarray._types import Casting as _Casting
from wgarray._types import DTypeLike as _DTypeLike

__all__ = [
    "digamma", "erf", "erfc", "erfinv", "expit", "gammaln", "log_softmax", "logit", "logsumexp",
    "ndtr", "psi", "softmax", "xlogy",
]  # fmt: skip


def _require_real(name: str, dtype: _dtypes.DType) -> None:
    if not _dtypes.is_real(dtype) or dtype not in _dtypes.ON_DEVICE:
        raise TypeError(f"wgarray.special.{name} takes real numbers of up to 64 bits, not {dtype}")


def _real_array(name: str, x: _ArrayLike, beside: _typing.Sequence[object] = ()) -> _ndarray:
    """Convert an argument of `name`, on the device of those `beside` it. It must be real."""
    try:
        array = _convert.all_to_device([x, *(y for y in beside if isinstance(y, _core.Array))])[0]
    except _convert.HostOnly:
        raise TypeError(
            f"wgarray.special.{name} cannot move this {type(x).__name__} to the device"
        ) from None
    _require_real(name, array.dtype)
    return array


class _StandInUfunc:
    """A stand-in for one of SciPy's ufuncs, which resolves dtypes but has no host code."""

    nout = 1
    identity = signature = None

    def __init__(self, name: str, nin: int, codes: str) -> None:
        self.__name__, self.nin, self._codes = name, nin, codes
        self.types = [f"{code * nin}->{code}" for code in codes]

    def resolve_dtypes(
        self,
        dtypes: tuple[_typing.Any, ...],
        *,
        signature: tuple[_DTypeLike | None, ...] | None = None,
        casting: _Casting | None = None,
    ) -> tuple[_dtypes.DType, ...]:
        """Choose the loop for exactly these dtypes, or else the first to which they cast safely.

        Python's numbers are weak: beside a float32 they count as float32.
        """
        given, out = [_numpy.dtype(x) for x in dtypes[: self.nin]], dtypes[self.nin]
        if any(isinstance(x, _numpy.dtype) and x == _dtypes.FLOAT32 for x in dtypes[: self.nin]):
            given = [
                _dtypes.FLOAT32 if x is int or x is float else y for x, y in zip(dtypes, given)
            ]
        for dtype in given:
            _require_real(self.__name__, dtype)
        loops = [_numpy.dtype(code) for code in self._codes]
        if signature is not None and signature[-1] is not None:
            loop = _numpy.dtype(signature[-1])
            if loop not in loops:
                raise TypeError(f"ufunc '{self.__name__}' gives float32 or float64, not {loop}")
        elif len(set(given)) == 1 and given[0] in loops:
            loop = given[0]
        else:
            loop = next(x for x in loops if all(_numpy.can_cast(y, x) for y in given))
        casting = casting or "same_kind"
        for source, target in [*((x, loop) for x in given), (loop, loop if out is None else out)]:
            if not _numpy.can_cast(source, target, casting):
                raise TypeError(
                    f"Cannot cast an operand of ufunc '{self.__name__}' from {source!r} to "
                    f"{target!r} with casting rule {casting!r}"
                )
        return (loop,) * (self.nin + 1)

    def __call__(self, *args: _ArrayLike, **kwargs: object) -> _ndarray:
        """Move scalars and other libraries' arrays to the device, and call the function there.

        These are the arguments that a wgarray ufunc would otherwise hand to NumPy.
        """
        is_other = any(_is_foreign(x) and _overrides(x, "__array_ufunc__") for x in args)
        if not (is_other or all(map(_ufunc.is_host_scalar, args))):
            self._refuse()
        weak = [type(x) in (int, float) for x in args]
        arrays = [
            x if is_weak and not all(weak) else _real_array(self.__name__, x, args)
            for x, is_weak in zip(args, weak)
        ]
        return globals()[self.__name__](*arrays, **kwargs)

    def _refuse(self, *args: object, **kwargs: object) -> _typing.NoReturn:
        raise TypeError(
            f"wgarray.special.{self.__name__} has no device code for these arguments, "
            "and no host version"
        )

    reduce = accumulate = reduceat = outer = at = _refuse


def _elementwise(
    operation: _table.ScalarFunction, codes: str = "df"
) -> _typing.Callable[[_typing.Callable[..., _ndarray]], _ufunc.ufunc]:
    """Return a decorator that replaces a declaration by a ufunc with its docstring.

    `codes` are the dtypes of SciPy's loops, in its order, which decides promotion.
    """

    def decorate(declared: _typing.Callable[..., _ndarray]) -> _ufunc.ufunc:
        function = _ufunc.DeviceUfunc(
            _StandInUfunc(operation.name, len(operation.partials), codes), operation
        )
        function.__doc__, function.__module__ = declared.__doc__, __name__
        return function

    return decorate


@_elementwise(_operations.erf)
def erf(x: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return the error function of `x`, within 2 ulp.

    Unlike SciPy's, it takes no complex numbers.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.erf.html
    """


@_elementwise(_operations.erfc)
def erfc(x: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return 1 - erf(x), within 3 ulp however small it is.

    Unlike SciPy's, it takes no complex numbers.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.erfc.html
    """


@_elementwise(_operations.erfinv, "fd")
def erfinv(x: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return the inverse of the error function, within 3 ulp.

    The result is infinite at -1 and 1, and NaN beyond them.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.erfinv.html
    """


@_elementwise(_operations.ndtr)
def ndtr(x: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return the standard normal distribution function, within 3 ulp however small it is.

    Unlike SciPy's, it takes no complex numbers.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.ndtr.html
    """


@_elementwise(_operations.gammaln)
def gammaln(x: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return log|gamma(x)|, within 4 ulp.

    For x < 0, where it has zeros, the ulp is that of the largest of |result|, gammaln(1 - x) and 1.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.gammaln.html
    """


@_elementwise(_operations.digamma)
def digamma(x: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return the derivative of `gammaln`, within 4 ulp.

    For x < 0, where it has zeros, the ulp is that of the largest of |result|, digamma(1 - x) and 1.
    Unlike SciPy's, it takes no complex numbers.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.digamma.html
    """


@_elementwise(_transcendental.expit)
def expit(x: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return the logistic function 1 / (1 + exp(-x)), within 3 ulp.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.expit.html
    """


@_elementwise(_operations.logit)
def logit(x: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return log(x / (1 - x)), the inverse of `expit`, within 2 ulp.

    The result is infinite at 0 and 1, and NaN beyond them.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.logit.html
    """


@_elementwise(_operations.xlogy)
def xlogy(x: _ArrayLike, y: _ArrayLike, /, out: _ndarray | None = None) -> _ndarray:
    """Return x * log(y), within 3 ulp, but 0 where x is 0 and y is not NaN.

    Unlike SciPy's, it takes no complex numbers.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.xlogy.html
    """


psi = digamma
"""Another name for `digamma`."""


# The steps of the functions below may run in NumPy, and meet infinities and NaNs by design.
_quietly = _numpy.errstate(all="ignore")


def _widened(x: _ndarray, dtype: _dtypes.DType) -> _ndarray:
    """Convert `x` to the dtype to work in for a result of `dtype`. A float16 sum would overflow."""
    return _convert.to_device(x, _numpy.promote_types(dtype, _dtypes.FLOAT32))


def _finite_peak(x: _ndarray, axis: _Axes) -> _ndarray:
    """Return a shift that keeps exp(x) from overflowing. It cancels, so it needs no derivative."""
    peak = _reductions.max(_stop_gradient(x), axis, keepdims=True, initial=-_numpy.inf)
    return _searching.where(_ufuncs.isfinite(peak), peak, 0)


@_typing.overload
def logsumexp(
    a: _ArrayLike,
    axis: _Axes = None,
    b: _ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: _typing.Literal[False] = False,
) -> _ndarray: ...
@_typing.overload
def logsumexp(
    a: _ArrayLike,
    axis: _Axes = None,
    b: _ArrayLike | None = None,
    keepdims: bool = False,
    *,
    return_sign: _typing.Literal[True],
) -> tuple[_ndarray, _ndarray]: ...
@_typing.overload
def logsumexp(
    a: _ArrayLike,
    axis: _Axes = None,
    b: _ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> _ndarray | tuple[_ndarray, _ndarray]: ...
@_quietly
def logsumexp(
    a: _ArrayLike,
    axis: _Axes = None,
    b: _ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> _ndarray | tuple[_ndarray, _ndarray]:
    """Return log(sum(b * exp(a))) over `axis`, without overflow.

    `axis` is one axis or several, and by default all. `keepdims` leaves them in the result with
    length one. The weights `b` broadcast with `a`, and an element whose weight is zero adds
    nothing. A negative sum gives NaN, unless `return_sign` asks for the pair (log|sum|, sign).

    The error is a few ulp of the larger of the result and max(a), unless weights cancel. Unlike
    SciPy's, it takes no complex numbers.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.logsumexp.html
    """
    given = (a,) if b is None else (a, b)
    arrays = [_real_array("logsumexp", x, given) for x in given]
    kinds = [x if type(x) in (int, float) else y.dtype for x, y in zip(given, arrays)]
    dtype = _numpy.result_type(*kinds, 1.0)
    arrays = [_widened(x, dtype) for x in arrays]
    shape = _numpy.broadcast_shapes((1,), *(x.shape for x in arrays))
    has_slopes = any(map(_requires_grad, arrays))
    scores, *weights = (_shapes.broadcast_to(x, shape) for x in arrays)
    a, b = _stop_gradient((scores, weights[0] if weights else None))

    peak = _finite_peak(a if b is None else _searching.where(b == 0, -_numpy.inf, a), axis)
    # The terms at the peak are summed apart, so that the others are not lost beside them.
    at_peak = a == peak
    leading = at_peak.astype(a.dtype)
    others = _ufuncs.exp(a - peak) - leading
    if b is not None:
        leading = _searching.where(at_peak | _ufuncs.isnan(b), b, 0)
        others = _core.wrap(_table.scale(_MathValue.of(b), _MathValue.of(others)))
    leading, others = (_reductions.sum(x, axis, keepdims=keepdims) for x in (leading, others))
    total = leading + others
    lost = (others - (total - leading)) / total
    lost = _searching.where(_ufuncs.isfinite(lost), lost, 0)
    found = _ufuncs.log(abs(total) if return_sign else total) + lost + peak.reshape(total.shape)
    if has_slopes:
        kept = found.reshape(peak.shape)
        kept = _rules.as_logsumexp(kept, scores, weights[0] if weights else None, peak, axis)
        found = kept.reshape(found.shape)[()]
    found = _narrowed(found, dtype)
    if not return_sign:
        return found
    return found, _narrowed(_ufuncs.sign(total if a.size else found), dtype)


def _narrowed(x: _ndarray, dtype: _dtypes.DType) -> _ndarray:
    return x if x.dtype == dtype else x.astype(dtype)


def _logits(name: str, x: _ArrayLike) -> tuple[_ndarray, _dtypes.DType]:
    """Return the argument of a softmax, and the dtype of the result, which is that of its exp."""
    x = _real_array(name, x)
    dtype = _numpy.promote_types(x.dtype, _dtypes.FLOAT16)
    return _widened(x, dtype), dtype


def _softmax(x: _ndarray, axis: _Axes) -> _ndarray:
    terms = _ufuncs.exp(x - _reductions.max(x, axis, keepdims=True))
    return terms / _reductions.sum(terms, axis, keepdims=True)


def _log_softmax(x: _ndarray, axis: _Axes) -> _ndarray:
    shifted = x - _finite_peak(x, axis)
    return shifted - _ufuncs.log(_reductions.sum(_ufuncs.exp(shifted), axis, keepdims=True))


_SOFTMAX, _LOG_SOFTMAX = _rules.as_softmax(_softmax), _rules.as_log_softmax(_log_softmax)


@_quietly
def softmax(x: _ArrayLike, axis: _Axes = None) -> _ndarray:
    """Return exp(x) / sum(exp(x)), without overflow. The sum is over `axis`, by default all.

    The error of each element, in ulp, is a few plus max(x) - x. Unlike SciPy's, it takes no complex
    numbers.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.softmax.html
    """
    x, dtype = _logits("softmax", x)
    return _narrowed((_SOFTMAX if _requires_grad(x) else _softmax)(x, axis), dtype)


@_quietly
def log_softmax(x: _ArrayLike, axis: _Axes = None) -> _ndarray:
    """Return log(softmax(x, axis)), without underflow.

    The error is a few ulp of the larger of |result| and 1. Unlike SciPy's, it takes no complex
    numbers.

    See https://docs.scipy.org/doc/scipy/reference/generated/scipy.special.log_softmax.html
    """
    x, dtype = _logits("log_softmax", x)
    return _narrowed((_LOG_SOFTMAX if _requires_grad(x) else _log_softmax)(x, axis), dtype)
