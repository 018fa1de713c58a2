"""Functions that turn complex if a real argument is outside their domain, as in `numpy.emath`.

The dtype of the result depends on the values, so a call on real numbers waits for the device.
"""

from wgarray._names import publish as _publish
from wgarray._numpy.maths.emath import arccos, arcsin, arctanh, log, log2, log10, logn, power, sqrt

__all__ = ["arccos", "arcsin", "arctanh", "log", "log2", "log10", "logn", "power", "sqrt"]

_publish(__name__)
