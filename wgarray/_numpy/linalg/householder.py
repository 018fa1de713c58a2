"""Householder QR factorisation of stacks of matrices, on which `qr`, `svd` and `eigh` build."""

from __future__ import annotations

from wgarray._array.core import wrap
from wgarray._array.ndarray import ndarray
from wgarray._numpy.linalg.matrix_stacks import index_grid
from wgarray._numpy.sorting import searching
from wgarray._primitives.linalg import qr as householder


def factorise(columns: ndarray) -> ndarray:
    """Factorise matrices that are given transposed, with each column as a row.

    Each row of the result is a factorised column, followed by three more cells: R's diagonal
    element, tau, and the scale of the reflection's vector. See `_kernels.linalg.householder`.
    """
    return wrap(householder.factor(columns))


def times_q(factored: ndarray, columns: ndarray) -> ndarray:
    """Multiply vectors, given as the rows of `columns`, by each factorisation's square Q."""
    return wrap(householder.multiply_by_q(factored, columns))


def upper_triangle(factored: ndarray, rows: int) -> ndarray:
    """Return the first `rows` rows of the R of each factorised matrix."""
    i, j = index_grid(factored, rows, factored.shape[1])
    diagonal = searching.where(i == j, factored[:, None, :, -3], 0)
    return searching.where(i < j, factored[:, :, :rows].mT, diagonal)
