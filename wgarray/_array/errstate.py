"""Floating-point errors, for when `errstate` or `seterr` asks for more than a warning.

A GPU keeps no error flags. So the device looks for results that an error could have made, such as a
NaN from operands that had none, and NumPy repeats the call on the host. NumPy then raises, calls or
logs just as it would have, or does nothing.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import to_host
from wgarray._array.core import Array
from wgarray._core.trace import innermost_hiding_trace
from wgarray._dtypes import is_bool, is_inexact
from wgarray._engine.apply import share
from wgarray._interop.numpy import errstate_token
from wgarray._types import ArrayLike, DTypeLike

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray


class Lenient:
    """The latest `errstate_token` under which nothing had to be checked. Hot paths compare it."""

    token: object = None


# The ufuncs that can have an error on integers.
_DIVISIONS = ("floor_divide", "remainder", "fmod", "divmod", "reciprocal")
_MAY_UNDERFLOW = (
    "multiply", "divide", "reciprocal", "square", "power", "float_power", "ldexp",
    "exp", "exp2", "nextafter", "arctan2", "deg2rad", "radians",
)  # fmt: skip


def strict_kinds() -> set[str]:
    """Return which of "divide", "over", "under" and "invalid" must be checked.

    None are checked inside a trace that hides values, such as that of `jit` or `vmap`.
    """
    token = errstate_token()
    if token is Lenient.token or innermost_hiding_trace() is not None:
        return set()
    kinds = {kind for kind, mode in numpy.geterr().items() if mode not in ("ignore", "warn")}
    if not kinds:
        Lenient.token = token
    return kinds


def _is_inexact(x: object) -> bool:
    if isinstance(x, Array | numpy.ndarray | numpy.generic):
        return is_inexact(x.dtype)
    return isinstance(x, float | complex)


def _any_of(conditions: Iterable[Any]) -> Any:
    """Return the elementwise "or" of some booleans, which is false if there are none."""
    return functools.reduce(operator.or_, conditions, numpy.False_)


def _may_not_fit(x: Any) -> Any:
    """Return where floats may be invalid to cast to an integer."""
    return ~numpy.less(abs(x), 2.0**31)


def _unexplained(
    operands: Sequence[ArrayLike], result: Any, kinds: set[str], fold: Callable[[Any], Any]
) -> Any:
    """Return where a result has an infinity or a NaN that no operand accounts for.

    `fold` is applied to each boolean array before they are combined: the identity gives an answer
    for each element, and `numpy.any` gives one for the whole result.
    """
    given = [x for x in operands if _is_inexact(x)]
    has_nan = _any_of(fold(numpy.isnan(x)) for x in given)
    found = []
    if "invalid" in kinds:
        found.append(fold(numpy.isnan(result)) & ~has_nan)
    if kinds & {"divide", "over"}:
        has_infinity = _any_of(fold(numpy.isinf(x)) for x in given)
        found.append(fold(~numpy.isfinite(result)) & ~(has_nan | has_infinity))
    return _any_of(found)


def check_ufunc(
    original: numpy.ufunc,
    operands: Sequence[Any],
    results: Sequence[ndarray],
    mask: ndarray | None,
    kinds: set[str],
    dtype: DTypeLike | None,
) -> None:
    """Repeat a ufunc on the host for the elements in doubt, so that NumPy reports any error."""
    name, result = original.__name__, results[0]
    with numpy.errstate(all="ignore"):
        if _is_inexact(result):
            doubtful = _any_of(_unexplained(operands, y, kinds, lambda x: x) for y in results)
            if "under" in kinds and name in _MAY_UNDERFLOW:
                small = abs(result) < numpy.finfo(result.dtype).tiny
                doubtful = doubtful | small & ~_any_of(x == 0 for x in operands)
        elif name in _DIVISIONS:
            lowest = operands[0] == numpy.iinfo(result.dtype).min
            doubtful = (operands[-1] == 0) | lowest & (operands[-1] == -1)
        elif not is_bool(result.dtype) and any(map(_is_inexact, operands)):  # `dtype` casts them
            doubtful = _any_of(_may_not_fit(x) for x in operands if _is_inexact(x))
        else:
            return
        if not (doubtful if mask is None else (doubtful := doubtful & mask)).any():
            return
        shape = numpy.broadcast_shapes(result.shape, doubtful.shape)
        chosen = numpy.broadcast_to(doubtful, shape)
        parts = [
            to_host(numpy.broadcast_to(x, shape)[chosen]) if numpy.ndim(x) else to_host(x)
            for x in operands
        ]
    original(*parts, dtype=dtype, casting="unsafe")


def _snapshot(x: object) -> object:
    """Return a snapshot of a device array that later writes do not change, and else `x` itself."""
    return core.like(x, share(x)) if isinstance(x, Array) else x


def _is_doubtful(operands: Sequence[Any], result: Any, kinds: set[str]) -> bool:
    """Return whether a floating-point error may have gone into a function's result."""
    if not isinstance(result, Array):
        return False
    if _is_inexact(result):
        return bool(_unexplained(operands, result, kinds, numpy.any))
    # An integer result may be a cast of something that does not fit.
    sources = [x for x in operands if _is_inexact(x) and numpy.shape(x) == result.shape]
    return not is_bool(result.dtype) and any(_may_not_fit(x).any() for x in sources)


def checked_call(
    original: Callable[..., object],
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> Any:
    """Call wgarray's `function`, and then NumPy's `original` if the results suggest an error.

    Only the results are checked, and not the steps that led to them.
    """
    kinds, given = strict_kinds(), (*args, *kwargs.values())
    if not kinds or any(callable(x) and not isinstance(x, type) for x in given):
        return function(*args, **kwargs)
    before = tree.map(_snapshot, (args, kwargs))
    with numpy.errstate(all="ignore"):
        found = function(*args, **kwargs)
        operands = tree.leaves((before[0], {k: x for k, x in before[1].items() if k != "out"}))
        results = tree.leaves(args[:1] if found is None else found)
        computed = [x for x in results if found is None or getattr(x, "base", None) is None]
        doubtful = any(_is_doubtful(operands, x, kinds) for x in computed)
    owner = getattr(original, "__self__", None)  # no result shows an error in dividing integers
    divides = isinstance(owner, numpy.ufunc) and owner.__name__ in _DIVISIONS
    if doubtful or (divides and not any(map(_is_inexact, computed))):
        host_args, host_kwargs = tree.map(to_host, before)
        original(*host_args, **host_kwargs)
    return found
