"""x"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array.convert import HostOnly, device_dtype, stream_among
from wgarray._array.core import Array, wrap
from wgarray._array.device_choice import beside_its_arrays
from wgarray._array.dispatch import implements, on_host
from wgarray._array.index_bounds import known_facts
from wgarray._dtypes import DType, is_integer
from wgarray._numpy.arguments.common import as_shape
from wgarray._numpy.arguments.indices import with_bounds
from wgarray._numpy.creation import from_data, from_shape, ranges
from wgarray._numpy.manipulation import joining, shapes
from wgarray._primitives import views
from wgarray._primitives.elementwise import copy


def open_grid(vectors: Sequence[Any]) -> tuple[Any, ...]:
    """Views that put each vector along an axis of its own."""
    axes = range(len(vectors))
    return tuple(
        x.reshape([x.size if axis == own else 1 for axis in axes]) for own, x in enumerate(vectors)
    )


def _with_bounds_of(grid: Any, vectors: Sequence[Any]) -> Any:
    """A new array of some vectors' values, given the range that they are known to have."""
    if not grid.size or not is_integer(grid.dtype):
        return grid
    facts = [x for x in map(known_facts, vectors) if x is not None]
    if len(facts) < len(vectors):
        return grid
    return with_bounds(grid, min(x.low for x in facts), max(x.high for x in facts))


def dense_grid(vectors: Sequence[Any], dtype: DType) -> Any:
    if not vectors:
        return from_shape.empty(0, dtype)
    planes = shapes.broadcast_arrays(*open_grid(vectors))
    return _with_bounds_of(joining.stack(planes, dtype=dtype, casting="unsafe"), vectors)


@implements(numpy.meshgrid, creates=True)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    """For each of several vectors, its coordinate at every point of the grid that they span."""
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        from_data.asarray(x).reshape([-1 if axis == own else 1 for axis in range(len(xi))])
        for x, own in zip(xi, axes)
    ]
    if not sparse:
        grids = [*shapes.broadcast_arrays(*grids)]
    return tuple(x.copy() if copy else x for x in grids)


@implements(numpy.fromfunction, creates=True)
def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """Call a function once, on arrays that hold each element's index along each axis."""
    sizes = as_shape(tuple(shape))
    work = device_dtype(dtype)
    # Separate arrays, unlike the planes of `indices`, fuse into what the function computes.
    axes = open_grid([ranges.arange(size, dtype=work) for size in sizes])
    return function(
        *(_with_bounds_of(wrap(copy(views.broadcast(x, sizes))), [x]) for x in axes), **kwargs
    )


def dtype_if_on_device(x: Any) -> Any:
    return x.dtype if isinstance(x, Array) else x


def _read_if_on_device(x: Any) -> Any:
    return numpy.asarray(x)[()] if isinstance(x, Array) else x


class SliceRange:
    """A slice as a range. An imaginary step is a number of points, which include the stop."""

    def __init__(self, part: Any) -> None:
        if not isinstance(part, slice):  # NumPy's type, though only by accident
            raise AttributeError(f"a grid is indexed by slices, not by {type(part).__name__}")
        self.step = 1 if part.step is None else _read_if_on_device(part.step)
        self.start, self.stop = 0 if part.start is None else part.start, part.stop
        self.is_count = isinstance(self.step, complex | numpy.complexfloating)
        if self.is_count:
            self.step = abs(self.step)
        else:  # the length depends on the ends
            self.start, self.stop = _read_if_on_device(self.start), _read_if_on_device(self.stop)
        self.numbers = [dtype_if_on_device(x) for x in (self.start, self.stop, self.step)]

    def length(self) -> int:
        return int(self.step if self.is_count else math.ceil((self.stop - self.start) / self.step))

    def points(self, dtype: DType) -> Any:
        start, step, length = self.start, self.step, self.length()
        if is_integer(dtype):  # `arange` knows its range
            return ranges.arange(int(start), int(start) + length * int(step), int(step), dtype)
        if self.is_count:
            step = 1 if length == 1 else (self.stop - start) / float(length - 1)
        device = stream_among([start, self.stop]).device
        return ranges.arange(length, dtype=dtype, device=device) * step + start


class SliceBuilder:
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


class _Grid(SliceBuilder):
    """Coordinates from slices: `mgrid` stacks full grids, and `ogrid` gives ones that broadcast."""

    def __init__(self, name: str, sparse: bool) -> None:
        super().__init__(name)
        self.sparse = sparse

    def _build(self, key: Any) -> Any:
        if not isinstance(key, tuple | list):
            span = SliceRange(key)
            if span.is_count:
                return span.points(device_dtype(numpy.result_type(*span.numbers)))
            return ranges.arange(span.start, span.stop, span.step)
        spans = [SliceRange(part) for part in key]
        dtype = device_dtype(numpy.result_type(0, *(x for span in spans for x in span.numbers)))
        vectors = [span.points(dtype) for span in spans]
        if self.sparse:
            return open_grid(vectors)
        as_shape([span.length() for span in spans])  # refuses a range that runs backwards
        return dense_grid(vectors, dtype)


mgrid = _Grid("mgrid", sparse=False)
"""Indexed with slices, gives each coordinate at every point of the grid that they span."""
ogrid = _Grid("ogrid", sparse=True)
"""Like `mgrid`, but each coordinate has one long axis and broadcasts along the rest."""
