"""`numpy.linalg`. `eig` and `eigvals` run on the host, as counted fallbacks."""

from numpy.linalg import LinAlgError

from wgarray._numpy.host_only import eig, eigvals
from wgarray._numpy.linalg.decompositions import eigh, eigvalsh, qr, svd, svdvals
from wgarray._numpy.linalg.least_squares import lstsq, matrix_rank, pinv
from wgarray._numpy.linalg.norms import cond, matrix_norm, norm, vector_norm
from wgarray._numpy.linalg.products import matmul, multi_dot, tensordot, vecdot
from wgarray._numpy.linalg.products import vector_cross as cross
from wgarray._numpy.linalg.products import vector_outer as outer
from wgarray._numpy.linalg.solvers import (
    cholesky,
    det,
    inv,
    matrix_power,
    slogdet,
    solve,
    tensorinv,
    tensorsolve,
)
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
