"""Functional programming: calling a user's function on the lines, axes or elements of arrays."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy

from wgarray._array.convert import to_host
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.fallback import on_host
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import ufunc
from wgarray._dtypes import BOOL
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import NOT_GIVEN, as_integers, normalize_axis_index
from wgarray._numpy.arguments.operands import to_array
from wgarray._numpy.arguments.results import owning
from wgarray._numpy.creation import from_data, from_shape
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.sorting import searching
from wgarray._types import ArrayLike, ShapeLike


@implements(numpy.apply_along_axis, creates=True)
def apply_along_axis(
    func1d: Callable[..., Any],
    axis: SupportsIndex,
    arr: ArrayLike,
    *args: object,
    **kwargs: object,
) -> ndarray:
    """Call `func1d` on each line along an axis, and gather the results in one array.

    The function gets each line as a view of `arr`, which for a NumPy array is NumPy's.
    """
    x = arr if type(arr) is numpy.ndarray else to_array(arr)
    axis = normalize_axis_index(axis, x.ndim)
    rows = shapes.moveaxis(x, axis, -1)
    others = rows.shape[:-1]
    if 0 in others:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    calls = (func1d(rows[*index, ...], *args, **kwargs) for index in numpy.ndindex(others))
    first = next(calls)
    values = itertools.chain([first], calls)
    if type(first) is not numpy.ndarray and isinstance(first, numpy.ndarray):
        # NumPy gathers the results of a subclass, so that they keep their masks or their units.
        lines = numpy.broadcast_to(False, x.shape)
        return numpy.apply_along_axis(lambda _: to_host(next(values)), axis, lines)  # type: ignore[return-value]
    found: Any = None
    for index, value in zip(numpy.ndindex(others), values):
        if not isinstance(value, Array):
            value = from_data.asarray(value)
        if found is None:  # the first result decides the dtype, which may be a host-only one
            found = from_shape.empty_like(value, shape=others + value.shape)
        found[*index, ...] = value
    own = range(len(others), found.ndim)
    return shapes.moveaxis(found, own, range(axis, axis + len(own)))


@implements(numpy.apply_over_axes, creates=True)
def apply_over_axes(
    func: Callable[[ndarray, int], ndarray], a: AnyArray, axes: ShapeLike
) -> ndarray:
    """Call `func(array, axis)` for each of `axes` in turn, keeping the number of axes.

    The function gets a device array.
    """
    found = to_array(a)
    ndim = a.ndim
    for axis in as_integers(axes):
        axis += ndim if axis < 0 else 0
        found = func(found, axis)
        if found.ndim != ndim:
            found = shapes.expand_dims(found, axis)
        if found.ndim != ndim:
            raise ValueError("function is not returning an array of the correct shape")
    return found


@implements(numpy.piecewise, creates=True)
def piecewise(
    x: ArrayLike,
    condlist: ArrayLike,
    funclist: Sequence[Callable[..., ArrayLike] | ArrayLike],
    *args: object,
    **kw: object,
) -> ndarray:
    """Evaluate a function given in pieces, each a function or a constant with a condition.

    Each function is called at most once, with a device array of the elements that it applies to.
    The call waits for the device to count those, unless every piece is a constant.
    """
    x = to_array(x)
    conditions = _conditions(condlist, x)
    count = len(conditions)
    if len(funclist) == count + 1:
        covered = conditions[0]
        for condition in conditions[1:]:
            covered = covered | condition
        conditions.append(~covered)
    elif len(funclist) != count:
        raise ValueError(
            f"with {count} condition(s), either {count} or {count + 1} functions are expected"
        )
    tested = conditions[0].shape
    if tested != x.shape[: len(tested)]:
        raise IndexError(f"a condition of shape {tested} does not match an array of {x.shape}")
    rows = x.reshape(conditions[0].size, *x.shape[len(tested) :])
    found = from_shape.zeros_like(rows)
    for condition, piece in zip(conditions, funclist):
        if callable(piece):
            chosen = searching.flatnonzero(condition)
            if chosen.size and rows.size:
                found[chosen] = piece(rows[chosen], *args, **kw)
        else:
            found[condition.reshape(-1)] = piece
    return owning(found.reshape(x.shape))


def _conditions(condlist: Any, x: Array) -> list[ndarray]:
    """Return boolean arrays of one shape, from a sequence of conditions or from a single one."""
    if not hasattr(condlist, "__len__") or (x.ndim and not _is_array(condlist[0])):
        condlist = [condlist]
    conditions = [to_array(condition, BOOL) for condition in condlist]
    if not conditions:
        raise IndexError("piecewise needs at least one condition")
    if len({condition.shape for condition in conditions}) > 1:
        raise ValueError("the conditions must all have one shape")
    return conditions


def _is_array(x: object) -> bool:
    """Return whether an item of `condlist` is a whole condition, and not an element of one."""
    return isinstance(x, list) or (hasattr(x, "ndim") and hasattr(x, "__len__"))


class vectorize(numpy.vectorize):
    """A wrapper that calls a Python function on each element of arrays, as NumPy's does.

    The function runs on the host: each input is read once, and the results are uploaded. That is
    not counted as a fallback, has no derivative, and cannot be traced.
    """

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if self.pyfunc is NOT_GIVEN:  # a decorator with keywords is being given its function
            return super().__call__(*args, **kwargs)
        return on_host(super().__call__, args, kwargs, counted=False)


def _host_method(name: str) -> Callable[..., Any]:
    """Return a method that calls the NumPy ufunc's method of this name, on host copies."""

    def method(self: _PythonUfunc, *args: object, **kwargs: object) -> Any:
        return on_host(getattr(self._original, name), args, kwargs, counted=False)

    return method


class _PythonUfunc(ufunc):
    """A ufunc that calls a Python function on host copies of the elements."""

    def __init__(self, original: numpy.ufunc) -> None:
        self._original = original
        self.__name__, self.__doc__ = original.__name__, original.__doc__

    __call__ = _host_method("__call__")
    reduce = _host_method("reduce")
    accumulate = _host_method("accumulate")
    reduceat = _host_method("reduceat")
    outer = _host_method("outer")
    at = _host_method("at")


def frompyfunc(func: Callable[..., object], /, nin: int, nout: int, **kwargs: Any) -> ufunc:
    """Return a ufunc that calls a Python function on each element of its arguments.

    It reads device arrays and runs on the host, where its results stay, since they hold objects.
    """
    return _PythonUfunc(numpy.frompyfunc(func, nin, nout, **kwargs))
