"""Testing whether any or all of an array's elements are true."""

from __future__ import annotations

import numpy

from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import NOT_GIVEN
from wgarray._numpy.maths.reductions import fold
from wgarray._primitives.reduce import ALL, ANY
from wgarray._types import ArrayLike, Axes


@implements(numpy.any)
def any(
    a: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ndarray:
    """Return whether at least one element is true along some axes, by default all."""
    return fold(ANY, a, axis, None, out, keepdims, NOT_GIVEN, where)


@implements(numpy.all)
def all(
    a: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ndarray:
    """Return whether every element is true along some axes, by default all."""
    return fold(ALL, a, axis, None, out, keepdims, NOT_GIVEN, where)
