"""Operations that compute each element by itself, and so fuse into their readers.

The file has four parts, which depend on each other:

- Primitives without operands: `fill` gives a constant, and `positions` and `iota` give indices.
- The cast primitive, and the copies built on it: `cast`, `copy`, `snapshot`, `stopped` and
  `as_stored`.
- The map primitive, which `evaluate` applies. It runs a function of the scalar table at each
  element, and its derivative rules apply the chain rule to that function's partials. `chained`,
  `converted` and `absent_like` are the arithmetic on derivatives that keeps structural zeros.
- `MathValue`, a `Value` with arithmetic operators, in which rules are written.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy

from wgarray import _dtypes, _layouts
from wgarray._core.primitive import (
    Lowering,
    Op,
    OpSpec,
    Params,
    Primitive,
    Read,
    Residuals,
    Tangents,
    VjpCall,
)
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT32, DType, is_complex
from wgarray._engine.apply import apply, run, share, stream_for
from wgarray._engine.stream import Stream
from wgarray._errors import with_user_line
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives.scalar import chain_rule, table
from wgarray._primitives.scalar.chain_rule import structural_zero
from wgarray._primitives.scalar.function import (
    ARGUMENT_NAMES,
    Carried,
    Derivative,
    ScalarFunction,
    Share,
    Wirtinger,
)
from wgarray._types import ArrayLike, Number

# A snapshot shares its storage if that is at most this many times as large as the view. Otherwise
# the view is copied, since a later write would have to copy the whole of a shared storage.
SNAPSHOT_RATIO = 4

HostScalar: TypeAlias = Number | numpy.generic


def encode(number: ArrayLike, dtype: DType) -> bytes:
    """Return one or more numbers as the scalars of an operation, padded to at least one word.

    Raises NumPy's error if a number does not fit the dtype.
    """
    if type(number) is int and dtype is UINT32 and 0 <= number < 1 << 32:  # common, for strides
        return number.to_bytes(4, "little")
    return numpy.array(number, dtype).tobytes().ljust(4, b"\0")


def with_equal_ranks(operands: Sequence[Value]) -> list[Value]:
    """Give batched operands one rank, by adding axes of length one after the batch axis.

    Broadcasting then keeps their batch axes together.
    """
    rank, found = max(x.ndim for x in operands), []
    for x in operands:
        shape, strides, extra = x.shape, x._layout.strides, rank - x.ndim
        shape, strides = (
            shape[:1] + (1,) * extra + shape[1:],
            strides[:1] + (0,) * extra + strides[1:],
        )
        found.append(Value(x._storage, _layouts.strided(shape, strides, x.dtype), x._offset))
    return found


class BroadcastingPrimitive(Primitive[Params, Residuals]):
    """A primitive whose operands broadcast together, so that a batch is just one more axis."""

    def batch(self, op: Op[Params], operands: Sequence[Value], scalars: bytes) -> Value:
        operands = with_equal_ranks(operands)
        wider = self.op(tuple(x._layout for x in operands), op.params)
        return run(wider, operands, scalars, stream_for(operands))


class _Fill(Primitive[Layout, None]):
    """Makes an array whose elements are all equal.

    It has no operands. Its parameter is the layout of the result, and its one scalar is the value.
    """

    is_resizable = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        return OpSpec(params, params.shape, (), inline=True, cost=0)

    def lower_inline(self, op: Op[Layout], lowering: Lowering) -> int:
        return lowering.body.scalar(lowering.scalars, op.result.dtype)


class _Positions(Primitive[Layout, None]):
    """Makes an array of the distance in memory from a layout's first element to each element.

    It has no operands, and its parameter is that layout. Distances are counted in elements, modulo
    2 ** 32, and then converted to the layout's dtype.
    """

    is_resizable = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        reads = (Read(None, _layouts.moving_strides(params)),)
        return OpSpec(_layouts.dense(params.shape, params.dtype), params.shape, reads, inline=True)

    def lower_inline(self, op: Op[Layout], lowering: Lowering) -> int:
        return lowering.body.cast(lowering.fused[0], op.result.dtype)


class _Cast(BroadcastingPrimitive[tuple[DType, bool], None]):
    """Converts its one operand to a dtype, or copies it if it has that dtype already.

    Its parameters are the dtype, and whether the operand may be computed again instead of loaded.
    They are a plain tuple, which is quicker to build than a named one.
    """

    is_resizable = True
    is_linear = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: tuple[DType, bool]) -> OpSpec:
        (x,), (dtype, fuse) = operands, params
        reads = (Read(0, _layouts.moving_strides(x), fuse=fuse),)
        return OpSpec(_layouts.dense(x.shape, dtype), x.shape, reads, True, int(dtype != x.dtype))

    def lower_inline(self, op: Op[tuple[DType, bool]], lowering: Lowering) -> int:
        body = lowering.body
        x = lowering.fused[0] if op.reads[0].fuse else body.load(lowering.places[0])
        return body.cast(x, op.result.dtype)

    def vjp(self, call: VjpCall[tuple[DType, bool], None], cotangent: Value) -> list[Value]:
        return [cotangent]

    def jvp(
        self,
        op: Op[tuple[DType, bool]],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        return tangents[0]

    def describe(self, op: Op[tuple[DType, bool]]) -> str:
        return "copy" if op.result.dtype == op.operands[0].dtype else "astype"


class _StopGradient(_Cast):
    """Copies its operand as `_Cast` does, but lets no derivative pass."""

    differentiable = False


class Signature(NamedTuple):
    """The parameters of a map: a scalar function, and the dtypes that it works in."""

    operation: ScalarFunction
    dtypes: tuple[DType, ...]  # the dtype to which each argument is converted
    is_array: tuple[bool, ...]  # whether each argument is an operand, rather than a scalar
    result: DType


class _Map(BroadcastingPrimitive[Signature, dict[str, Value]]):
    """Applies a scalar function at each element of its operands, which broadcast together.

    Its parameter is a `Signature`. The function's array arguments are the operands, and its other
    arguments are the scalars, each in order. The residuals are the values that the partial
    derivatives use, by the names that the scalar table gives them.
    """

    is_resizable = True
    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Signature) -> OpSpec:
        shape = _layouts.broadcast_shapes([x.shape for x in operands])
        reads = tuple([Read(number, _layouts.walk(x, shape)) for number, x in enumerate(operands)])
        cost = params.operation.cost(params.dtypes[0])
        return OpSpec(_layouts.dense(shape, params.result), shape, reads, True, cost)

    def lower_inline(self, op: Op[Signature], lowering: Lowering) -> int:
        body, arrays, word = lowering.body, iter(lowering.fused), lowering.scalars
        arguments = []
        for dtype, is_array in zip(op.params.dtypes, op.params.is_array):
            if is_array:
                arguments.append(body.cast(next(arrays), dtype))
            else:
                arguments.append(body.scalar(word, dtype))
                word += _dtypes.word_count(dtype)
        return body.apply(op.params.operation, op.result.dtype, *arguments)

    def describe(self, op: Op[Signature]) -> str:
        return op.params.operation.name

    def residuals(
        self, op: Op[Signature], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> dict[str, Value]:
        return {name: snapshot(x) for name, x in _needed(op, operands, result, wanted).items()}

    def vjp(
        self, call: VjpCall[Signature, dict[str, Value]], cotangent: Value
    ) -> list[Value | None]:
        partials = _partials(
            call.op, call.residuals, call.scalars, call.sources, stream_for([cotangent])
        )
        return [chained(cotangent, partial, backwards=True) for partial in partials]

    def jvp(
        self,
        op: Op[Signature],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        known = _needed(op, operands, result, tangents)
        pairs = zip(tangents, _partials(op, known, scalars, tangents, stream_for([result])))
        dtype = numpy.result_type(result.dtype, *(x.dtype for x in tangents if x))
        terms = [chained(converted(x, dtype), p) for x, p in pairs if x]
        return total([term for term in terms if term is not None])


def total(terms: Sequence[Value]) -> MathValue | None:
    """Return the sum of some values, or None if there are none."""
    return functools.reduce(operator.add, map(MathValue.of, terms)) if terms else None


def _array_positions(op: Op[Signature]) -> list[int]:
    """Return the position of each of a map's operands among the arguments of its function."""
    return [position for position, is_array in enumerate(op.params.is_array) if is_array]


