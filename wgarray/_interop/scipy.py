"""Letting arrays pass for NumPy's in the modules of SciPy that would otherwise ignore them."""

import sys

import numpy

from wgarray._array.protocols import Lender
from wgarray._interop.host_libraries import tests_for_numpy


def _class_for_caller(x: object) -> type:
    return numpy.ndarray if tests_for_numpy(sys._getframe().f_back) else type(x)


# `isinstance` asks for `__class__` when the type itself does not match.
vars(Lender)["__class__"].__init__(_class_for_caller)
