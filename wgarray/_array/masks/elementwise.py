"""Calls that treat each selected element by itself, and so leave a selection deferred.

Each function here returns None for a call that it does not serve. The usual code then makes the
operands real, and raises any error.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy

from wgarray import _layouts, _orders
from wgarray._array.convert import convert, upload
from wgarray._array.core import Array, is_scalar, wrap
from wgarray._array.hosted import NUMBERS, home_of_array
from wgarray._array.masks.deferred import Selected, Step, expression_of, share_a_mask
from wgarray._array.masks.picking import ordered_snapshot
from wgarray._core.home import other_homes
from wgarray._dtypes import BOOL, ON_DEVICE, DType, is_complex, is_integer, is_signed
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._primitives import views

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray
    from wgarray._array.ufunc import ufunc

FUNCTION_COST = 8  # the instructions that a function such as `clip` is taken to need
MAX_ROW = 64  # the longest list that is taken for a row


def operands_of(args: Sequence[Any]) -> tuple[Selected, list[Any], Shape] | None:
    """Return the first expression among some arguments, all as operands, and their joint shape.

    The result is None unless the expressions share a mask, and the others broadcast along its axis.
    """
    operands, expressions, others = list(args), [], []
    for number, x in enumerate(args):
        if x is None or type(x) in NUMBERS:
            continue
        if isinstance(x, Array) and x._gate.is_deferred:
            if (gate := expression_of(x)) is None:
                return None
            operands[number] = gate
            expressions.append(gate)
            continue
        if type(x) in (list, tuple) and len(x) <= MAX_ROW and NUMBERS.issuperset(map(type, x)):
            x = operands[number] = numpy.array(x)
        if not (isinstance(x, Array) or (type(x) is numpy.ndarray and x.dtype in ON_DEVICE)):
            return None
        others.append(number)
    if not expressions:  # another thread has made them real
        return None
    first = expressions[0]
    stream, shapes = first.mask.value._storage.node.stream, {x.shape for x in expressions}
    if other_homes and any(x.mask.value._storage.node.stream is not stream for x in expressions):
        return None
    for x in map(operands.__getitem__, others):
        is_elsewhere = other_homes and isinstance(x, Array) and home_of_array(x) is not stream.home
        if is_elsewhere or (x.ndim > first.trailing and x.shape[-1 - first.trailing] != 1):
            return None
        shapes.add(x.shape)
    try:
        shape = first.shape if len(shapes) == 1 else _layouts.broadcast_shapes(list(shapes))
    except ValueError:
        return None
    if 0 in shape or (len(expressions) > 1 and not share_a_mask(expressions)):
        return None
    for number in others:
        if not isinstance(x := operands[number], Array):
            operands[number] = wrap(upload(x, stream))
        elif not is_scalar(x):
            operands[number] = ordered_snapshot(x)
    return first, operands, shape


def _kind(x: Any) -> DType | type:
    """Return what `resolve_dtypes` takes for an operand."""
    kind = x._python_type if isinstance(x, Array) else type(x)
    return kind if kind in (int, float, complex) else BOOL if kind is bool else x.dtype


@functools.lru_cache(CACHE_SIZE, typed=True)
def _loop(function: ufunc, *kinds: DType | type) -> tuple[Sequence[DType], DType, int] | None:
    """Return the dtypes that a ufunc works in, that of its result and its cost, if it has code."""
    try:
        *dtypes, result = function._original.resolve_dtypes((*kinds, None))
    except TypeError:
        return None
    operation = function._operations[0]
    if not all(x in ON_DEVICE for x in (*dtypes, result)) or not operation.supports(dtypes[0]):
        return None
    return dtypes, ON_DEVICE[result], operation.cost(ON_DEVICE[dtypes[0]])


def _may_raise(function: ufunc, operands: Sequence[Any], dtypes: Sequence[DType]) -> bool:
    """Return whether a ufunc may raise for the values of its operands."""
    for x, dtype in zip(operands, dtypes):
        if type(x) is int and not 0 <= x < 128:
            info = numpy.iinfo(dtype if is_integer(dtype) else numpy.int64)
            if not info.min <= x <= info.max:
                return True
    if function._original is not numpy.power or not is_signed(dtypes[0]):
        return False
    exponent = operands[1]
    return exponent < 0 if type(exponent) in NUMBERS else is_signed(exponent.dtype)


def _of_ufunc(function: ufunc, args: Sequence[Any]) -> Selected | None:
    found = (
        operands_of(args)
        if function.nout == 1 and args[0] is not None and args[-1] is not None
        else None
    )
    if found is None:
        return None
    first, operands, shape = found
    loop = _loop(function, *map(_kind, operands))
    if loop is None or _may_raise(function, operands, loop[0]):
        return None
    step = function._unary if len(args) == 1 else function._binary
    axis = len(shape) - first.trailing - 1
    return Selected(first.mask, shape, axis, loop[1], step, operands, loop[2])


def apply_ufunc(function: ufunc, *args: Any) -> ndarray | None:
    """Return a ufunc's result as a deferred array."""
    gate = _of_ufunc(function, args)
    return None if gate is None else gate.new_array()


