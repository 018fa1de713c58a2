"""Flipping, rotating and rolling arrays."""

import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wgarray._array.convert import to_device
from wgarray._array.core import view, wrap
from wgarray._array.dispatch import implements
from wgarray._numpy.arguments.common import (
    host_like,
)
from wgarray._numpy.manipulation.shapes import ndim, swapaxes
from wgarray._primitives import views
from wgarray._primitives.roll import rolled


@implements(numpy.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    """Shift elements along axes. Those that leave one end come in at the other."""
    a = to_device(a)
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    totals = [0] * a.ndim
    for step, place in _moves(shift, axis):
        totals[normalize_axis_index(operator.index(place), a.ndim)] += int(step)
    return wrap(rolled(a, tuple(totals)))


def _moves(shift: Any, axis: Any) -> Any:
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
def flip(m: Any, axis: Any = None) -> Any:
    """A view that runs backwards along some axes, by default all."""
    m = to_device(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return view(m, views.flip(m, axes)) if m.ndim else m[()]


def _flip_axis(m: Any, axis: int) -> Any:
    if ndim(m) <= axis:
        raise ValueError(f"Input must be >= {axis + 1}-d.")
    return flip(m, axis)


@implements(numpy.flipud)
def flipud(m: Any) -> Any:
    """A view that runs backwards along the first axis."""
    return _flip_axis(m, 0)


@implements(numpy.fliplr)
def fliplr(m: Any) -> Any:
    """A view that runs backwards along the second axis."""
    return _flip_axis(m, 1)


@implements(numpy.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    """A view turned by `k` quarter turns, from the first of `axes` towards the second."""
    m = to_device(m)
    numpy.rot90(host_like(m), 0, axes)  # raises NumPy's errors
    m = view(m, m)
    turns = k % 4
    for _ in range(next((n for n in range(3) if turns == n), 3)):  # `k` may be a float
        m = swapaxes(flip(m, axes[1]), *axes)
    return m
