"""The counterpart of `numpy.lib`. Every name but `stride_tricks` comes from NumPy."""

from wgarray._numpy.mirror import mirror as _mirror
from wgarray.lib import stride_tricks

__all__ = ["stride_tricks"]

__getattr__ = _mirror("numpy.lib", globals())
