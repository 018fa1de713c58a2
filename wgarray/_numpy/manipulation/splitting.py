"""Splitting an array into views."""

import itertools
from typing import Any

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import view
from wgarray._array.dispatch import implements
from wgarray._numpy.manipulation.shapes import moveaxis, ndim, shape
from wgarray._primitives import views


@implements(numpy.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Like `split`, but the number of parts need not divide the axis."""
    ary = to_device(ary)
    length = ary.shape[axis]
    if ndim(indices_or_sections):
        cuts = [0, *numpy.asarray(indices_or_sections).tolist(), length]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(length, sections)
        cuts = list(itertools.accumulate([0] + [each + 1] * extra + [each] * (sections - extra)))
    return [view(ary, views.section(ary, axis, slice(*ends))) for ends in itertools.pairwise(cuts)]


@implements(numpy.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Views of equal parts along an axis, or of the parts between given positions."""
    if not ndim(indices_or_sections) and shape(ary)[axis] % int(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _split_axis(name: str, ary: Any, indices_or_sections: Any, axis: int, least: int) -> Any:
    if ndim(ary) < least:
        raise ValueError(f"{name} only works on arrays of {least} or more dimensions")
    return split(ary, indices_or_sections, min(axis, ndim(ary) - 1))


@implements(numpy.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the first axis."""
    return _split_axis("vsplit", ary, indices_or_sections, 0, 2)


@implements(numpy.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the second axis, or along a vector."""
    return _split_axis("hsplit", ary, indices_or_sections, 1, 1)


@implements(numpy.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the third axis."""
    return _split_axis("dsplit", ary, indices_or_sections, 2, 3)


@implements(numpy.unstack)
def unstack(x: Any, /, *, axis: int = 0) -> Any:
    """A view of each slice along an axis, as a tuple."""
    if not ndim(x):
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))
