"""Functions of each point: the scalar table's operations, casts, constants and positions."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray import _dtypes, _view
from wgarray._dtypes import BOOL, UINT32, DType
from wgarray._engine.apply import apply, share
from wgarray._engine.tape import Tape
from wgarray._graph import Call, Form, Lowering, Op, Primitive, Read, Value
from wgarray._primitives import table
from wgarray._primitives.table import ARGUMENT_NAMES, ScalarOp, Wirtinger
from wgarray._view import Layout, Shape

# A saved view of at least this share of its storage holds on to the storage. A smaller one is
# copied, so that a later write to the storage costs at most this many times the view.
SNAPSHOT_RATIO = 4


def encode(number: Any, dtype: DType) -> bytes:
    """A scalar as whole 32-bit words. Raises NumPy's error if it does not fit."""
    return numpy.array(number, dtype).tobytes().ljust(4, b"\0")


class _Fill(Primitive):
    """params: the result's layout. Its one scalar is the value."""

    def form(self, operands: tuple[Layout, ...], params: Layout) -> Form:
        return Form(params, params.shape, (), inline=True, cost=0)

    def express(self, op: Op, lowering: Lowering) -> int:
        return lowering.body.scalar(lowering.scalars, op.result.dtype)


class _Positions(Primitive):
    """params: a layout. The result is each element's distance from the first, modulo 2 ** 32,
    in the layout's dtype.
    """

    def form(self, operands: tuple[Layout, ...], params: Layout) -> Form:
        reads = (Read(None, _view.moving_strides(params)),)
        return Form(_view.dense(params.shape, params.dtype), params.shape, reads, inline=True)

    def express(self, op: Op, lowering: Lowering) -> int:
        return lowering.body.cast(lowering.arguments[0], op.result.dtype)


class _Cast(Primitive):
    """params: the dtype, and whether the operand may be computed again instead of loaded."""

    def form(self, operands: tuple[Layout, ...], params: tuple[DType, bool]) -> Form:
        (x,), (dtype, fuse) = operands, params
        reads = (Read(0, _view.moving_strides(x), fuse=fuse),)
        return Form(_view.dense(x.shape, dtype), x.shape, reads, True, int(dtype != x.dtype))

    def express(self, op: Op, lowering: Lowering) -> int:
        body, (x,) = lowering.body, lowering.arguments
        return body.cast(x if op.reads[0].fuse else body.load(x), op.result.dtype)

    def pull_back(self, call: Call, cotangent: Value) -> Sequence[Any]:
        return [cotangent]


class Signature(NamedTuple):
    """A scalar operation with the dtypes it works in. Array arguments are cast to theirs."""

    operation: ScalarOp
    dtypes: tuple[DType, ...]
    is_array: tuple[bool, ...]  # the other arguments are scalars
    result: DType


class _Map(Primitive):
    """params: a Signature."""

    computes = True

    def form(self, operands: tuple[Layout, ...], params: Signature) -> Form:
        shape = _view.broadcast_shapes([x.shape for x in operands])
        reads = tuple(Read(number, _view.walk(x, shape)) for number, x in enumerate(operands))
        cost = params.operation.cost(params.dtypes[0])
        return Form(_view.dense(shape, params.result), shape, reads, True, cost)

    def express(self, op: Op, lowering: Lowering) -> int:
        body, arrays, word = lowering.body, iter(lowering.arguments), lowering.scalars
        arguments = []
        for dtype, is_array in zip(op.params.dtypes, op.params.is_array):
            if is_array:
                arguments.append(body.cast(next(arrays), dtype))
            else:
                arguments.append(body.scalar(word, dtype))
                word += _dtypes.word_count(dtype)
        return body.apply(op.params.operation, op.result.dtype, *arguments)

    def save(self, op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[bool]) -> Any:
        places = [place for place, is_array in enumerate(op.params.is_array) if is_array]
        values = {ARGUMENT_NAMES[place]: x for place, x in zip(places, operands)} | {"out": result}
        needs = op.params.operation.needs
        names = {name for place, w in zip(places, wanted) if w for name in needs[place]}
        return {name: snapshot(x) for name, x in values.items() if name in names}

    def pull_back(self, call: Call, cotangent: Value) -> Sequence[Any]:
        operation, dtypes, is_array, _ = call.op.params
        tape, scalars = cotangent._storage.node.tape, call.scalars
        known = {"out": Term.of(call.saved["out"])} if "out" in call.saved else {}
        for name, dtype, array in zip(ARGUMENT_NAMES, dtypes, is_array):
            if not array:
                size = 4 * _dtypes.word_count(dtype)
                fill = _FILL.op((), _view.dense((), dtype))
                known[name], scalars = (
                    Term.of(apply(fill, (), scalars[:size], tape)),
                    scalars[size:],
                )
            elif name in call.saved:
                known[name] = Term.of(call.saved[name]).astype(dtype)
        places = [place for place, array in enumerate(is_array) if array]
        found = []
        for place, source in zip(places, call.sources):
            partial = operation.partials[place] if source else None
            if callable(partial):
                partial = partial(*(known[name] for name in operation.needs[place]))
            found.append(_chain(Term.of(cotangent), partial))
        return found


