"""Reductions of deferred arrays, which pass over the places that the mask leaves out.

Each function here returns None for a call that it does not serve.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from wgarray._array.convert import device_dtype, download
from wgarray._array.core import result, wrap
from wgarray._array.host_call import ATOMS
from wgarray._array.masks.deferred import Selected, Step, expression_of, share_a_mask
from wgarray._array.masks.elementwise import FUNCTION_COST, rehearsed
from wgarray._array.value_checks import unless_any
from wgarray._dtypes import (
    FLOAT32,
    FLOAT64,
    ON_DEVICE,
    UINT32,
    DType,
    is_complex,
    is_float,
    is_inexact,
)
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, evaluate
from wgarray._primitives.reduce import ANY, MAX, MIN, SUM, reduce
from wgarray._primitives.scalar import table
from wgarray._types import Number

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray


class Skipping(NamedTuple):
    """How a reduction passes over elements.

    Attributes:
        neutral: Gives the value that changes no result. If this is None, `where` is passed.
        extreme: The name of the ufunc that refuses to reduce no elements, if there is one.
        takes_complex: Whether that way is right for complex numbers.
    """

    neutral: Callable[[DType], Any] | None
    extreme: str = ""
    takes_complex: bool = True


def _nan_or(otherwise: Callable[[DType], Any]) -> Callable[[DType], Any]:
    return lambda dtype: numpy.nan if is_float(dtype) else otherwise(dtype)


_ZERO = Skipping(lambda dtype: 0)
SKIPPING = {
    **dict.fromkeys(("sum", "nansum", "any", "count_nonzero", "linalg.norm"), _ZERO),
    **dict.fromkeys(("mean", "var", "std", "nanmean", "nanvar", "nanstd"), Skipping(None)),
    **dict.fromkeys(("prod", "nanprod"), Skipping(lambda dtype: 1, takes_complex=False)),
    "all": Skipping(lambda dtype: 1),
    "max": Skipping(MAX.identity, "maximum", False),
    "min": Skipping(MIN.identity, "minimum", False),
    "nanmax": Skipping(_nan_or(MAX.identity), "fmax", False),
    "nanmin": Skipping(_nan_or(MIN.identity), "fmin", False),
}
_OPTIONS = frozenset({"axis", "keepdims", "dtype", "ddof", "initial"})


def _mask_for(gate: Selected, spread: ndarray) -> MathValue:
    """Return an expression's mask, shaped to broadcast against its spread elements."""
    mask = gate.mask.value
    if spread._layout.shape == gate.shape != mask._layout.shape:
        mask = views.reshape(mask, (mask.size,) + (1,) * gate.trailing)
    return MathValue.of(mask)


def _filled(gate: Selected, spread: ndarray, neutral: Number) -> ndarray:
    return wrap(table.where(_mask_for(gate, spread), spread, neutral))


def _total(gate: Selected, spread: ndarray, is_mean: bool) -> ndarray:
    """Return the sum or the mean of all elements, in half the time of the general code."""
    mask, axes, dtype = _mask_for(gate, spread), tuple(range(spread.ndim)), gate.dtype
    found = reduce(SUM, table.where(mask, spread, 0), axes)
    if is_mean:
        count = reduce(SUM, views.broadcast(mask, spread.shape), axes, UINT32)
        found = evaluate(table.divide, (found, count), (dtype, dtype), dtype)
    return result(found)


def _unless_empty(found: ndarray, gate: Selected, name: str) -> ndarray:
    """Raise NumPy's error if nothing is selected. Programs catch that, so this may wait."""
    mask, is_known = gate.mask.value, gate.mask.refusal is None
    if is_known and gate.mask.usage.has_any:
        return found
    has_any = MathValue.of(reduce(ANY, mask, tuple(range(mask.ndim))))
    message = f"zero-size array to reduction operation {name} which has no identity"
    if not is_known:
        return unless_any(found, result(table.logical_not(has_any)), ValueError, message)
    if not download(has_any):
        raise ValueError(message)
    gate.mask.usage.has_any = True
    return found


