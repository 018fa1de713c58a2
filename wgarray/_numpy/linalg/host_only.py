"""The functions of `linalg` that have no device code. Each call is a counted host fallback."""

from __future__ import annotations

from typing import NamedTuple

import numpy

from wgarray._array.ndarray import ndarray
from wgarray._numpy.mirror import runs_on_host
from wgarray._types import ArrayLike


class EigResult(NamedTuple):
    """Stands in annotations for NumPy's named tuple from `eig`, with device arrays as fields."""

    eigenvalues: ndarray
    eigenvectors: ndarray


@runs_on_host(numpy.linalg.eig)
def eig(a: ArrayLike) -> EigResult:  # type: ignore[empty-body]
    """Return the eigenvalues of any square matrices, and their eigenvectors as columns.

    It runs in NumPy as a counted host fallback, so it has no derivative and cannot be traced.
    """


@runs_on_host(numpy.linalg.eigvals)
def eigvals(a: ArrayLike) -> ndarray:  # type: ignore[empty-body]
    """Return the eigenvalues of any square matrices.

    It runs in NumPy as a counted host fallback, so it has no derivative and cannot be traced.
    """