def _chain(cotangent: "Term", partial: Any) -> "Term | None":
    """cotangent * conj(partial): the convention under which `z -= rate * gradient` descends."""
    if isinstance(partial, Wirtinger):
        direct = _chain(cotangent, partial.by_z)
        crossed = _chain(cotangent, partial.by_conjugate)
        assert crossed is not None
        crossed = table.conjugate(crossed)
        return crossed if direct is None else direct + crossed
    if not isinstance(partial, Value):
        return None if partial is None else cotangent if partial == 1 else cotangent * partial
    if partial.dtype == BOOL:
        return table.where(partial, cotangent, 0)
    if partial.dtype.kind == "c":
        partial = table.conjugate(partial)
    dtype = numpy.promote_types(cotangent.dtype, partial.dtype)
    return Term.of(evaluate(table.scale, (cotangent, partial), (dtype, dtype), dtype))


_FILL, _POSITIONS, _CAST, MAP = _Fill(), _Positions(), _Cast(), _Map()


def fill(shape: Shape, number: Any, dtype: DType, tape: Tape) -> Value:
    return apply(_FILL.op((), _view.dense(shape, dtype)), (), encode(number, dtype), tape)


def positions(layout: Layout, tape: Tape) -> "Term":
    return Term.of(apply(_POSITIONS.op((), layout), (), b"", tape))


def iota(shape: Shape, tape: Tape, dtype: DType = UINT32) -> "Term":
    """0, 1, 2 and so on in C order."""
    return positions(_view.dense(shape, dtype), tape)


def cast(x: Value, dtype: DType) -> Value:
    """`x` itself if it has that dtype."""
    return x if x._layout.dtype == dtype else apply(_CAST.op((x._layout,), (dtype, True)), (x,))


def is_whole(x: Value) -> bool:
    """Whether a view is all of its storage, in order."""
    layout, whole = x._layout, x._storage.node.layout
    return layout.contiguous and layout.size == whole.size and layout.dtype == whole.dtype


def copy(x: Value) -> Value:
    """The same values in C order, in a storage of their own."""
    if is_whole(x):
        return Value(share(x)._storage, _view.dense(x.shape, x.dtype))
    return apply(_CAST.op((x._layout,), (x.dtype, True)), (x,))


def snapshot(x: Value) -> Value:
    """The values as they are now, whatever is written later."""
    moving = [size for size, stride in zip(x.shape, x._layout.strides) if stride]
    distinct = math.prod(moving) * x.dtype.itemsize
    if distinct * SNAPSHOT_RATIO >= x._storage.node.layout.nbytes:
        return share(x)
    return copy(x)


def as_stored(x: Value) -> Value:
    """`x` as it is in memory. A second evaluation could differ in its last bit."""
    return apply(_CAST.op((x._layout,), (x.dtype, False)), (x,))


def evaluate(
    operation: ScalarOp, arguments: Sequence[Any], dtypes: tuple[DType, ...], result: DType
) -> Value:
    """Apply an operation in the given dtypes to values and host scalars, at least one a value."""
    is_array = tuple([isinstance(x, Value) for x in arguments])
    arrays = [x for x in arguments if isinstance(x, Value)]
    op = MAP.op(tuple([x._layout for x in arrays]), Signature(operation, dtypes, is_array, result))
    scalars = [encode(x, dtype) for x, dtype in zip(arguments, dtypes) if not isinstance(x, Value)]
    return apply(op, arrays, b"".join(scalars))


def _operator(operation: ScalarOp, swap: bool = False) -> Callable[["Term", Any], "Term"]:
    return lambda self, other: self.apply(operation, (other, self) if swap else (self, other))


class Term(Value):
    """A value with operators, for writing rules. Python numbers take the dtype of the values."""

    __slots__ = ()

    @staticmethod
    def of(x: Value) -> "Term":
        return Term(x._storage, x._layout, x._offset)

    @staticmethod
    def apply(operation: ScalarOp, arguments: Sequence[Any]) -> "Term":
        first = int(operation is table.where)
        dtype = numpy.result_type(*(x.dtype for x in arguments[first:] if isinstance(x, Value)))
        dtypes = (BOOL,) * first + (dtype,) * (len(arguments) - first)
        result = {"same": dtype, "bool": BOOL, "real": _dtypes.component(dtype)}[operation.returns]
        return Term.of(evaluate(operation, arguments, dtypes, result))

    def astype(self, dtype: DType) -> "Term":
        return Term.of(cast(self, dtype))

    __add__, __radd__ = _operator(table.add), _operator(table.add, swap=True)
    __sub__, __rsub__ = _operator(table.subtract), _operator(table.subtract, swap=True)
    __mul__, __rmul__ = _operator(table.multiply), _operator(table.multiply, swap=True)
    __truediv__, __rtruediv__ = _operator(table.divide), _operator(table.divide, swap=True)

    def __neg__(self) -> "Term":
        return self.apply(table.negative, (self,))