def _updated(step: Step, x: ndarray, other: object) -> ndarray:
    """Return a new array that is as `x` would be after an in-place operator."""
    found, axes = convert(step(x, other), x.dtype), _orders.of_layout(x._layout)
    is_in_order = _orders.of_layout(found._layout) == axes
    return wrap(found if is_in_order else views.copy_in_order(found, axes))


def update(function: ufunc, x: ndarray, other: object) -> bool:
    """Do an in-place operator on a deferred array, and return whether that was possible."""
    old = expression_of(x)
    if old is None or old.parent is not None or not x._writeable:
        return False
    with old.mask.value._storage.node.stream.lock:  # another thread may update it too
        new = _of_ufunc(function, (x, other))
        if new is None or new.step is None or type(old := new.operands[0]) is not Selected:
            return False
        if new.capture is not old.capture or any(t.hides_values for t in new.traces - old.traces):
            return False  # a loop or a `vmap` must see each write to an array from outside it
        is_castable = new.dtype is old.dtype or numpy.can_cast(new.dtype, old.dtype, "same_kind")
        if new.shape != old.shape or not is_castable:
            return False
        if new.dtype != old.dtype or new.ndim > 1:
            new.step, new.dtype = functools.partial(_updated, new.step), old.dtype
        if x._gate is not old:  # a signal handler has used it
            return False
        new.views = old.views
        new.attach(x)
    return True


def _stand_in(x: Any) -> Any:
    """Return an operand for NumPy that has the dtype of `x`, and no elements if `x` is deferred."""
    if type(x) is Selected:
        return numpy.empty((*x.shape[: x.axis], 0, *x.shape[x.axis + 1 :]), x.dtype)
    if not isinstance(x, Array):
        return x
    return x._python_type() if x._python_type else numpy.zeros(x.shape, x.dtype)


def rehearsed(
    original: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> numpy.ndarray | None:
    """Return NumPy's result for stand-ins, or None if it raises or the device cannot hold that."""
    stand_ins = list(map(_stand_in, args))
    try:
        found = original(*stand_ins, **kwargs)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if type(found) is numpy.ndarray and found.dtype in ON_DEVICE else None


def apply_function(
    original: Callable[..., Any],
    on_device: Step,
    arrays: Sequence[Any],
    options: Sequence[Any],
    kwargs: dict[str, Any],
) -> ndarray | None:
    """Return an elementwise function's result as a deferred array. `options` follow `arrays`."""
    found = operands_of(arrays)
    if found is None:
        return None
    first, operands, shape = found
    model = rehearsed(original, (*operands, *options), kwargs)
    if model is None or model.ndim != len(shape):
        return None

    def step(*given: object) -> Any:
        return on_device(*given, *options, **kwargs)

    axis, dtype = len(shape) - first.trailing - 1, ON_DEVICE[model.dtype]
    return Selected(first.mask, shape, axis, dtype, step, operands, FUNCTION_COST).new_array()


def complex_part(x: ndarray, on_device: Step) -> ndarray | None:
    """Return the real or the imaginary part of a deferred complex array, as a view."""
    gate = expression_of(x)
    if gate is None or not is_complex(gate.dtype):
        return None
    dtype = ON_DEVICE[numpy.finfo(gate.dtype).dtype]
    view = Selected(gate.mask, gate.shape, gate.axis, dtype, on_device, (gate,))
    view.parent = x
    return view.new_array()
