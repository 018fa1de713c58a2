"""Calls of NumPy that keep the guarantees which wgarray makes and NumPy does not.

A program must not be able to tell where a call ran. So sorts are stable here too, and a write is
whole or absent. A call that NumPy cannot be made to do in wgarray's way goes to the device.
"""

from collections.abc import Callable
from typing import Any

import numpy

from wgarray._dtypes import DType, is_complex, is_exact, is_signed
from wgarray._types import ArrayLike, HostArray


class NeedsDevice(Exception):
    """A call is to run on the device. Nothing has been written when this is raised."""


def require_castable(data: HostArray, dtype: DType) -> None:
    """Raise NeedsDevice unless all of some floats are within the range of an integer dtype."""
    if data.size:
        bits = 8 * dtype.itemsize - is_signed(dtype)
        low = -(2.0**bits) if is_signed(dtype) else 0.0
        if not low - 1 < float(data.real.min()) <= float(data.real.max()) < 2.0**bits:
            raise NeedsDevice


def _check_sort(kind: Any, order: Any, stable: bool | None) -> None:
    if kind is not None or order is not None:
        numpy.empty(0).sort(kind=kind, order=order, stable=stable)  # raises NumPy's errors


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: object = None,
    order: object = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> HostArray:
    _check_sort(kind, order, stable)
    x = numpy.asarray(a)
    if descending:  # this reverses the order of the values, and leaves NaN last
        x = ~x if is_exact(x.dtype) else -x
    return numpy.argsort(x, axis, stable=True)


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: object = None,
    order: object = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> HostArray:
    _check_sort(kind, order, stable)
    x = numpy.asarray(a)
    if descending:
        return numpy.take_along_axis(x, argsort(x, axis, descending=True), axis)
    # The quicker sort is as good unless equal elements differ, as zeros and NaNs may.
    is_plain = is_exact(x.dtype) or (x.real.all() and x.imag.dtype == x.dtype and (x == x).all())
    return numpy.sort(x, axis, stable=not is_plain)


def _partitioning(function: Callable[..., HostArray], whole: Callable[..., HostArray]) -> Any:
    """Make a version of `partition` or `argpartition` that sorts fully."""

    def call(a: ArrayLike, kth: Any, axis: int | None = -1, *args: Any, **kwargs: Any) -> HostArray:
        function(a, kth, axis, *args, **kwargs)  # raises NumPy's errors
        return whole(a, axis)

    return call


partition = _partitioning(numpy.partition, sort)
argpartition = _partitioning(numpy.argpartition, argsort)


def unique(ar: ArrayLike, *args: Any, sorted: bool = True, **kwargs: Any) -> Any:
    return numpy.unique(ar, *args, **kwargs)


def unique_values(x: ArrayLike, /) -> HostArray:
    return numpy.unique(x, equal_nan=False)


def put(a: HostArray, ind: Any, v: ArrayLike, mode: Any = "raise") -> None:
    if isinstance(a, numpy.ndarray) and numpy.size(v):
        # NumPy would write the elements that precede a bad index.
        checked = numpy.asarray(ind, numpy.intp) if mode == "raise" else ...
        numpy.broadcast_to(False, a.size)[checked]
    numpy.put(a, ind, v, mode)


def nan_to_num(x: ArrayLike, copy: bool | None = True, *args: Any, **kwargs: Any) -> Any:
    if not copy:
        raise NeedsDevice  # its code is made of calls that are placed, and ends with the write
    return numpy.nan_to_num(x, True, *args, **kwargs)


def setitem(a: HostArray, key: Any, value: Any) -> None:
    a[key] = numpy.asarray(value, a.dtype) if isinstance(value, list | tuple) else value


def changed_by_setitem(a: HostArray, key: Any, *_: object) -> HostArray:
    """Return a view that spans what an index names, judging an index array by its first axis."""
    items = key if isinstance(key, tuple) else (key,)
    if all(x is None or x is ... or isinstance(x, slice | int | numpy.integer) for x in items):
        return a[items if any(x is ... for x in items) else (*items, ...)]
    rows = numpy.asarray(items[0])
    if not rows.size or not numpy.isdtype(rows.dtype, "integral") or not a.size:
        return a
    rows = rows.astype(numpy.intp) % len(a)
    return a[rows.min() : rows.max() + 1]


def keeping_input(function: Callable[..., Any], place: int) -> Callable[..., Any]:
    """Make a version of a function that ignores `overwrite_input`, which comes at this place."""

    def call(*args: object, overwrite_input: bool = False, **kwargs: object) -> object:
        if len(args) > place:
            args = (*args[:place], False, *args[place + 1 :])
        return function(*args, **kwargs)

    return call


def copying(function: Callable[..., object]) -> Callable[..., object]:
    """Make a version of `array` or `asarray` that never shares the memory of a user's data."""

    def call(*args: object, **kwargs: object) -> object:
        if kwargs and kwargs.get("copy", True) not in (True, None):
            raise NeedsDevice  # which knows whether the array is wgarray's
        return function(*args, **kwargs)

    return call


def of_finite(function: Callable[..., Any], is_norm: bool) -> Callable[..., Any]:
    """Make a version of a function for finite operands alone, since LAPACK may hang on others."""

    def call(*args: object, **kwargs: object) -> object:
        order = args[1] if len(args) > 1 else kwargs.get("ord")
        if not is_norm or order in (2, -2, "nuc"):
            for x in (*args[: 1 if is_norm else 2], *kwargs.values()):
                if isinstance(x, numpy.ndarray | list | tuple) and not numpy.isfinite(x).all():
                    raise NeedsDevice
        return function(*args, **kwargs)

    return call


def of_ordinary(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a version of a ufunc that leaves complex special values to the device.

    NumPy's results for them are not always those of the Array API standard.
    """

    def call(x: Any, /, *args: object, **kwargs: object) -> object:
        if is_complex(numpy.asarray(x).dtype) and not (numpy.isfinite(x).all() and numpy.all(x)):
            raise NeedsDevice
        return function(x, *args, **kwargs)

    return call


def accumulating(function: Callable[..., Any], place: int) -> Callable[..., Any]:
    """Make a version of a function that refuses an `out` with no axes, on which NumPy crashes."""

    def call(*args: object, **kwargs: object) -> object:
        out = args[place] if len(args) > place else kwargs.get("out")
        for x in out if isinstance(out, tuple) else (out,):
            if isinstance(x, numpy.ndarray) and not x.ndim:
                raise ValueError("the output must have at least one axis")
        return function(*args, **kwargs)

    return call
