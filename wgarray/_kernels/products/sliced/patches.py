"""Patches: the squares of a result that the workgroups of `combine` and `recompute` take."""

import enum

from wgarray._codegen.scalar.tracing import Var, when
from wgarray._codegen.scalar.value import Expr, constant, from_bits
from wgarray._codegen.shader import THREADS, Shader, unravel
from wgarray._dtypes import FLOAT64, UINT64
from wgarray._kernels.products.operands import FactorAccess, MatrixAccessor
from wgarray._kernels.products.sliced.split import locate_layer

PATCH = 16  # the rows of a patch, and its columns
MASK_WORDS = THREADS // 32  # A patch's mask has a bit for each element that is to be recomputed.


class Update(enum.IntEnum):
    """What a product does to the elements that its result already has."""

    REPLACE = 0
    ADD = 1
    SUBTRACT = 2


class PatchElement:
    """One element of the workgroup's patch.

    Attributes:
        number: The number of its layer in the piece.
        row, column: Its place in the piece.
        is_inside: Whether it exists.
        matrix, start, stop: Its matrix, and its share of K.
    """

    def __init__(self, shader: Shader, result: FactorAccess, cell: Expr) -> None:
        """Find the element that has this number in the patch."""
        parameter, self._shader = shader.parameter, shader
        m, n = parameter("m"), parameter("n")
        self.number, row, column = unravel(shader.group, [(x + PATCH - 1) / PATCH for x in (m, n)])
        self.row, self.column = row * PATCH + cell / PATCH, column * PATCH + (cell & PATCH - 1)
        self.is_inside = (shader.group < parameter("count")) & (self.row < m) & (self.column < n)
        layer, self.matrix, self.start, self.stop = locate_layer(shader, self.number)
        self._result = MatrixAccessor(shader, result, layer)
        self._line, self._step = self._result.line(self.lines[0]), self._result.step(self.lines[1])

    @property
    def lines(self) -> tuple[Expr, Expr]:
        """Its row and its column in the whole product."""
        parameter = self._shader.parameter
        return parameter("first_row") + self.row, parameter("first_column") + self.column

    def before(self) -> Expr:
        """Return the value that the product is to update, or zero if it replaces it."""
        found = Var(constant(0, FLOAT64))
        with when(self._shader.parameter("update") != int(Update.REPLACE)):
            found.set(self._result.fetch(self._line, self._step).value())
        return found.get()

    def store(self, before: Expr, product: Expr) -> None:
        """Store the product, or its sum with the value before, or their difference."""
        update, found = self._shader.parameter("update"), Var(product)
        with when(update != int(Update.REPLACE)):
            sign = (update == int(Update.SUBTRACT)).to(UINT64) << 63
            found.set(before + from_bits(product.bits() ^ sign, FLOAT64))
        self._result.store(self._line, self._step, found.get())
