"""Functions of each point: the scalar table's operations, casts, constants and positions."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray import _dtypes, _layouts
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, VjpCall
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT32, DType, is_complex
from wgarray._engine.apply import apply, run, share, stream_for
from wgarray._engine.stream import Stream
from wgarray._errors import with_user_line
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.table import ARGUMENT_NAMES, ScalarFunction, Wirtinger

# A saved view of at least this share of its storage holds on to the storage. A smaller one is
# copied, so that a later write to the storage costs at most this many times the view.
SNAPSHOT_RATIO = 4


def encode(number: Any, dtype: DType) -> bytes:
    """A scalar as whole 32-bit words. Raises NumPy's error if it does not fit."""
    if type(number) is int and dtype is UINT32 and 0 <= number < 1 << 32:  # as strides are
        return number.to_bytes(4, "little")
    return numpy.array(number, dtype).tobytes().ljust(4, b"\0")


def with_equal_ranks(operands: Sequence[Value]) -> list[Value]:
    """Add axes after the first, so that broadcasting keeps batch axes together."""
    rank, found = max(x.ndim for x in operands), []
    for x in operands:
        shape, strides, extra = x.shape, x._layout.strides, rank - x.ndim
        shape, strides = (
            shape[:1] + (1,) * extra + shape[1:],
            strides[:1] + (0,) * extra + strides[1:],
        )
        found.append(Value(x._storage, _layouts.strided(shape, strides, x.dtype), x._offset))
    return found


class BroadcastingPrimitive(Primitive):
    """Its operands broadcast together, so a batch is just one more axis."""

    def batch(self, op: Op, operands: Sequence[Value], scalars: bytes) -> Value:
        operands = with_equal_ranks(operands)
        wider = self.op(tuple(x._layout for x in operands), op.params)
        return run(wider, operands, scalars, stream_for(operands))


class _Fill(Primitive):
    """params: the result's layout. Its one scalar is the value."""

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        return OpSpec(params, params.shape, (), inline=True, cost=0)

    def lower_inline(self, op: Op, lowering: Lowering) -> int:
        return lowering.body.scalar(lowering.scalars, op.result.dtype)


class _Positions(Primitive):
    """params: a layout. The result is each element's distance from the first, modulo 2 ** 32,
    in the layout's dtype.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        reads = (Read(None, _layouts.moving_strides(params)),)
        return OpSpec(_layouts.dense(params.shape, params.dtype), params.shape, reads, inline=True)

    def lower_inline(self, op: Op, lowering: Lowering) -> int:
        return lowering.body.cast(lowering.arguments[0], op.result.dtype)


class _Cast(BroadcastingPrimitive):
    """params: the dtype, and whether the operand may be computed again instead of loaded."""

    def abstract_eval(self, operands: tuple[Layout, ...], params: tuple[DType, bool]) -> OpSpec:
        (x,), (dtype, fuse) = operands, params
        reads = (Read(0, _layouts.moving_strides(x), fuse=fuse),)
        return OpSpec(_layouts.dense(x.shape, dtype), x.shape, reads, True, int(dtype != x.dtype))

    def lower_inline(self, op: Op, lowering: Lowering) -> int:
        body, (x,) = lowering.body, lowering.arguments
        return body.cast(x if op.reads[0].fuse else body.load(x), op.result.dtype)

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        return [cotangent]

    def jvp(
        self, op: Op, operands: Sequence[Value], scalars: bytes, result: Value, tangents: Any
    ) -> Any:
        return tangents[0]

    def describe(self, op: Op) -> str:
        return "copy" if op.result.dtype == op.operands[0].dtype else "astype"


class _Stop(_Cast):
    """A copy that no derivative passes."""

    differentiable = False


class Signature(NamedTuple):
    """A scalar operation with the dtypes it works in. Array arguments are cast to theirs."""

    operation: ScalarFunction
    dtypes: tuple[DType, ...]
    is_array: tuple[bool, ...]  # the other arguments are scalars
    result: DType


class _Map(BroadcastingPrimitive):
    """params: a Signature."""

    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Signature) -> OpSpec:
        shape = _layouts.broadcast_shapes([x.shape for x in operands])
        reads = tuple(Read(number, _layouts.walk(x, shape)) for number, x in enumerate(operands))
        cost = params.operation.cost(params.dtypes[0])
        return OpSpec(_layouts.dense(shape, params.result), shape, reads, True, cost)

    def lower_inline(self, op: Op, lowering: Lowering) -> int:
        body, arrays, word = lowering.body, iter(lowering.arguments), lowering.scalars
        arguments = []
        for dtype, is_array in zip(op.params.dtypes, op.params.is_array):
            if is_array:
                arguments.append(body.cast(next(arrays), dtype))
            else:
                arguments.append(body.scalar(word, dtype))
                word += _dtypes.word_count(dtype)
        return body.apply(op.params.operation, op.result.dtype, *arguments)

    def describe(self, op: Op) -> str:
        return str(op.params.operation.name)

    def residuals(
        self, op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Any:
        return {name: snapshot(x) for name, x in _needed(op, operands, result, wanted).items()}

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        partials = _partials(
            call.op, call.residuals, call.scalars, call.sources, stream_for([cotangent])
        )
        return [_chain(MathValue.of(cotangent), partial, backwards=True) for partial in partials]

    def jvp(
        self, op: Op, operands: Sequence[Value], scalars: bytes, result: Value, tangents: Any
    ) -> Any:
        known = _needed(op, operands, result, tangents)
        pairs = zip(tangents, _partials(op, known, scalars, tangents, stream_for([result])))
        dtype = numpy.result_type(result.dtype, *(x.dtype for x in tangents if x))
        terms = [_chain(MathValue.of(x).astype(dtype), p, backwards=False) for x, p in pairs if x]
        return total([term for term in terms if term is not None])


def total(terms: Sequence[Value]) -> "MathValue | None":
    """The sum of some values, or None if there are none."""
    return functools.reduce(operator.add, map(MathValue.of, terms)) if terms else None


def _array_places(op: Op) -> list[int]:
    return [place for place, is_array in enumerate(op.params.is_array) if is_array]


def _needed(
    op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[Any]
) -> dict[str, Value]:
    """By name, the values that a map's partial derivatives by the wanted operands use."""
    operation, places = op.params.operation, _array_places(op)
    if not operation.partials:
        remedy = "give it one with wgarray.custom_vjp, or use wgarray.stop_gradient"
        raise TypeError(with_user_line(f"{operation.name} has no derivative", remedy))
    values = {ARGUMENT_NAMES[place]: x for place, x in zip(places, operands)} | {"out": result}
    names = {name for place, w in zip(places, wanted) if w for name in operation.needs[place]}
    return {name: x for name, x in values.items() if name in names}


