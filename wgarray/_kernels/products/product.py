"""The description of a product, from which its kernels are chosen."""

import math
from typing import NamedTuple

from wgarray._codegen.step import Place
from wgarray._kernels.products.absent_terms import ORDINARY, Derivatives
from wgarray._kernels.products.operands import Factor
from wgarray._layouts import Shape


class Product(NamedTuple):
    """A batched matrix product, each of whose dimensions may span several axes.

    result[batch, rows, columns] = sum(a[batch, rows, inner] * b[batch, columns, inner])
    """

    batch: Shape
    rows: Shape
    columns: Shape
    inner: Shape
    a: Factor
    b: Factor
    result: Place
    k: int = 0  # If it is not 0, just this many points of the inner axes are summed.
    derivatives: Derivatives = ORDINARY

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """The number of matrices, and the lengths M, N and K."""
        matrices, m, n, k = map(math.prod, self[:4])
        return matrices, m, n, self.k or k
