"""Libraries that hand arrays to compiled code, and so must be given NumPy's arrays.

They have no way to ask for those, so wgarray looks at the name of the calling module. Nothing else
about them is known here, which is why SciPy, Matplotlib, scikit-learn and the rest share this file.
"""

from types import FrameType

import numpy

# These packages call these functions of NumPy's to convert an argument, as others call `asarray`.
CONVERTING_PACKAGES = frozenset(("scipy", "matplotlib", "mpl_toolkits"))
CONVERSIONS = frozenset((
    numpy.atleast_1d, numpy.atleast_2d, numpy.atleast_3d, numpy.broadcast_arrays, numpy.ravel,
))  # fmt: skip

# These packages take a user's random generator, and hand what they draw to compiled code.
DRAWING_PACKAGES = frozenset(
    ("scipy", "sklearn", "skimage", "pandas", "statsmodels", "networkx", "matplotlib", "seaborn")
)


def converts_for_host(function: object, caller: FrameType | None) -> bool:
    """Return whether a call of a NumPy function is a library's way to get host arrays."""
    return (
        function in CONVERSIONS
        and caller is not None
        and str(caller.f_globals.get("__name__")).partition(".")[0] in CONVERTING_PACKAGES
    )


def draws_for_host(caller: FrameType | None) -> bool:
    """Return whether the caller of a generator's method needs its draws on the host."""
    module = caller and caller.f_globals.get("__name__")
    return str(module).partition(".")[0] in DRAWING_PACKAGES
