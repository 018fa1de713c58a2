"""Libraries that hand arrays to compiled code, and so must be given NumPy's arrays.

They have no way to ask for those, so wgarray looks at the name of the calling module. Nothing else
about them is known here, which is why SciPy, Matplotlib, scikit-learn and the rest share this file.
"""

import sys
from types import FrameType

import numpy

# These packages hand to compiled code what they convert, or draw from a user's generator.
HOST_PACKAGES = frozenset((
    "scipy", "sklearn", "skimage", "pandas", "statsmodels", "networkx", "matplotlib",
    "mpl_toolkits", "seaborn",
))  # fmt: skip
# They call these functions of NumPy's to convert an argument, as others call `asarray`.
CONVERSIONS = frozenset((
    numpy.atleast_1d, numpy.atleast_2d, numpy.atleast_3d, numpy.broadcast_arrays, numpy.ravel,
))  # fmt: skip
# These modules ignore an `output`, or skip a step, unless `isinstance` finds NumPy's own array.
TYPE_TESTERS = ("scipy.ndimage.", "scipy.signal._peak_finding", "scipy.sparse.linalg._matfuncs")


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_host_library(caller: FrameType | None) -> bool:
    """Return whether a frame is in one of the packages that need NumPy's arrays."""
    return caller is not None and _package(caller) in HOST_PACKAGES


def is_called_by_host_library() -> bool:
    """Return whether the innermost frame outside wgarray is in one of those packages."""
    caller: FrameType | None = sys._getframe()
    while caller is not None and _package(caller) == "wgarray":
        caller = caller.f_back
    return is_host_library(caller)


def converts_for_host(function: object, caller: FrameType | None) -> bool:
    """Return whether a call of a NumPy function is a library's way to get host arrays."""
    return function in CONVERSIONS and is_host_library(caller)


def tests_for_numpy(caller: FrameType | None) -> bool:
    """Return whether a frame is in one of the modules in which arrays must pass for NumPy's."""
    return caller is not None and str(caller.f_globals.get("__name__")).startswith(TYPE_TESTERS)
