"""`numpy.linalg`. Whatever is not defined here runs on the host, as a counted fallback."""

from wgarray._numpy.mirror import mirror as _mirror
from wgarray._numpy.products import matmul, norm
from wgarray._numpy.shapes import matrix_transpose

__all__ = ["matmul", "matrix_transpose", "norm"]

__getattr__ = _mirror("numpy.linalg", globals())
