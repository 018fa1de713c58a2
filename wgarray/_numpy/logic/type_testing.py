"""x"""

from __future__ import annotations

from typing import Any

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import Array, is_scalar
from wgarray._array.dispatch import implements
from wgarray._dtypes import is_complex
from wgarray._numpy.manipulation.shapes import is_only_fortran
from wgarray._numpy.maths import complex_parts


@implements(numpy.iscomplex)
def iscomplex(x: Any) -> Any:
    """Where the imaginary part is not zero."""
    return complex_parts.imag(to_device(x)) != 0


@implements(numpy.isreal)
def isreal(x: Any) -> Any:
    """Where the imaginary part is zero."""
    return ~iscomplex(x)


@implements(numpy.iscomplexobj)
def iscomplexobj(x: Any) -> Any:
    """Whether the dtype is complex, whatever the values."""
    return is_complex(x.dtype) if isinstance(x, Array) else numpy.iscomplexobj(x)


@implements(numpy.isrealobj)
def isrealobj(x: Any) -> Any:
    """Whether the dtype is not complex, whatever the values."""
    return not iscomplexobj(x)


@implements(numpy.isfortran)
def isfortran(a: Any) -> Any:
    """Whether an array is contiguous in Fortran order and not in C order."""
    return is_only_fortran(a) if isinstance(a, Array) else a.flags.fnc


def isscalar(element: Any) -> bool:
    """Whether this is a number, on the host or on the device, and not an array."""
    return is_scalar(element) if isinstance(element, Array) else numpy.isscalar(element)
