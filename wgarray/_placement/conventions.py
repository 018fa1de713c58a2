"""Calls of NumPy that keep the guarantees which wgarray makes and NumPy does not.

A program must not be able to tell where a call ran. So sorts are stable here too, and a write is
whole or absent. A call that NumPy cannot be made to do in wgarray's way goes to the device.
"""

import contextlib
import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._dtypes import (
    FLOAT64,
    INT32,
    DType,
    is_complex,
    is_exact,
    is_float,
    is_inexact,
    is_integer,
    is_signed,
)
from wgarray._interop.numpy import NO_VALUE
from wgarray._types import ArrayLike, Casting, HostArray

FEW_ELEMENTS = 1024  # NumPy copies this many in less time than it takes to avoid the copy


class NeedsDevice(Exception):
    """A call is to run on the device. Nothing has been written when this is raised."""


def require_castable(data: HostArray, dtype: DType) -> None:
    """Raise NeedsDevice unless all of some floats are within the range of an integer dtype."""
    if data.size:
        bits = 8 * dtype.itemsize - is_signed(dtype)
        low = -(2.0**bits) if is_signed(dtype) else 0.0
        if not low - 1 < float(data.real.min()) <= float(data.real.max()) < 2.0**bits:
            raise NeedsDevice


def cast(data: HostArray, dtype: DType) -> HostArray:
    """Convert to a dtype. Floats beyond an integer's range saturate, as they do on the device."""
    if not (is_integer(dtype) and is_inexact(data.dtype)):
        return data.astype(dtype)
    with contextlib.suppress(NeedsDevice):
        require_castable(data, dtype)
        return data.astype(dtype)
    wide = numpy.iinfo(dtype if dtype.itemsize >= 4 else INT32)
    x = numpy.nan_to_num(data.astype(FLOAT64))
    is_high = x >= float(wide.max + 1)
    found = numpy.where(is_high, 0, numpy.maximum(x, wide.min)).astype(wide.dtype)
    return numpy.where(is_high, wide.dtype.type(wide.max), found).astype(dtype)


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
        found = x.flatten() if axis is None else x.copy("K")
        found[...] = numpy.take_along_axis(x, argsort(x, axis, descending=True), axis)
        return found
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


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> HostArray:
    if kind is not None:
        blanks = [numpy.zeros(1, numpy.asarray(x).dtype) for x in (element, test_elements)]
        numpy.isin(blanks[0], blanks[1], kind=kind)  # raises NumPy's errors
    return numpy.isin(element, test_elements, False, invert)


def _is_scattered(a: object) -> bool:
    """Return whether `a` is an array that NumPy's `take` and `put` would first copy."""
    return type(a) is numpy.ndarray and not a.flags.c_contiguous


def _positions(
    indices: ArrayLike, length: int, mode: object, casting: Casting = "same_kind"
) -> HostArray:
    """Return indices as positions along an axis that is not empty, or raise IndexError."""
    is_array = isinstance(indices, numpy.ndarray)
    index = numpy.asarray(indices, None if is_array else numpy.intp)
    index = index.astype(numpy.intp, casting=casting, copy=False)
    if mode in ("clip", b"clip", 0):
        return index.clip(0, length - 1)
    if mode not in ("wrap", b"wrap", 1):
        numpy.broadcast_to(False, length)[index]  # raises NumPy's error
    return index % length


def take(
    a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: Any = "raise"
) -> HostArray:
    if _is_scattered(a) and a.size > FEW_ELEMENTS:
        place = 0 if axis is None else normalize_axis_index(axis, a.ndim)
        index = _positions(indices, a.size if axis is None else a.shape[place], mode)
        a = (a.flat if axis is None else a)[(slice(None),) * place + (index.reshape(-1),)]
        indices = numpy.arange(index.size).reshape(index.shape)
    return numpy.asarray(a).take(indices, axis, out, mode)


def put(a: HostArray, ind: Any, v: Any, mode: Any = "raise") -> None:
    if isinstance(a, numpy.ndarray) and a.size and numpy.size(v):
        if not _is_scattered(a):
            a.take(ind, mode=mode)  # NumPy would write the elements that precede a bad index
        else:
            index = _positions(ind, a.size, mode, "safe")
            values = numpy.empty(index.size, a.dtype)
            values.put(numpy.arange(index.size), v, mode)
            a.flat[index.reshape(-1)] = values
            return
    numpy.put(a, ind, v, mode)


def changed_by_put(a: HostArray, ind: ArrayLike, v: object, mode: object = "raise") -> HostArray:
    """Return the smallest box of `a` that holds what `put` writes."""
    if not (a.ndim and a.size and numpy.size(ind) and numpy.size(v)):  # type: ignore[arg-type]
        return a
    places = numpy.unravel_index(_positions(ind, a.size, mode), a.shape)
    return a[tuple([slice(x.min(), x.max() + 1) for x in places])]


