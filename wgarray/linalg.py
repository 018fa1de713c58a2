"""`numpy.linalg`. Whatever is not defined here runs on the host, as a counted fallback."""

from wgarray._numpy.mirror import mirror as _mirror
from wgarray._numpy.norms import matrix_norm, norm, vector_norm
from wgarray._numpy.products import matmul, tensordot, vecdot
from wgarray._numpy.products import vector_cross as cross
from wgarray._numpy.products import vector_outer as outer
from wgarray._numpy.shapes import matrix_transpose
from wgarray._numpy.solvers import (
    cholesky,
    det,
    inv,
    matrix_power,
    slogdet,
    solve,
    tensorinv,
    tensorsolve,
)
from wgarray._numpy.triangles import matrix_diagonal as diagonal
from wgarray._numpy.triangles import matrix_trace as trace

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "outer",
    "slogdet",
    "solve",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]

__getattr__ = _mirror("numpy.linalg", globals())
