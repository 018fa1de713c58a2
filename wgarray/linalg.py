"""Linear algebra on the device, with the interface of `numpy.linalg`.

`eig` and `eigvals` have no device code, so they run in NumPy and count as host fallbacks. The
others compute single precision in single precision, where NumPy uses double.
"""

from numpy.linalg import LinAlgError

from wgarray._numpy.linalg.decompositions import cholesky, qr, svd, svdvals
from wgarray._numpy.linalg.determinants import det, slogdet
from wgarray._numpy.linalg.eigenvalues import eigh, eigvalsh
from wgarray._numpy.linalg.host_only import eig, eigvals
from wgarray._numpy.linalg.least_squares import lstsq, pinv
from wgarray._numpy.linalg.norms import cond, matrix_norm, matrix_rank, norm, vector_norm
from wgarray._numpy.linalg.products import matmul, matrix_power, multi_dot, tensordot, vecdot
from wgarray._numpy.linalg.products import vector_cross as cross
from wgarray._numpy.linalg.products import vector_outer as outer
from wgarray._numpy.linalg.solvers import inv, solve, tensorinv, tensorsolve
from wgarray._numpy.linalg.trace import matrix_diagonal as diagonal
from wgarray._numpy.linalg.trace import matrix_trace as trace
from wgarray._numpy.manipulation.shapes import matrix_transpose
from wgarray._numpy.mirror import mirror as _mirror

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]

__getattr__ = _mirror("numpy.linalg", globals())
