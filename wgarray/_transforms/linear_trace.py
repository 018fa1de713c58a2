"""Structural zeros across a rule that treats derivatives as ordinary arrays, as a user's does.

The rule gets ordinary values. Each is marked with a shadow, which has the same numbers, and in
which the sign of a zero can be trusted. The two share their memory until they are written. An
operation that is linear is done by its `jvp` rule. A shadow can always be given up, as it is when
the rule calls another library. The zeros then count as computed ones.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.trace import Trace, in_progress, requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, placeholder, run, share, stream_for, unwrap, whole
from wgarray._engine.stream import Stream
from wgarray._primitives import views
from wgarray._primitives.elementwise import (
    MAP,
    MathValue,
    absent_like,
    converted,
    copy,
    is_whole,
    plain,
    zeros_like,
)
from wgarray._primitives.matmul import BilinearPrimitive
from wgarray._primitives.mixing import all_absent, restored
from wgarray._primitives.reduce import DERIVATIVE_SUM, REDUCE, SUM
from wgarray._primitives.scalar import chain_rule, table
from wgarray._primitives.scan import SCAN

T = TypeVar("T")
Derivatives = Sequence[Value | None]

_SUMS = (table.add, table.subtract, chain_rule.add)
_UNARY = (table.negative, table.conjugate, chain_rule.plain, chain_rule.conjugate)
_PRODUCTS = (table.multiply, chain_rule.by_slope, chain_rule.by_share, chain_rule.by_derivative)


def same_view(x: Value, other: Value) -> Value:
    """Return the view of the storage of `other` that `x` is of its own storage."""
    return Value(other._storage, x._layout, x._offset)


class LinearTrace(Trace[Value]):
    """Computes a shadow beside each value that comes from a derivative. That is its mark."""

    is_optional = True

    def shadow_of(self, x: Value) -> Value | None:
        """Return the shadow of a value, or None if it has none."""
        shadow = self.mark_of(x) if is_inexact(x.dtype) else None
        return shadow and same_view(x, shadow)

    def following(self, derivative: Value) -> Value:
        """Return a derivative as an ordinary value, whose shadow it is."""
        x = copy(derivative)
        if is_inexact(x.dtype) and x.size:  # a shadow is never written, so it may be shared
            self.mark(x._storage, derivative if is_whole(derivative) else share(x))
        return x

    def _stand_in(self, x: Value) -> Value:
        """Return the shadow of a value or, if it has none, its elements as computed ones."""
        return same_view(x, share(self.mark_of(x) or plain(unwrap(whole(x._storage), self))))

    def process_op(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        if op.is_write:
            target, value = map(self._stand_in, operands[:2])
            run(op, [target, value, *(unwrap(x, self) for x in operands[2:])], scalars, stream)
            self.mark(operands[0]._storage, whole(target._storage))
            return run(op, operands, scalars, stream, self.depth)
        shadows = [self.shadow_of(x) for x in operands]
        shadow: Value | None = None
        if is_inexact(op.result.dtype) and any(shadows) and op.primitive.differentiable:
            primals = [y or unwrap(x, self) for x, y in zip(operands, shadows)]
            if _is_linear(op, shadows):  # then it is its own derivative, and needs no result
                unused = placeholder(op.result, stream)
                shadow = op.primitive.jvp(op, primals, scalars, unused, shadows)
            elif op.primitive is MAP:
                shadow = _shadow_of_map(op, primals, scalars, shadows)
        if shadow is None:
            return run(op, operands, scalars, stream, self.depth)
        return self.following(views.broadcast(converted(shadow, op.result.dtype), op.result.shape))

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        with self.suspended():
            return invoke(op, [unwrap(x, self) for x in inputs])


def _is_linear(op: Op, shadows: Derivatives) -> bool:
    """Return whether an op is linear in the operands that have shadows."""
    if op.primitive is MAP:
        operation, count = op.params.operation, sum(x is not None for x in shadows)
        if operation in _SUMS:
            return count == 2
        return operation in _UNARY or (operation in _PRODUCTS and count == 1)
    if op.primitive in (REDUCE, SCAN):
        return op.params.kind in (SUM, DERIVATIVE_SUM)
    if isinstance(op.primitive, BilinearPrimitive):
        return not all(shadows)
    return op.primitive.is_linear and not any(shadows[1:])


def _shadow_of_map(op: Op, primals: list[Value], scalars: bytes, shadows: Derivatives) -> Value:
    """Do a map. Its result is absent where all that it takes from the shadows is."""
    result = run(op, primals, scalars, stream_for(primals))
    flags = [x and chain_rule.is_absent(MathValue.of(x)) for x in shadows]
    operation, _, is_array, _ = op.params
    if operation is table.where and is_array[0]:
        # A branch that is a number counts as absent, which matters only if it is zero.
        branches = iter(flags[1:])
        yes, no = (next(branches) or False if array else True for array in is_array[1:])
        return restored(result, table.where(MathValue.of(primals[0]), yes, no))
    if operation in _SUMS and not all(shadows):  # the other term may be a computed zero
        return plain(result)
    return restored(result, functools.reduce(table.logical_and, filter(None, flags)))


def run_linear(
    name: str, rule: Callable[[list[Value | None]], tuple[T, Derivatives]], given: Derivatives
) -> tuple[T, list[Value | None]]:
    """Call a rule on some derivatives as ordinary values, and restore its structural zeros.

    The rule returns anything else that it has found, and then its derivatives.
    """
    trace = LinearTrace(name)
    inputs = [x and trace.following(x) for x in given]

    @functools.cache
    def has_nothing(stream: Stream) -> Value | None:
        """Return whether the rule was given only structural zeros, if one device has them all."""
        floats = [x for x in given if x is not None and is_inexact(x.dtype)]
        if not floats or any(stream_for([x]) is not stream for x in floats):
            return None
        flags = (views.reshape(all_absent(x, range(x.ndim)), ()) for x in floats)
        return functools.reduce(table.logical_and, map(MathValue.of, flags))

    def derivative(x: Value) -> Value:
        if (shadow := trace.shadow_of(x)) is not None:
            return share(shadow)
        x = unwrap(x, trace)
        absent = has_nothing(stream_for([x])) if is_inexact(x.dtype) else None
        return plain(x) if absent is None else restored(x, absent)

    def traced() -> tuple[T, list[Value | None]]:
        others, found = rule(inputs)
        return others, [x and derivative(x) for x in found]

    return trace.run_inside(traced)


def as_rule_zeros(values: Derivatives, primals: Sequence[Value]) -> list[Value]:
    """Replace each None among a rule's derivatives by ordinary zeros, whose shadow is absent."""
    trace = next((x for x in reversed(in_progress()) if isinstance(x, LinearTrace)), None)

    def zeros(like: Value) -> Value:
        return zeros_like(like) if trace is None else trace.following(absent_like(like))

    return [zeros(primal) if x is None else x for x, primal in zip(values, primals, strict=True)]


def seeded(x: Value) -> Value:
    """Return a tangent or a cotangent that the user gave, with its zeros structural.

    Such a zero says that an input does not move, or that a result does not count. It says no such
    thing if it is being differentiated itself, or if a rule has just computed it.
    """
    if not is_inexact(x.dtype):
        return x
    is_computed = requires_grad(x) or any(isinstance(t, LinearTrace) for t in in_progress())
    return plain(x) if is_computed else chain_rule.seed(MathValue.of(x))
