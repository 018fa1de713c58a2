"""Testing whether an array is real or complex, in Fortran order, or a scalar."""

from __future__ import annotations

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import Array, is_scalar
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_complex
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.maths import complex_parts
from wgarray._orders import is_only_fortran
from wgarray._types import ArrayLike


@implements(numpy.iscomplex)
def iscomplex(x: ArrayLike) -> ndarray:
    """Return where the imaginary part of `x` is not zero."""
    return complex_parts.imag(to_device(x)) != 0


@implements(numpy.isreal)
def isreal(x: ArrayLike) -> ndarray:
    """Return where the imaginary part of `x` is zero."""
    return ~iscomplex(x)


@implements(numpy.iscomplexobj)
def iscomplexobj(x: ArrayLike) -> bool:
    """Return whether the dtype of `x` is complex, whatever its values."""
    return is_complex(x.dtype) if isinstance(x, Array) else numpy.iscomplexobj(x)


@implements(numpy.isrealobj)
def isrealobj(x: ArrayLike) -> bool:
    """Return whether the dtype of `x` is not complex, whatever its values."""
    return not iscomplexobj(x)


@implements(numpy.isfortran)
def isfortran(a: AnyArray) -> bool:
    """Return whether an array is contiguous in Fortran order and not in C order.

    Results are in C order unless "F" is asked for, so this can be False where NumPy's is True.
    """
    return is_only_fortran(a._layout) if isinstance(a, Array) else a.flags.fnc


def isscalar(element: object) -> bool:
    """Return whether `element` is a scalar, on the host or on the device, and not an array."""
    return is_scalar(element) if isinstance(element, Array) else numpy.isscalar(element)