def _partials(
    op: Op, needed: dict[str, Value], scalars: bytes, wanted: Sequence[Any], stream: Stream
) -> list[Any]:
    """A map's derivative by each wanted operand."""
    operation, dtypes, is_array, _ = op.params
    known = {"out": MathValue.of(needed["out"])} if "out" in needed else {}
    for name, dtype, array in zip(ARGUMENT_NAMES, dtypes, is_array):
        if not array:
            size = 4 * _dtypes.word_count(dtype)
            known[name] = MathValue.of(
                apply(_FILL.op((), _layouts.dense((), dtype)), (), scalars[:size], stream)
            )
            scalars = scalars[size:]
        elif name in needed:
            known[name] = MathValue.of(needed[name]).astype(dtype)
    found = []
    for place, is_wanted in zip(_array_places(op), wanted):
        partial = operation.partials[place] if is_wanted else None
        if callable(partial):
            partial = partial(*(known[name] for name in operation.needs[place]))
        found.append(partial)
    return found


def _conjugate(x: Any) -> Any:
    return table.conjugate(x) if isinstance(x, Value) and is_complex(x.dtype) else x


def _chain(x: "MathValue", partial: Any, backwards: bool) -> "MathValue | None":
    """A tangent times a partial, or a cotangent times its conjugate.

    The latter is the convention under which `z -= rate * gradient` descends.
    """
    if isinstance(partial, Wirtinger):
        crossed = _chain(_conjugate(x), partial.by_conjugate, backwards=False)
        terms = [_chain(x, partial.by_z, backwards), crossed]
        return total([term for term in terms if term is not None])
    if not isinstance(partial, Value):
        return None if partial is None else x if partial == 1 else x * partial
    if partial.dtype == BOOL:
        return table.where(partial, x, 0)
    dtype = numpy.promote_types(x.dtype, partial.dtype)
    partial = _conjugate(partial) if backwards else partial
    return MathValue.of(evaluate(table.scale, (x, partial), (dtype, dtype), dtype))


_FILL, _POSITIONS, _CAST, _STOP, MAP = _Fill(), _Positions(), _Cast(), _Stop(), _Map()


def fill(shape: Shape, number: Any, dtype: DType, stream: Stream) -> Value:
    return apply(_FILL.op((), _layouts.dense(shape, dtype)), (), encode(number, dtype), stream)


