"""Calling a user's function on the rows, axes or elements of arrays."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array.convert import to_device
from wgarray._array.core import Array
from wgarray._array.dispatch import implements, on_host
from wgarray._array.ufunc import ufunc
from wgarray._numpy.arguments.common import NOT_GIVEN, as_integers
from wgarray._numpy.creation import from_data, from_shape
from wgarray._numpy.manipulation import shapes


@implements(numpy.apply_along_axis, creates=True)
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    """Call `func1d` on each row, which it gets as a device array."""
    x: Any = to_device(arr)
    axis = normalize_axis_index(axis, x.ndim)
    rows = shapes.moveaxis(x, axis, -1)
    others = rows.shape[:-1]
    if 0 in others:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    found: Any = None
    for index in numpy.ndindex(others):
        value = func1d(rows[*index, ...], *args, **kwargs)
        value = value if isinstance(value, Array) else from_data.asarray(value)
        if found is None:  # the first result decides the dtype, which may be one for the host
            found = from_shape.empty_like(value, shape=others + value.shape)
        found[*index, ...] = value
    own = range(len(others), found.ndim)
    return shapes.moveaxis(found, own, range(axis, axis + len(own)))


@implements(numpy.apply_over_axes, creates=True)
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Any:
    """Call `func(array, axis)` for each axis in turn, with a device array."""
    found = to_device(a)
    ndim = a.ndim
    for axis in as_integers(axes):
        axis += ndim if axis < 0 else 0
        found = func(found, axis)
        if found.ndim != ndim:
            found = shapes.expand_dims(found, axis)
        if found.ndim != ndim:
            raise ValueError("function is not returning an array of the correct shape")
    return found


class vectorize(numpy.vectorize):
    """`numpy.vectorize` for device arrays.

    The function is Python, so it runs on the host: each input is read once, and the results are
    uploaded. That is not counted as a fallback, and has no derivative.
    """

    __module__ = "wgarray"  # type: ignore[assignment]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is NOT_GIVEN:  # a decorator with keywords is being given its function
            return super().__call__(*args, **kwargs)
        return on_host(super().__call__, args, kwargs, counted=False)


def _host_method(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return on_host(getattr(self._original, name), args, kwargs, counted=False)

    return method


class _PythonUfunc(ufunc):
    """A ufunc that calls a Python function on host copies of the elements."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self.__name__, self.__doc__ = original.__name__, original.__doc__

    __call__ = _host_method("__call__")
    reduce = _host_method("reduce")
    accumulate = _host_method("accumulate")
    reduceat = _host_method("reduceat")
    outer = _host_method("outer")
    at = _host_method("at")


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, **kwargs: Any) -> Any:
    """`numpy.frompyfunc` for device arrays. Its results hold objects, so they stay on the host."""
    return _PythonUfunc(numpy.frompyfunc(func, nin, nout, **kwargs))