def _needed(
    op: Op[Signature], operands: Sequence[Value], result: Value, wanted: Sequence[object]
) -> dict[str, Value]:
    """Return, by name, the values that a map's partial derivatives by the wanted operands use."""
    operation, arrays = op.params.operation, _array_positions(op)
    if not operation.partials:
        remedy = "give it one with wgarray.custom_vjp, or use wgarray.stop_gradient"
        raise TypeError(with_user_line(f"{operation.name} has no derivative", remedy))
    values = {ARGUMENT_NAMES[n]: x for n, x in zip(arrays, operands)} | {"out": result}
    names = {name for n, w in zip(arrays, wanted) if w for name in operation.needs[n]}
    return {name: x for name, x in values.items() if name in names}


def _partials(
    op: Op[Signature],
    needed: dict[str, Value],
    scalars: bytes,
    wanted: Sequence[object],
    stream: Stream,
) -> list[Derivative]:
    """Return a map's partial derivative by each wanted operand, and None for the others."""
    operation, dtypes, is_array, _ = op.params
    if operation is table.multiply and (masks := [x for x in needed.values() if x.dtype == BOOL]):
        return [MathValue.of(masks[0]) if w else None for w in wanted]  # a mask selects
    known = {"out": MathValue.of(needed["out"])} if "out" in needed else {}
    for name, dtype, array in zip(ARGUMENT_NAMES, dtypes, is_array):
        if not array:
            size = 4 * _dtypes.word_count(dtype)
            known[name] = MathValue.of(
                apply(FILL.op((), _layouts.dense((), dtype)), (), scalars[:size], stream)
            )
            scalars = scalars[size:]
        elif name in needed:
            known[name] = MathValue.of(needed[name]).astype(dtype)
    found: list[Derivative] = []
    for position, is_wanted in zip(_array_positions(op), wanted):
        partial = operation.partials[position] if is_wanted else None
        if callable(partial):
            partial = partial(*(known[name] for name in operation.needs[position]))
        found.append(partial)
    return found


