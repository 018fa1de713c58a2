"""Libraries that hand arrays to compiled code, and so must be given NumPy's arrays.

They have no way to ask for those, so wgarray looks at the name of the calling module. Nothing else
about them is known here, which is why SciPy, Matplotlib, scikit-learn and the rest share this file.
"""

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


def is_host_library(caller: FrameType | None) -> bool:
    """Return whether a frame is in one of the packages that need NumPy's arrays."""
    module = caller and caller.f_globals.get("__name__")
    return str(module).partition(".")[0] in HOST_PACKAGES


def converts_for_host(function: object, caller: FrameType | None) -> bool:
    """Return whether a call of a NumPy function is a library's way to get host arrays."""
    return function in CONVERSIONS and is_host_library(caller)
