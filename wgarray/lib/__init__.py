"""`numpy.lib`."""

from wgarray._numpy.mirror import mirror as _mirror
from wgarray.lib import stride_tricks

__all__ = ["stride_tricks"]

__getattr__ = _mirror("numpy.lib", globals())
