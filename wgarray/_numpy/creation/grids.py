"""Grids of coordinates: `meshgrid`, `mgrid`, `ogrid` and `fromfunction`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Literal, SupportsIndex, TypeVar

import numpy

from wgarray._array.convert import HostOnly, device_dtype
from wgarray._array.core import Array, wrap
from wgarray._array.device_choice import beside_its_arrays
from wgarray._array.dispatch import implements
from wgarray._array.fallback import on_host
from wgarray._array.hosted import is_on_host
from wgarray._array.index_bounds import known_facts
from wgarray._array.ndarray import ndarray
from wgarray._array.neighbours import foreign_among
from wgarray._core.policy import policy
from wgarray._dtypes import DType, is_integer
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_shape
from wgarray._numpy.arguments.indices import with_bounds
from wgarray._numpy.arguments.operands import dtype_if_on_device
from wgarray._numpy.creation import from_data, from_shape, ranges
from wgarray._numpy.manipulation import joining, shapes
from wgarray._primitives import views
from wgarray._primitives.elementwise import copy
from wgarray._types import ArrayLike, DTypeLike

_Result = TypeVar("_Result")


def open_grid(vectors: Sequence[ndarray]) -> tuple[ndarray, ...]:
    """Return views that put each vector along an axis of its own, so that they broadcast."""
    axes = range(len(vectors))
    return tuple(
        x.reshape([x.size if axis == own else 1 for axis in axes]) for own, x in enumerate(vectors)
    )


def _spread(x: ndarray, shape: Shape) -> ndarray:
    """Return a new array of `x` broadcast to a shape. A large one is left to fuse on the device."""
    if math.prod(shape) <= policy.limit or not isinstance(x, Array):  # text stays NumPy's
        return shapes.broadcast_to(x, shape).copy()
    return wrap(copy(views.broadcast(x, shape)))


def _with_bounds_of(grid: ndarray, vectors: Sequence[ndarray]) -> ndarray:
    """Give a new `grid` the bounds of the `vectors` that it is made of, if those are known."""
    if not grid.size or not is_integer(grid.dtype) or is_on_host(grid):
        return grid
    facts = [x for x in map(known_facts, vectors) if x is not None]
    if len(facts) < len(vectors):
        return grid
    return with_bounds(grid, min(x.low for x in facts), max(x.high for x in facts))


def dense_grid(vectors: Sequence[ndarray], dtype: DType) -> ndarray:
    """Return the vectors broadcast against each other, and stacked along a new first axis."""
    if not vectors:
        return from_shape.empty(0, dtype)
    planes = shapes.broadcast_arrays(*open_grid(vectors))
    return _with_bounds_of(joining.stack(planes, dtype=dtype, casting="unsafe"), vectors)


@implements(numpy.meshgrid, creates=True)
def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[ndarray, ...]:
    """Return, for each of several vectors, its coordinate at every point of the grid they span.

    With `copy=False`, the results are views of device arrays, and read-only if they are broadcast.
    """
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
    return tuple(
        _spread(x, x.shape) if copy or not isinstance(given, Array) else x
        for x, given in zip(grids, xi)
    )


@implements(numpy.fromfunction, creates=True)
def fromfunction(
    function: Callable[..., _Result],
    shape: Iterable[SupportsIndex],
    *,
    dtype: DTypeLike | None = float,
    like: object = None,
    **kwargs: object,
) -> _Result:
    """Call `function` once, on device arrays that hold each element's index along each axis.

    The arrays are separate, where NumPy's are views of one. `like` does not change the type of the
    result.
    """
    sizes = as_shape(tuple(shape))
    work = device_dtype(dtype)
    # Separate arrays, unlike the planes of `indices`, fuse into what the function computes.
    axes = open_grid([ranges.arange(size, dtype=work) for size in sizes])
    return function(*(_with_bounds_of(_spread(x, sizes), [x]) for x in axes), **kwargs)


def _read_if_on_device(x: object) -> Any:
    """Return a host copy of a device array or scalar, or anything else as it is."""
    return numpy.asarray(x)[()] if isinstance(x, Array) else x


class SliceRange:
    """A slice that stands for a range of numbers.

    Attributes:
        is_count: Whether the step was imaginary. `step` is then the number of points, and the
            last point is `stop`.
        numbers: The start, stop and step, as `numpy.result_type` takes them.
    """

    def __init__(self, part: object) -> None:
        if not isinstance(part, slice):  # NumPy raises AttributeError too, by accident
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
        """Return the number of points. It may be negative if the range runs backwards."""
        return int(self.step if self.is_count else math.ceil((self.stop - self.start) / self.step))

    def points(self, dtype: DType) -> ndarray:
        """Return the points as a vector."""
        start, step, length = self.start, self.step, self.length()
        if is_integer(dtype):  # `arange` records the bounds, which indexing can then use
            return ranges.arange(int(start), int(start) + length * int(step), int(step), dtype)
        if self.is_count:
            step = 1 if length == 1 else (self.stop - start) / float(length - 1)
        return ranges.arange(length, dtype=dtype) * step + start


class SliceBuilder(Generic[_Result]):
    """An object that makes an array when it is indexed, as NumPy's object of the same name does."""

    def __init__(self, name: str) -> None:
        self._name, self.__module__ = name, "wgarray"

    def __repr__(self) -> str:
        return f"wgarray.{self._name}"

    def __reduce__(self) -> str:
        return self._name

    @beside_its_arrays
    def __getitem__(self, key: object) -> _Result:
        if not foreign_among([key]):
            with contextlib.suppress(HostOnly):
                return self._build(key)
        return on_host(getattr(numpy, self._name).__getitem__, (key,), {})

    def _build(self, key: object) -> _Result:
        """Return the result for a key, or raise HostOnly to have NumPy's object make it."""
        raise NotImplementedError


class _Grid(SliceBuilder[_Result]):
    """The class of `mgrid` and `ogrid`, which give the coordinates of a grid that slices span.

    `mgrid` stacks full grids, and `ogrid` gives arrays that broadcast together. An imaginary step
    is a number of points, of which the last is the stop. A step that is on the device is read, and
    so are the ends unless the step is imaginary.
    """

    def __init__(self, name: str, sparse: bool) -> None:
        super().__init__(name)
        self.sparse = sparse

    def _build(self, key: object) -> Any:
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


mgrid: _Grid[ndarray] = _Grid("mgrid", sparse=False)
"""An object that, indexed with slices, gives each coordinate at every point of their grid."""
ogrid: _Grid[Any] = _Grid("ogrid", sparse=True)
"""An object like `mgrid` that gives one array for each slice, shaped to broadcast with the rest."""