def conjugated_derivative(x: Value) -> MathValue:
    """Return the conjugate of a tangent or a cotangent, with the same structural zeros."""
    return chain_rule.conjugate(MathValue.of(x)) if is_complex(x.dtype) else MathValue.of(x)


def chained(x: Value, partial: Derivative, backwards: bool = False) -> MathValue | None:
    """Multiply a tangent by a partial derivative or, `backwards`, a cotangent by its conjugate.

    The conjugate gives the convention under which `z -= rate * gradient` descends. A product that
    is known to be zero is returned as None.
    """
    if partial is None:
        return None
    if isinstance(partial, Wirtinger):
        crossed = chained(conjugated_derivative(x), partial.by_conjugate)
        terms = [chained(x, partial.by_z, backwards), crossed]
        return total([term for term in terms if term is not None])
    product = chain_rule.by_slope
    if isinstance(partial, Carried):
        factor = conjugated_derivative(partial.derivative) if backwards else partial.derivative
        product = chain_rule.by_derivative
    elif isinstance(partial, Share):
        factor, product = partial.share, chain_rule.by_share
    elif not isinstance(partial, Value):
        return MathValue.of(x) if partial == 1 else _times_number(x, partial)
    elif partial.dtype == BOOL:
        return table.where(partial, x, structural_zero(x.dtype))
    else:
        factor = table.conjugate(partial) if backwards and is_complex(partial.dtype) else partial
    dtype = numpy.promote_types(x.dtype, factor.dtype)
    if is_complex(dtype):
        x = converted(x, dtype)
        if product is chain_rule.by_slope and not is_complex(factor.dtype):
            factor, product = chain_rule.plain(factor), chain_rule.by_derivative
        factor = MathValue.of(converted(factor, dtype))
    return MathValue.of(evaluate(product, (x, factor), (dtype, dtype), dtype))


