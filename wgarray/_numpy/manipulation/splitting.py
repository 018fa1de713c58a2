"""Splitting an array into views."""

from __future__ import annotations

import itertools
import operator
from typing import Any, SupportsIndex

import numpy

from wgarray._array.core import view
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._numpy.arguments.operands import to_array
from wgarray._numpy.manipulation.shapes import moveaxis, ndim, shape
from wgarray._primitives import views
from wgarray._types import ArrayLike


@implements(numpy.array_split)
def array_split(
    ary: ArrayLike, indices_or_sections: ArrayLike, axis: SupportsIndex = 0
) -> list[ndarray]:
    """Split an array into views as `split` does, but into parts that need not be equal.

    If `indices_or_sections` is on the device, it is read.
    """
    ary = to_array(ary)
    length, axis = ary.shape[axis], operator.index(axis)
    if ndim(indices_or_sections):
        cuts = [0, *numpy.asarray(indices_or_sections).tolist(), length]
    else:
        sections = int(indices_or_sections)  # type: ignore[arg-type]  # it has no axes
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(length, sections)
        cuts = list(itertools.accumulate([0] + [each + 1] * extra + [each] * (sections - extra)))
    return [view(ary, views.section(ary, axis, slice(*ends))) for ends in itertools.pairwise(cuts)]


@implements(numpy.split)
def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: SupportsIndex = 0) -> list[ndarray]:
    """Split an array along an axis into views of equal parts, or of the parts between positions.

    If `indices_or_sections` is on the device, it is read. `ary` may be a list, which NumPy refuses
    for equal parts.
    """
    sections: Any = indices_or_sections
    if not ndim(sections) and shape(ary)[axis] % int(sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _split_axis(
    name: str, ary: ArrayLike, indices_or_sections: ArrayLike, axis: int, least: int
) -> list[ndarray]:
    """Split along `axis`, or along the last if there are fewer. `ary` must have `least` axes."""
    if ndim(ary) < least:
        raise ValueError(f"{name} only works on arrays of {least} or more dimensions")
    return split(ary, indices_or_sections, min(axis, ndim(ary) - 1))


@implements(numpy.vsplit)
def vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """Split an array into views along its first axis, as `split` does.

    If `indices_or_sections` is on the device, it is read.
    """
    return _split_axis("vsplit", ary, indices_or_sections, 0, 2)


@implements(numpy.hsplit)
def hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """Split an array into views along its second axis, or a vector along its only one.

    If `indices_or_sections` is on the device, it is read.
    """
    return _split_axis("hsplit", ary, indices_or_sections, 1, 1)


@implements(numpy.dsplit)
def dsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """Split an array into views along its third axis, as `split` does.

    If `indices_or_sections` is on the device, it is read.
    """
    return _split_axis("dsplit", ary, indices_or_sections, 2, 3)


@implements(numpy.unstack)
def unstack(x: ArrayLike, /, *, axis: SupportsIndex = 0) -> tuple[ndarray, ...]:
    """Return a tuple with a view of each slice along an axis."""
    if not ndim(x):
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))
