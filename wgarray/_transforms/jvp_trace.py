"""Forward-mode differentiation.

A primal's storage is marked with a second storage that holds its tangent. A view of the primal has
the same view of the second storage as its tangent, so a write to one row touches only that row.
"""

import functools
from collections.abc import Sequence

from wgarray._core.device_only import device_only
from wgarray._core.higher_order import FlatFunction, HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.trace import Trace
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, run, share, unwrap, whole
from wgarray._engine.stream import Stream
from wgarray._primitives import views
from wgarray._primitives.elementwise import absent_like, converted, copy
from wgarray._transforms.custom_closures import require_no_traced_closure
from wgarray._transforms.linear_trace import run_linear, same_view


class JvpTrace(Trace[Value]):
    """Computes a tangent beside each primal. A storage's mark is the tangent of all of it."""

    differentiates = True

    def tangent_of(self, x: Value) -> Value | None:
        """Return the tangent of a value, or None if it is zero."""
        tangent = self.mark_of(x) if is_inexact(x.dtype) else None
        return tangent and same_view(x, tangent)

    def with_tangent(self, primal: Value, tangent: Value | None) -> Value:
        """Return a copy of a primal that has the given tangent in this trace."""
        x = copy(primal)
        if tangent is not None and is_inexact(x.dtype) and x.size:
            self.mark(x._storage, copy(views.broadcast(converted(tangent, x.dtype), x.shape)))
        return x

    def process_op(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        tangents = [self.tangent_of(x) for x in operands]
        if op.is_write:
            self._write_tangent(op, operands, scalars, stream, tangents[1])
            return run(op, operands, scalars, stream, self.depth)
        result = run(op, operands, scalars, stream, self.depth)
        if is_inexact(result.dtype) and any(tangents) and op.primitive.differentiable:
            primals, primal_out = [unwrap(x, self) for x in operands], unwrap(result, self)
            tangent_out = op.primitive.jvp(op, primals, scalars, primal_out, tangents)
            return self.with_tangent(result, tangent_out)
        return result

    def _write_tangent(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream, new: Value | None
    ) -> None:
        """Repeat a write on the target's tangent. `new` is the tangent of what is written."""
        target, value, *others = operands
        old = self.mark_of(target)
        if old or new:
            tangent = share(old) if old else absent_like(whole(target._storage))
            self.mark(target._storage, tangent)
            new = new or same_view(value, absent_like(whole(value._storage)))
            rest = [unwrap(x, self) for x in others]
            run(op, [same_view(target, tangent), new, *rest], scalars, stream)

    @device_only
    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        tangents, primals = [self.tangent_of(x) for x in inputs], [unwrap(x, self) for x in inputs]
        if not any(tangents):
            return invoke(op, primals)
        with self.suspended():
            rule, given = functools.partial(op.jvp, primals), [x and share(x) for x in tangents]
            primals_out, tangents_out = (
                run_linear(self.name, rule, given) if op.has_plain_jvp else rule(given)
            )
        require_no_traced_closure([*primals_out, *(x for x in tangents_out if x is not None)], self)
        return [self.with_tangent(*pair) for pair in zip(primals_out, tangents_out)]


def run_jvp(
    function: FlatFunction,
    primals: Sequence[Value],
    tangents: Sequence[Value | None],
    name: str = "jvp",
) -> tuple[list[Value], list[Value | None]]:
    """Call a function on copies of the primals, and return its results and their tangents."""
    trace = JvpTrace(name)
    inputs = [trace.with_tangent(*pair) for pair in zip(primals, tangents, strict=True)]

    def traced() -> tuple[list[Value], list[Value | None]]:
        results = function(inputs)
        tangents_out = [trace.tangent_of(x) for x in results]
        return [unwrap(x, trace) for x in results], [x and share(x) for x in tangents_out]

    return trace.run_inside(traced)


def instantiate_zeros(values: Sequence[Value | None], primals: Sequence[Value]) -> list[Value]:
    """Return some tangents or cotangents, with each None replaced by structural zeros."""
    pairs = zip(values, primals, strict=True)
    return [absent_like(primal) if x is None else x for x, primal in pairs]