def _flat_key(arr: HostArray, indices: HostArray) -> tuple[HostArray, ...]:
    """Return the key for `take_along_axis` or `put_along_axis` on the flattened array."""
    if not is_integer(indices.dtype):
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != 1:
        raise ValueError("when axis=None, `indices` must have a single dimension.")
    return numpy.unravel_index(_positions(indices, arr.size, "raise"), arr.shape)


def take_along_axis(arr: ArrayLike, indices: HostArray, axis: int | None = -1) -> HostArray:
    arr = numpy.asarray(arr)
    if axis is None and arr.size > 1:  # NumPy would copy all of it
        return arr[_flat_key(arr, indices)]
    return numpy.take_along_axis(arr, indices, axis)


def put_along_axis(arr: HostArray, indices: HostArray, values: ArrayLike, axis: int | None) -> None:
    if axis is not None:
        numpy.put_along_axis(arr, indices, values, axis)
    elif arr.size > 1:  # NumPy 2.4 would write to a copy
        setitem(arr, _flat_key(arr, indices), values)
    else:
        numpy.put_along_axis(arr.reshape(-1), indices, values, 0)


def imag(val: ArrayLike) -> Any:
    """Return the imaginary part. The read-only zeros of a real array are in C order."""
    is_real_array = isinstance(val, numpy.ndarray) and not numpy.iscomplexobj(val)
    return numpy.imag(numpy.asarray(val, order="C") if is_real_array else val)


def meshgrid(*xi: ArrayLike, copy: bool = True, **kwargs: Any) -> tuple[HostArray, ...]:
    if not copy:
        raise NeedsDevice  # whose code makes only views, and marks the broadcast ones read-only
    return numpy.meshgrid(*xi, **kwargs)


def tile(A: ArrayLike, reps: Any) -> HostArray:
    found = numpy.tile(A, reps)
    return found if found.size else found.copy()  # NumPy gives a view of an empty array


def stack(arrays: Any, axis: int = 0, *args: Any, **kwargs: Any) -> HostArray:
    if type(axis) is bool:
        raise TypeError("an integer is required")
    return numpy.stack(arrays, axis, *args, **kwargs)


def histogramdd(*args: Any, **kwargs: Any) -> tuple[HostArray, list[HostArray]]:
    """Return the counts, and views of the edges, which may be arguments or one array twice."""
    counts, edges = numpy.histogramdd(*args, **kwargs)
    return counts, [x[...] for x in edges]


def histogram2d(*args: Any, **kwargs: Any) -> tuple[HostArray, ...]:
    counts, *edges = numpy.histogram2d(*args, **kwargs)
    return counts, *[x[...] for x in edges]


def nan_to_num(x: ArrayLike, copy: bool | None = True, *args: Any, **kwargs: Any) -> Any:
    if not copy:
        raise NeedsDevice  # its code is made of calls that are placed, and ends with the write
    return numpy.nan_to_num(x, True, *args, **kwargs)


