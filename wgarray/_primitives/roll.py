"""Cyclic shifts. They fuse, so that a sum of rolled arrays takes one pass."""

from collections.abc import Sequence
from functools import lru_cache

from wgarray import _layouts
from wgarray._codegen.scalar.value import Expr, select
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import apply
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives.elementwise import copy, encode
from wgarray._primitives.scalar.function import ScalarFunction


def _carry(so_far: Expr, coordinate: Expr, shift: Expr, period: Expr) -> Expr:
    """Add the length of an axis in memory to a distance, if the coordinate wraps round."""
    return so_far + select(coordinate < shift, period, 0)


_CARRY = ScalarFunction("carry", {"u": _carry}, closed=True, cost=3)


class _Roll(Primitive[Shape, None]):
    """Shifts its one operand cyclically.

    Its parameter is the shift along each axis, which is below the length of that axis. Its first
    scalar is the distance in memory back to the source of an element that does not wrap round. Two
    more follow for each shifted axis: the shift, and the length of the axis in memory.
    """

    is_resizable = True
    is_linear = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Shape) -> OpSpec:
        (x,), still = operands, (0,) * len(params)
        reads = [Read(0, _layouts.moving_strides(x), fuse=False)]
        reads += [Read(None, (*still[:a], 1, *still[a + 1 :])) for a, n in enumerate(params) if n]
        return OpSpec(_layouts.dense(x.shape, x.dtype), x.shape, tuple(reads), True, 3 * len(reads))

    def lower_inline(self, op: Op[Shape], lowering: Lowering) -> int:
        body, (source,), coordinates = lowering.body, lowering.places, lowering.fused
        words = (body.scalar(lowering.scalars + n, UINT32) for n in range(2 * len(op.reads) - 1))
        distance = next(words)
        for coordinate in coordinates:
            distance = body.apply(_CARRY, UINT32, distance, coordinate, next(words), next(words))
        return body.load(source, distance)

    def vjp(self, call: VjpCall[Shape, None], cotangent: Value) -> list[Value]:
        return [rolled(cotangent, tuple(-n for n in call.op.params))]

    def jvp(
        self,
        op: Op[Shape],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        return tangents[0] and rolled(tangents[0], op.params)

    def batch(self, op: Op[Shape], operands: Sequence[Value], scalars: bytes) -> Value:
        return rolled(operands[0], (0, *op.params))


ROLL = _Roll()


@lru_cache(CACHE_SIZE)
def _prepared(x: Layout, shifts: Shape) -> tuple[Op[Shape], bytes] | None:
    """Return the op and the scalars of a roll, or None if no element moves."""
    shifts = tuple(n % size if x.size else 0 for n, size in zip(shifts, x.shape))
    words = [-sum(n * stride for n, stride in zip(shifts, x.strides))]
    for n, size, stride in zip(shifts, x.shape, x.strides):
        words += [n, size * stride] if n else []
    scalars = encode([word % 2**32 for word in words], UINT32)
    return (ROLL.op((x,), shifts), scalars) if any(shifts) else None


def rolled(x: Value, shifts: Shape) -> Value:
    """Return a copy of `x` whose elements have moved cyclically by a shift along each axis."""
    prepared = _prepared(x._layout, shifts)
    return copy(x) if prepared is None else apply(prepared[0], (x,), prepared[1])
