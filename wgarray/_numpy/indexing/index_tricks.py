"""Grids of coordinates, and the objects that build arrays from slices."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array.convert import HostOnly, device_dtype, stream_among, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.device_choice import beside_its_arrays
from wgarray._array.dispatch import HOST_SCALARS, implements, on_host
from wgarray._array.index_bounds import known_facts
from wgarray._dtypes import DType, is_bool, is_integer
from wgarray._numpy.arguments.common import as_shape
from wgarray._numpy.arguments.indices import as_index, index_to_device, with_bounds
from wgarray._numpy.creation import from_data, from_shape, ranges
from wgarray._numpy.manipulation import joining, shapes
from wgarray._primitives import views
from wgarray._primitives.elementwise import copy


def _crossed(vectors: Sequence[Any]) -> tuple[Any, ...]:
    """Views that put each vector along an axis of its own."""
    axes = range(len(vectors))
    return tuple(
        x.reshape([x.size if axis == own else 1 for axis in axes]) for own, x in enumerate(vectors)
    )


def _drawn_from(grid: Any, vectors: Sequence[Any]) -> Any:
    """A new array of some vectors' values, given the range that they are known to have."""
    if not grid.size or not is_integer(grid.dtype):
        return grid
    facts = [x for x in map(known_facts, vectors) if x is not None]
    if len(facts) < len(vectors):
        return grid
    return with_bounds(grid, min(x.low for x in facts), max(x.high for x in facts))


def _dense(vectors: Sequence[Any], dtype: DType) -> Any:
    if not vectors:
        return from_shape.empty(0, dtype)
    planes = shapes.broadcast_arrays(*_crossed(vectors))
    return _drawn_from(joining.stack(planes, dtype=dtype, casting="unsafe"), vectors)


@implements(numpy.indices, creates=True)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """For each axis of a shape, every element's index along that axis."""
    sizes, work = tuple(dimensions), device_dtype(dtype)
    if sparse:
        return _crossed([ranges.arange(size, dtype=dtype) for size in sizes])
    return _dense([ranges.arange(size, dtype=work) for size in as_shape(sizes)], work)


@implements(numpy.fromfunction, creates=True)
def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """Call a function once, on arrays that hold each element's index along each axis."""
    sizes = as_shape(tuple(shape))
    # Separate arrays, unlike the planes of `indices`, fuse into what the function computes.
    axes = indices(sizes, device_dtype(dtype), sparse=True)
    return function(
        *(_drawn_from(wrap(copy(views.broadcast(x, sizes))), [x]) for x in axes), **kwargs
    )


@implements(numpy.ix_, creates=True)
def ix_(*args: Any) -> Any:
    """Shape index vectors so that together they select every combination."""
    given = [as_index(x) for x in args]
    if any(x.ndim != 1 for x in given):
        raise ValueError("Cross index must be 1 dimensional")
    stream = stream_among(given)
    # The length of a host mask's positions needs no read-back.
    given = [x.nonzero()[0] if is_bool(x.dtype) else x for x in given]
    return _crossed([index_to_device(x, stream) for x in given])


def _described(x: Any) -> Any:
    return x.dtype if isinstance(x, Array) else x


def _on_host(x: Any) -> Any:
    return numpy.asarray(x)[()] if isinstance(x, Array) else x


class _Span:
    """A slice as a range. An imaginary step is a number of points, which include the stop."""

    def __init__(self, part: Any) -> None:
        if not isinstance(part, slice):  # NumPy's type, though only by accident
            raise AttributeError(f"a grid is indexed by slices, not by {type(part).__name__}")
        self.step = 1 if part.step is None else _on_host(part.step)
        self.start, self.stop = 0 if part.start is None else part.start, part.stop
        self.is_counted = isinstance(self.step, complex | numpy.complexfloating)
        if self.is_counted:
            self.step = abs(self.step)
        else:  # the length depends on the ends
            self.start, self.stop = _on_host(self.start), _on_host(self.stop)
        self.numbers = [_described(x) for x in (self.start, self.stop, self.step)]

    def length(self) -> int:
        return int(
            self.step if self.is_counted else math.ceil((self.stop - self.start) / self.step)
        )

    def points(self, dtype: DType) -> Any:
        start, step, length = self.start, self.step, self.length()
        if is_integer(dtype):  # `arange` knows its range
            return ranges.arange(int(start), int(start) + length * int(step), int(step), dtype)
        if self.is_counted:
            step = 1 if length == 1 else (self.stop - start) / float(length - 1)
        device = stream_among([start, self.stop]).device
        return ranges.arange(length, dtype=dtype, device=device) * step + start