def positions(layout: Layout, stream: Stream) -> "MathValue":
    return MathValue.of(apply(_POSITIONS.op((), layout), (), b"", stream))


def iota(shape: Shape, stream: Stream, dtype: DType = UINT32) -> "MathValue":
    """0, 1, 2 and so on in C order."""
    return positions(_layouts.dense(shape, dtype), stream)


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
        return Value(share(x)._storage, _layouts.dense(x.shape, x.dtype))
    return apply(_CAST.op((x._layout,), (x.dtype, True)), (x,))


def snapshot(x: Value) -> Value:
    """The values as they are now, whatever is written later."""
    moving = [size for size, stride in zip(x.shape, x._layout.strides) if stride]
    distinct = math.prod(moving) * x.dtype.itemsize
    if distinct * SNAPSHOT_RATIO >= x._storage.node.layout.nbytes:
        return share(x)
    return copy(x)


def zeros_like(x: Value) -> Value:
    return fill(x.shape, 0, x.dtype, stream_for([x]))


def stopped(x: Value) -> Value:
    """The same values, as constants to every derivative."""
    if is_traced(x):  # a derivative may come later, or be following the values behind it
        return apply(_STOP.op((x._layout,), (x.dtype, True)), (x,))
    found = share(x)
    found._storage.marks = None
    return found


def as_stored(x: Value) -> Value:
    """`x` as it is in memory. A second evaluation could differ in its last bit."""
    return apply(_CAST.op((x._layout,), (x.dtype, False)), (x,))


def evaluate(
    operation: ScalarFunction, arguments: Sequence[Any], dtypes: tuple[DType, ...], result: DType
) -> Value:
    """Apply an operation in the given dtypes to values and host scalars, at least one a value."""
    op = _map_of(operation, dtypes, result, *[getattr(x, "_layout", None) for x in arguments])
    return _mapped(op, arguments)


def _mapped(op: Op, arguments: Sequence[Any]) -> Value:
    if len(op.operands) == len(arguments):
        return apply(op, arguments)
    arrays, scalars = [], b""
    for x, dtype in zip(arguments, op.params.dtypes):
        if isinstance(x, Value):
            arrays.append(x)
        else:
            scalars += encode(x, dtype)
    return apply(op, arrays, scalars)


@functools.lru_cache(CACHE_SIZE)
def _map_of(
    operation: ScalarFunction, dtypes: tuple[DType, ...], result: DType, *layouts: Layout | None
) -> Op:
    is_array = tuple(x is not None for x in layouts)
    return MAP.op(tuple(x for x in layouts if x), Signature(operation, dtypes, is_array, result))


@functools.lru_cache(CACHE_SIZE)
def _promoted(operation: ScalarFunction, *layouts: Layout | None) -> Op:
    """`_map_of` in the dtype that the arguments promote to. None stands for a Python number."""
    first = int(operation is table.where)
    dtype = numpy.result_type(*(x.dtype for x in layouts[first:] if x))
    result = {"same": dtype, "bool": BOOL, "real": _dtypes.component(dtype)}[operation.returns]
    dtypes = (BOOL,) * first + (dtype,) * (len(layouts) - first)
    return _map_of(operation, dtypes, result, *layouts)


def _operator(
    operation: ScalarFunction, swap: bool = False
) -> Callable[["MathValue", Any], "MathValue"]:
    return lambda self, other: self.apply(operation, (other, self) if swap else (self, other))


class MathValue(Value):
    """A value with operators, for writing rules. Python numbers take the dtype of the values."""

    __slots__ = ()

    @staticmethod
    def of(x: Value) -> "MathValue":
        return MathValue(x._storage, x._layout, x._offset)

    @staticmethod
    def apply(operation: ScalarFunction, arguments: Sequence[Any]) -> "MathValue":
        op = _promoted(operation, *[getattr(x, "_layout", None) for x in arguments])
        return MathValue.of(_mapped(op, arguments))

    def astype(self, dtype: DType) -> "MathValue":
        return MathValue.of(cast(self, dtype))

    __add__, __radd__ = _operator(table.add), _operator(table.add, swap=True)
    __sub__, __rsub__ = _operator(table.subtract), _operator(table.subtract, swap=True)
    __mul__, __rmul__ = _operator(table.multiply), _operator(table.multiply, swap=True)
    __truediv__, __rtruediv__ = _operator(table.divide), _operator(table.divide, swap=True)

    def __neg__(self) -> "MathValue":
        return self.apply(table.negative, (self,))
