"""Rearranging elements: flipping, rotating and rolling."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from wgarray._array.core import view, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._numpy.arguments.common import host_like, normalize_axis_index, normalize_axis_tuple
from wgarray._numpy.arguments.operands import to_array
from wgarray._numpy.arguments.results import owning
from wgarray._numpy.manipulation.shapes import ndim, swapaxes
from wgarray._primitives import views
from wgarray._primitives.roll import rolled
from wgarray._types import ArrayLike, Axes


@implements(numpy.roll)
def roll(a: ArrayLike, shift: ArrayLike, axis: Axes = None) -> ndarray:
    """Return a copy with the elements shifted along axes, or along the flattened array.

    Elements that leave one end come in at the other. A `shift` that is on the device is read.
    """
    a = to_array(a)
    if axis is None:
        return owning(roll(a.reshape(-1), shift, 0).reshape(a.shape))
    totals = [0] * a.ndim
    for step, place in _shifts_and_axes(shift, axis):
        totals[normalize_axis_index(operator.index(place), a.ndim)] += int(step)
    return wrap(rolled(a, tuple(totals)))


def _shifts_and_axes(shift: Any, axis: Any) -> Iterable[tuple[Any, ...]]:
    """Return `shift` and `axis` broadcast against each other, as pairs of a shift and an axis."""
    if type(shift) is int and type(axis) is int:
        return [(shift, axis)]
    is_paired = type(shift) is type(axis) is tuple and len(shift) == len(axis)
    if is_paired and {*map(type, shift + axis)} == {int}:
        return zip(shift, axis)
    moves = numpy.broadcast(numpy.asarray(shift), axis)
    if moves.ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    return moves


@implements(numpy.flip)
def flip(m: ArrayLike, axis: Axes = None) -> ndarray:
    """Return a view that runs backwards along some axes, by default all of them."""
    m = to_array(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return view(m, views.flip(m, axes)) if m.ndim else m[()]


def _flip_axis(m: ArrayLike, axis: int) -> ndarray:
    if ndim(m) <= axis:
        raise ValueError(f"Input must be >= {axis + 1}-d.")
    return flip(m, axis)


@implements(numpy.flipud)
def flipud(m: ArrayLike) -> ndarray:
    """Return a view that runs backwards along the first axis."""
    return _flip_axis(m, 0)


@implements(numpy.fliplr)
def fliplr(m: ArrayLike) -> ndarray:
    """Return a view that runs backwards along the second axis."""
    return _flip_axis(m, 1)


@implements(numpy.rot90)
def rot90(m: ArrayLike, k: int | numpy.integer = 1, axes: Sequence[int] = (0, 1)) -> ndarray:
    """Return a view turned by `k` quarter turns, from the first of `axes` towards the second."""
    m = to_array(m)
    numpy.rot90(host_like(m), 0, axes)  # type: ignore[call-overload]  # raises NumPy's errors
    m = view(m, m)
    turns = k % 4
    for _ in range(next((n for n in range(3) if turns == n), 3)):  # `k` may be a float
        m = swapaxes(flip(m, axes[1]), *axes)
    return m
