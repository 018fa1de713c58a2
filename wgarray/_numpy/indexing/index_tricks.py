"""Generating index arrays: `indices`, `ix_`, `r_` and `c_`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex, overload

import numpy

from wgarray._array.convert import device_dtype, stream_among
from wgarray._array.device_choice import beside_its_arrays
from wgarray._array.dispatch import HOST_SCALARS, implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_bool
from wgarray._numpy.arguments.common import as_shape
from wgarray._numpy.arguments.indices import as_index, index_to_device
from wgarray._numpy.arguments.operands import dtype_if_on_device, to_array
from wgarray._numpy.arguments.results import owning
from wgarray._numpy.creation import from_data, ranges
from wgarray._numpy.creation.grids import SliceBuilder, SliceRange, dense_grid, open_grid
from wgarray._numpy.manipulation import joining, shapes
from wgarray._types import ArrayLike, DTypeLike


@overload
def indices(
    dimensions: Iterable[SupportsIndex], dtype: DTypeLike | None = ..., sparse: Literal[False] = ...
) -> ndarray: ...
@overload
def indices(
    dimensions: Iterable[SupportsIndex], dtype: DTypeLike | None = ..., *, sparse: Literal[True]
) -> tuple[ndarray, ...]: ...
@overload
def indices(
    dimensions: Iterable[SupportsIndex], dtype: DTypeLike | None = ..., sparse: bool = ...
) -> Any: ...
@implements(numpy.indices, creates=True)
def indices(
    dimensions: Iterable[SupportsIndex], dtype: DTypeLike | None = int, sparse: bool = False
) -> ndarray | tuple[ndarray, ...]:
    """Return, for each axis of a shape, every element's index along that axis.

    The results are stacked in one array, or with `sparse` are a tuple of arrays that broadcast
    together.
    """
    sizes: tuple[Any, ...] = tuple(dimensions)  # `arange` takes floats too, if `sparse`
    work = device_dtype(dtype)
    if sparse:
        return tuple(map(owning, open_grid([ranges.arange(size, dtype=dtype) for size in sizes])))
    return dense_grid([ranges.arange(size, dtype=work) for size in as_shape(sizes)], work)


@implements(numpy.ix_, creates=True)
def ix_(*args: ArrayLike) -> tuple[ndarray, ...]:
    """Return index vectors shaped so that together they select every combination.

    If one is a boolean mask on the device, the call waits for it.
    """
    given = [as_index(x) for x in args]
    if any(x.ndim != 1 for x in given):
        raise ValueError("Cross index must be 1 dimensional")
    stream = stream_among(given)
    # A host mask becomes positions before it is uploaded, so that their number needs no read-back.
    given = [x.nonzero()[0] if is_bool(x.dtype) else x for x in given]
    vectors = [index_to_device(x, stream) for x in given]
    return tuple(
        x if vector is argument else owning(x)
        for x, vector, argument in zip(open_grid(vectors), vectors, args)
    )


class _Joiner(SliceBuilder[ndarray]):
    """The class of `r_` and `c_`, which join the arrays, numbers and slices that index them.

    `r_` joins along the first axis, and `c_` joins as columns. A slice stands for a range. A
    leading string sets "axis", "axis,ndmin" or "axis,ndmin,place". An item with fewer than `ndmin`
    axes gains some, and its own then start at axis `place`. The strings "r" and "c" ask for a
    `numpy.matrix`, which lives on the host.
    """

    def __init__(self, name: str, axis: int, ndmin: int, place: int) -> None:
        super().__init__(name)
        self._settings = (axis, ndmin, place)

    def __len__(self) -> int:
        return 0

    def __getitem__(self, key: object) -> ndarray:
        if isinstance(key, str):  # it names the caller's variables, as in "a b; c d"
            caller = sys._getframe(1)
            return numpy.bmat(key, caller.f_locals, caller.f_globals)  # type: ignore[return-value]
        return super().__getitem__(key)

    def _parse_directive(self, directive: str) -> tuple[int, ...]:
        """Return the axis, `ndmin` and `place` that a leading string sets, or their defaults."""
        try:
            given = [] if directive in ("r", "c") else [int(x) for x in directive.split(",")]
        except ValueError:
            raise ValueError(f"unknown special directive {directive!r}") from None
        given = given if len(given) <= 3 else given[:2]
        return (*given, *self._settings[len(given) :])

    def _build(self, key: object) -> Any:
        return self._join(*key) if isinstance(key, tuple) else self._join(key)

    @beside_its_arrays
    def _join(self, *given: object) -> Any:
        items: list[Any] = list(given)
        directive = items.pop(0) if items and isinstance(items[0], str) else None
        if any(isinstance(x, str) for x in items):
            raise ValueError("special directives must be the first entry.")
        axis, ndmin, place = (
            self._settings if directive is None else self._parse_directive(directive)
        )
        parts = [x if isinstance(x, HOST_SCALARS) else _with_ndmin(x, ndmin, place) for x in items]
        dtype = device_dtype(numpy.result_type(*map(dtype_if_on_device, parts)) if parts else None)
        parts = [from_data.array(x, dtype, copy=None, ndmin=ndmin) for x in parts]
        found = joining.concatenate(parts, axis)
        if directive not in ("r", "c"):
            return found
        matrix = numpy.asmatrix(numpy.asarray(found))
        return matrix.T if directive == "c" and found.ndim == 1 else matrix


def _with_ndmin(item: object, ndmin: int, place: int) -> ndarray:
    """Return an item of `r_` with at least `ndmin` axes, among which its own start at `place`."""
    if isinstance(item, slice):
        span = SliceRange(item)
        if span.is_count:
            item = ranges.linspace(span.start, span.stop, span.length())
        else:
            item = ranges.arange(span.start, span.stop, span.step)
    x = to_array(item)
    added = ndmin - x.ndim
    if added <= 0:
        return x
    before = min(place, added) if place >= 0 else place + added + 1
    if before < 0 or (place > added and x.ndim):
        raise ValueError("axes don't match array")
    return shapes.reshape(x, (1,) * before + x.shape + (1,) * (added - before))


r_ = _Joiner("r_", axis=0, ndmin=1, place=-1)
"""An object that joins what it is indexed with along the first axis. A slice is a range."""
c_ = _Joiner("c_", axis=-1, ndmin=2, place=0)
"""An object that joins what it is indexed with side by side, with each vector as a column."""