def _times_number(x: Value, number: float) -> MathValue:
    """Multiply a derivative by a real number other than zero. Each part is scaled by itself."""
    return MathValue.apply(chain_rule.by_share, (x, number))


FILL, POSITIONS, CAST, STOP, MAP = _Fill(), _Positions(), _Cast(), _StopGradient(), _Map()


def fill(shape: Shape, number: ArrayLike, dtype: DType, stream: Stream) -> Value:
    """Return a new value whose elements all equal one host number."""
    return apply(FILL.op((), _layouts.dense(shape, dtype)), (), encode(number, dtype), stream)


def positions(layout: Layout, stream: Stream) -> MathValue:
    """Return the distance from a layout's first element to each element, modulo 2 ** 32."""
    return MathValue.of(apply(POSITIONS.op((), layout), (), b"", stream))


def iota(shape: Shape, stream: Stream, dtype: DType = UINT32) -> MathValue:
    """Return the numbers 0, 1, 2 and so on, in C order."""
    return positions(_layouts.dense(shape, dtype), stream)


def cast(x: Value, dtype: DType) -> Value:
    """Convert `x` to a dtype. Return `x` itself if it has that dtype."""
    return x if x._layout.dtype == dtype else apply(CAST.op((x._layout,), (dtype, True)), (x,))


def is_whole(x: Value) -> bool:
    """Return whether a view is all of its storage, in order."""
    layout, whole = x._layout, x._storage.node.layout
    return layout.contiguous and layout.size == whole.size and layout.dtype == whole.dtype


def copy(x: Value) -> Value:
    """Return the elements of `x` in C order, in a storage of their own."""
    if is_whole(x):
        return Value(share(x)._storage, _layouts.dense(x.shape, x.dtype))
    return apply(CAST.op((x._layout,), (x.dtype, True)), (x,))


def snapshot(x: Value) -> Value:
    """Return a value that keeps the present elements of `x`, whatever is written to `x` later."""
    moving = [size for size, stride in zip(x.shape, x._layout.strides) if stride]
    distinct = math.prod(moving) * x.dtype.itemsize
    if distinct * SNAPSHOT_RATIO >= x._storage.node.layout.nbytes:
        return share(x)
    return copy(x)


def zeros_like(x: Value) -> Value:
    return fill(x.shape, 0, x.dtype, stream_for([x]))


def absent_like(x: Value, shape: Shape | None = None) -> Value:
    """Return structural zeros of the dtype of `x`, in a shape that is by default that of `x`."""
    number = structural_zero(x.dtype) if _dtypes.is_inexact(x.dtype) else 0
    return fill(x.shape if shape is None else shape, number, x.dtype, stream_for([x]))


def converted(x: Value, dtype: DType) -> Value:
    """Convert a tangent or a cotangent to a dtype, and keep its structural zeros."""
    source = x._layout.dtype
    if source == dtype or not (_dtypes.is_inexact(source) and _dtypes.is_inexact(dtype)):
        return cast(x, dtype)
    is_wider = _dtypes.component(dtype).itemsize >= _dtypes.component(source).itemsize
    if is_wider and is_complex(dtype) <= is_complex(source):
        return cast(x, dtype)
    return evaluate(chain_rule.conversion(source, dtype), (x,), (source,), dtype)


def plain(x: Value) -> Value:
    """Return a value with +0.0 for each zero: as a user sees a derivative, or as a computed one."""
    return chain_rule.plain(MathValue.of(x)) if _dtypes.is_inexact(x.dtype) else x


def stopped(x: Value) -> Value:
    """Return the elements of `x` as a constant, through which no derivative passes."""
    if is_traced(x):  # the trace may be differentiated later, or may wrap a value that is
        return apply(STOP.op((x._layout,), (x.dtype, True)), (x,))
    found = share(x)
    found._storage.marks = None
    return found


def as_stored(x: Value) -> Value:
    """Return `x` as it is stored in memory, since a fused evaluation may differ in its last bit."""
    return apply(CAST.op((x._layout,), (x.dtype, False)), (x,))


