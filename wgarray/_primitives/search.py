"""Finding where values belong in a sorted row."""

import numpy

from wgarray import _view
from wgarray._dtypes import UINT32
from wgarray._engine.apply import apply, tape_for
from wgarray._graph import Form, Lowering, Op, Primitive, Read, Value
from wgarray._kernels.scalar.value import machine_dtype
from wgarray._kernels.search import SearchStep
from wgarray._kernels.sort_keys import Order, Records
from wgarray._kernels.step import Block, Step
from wgarray._primitives.elementwise import Term, cast, copy, fill
from wgarray._view import Layout


class _Search(Primitive):
    """Operands: the row and the values, contiguous and of one dtype that fills whole words.

    params: whether a value goes after its equals.
    """

    def form(self, operands: tuple[Layout, ...], params: bool) -> Form:
        shape = operands[1].shape
        reads = tuple(Read(number, (0,) * len(shape), fuse=False) for number in range(2))
        return Form(_view.dense(shape, UINT32), shape, reads)

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        order = Order(op.operands[0].dtype)
        row, values = (Records(x.block, order.width, 1, x.offset) for x in lowering.arguments)
        return [SearchStep(row, op.operands[0].size, values, result, order, op.params)]


_SEARCH = _Search()


def insertion_points(row: Value, values: Value, right: bool = False) -> Term:
    """The uint32 position of each value in a sorted row: before its equals, or `right` of them."""
    if not row.size:
        return Term.of(fill(values.shape, 0, UINT32, tape_for([row, values])))
    dtype = numpy.promote_types(row.dtype, values.dtype)
    if dtype.itemsize < 4:
        dtype = UINT32 if dtype.kind == "b" else machine_dtype(dtype)
    operands = [cast(x, dtype) for x in (row, values)]
    operands = [x if x._layout.contiguous else copy(x) for x in operands]
    return Term.of(apply(_SEARCH.op(tuple(x._layout for x in operands), right), operands))