def power(x1: Any, x2: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args or "out" in kwargs:
        exponents = numpy.asarray(x2)
        if is_signed(exponents.dtype) and exponents.ndim and exponents.min(initial=0) < 0:
            # NumPy would write the powers that precede a negative one of an integer.
            numpy.power(x1, x2, **{name: x for name, x in kwargs.items() if name != "out"})
    return numpy.power(x1, x2, *args, **kwargs)


def reciprocal(x: Any, /, *args: Any, **kwargs: Any) -> Any:
    data = numpy.asarray(x)
    if is_exact(data.dtype) and kwargs.get("dtype") is None and "signature" not in kwargs:
        x = numpy.where(data, data, numpy.int8(2) if data.dtype == bool else 2)  # so 0 gives 0
    return numpy.reciprocal(x, *args, **kwargs)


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


def of_finite(
    function: Callable[..., Any], count: int, orders: Collection[object] | None = None
) -> Callable[..., Any]:
    """Make a version of a function that leaves operands that are not finite to the device.

    LAPACK may hang on those, or lose a NaN. The operands are the first `count` arguments, and any
    keywords. If `orders` are given, only norms of those orders are checked.
    """

    def call(*args: object, **kwargs: object) -> object:
        order = args[1] if len(args) > 1 else kwargs.get("ord", kwargs.get("p"))
        if orders is None or order in orders:
            for x in (*args[:count], *kwargs.values()):
                if isinstance(x, numpy.ndarray | list | tuple) and not numpy.isfinite(x).all():
                    raise NeedsDevice
        return function(*args, **kwargs)

    return call


def of_ordinary(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a version of a ufunc that leaves complex special values to the device.

    NumPy's results for them are not always those of the Array API standard.
    """

    def call(x: Any, /, *args: object, **kwargs: object) -> object:
        data = numpy.asarray(x)
        # A zero is special only if one of its parts has a sign.
        if is_complex(data.dtype) and (
            not numpy.isfinite(data).all() or any(data[data == 0].tobytes())
        ):
            raise NeedsDevice
        return function(x, *args, **kwargs)

    return call


def of_integers(function: Callable[..., Any], places: range) -> Callable[..., Any]:
    """Make a version of a function whose sizes and diagonal, at these places, must be integers."""

    def call(*args: Any, **kwargs: Any) -> object:
        named = [x for name, x in kwargs.items() if name in ("N", "M", "n", "m", "k")]
        for x in (*args[places.start : places.stop], *named):
            if x is not None:
                operator.index(x)
        return function(*args, **kwargs)

    return call


def of_fitting_mean(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a version of `var` or its kin that takes only the `mean` and `ddof` that fit."""

    def call(a: Any, *args: Any, **kwargs: Any) -> object:
        if kwargs:
            mean, ddof = kwargs.get("mean"), kwargs.get("ddof", 0)
            if type(ddof) is not int and (numpy.ndim(ddof) or numpy.iscomplexobj(ddof)):
                raise NeedsDevice
            if mean is not None and mean is not NO_VALUE:
                numpy.broadcast_to(mean, numpy.shape(a))  # raises NumPy's error
                if numpy.iscomplexobj(mean) and not numpy.iscomplexobj(a):
                    raise NeedsDevice
        return function(a, *args, **kwargs)

    return call


def spacing(function: Callable[..., Any], place: int) -> Callable[..., Any]:
    """Make a version of `linspace` or its kin that leaves a cast out of range to the device.

    `place` is the position of `dtype`.
    """

    def call(*args: Any, **kwargs: Any) -> object:
        dtype = args[place] if len(args) > place else kwargs.get("dtype")
        if dtype is not None and is_integer(dtype := numpy.dtype(dtype)):
            rest = {name: x for name, x in kwargs.items() if name not in ("dtype", "axis")}
            points = function(*args[:place], **rest)
            require_castable(numpy.floor(points[0] if type(points) is tuple else points), dtype)
        return function(*args, **kwargs)

    return call


def filling(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a version of a function that casts values to the dtype of its first argument.

    It leaves a cast out of range to the device.
    """

    def call(*args: Any, **kwargs: Any) -> object:
        if args and hasattr(args[0], "dtype") and is_integer(dtype := args[0].dtype):
            for x in (*args[1:], *kwargs.values()):
                if isinstance(x, numpy.ndarray | numpy.generic) and is_inexact(x.dtype):
                    require_castable(numpy.asarray(x), dtype)
        return function(*args, **kwargs)

    return call


def with_dtype(function: Callable[..., HostArray]) -> Callable[..., HostArray]:
    """Make a version of `fftfreq` or `rfftfreq` that takes the array API standard's `dtype`."""

    def call(*args: object, dtype: Any = None, **kwargs: object) -> HostArray:
        if dtype is not None and not is_float(numpy.dtype(dtype)):
            raise NeedsDevice  # whose code raises the error
        found = function(*args, **kwargs)
        return found if dtype is None else found.astype(dtype, copy=False)

    return call


def _apart(x: object, out: HostArray) -> object:
    """Return an argument, with a copy in place of each array that may overlap `out`."""
    if type(x) is list or type(x) is tuple:
        return type(x)([_apart(item, out) for item in x])
    return x.copy() if type(x) is numpy.ndarray and numpy.may_share_memory(x, out) else x


def reading_first(function: Callable[..., Any], place: int) -> Callable[..., Any]:
    """Make a version of a function whose `out`, at this place, may overlap its input."""

    def call(*args: object, **kwargs: object) -> object:
        out = args[place] if len(args) > place else kwargs.get("out")
        if type(out) is numpy.ndarray:
            args = tuple([x if n == place else _apart(x, out) for n, x in enumerate(args)])
            kwargs = {name: x if name == "out" else _apart(x, out) for name, x in kwargs.items()}
        return function(*args, **kwargs)

    return call


def reducing(function: Callable[..., Any], ufunc: numpy.ufunc) -> Callable[..., Any]:
    """Make a version of a function such as `sum` that goes straight to its ufunc if it can."""
    reduce = ufunc.reduce

    def call(*args: Any, **kwargs: Any) -> object:
        if not 0 < len(args) <= 2 or type(args[0]) is not numpy.ndarray:
            return function(*args, **kwargs)
        if not kwargs:
            return reduce(*args) if len(args) == 2 else reduce(args[0], None)
        if len(args) == len(kwargs) == 1 and "axis" in kwargs:
            return reduce(args[0], kwargs["axis"])
        return function(*args, **kwargs)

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


def filling_output(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a version of a transform that fills its `out`, which some versions of NumPy drop."""

    def call(*args: Any, **kwargs: Any) -> object:
        out = args[4] if len(args) > 4 else kwargs.get("out")
        if out is None:
            return function(*args, **kwargs)
        found = function(*args[:4], **{name: x for name, x in kwargs.items() if name != "out"})
        if not isinstance(out, numpy.ndarray) or out.shape != found.shape:
            raise NeedsDevice  # whose code raises the error
        numpy.copyto(out, found)
        return out

    return call