def evaluate(
    operation: ScalarFunction,
    arguments: Sequence[Value | ArrayLike],
    dtypes: tuple[DType, ...],
    result: DType,
) -> Value:
    """Apply a scalar function to values and host scalars, of which at least one is a value.

    Each argument is converted to its entry of `dtypes`, and the result has the dtype `result`.
    """
    op = _map_of(operation, dtypes, result, *[getattr(x, "_layout", None) for x in arguments])
    return _mapped(op, arguments)


def _mapped(op: Op[Signature], arguments: Sequence[Any]) -> Value:
    """Apply a map, with the values among `arguments` as operands and the others as scalars."""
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
) -> Op[Signature]:
    """Return the op of a map. None in `layouts` stands for a host scalar."""
    is_array = tuple([x is not None for x in layouts])
    return MAP.op(tuple(filter(None, layouts)), _signature(operation, dtypes, is_array, result))


_signature = functools.lru_cache(CACHE_SIZE)(Signature)  # the ops of all shapes share one


@functools.lru_cache(CACHE_SIZE)
def _promoted(operation: ScalarFunction, *layouts: Layout | None) -> Op[Signature]:
    """Return the op of a map that works in the dtype to which its array arguments promote.

    None in `layouts` stands for a host scalar. The condition of `where` is taken as a bool.
    """
    signature = promoted_signature(operation, *[x and x.dtype for x in layouts])
    return MAP.op(tuple(filter(None, layouts)), signature)


@functools.lru_cache(CACHE_SIZE)
def promoted_signature(operation: ScalarFunction, *given: DType | None) -> Signature:
    """Return the signature of such a map, from the dtypes of its arguments."""
    first, is_array = int(operation is table.where), tuple(x is not None for x in given)
    dtype = numpy.result_type(*(x for x in given[first:] if x is not None))
    result = {"same": dtype, "bool": BOOL, "real": _dtypes.component(dtype)}[operation.returns]
    dtypes = (BOOL,) * first + (dtype,) * (len(given) - first)
    return Signature(operation, dtypes, is_array, result)


class MathValue(Value):
    """A value with arithmetic operators, on which the scalar table's functions can be called.

    Values are promoted as in NumPy, and host scalars take the dtype of the values. Unlike an
    `ndarray`, it checks nothing, so it is for rules and other internal code.
    """

    __slots__ = ()

    @staticmethod
    def of(x: Value) -> MathValue:
        """Return the same view as a `MathValue`."""
        return MathValue(x._storage, x._layout, x._offset)

    @staticmethod
    def apply(operation: ScalarFunction, arguments: Sequence[Value | HostScalar]) -> MathValue:
        """Apply a scalar function in the dtype to which the values among its arguments promote."""
        op = _promoted(operation, *[getattr(x, "_layout", None) for x in arguments])
        return MathValue.of(_mapped(op, arguments))

    def astype(self, dtype: DType) -> MathValue:
        return MathValue.of(cast(self, dtype))

    def __add__(self, other: Value | HostScalar) -> MathValue:
        return self.apply(table.add, (self, other))

    def __radd__(self, other: Value | HostScalar) -> MathValue:
        return self.apply(table.add, (other, self))

    def __sub__(self, other: Value | HostScalar) -> MathValue:
        return self.apply(table.subtract, (self, other))

    def __rsub__(self, other: Value | HostScalar) -> MathValue:
        return self.apply(table.subtract, (other, self))

    def __mul__(self, other: Value | HostScalar) -> MathValue:
        return self.apply(table.multiply, (self, other))

    def __rmul__(self, other: Value | HostScalar) -> MathValue:
        return self.apply(table.multiply, (other, self))

    def __truediv__(self, other: Value | HostScalar) -> MathValue:
        return self.apply(table.divide, (self, other))

    def __rtruediv__(self, other: Value | HostScalar) -> MathValue:
        return self.apply(table.divide, (other, self))

    def __neg__(self) -> MathValue:
        return self.apply(table.negative, (self,))
