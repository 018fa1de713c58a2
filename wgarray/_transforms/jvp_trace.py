"""Forward-mode differentiation.

A followed storage is marked with a second one that holds its tangent, so a view of the one is the
same view of the other, and a write to a row costs a row.
"""

from collections.abc import Callable, Sequence
from typing import Any

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.trace import Trace
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, run, share, unwrap, whole
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, copy, zeros_like
from wgarray._transforms.closures import require_no_closure

Function = Callable[[list[Value]], Sequence[Value]]


def _through(x: Value, contents: Value) -> Value:
    return Value(contents._storage, x._layout, x._offset)


class JvpTrace(Trace):
    differentiates = True

    def tangent_of(self, x: Value) -> Value | None:
        found = self.mark_of(x) if is_inexact(x.dtype) else None
        return found and _through(x, found)

    def following(self, x: Value, tangent: Value | None) -> Value:
        """A copy of `x` that has a tangent."""
        x = copy(x)
        if tangent is not None and is_inexact(x.dtype) and x.size:
            self.mark(x._storage, copy(views.broadcast(cast(tangent, x.dtype), x.shape)))
        return x

    def process_op(self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Any) -> Value:
        tangents = [self.tangent_of(x) for x in operands]
        if op.is_write:
            self._write_tangent(op, operands, scalars, stream, tangents[1])
            return run(op, operands, scalars, stream, self.depth)
        result = run(op, operands, scalars, stream, self.depth)
        if is_inexact(result.dtype) and any(tangents) and op.primitive.differentiable:
            plain, primal = [unwrap(x, self) for x in operands], unwrap(result, self)
            tangent = op.primitive.jvp(op, plain, scalars, primal, tangents)
            return self.following(result, tangent)
        return result

    def _write_tangent(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Any, new: Value | None
    ) -> None:
        target, value, *others = operands
        old = self.mark_of(target)
        if old or new:
            contents = share(old) if old else zeros_like(whole(target._storage))
            self.mark(target._storage, contents)
            new = new or _through(value, zeros_like(whole(value._storage)))
            rest = [unwrap(x, self) for x in others]
            run(op, [_through(target, contents), new, *rest], scalars, stream)

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        tangents, plain = [self.tangent_of(x) for x in inputs], [unwrap(x, self) for x in inputs]
        if not any(tangents):
            return invoke(op, plain)
        with self.suspended():
            results, found = op.jvp(plain, [x and share(x) for x in tangents])
        require_no_closure([*results, *(x for x in found if x is not None)], self)
        return [self.following(*pair) for pair in zip(results, found)]


def run_jvp(
    function: Function, inputs: Sequence[Value], tangents: Sequence[Value | None], name: str = "jvp"
) -> tuple[list[Value], list[Value | None]]:
    """A function's results and their tangents. It works on copies of the inputs."""
    trace = JvpTrace(name)
    followed = [trace.following(*pair) for pair in zip(inputs, tangents, strict=True)]

    def follow() -> tuple[list[Value], list[Value | None]]:
        results = function(followed)
        found = [trace.tangent_of(x) for x in results]
        return [unwrap(x, trace) for x in results], [x and share(x) for x in found]

    return trace.run_inside(follow)


def or_zeros(found: Sequence[Value | None], models: Sequence[Value]) -> list[Value]:
    return [zeros_like(model) if x is None else x for x, model in zip(found, models, strict=True)]