def _along_rows(
    original: Step, on_device: Step, gate: Selected, axes: Sequence[int], options: dict[str, Any]
) -> ndarray | None:
    """Reduce axes other than the unknown one, which leaves the result deferred."""
    model = rehearsed(original, (gate,), options) if 0 not in gate.shape else None
    if model is None:
        return None
    axis = gate.axis - (0 if model.ndim == gate.ndim else sum(x < gate.axis for x in axes))
    shape = (*model.shape[:axis], gate.shape[gate.axis], *model.shape[axis + 1 :])
    step, dtype = functools.partial(on_device, **options), ON_DEVICE[model.dtype]
    return Selected(gate.mask, shape, axis, dtype, step, (gate,), FUNCTION_COST).new_array()


def _has_negative_zero(x: object) -> bool:
    parts = (x.real, x.imag) if isinstance(x, float | complex | numpy.inexact) else ()
    return any(part == 0 and numpy.signbit(part) for part in parts)


def _is_served(name: str, gate: Selected, args: Sequence[Any], options: dict[str, Any]) -> bool:
    """Return whether a reduction's arguments are ones for which skipping is known to be right."""
    if len(args) > (1 if name == "linalg.norm" else 2) or not _OPTIONS.issuperset(options):
        return False
    if not ATOMS.issuperset(type(x) for key, x in options.items() if key != "axis"):
        return False
    if (dtype := options.get("dtype")) is not None:
        dtype = device_dtype(dtype)
        if is_complex(dtype) != is_complex(gate.dtype):
            return False
        if SKIPPING[name].neutral is None and not is_inexact(dtype):
            return False
    if name in ("sum", "nansum") and _has_negative_zero(options.get("initial")):
        return False  # adding the neutral zeros would change its sign
    takes_dtype = SKIPPING[name].takes_complex or not is_complex(gate.dtype)
    return takes_dtype and options.get("initial", 0) is not None


def _is_differentiated(gate: Selected) -> bool:
    return any(trace.open and trace.differentiates for trace in gate.traces)


def apply_reduction(
    name: str, original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]
) -> ndarray | None:
    """Return a reduction of a deferred array."""
    gate, skipping = expression_of(args[0]), SKIPPING[name]
    if gate is None or (len(args) > 1 and "axis" in kwargs):
        return None
    options = {**kwargs, "axis": args[1]} if len(args) > 1 else kwargs
    axis = options.get("axis")
    try:
        if not _is_served(name, gate, args, options):
            return None
        axes = range(gate.ndim) if axis is None else normalize_axis_tuple(axis, gate.ndim)
    except (TypeError, ValueError):
        return None
    if gate.axis not in axes:
        return _along_rows(original, on_device, gate, axes, options)
    if skipping.extreme and gate.mask.refusal is None and _is_differentiated(gate):
        return None  # an infinite extreme would share its slope with the neutral elements
    found = gate.spread(0, axis is None and not options.get("keepdims"))
    if found is None:
        return None
    is_usual = not options and gate.dtype in (FLOAT32, FLOAT64) and found._layout.contiguous
    if is_usual and name in ("sum", "mean"):
        return _total(gate, found, is_mean=name == "mean")
    if skipping.neutral is None:
        return on_device(found, **options, where=wrap(_mask_for(gate, found)))
    found = on_device(_filled(gate, found, skipping.neutral(gate.dtype)), **options)
    is_checked = skipping.extreme and "initial" not in options
    return _unless_empty(found, gate, skipping.extreme) if is_checked else found


def apply_to_vectors(on_device: Step, x: object, y: object) -> ndarray | None:
    """Return a function of two deferred vectors to which a pair of zeros adds nothing."""
    first, second = expression_of(x), expression_of(y)
    if first is None or second is None or first.ndim + second.ndim > 2:
        return None
    if not share_a_mask((first, second)):
        return None
    a, b = first.spread(), second.spread()
    if a is None or b is None:
        return None
    return on_device(_filled(first, a, 0), _filled(second, b, 0))