class _Builder:
    """An object that makes an array when it is indexed."""

    def __init__(self, name: str) -> None:
        self._name, self.__module__ = name, "wgarray"

    def __repr__(self) -> str:
        return f"wgarray.{self._name}"

    def __reduce__(self) -> str:
        return self._name

    @beside_its_arrays
    def __getitem__(self, key: Any) -> Any:
        try:
            return self._build(key)
        except HostOnly:
            pass
        return on_host(getattr(numpy, self._name).__getitem__, (key,), {})

    def _build(self, key: Any) -> Any:
        raise NotImplementedError


class _Grid(_Builder):
    """Coordinates from slices: `mgrid` stacks full grids, and `ogrid` gives ones that broadcast."""

    def __init__(self, name: str, sparse: bool) -> None:
        super().__init__(name)
        self.sparse = sparse

    def _build(self, key: Any) -> Any:
        if not isinstance(key, tuple | list):
            span = _Span(key)
            if span.is_counted:
                return span.points(device_dtype(numpy.result_type(*span.numbers)))
            return ranges.arange(span.start, span.stop, span.step)
        spans = [_Span(part) for part in key]
        dtype = device_dtype(numpy.result_type(0, *(x for span in spans for x in span.numbers)))
        vectors = [span.points(dtype) for span in spans]
        if self.sparse:
            return _crossed(vectors)
        as_shape([span.length() for span in spans])  # refuses a range that runs backwards
        return _dense(vectors, dtype)


class _Joiner(_Builder):
    """Joins arrays, numbers and slices: `r_` along the first axis, and `c_` as columns.

    A leading string sets "axis", "axis,ndmin" or "axis,ndmin,place", where `place` is the axis at
    which the own axes of an item with fewer than `ndmin` start. "r" and "c" ask for a
    `numpy.matrix`, which lives on the host.
    """

    def __init__(self, name: str, axis: int, ndmin: int, place: int) -> None:
        super().__init__(name)
        self._settings = (axis, ndmin, place)

    def __len__(self) -> int:
        return 0

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):  # names of the caller's variables, as in "a b; c d"
            caller = sys._getframe(1)
            return numpy.bmat(key, caller.f_locals, caller.f_globals)
        return super().__getitem__(key)

    def _directed(self, directive: str) -> tuple[int, ...]:
        try:
            given = [] if directive in ("r", "c") else [int(x) for x in directive.split(",")]
        except ValueError:
            raise ValueError(f"unknown special directive {directive!r}") from None
        given = given if len(given) <= 3 else given[:2]
        return (*given, *self._settings[len(given) :])

    def _build(self, key: Any) -> Any:
        items = list(key) if isinstance(key, tuple) else [key]
        directive = items.pop(0) if items and isinstance(items[0], str) else None
        if any(isinstance(x, str) for x in items):
            raise ValueError("special directives must be the first entry.")
        axis, ndmin, place = self._settings if directive is None else self._directed(directive)
        stream = stream_among(items)
        parts = [
            x if isinstance(x, HOST_SCALARS) else _raised(x, ndmin, place, stream) for x in items
        ]
        dtype = device_dtype(numpy.result_type(*map(_described, parts)) if parts else None)
        parts = [
            from_data.array(to_device(x, dtype, stream), copy=None, ndmin=ndmin) for x in parts
        ]
        found = joining.concatenate(parts, axis)
        if directive not in ("r", "c"):
            return found
        matrix = numpy.asmatrix(numpy.asarray(found))
        return matrix.T if directive == "c" and found.ndim == 1 else matrix


def _raised(item: Any, ndmin: int, place: int, stream: Any) -> Any:
    """An item of `r_` with at least `ndmin` axes, among which its own start at `place`."""
    if isinstance(item, slice):
        span = _Span(item)
        if span.is_counted:
            item = ranges.linspace(span.start, span.stop, span.length(), device=stream.device)
        else:
            item = ranges.arange(span.start, span.stop, span.step, device=stream.device)
    x = to_device(item, None, stream)
    added = ndmin - x.ndim
    if added <= 0:
        return x
    before = min(place, added) if place >= 0 else place + added + 1
    if before < 0 or (place > added and x.ndim):
        raise ValueError("axes don't match array")
    return shapes.reshape(x, (1,) * before + x.shape + (1,) * (added - before))


mgrid = _Grid("mgrid", sparse=False)
"""Indexed with slices, gives each coordinate at every point of the grid that they span."""
ogrid = _Grid("ogrid", sparse=True)
"""Like `mgrid`, but each coordinate has one long axis and broadcasts along the rest."""
r_ = _Joiner("r_", axis=0, ndmin=1, place=-1)
"""Joins what it is indexed with along the first axis. A slice stands for a range."""
c_ = _Joiner("c_", axis=-1, ndmin=2, place=0)
"""Joins what it is indexed with side by side, each vector as a column."""
