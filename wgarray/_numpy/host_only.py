"""The numeric functions that have no device code. Each call is a counted host fallback."""

from typing import Any

import numpy

from wgarray._numpy.mirror import runs_on_host


@runs_on_host(numpy.linalg.eig)
def eig(a: Any) -> Any:
    """Eigenvalues, and eigenvectors as columns, of any square matrices. Runs on the host."""


@runs_on_host(numpy.linalg.eigvals)
def eigvals(a: Any) -> Any:
    """Eigenvalues of any square matrices. Runs on the host."""
