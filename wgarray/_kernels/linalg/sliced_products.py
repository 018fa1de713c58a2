"""The products within a factorisation of emulated float64 or complex128, by integer slices."""

from typing import NamedTuple

from wgarray._codegen.step import Block, Place, Step, Word, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import DType, component, is_complex
from wgarray._kernels.products.operands import Factor
from wgarray._kernels.products.product import Product
from wgarray._kernels.products.sliced.moduli import DEPTH
from wgarray._kernels.products.sliced.patches import Update
from wgarray._kernels.products.sliced.steps import SlicedProduct, is_worth_slicing


class Submatrices(NamedTuple):
    """A part of each matrix of a stack. Its positions count elements of the stack's dtype."""

    block: Block
    start: int
    strides: tuple[int, int, int]  # from one matrix, one row and one column to the next

    def part(self, dtype: DType, which: int, is_transposed: bool) -> Place:
        """Return the place of the real parts (0) or of the imaginary ones (1)."""
        scale, (size, down, across) = 1 + is_complex(dtype), self.strides
        strides = (size, across, down) if is_transposed else (size, down, across)
        start = Word(0, scale * self.start + which)
        return Place(self.block, component(dtype), tuple(scale * x for x in strides), start)


class StackProduct(NamedTuple):
    """The product of (m, k) and (k, n) submatrices, whose result is column-major."""

    dtype: DType
    sizes: tuple[int, int, int, int]  # the number of matrices, m, n and k
    left: Submatrices
    right: Submatrices
    result: Submatrices
    conjugates_left: bool = False

    def _of_parts(self, left: int, right: int) -> Product:
        """Return one of the real products, transposed so that its result is written in order."""
        (matrices, m, n, k), dtype = self.sizes, self.dtype
        a, b = self.right.part(dtype, right, True), self.left.part(dtype, left, False)
        result = self.result.part(dtype, left ^ right, True)
        return Product((matrices,), (n,), (m,), (k,), Factor(a), Factor(b), result)

    def is_worth_slicing(self, target: Target) -> bool:
        return is_worth_slicing(target, self._of_parts(0, 0))

    def _steps(self, target: Target, subtracts: bool, span: int, pitch: int) -> list[Step]:
        steps: list[Step] = []
        parts = range(1 + is_complex(self.dtype))
        for i, j in ((i, j) for i in parts for j in parts):
            is_negative = bool(i) and (bool(j) != self.conjugates_left)
            update = Update.SUBTRACT if is_negative != subtracts else Update.ADD
            product = SlicedProduct(target, self._of_parts(i, j), span, pitch * len(parts))
            steps += product.steps(update if subtracts or i else Update.REPLACE)
        return steps

    def subtraction_steps(self, target: Target) -> list[Step]:
        """Return the steps that subtract the product, which is only a panel deep."""
        return self._steps(target, True, ceil_div(self.sizes[3], DEPTH) * DEPTH, 0)

    def share_steps(self, target: Target, span: int, pitch: int) -> list[Step]:
        """Return the steps that store the product of each `span` terms, `pitch` after the last."""
        return self._steps(target, False, span, pitch)
