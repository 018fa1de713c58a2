"""Forward-mode differentiation.

A followed storage is marked with a second one that holds its tangent, so a view of the one is the
same view of the other, and a write to a row costs a row.
"""

from collections.abc import Callable, Sequence
from typing import Any

from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, lowered, run, share, whole
from wgarray._graph import Op, Value
from wgarray._levels import Level, Routine
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, copy, zeros_like
from wgarray._transforms.closures import require_no_closure

Function = Callable[[list[Value]], Sequence[Value]]


def _through(x: Value, contents: Value) -> Value:
    return Value(contents._storage, x._layout, x._offset)


class Tangents(Level):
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

    def run(self, op: Op, operands: Sequence[Value], scalars: bytes, tape: Any) -> Value:
        tangents = [self.tangent_of(x) for x in operands]
        if op.result is None:
            self._write_tangent(op, operands, scalars, tape, tangents[1])
        result = run(op, operands, scalars, tape, self.depth)
        if op.result and is_inexact(result.dtype) and any(tangents) and op.primitive.differentiable:
            plain, primal = [lowered(x, self) for x in operands], lowered(result, self)
            tangent = op.primitive.push_forward(op, plain, scalars, primal, tangents)
            return self.following(result, tangent)
        return result

    def _write_tangent(
        self, op: Op, operands: Sequence[Value], scalars: bytes, tape: Any, new: Value | None
    ) -> None:
        target, value, *others = operands
        old = self.mark_of(target)
        if old or new:
            contents = share(old) if old else zeros_like(whole(target._storage))
            self.mark(target._storage, contents)
            new = new or _through(value, zeros_like(whole(value._storage)))
            rest = [lowered(x, self) for x in others]
            run(op, [_through(target, contents), new, *rest], scalars, tape)

    def invoke(self, routine: Routine, inputs: Sequence[Value]) -> list[Value]:
        tangents, plain = [self.tangent_of(x) for x in inputs], [lowered(x, self) for x in inputs]
        if not any(tangents):
            return invoke(routine, plain)
        with self.aside():
            results, found = routine.push_forward(plain, [x and share(x) for x in tangents])
        require_no_closure([*results, *(x for x in found if x is not None)], self)
        return [self.following(*pair) for pair in zip(results, found)]


def push_forward(
    function: Function, inputs: Sequence[Value], tangents: Sequence[Value | None], name: str = "jvp"
) -> tuple[list[Value], list[Value | None]]:
    """A function's results and their tangents. It works on copies of the inputs."""
    level = Tangents(name)
    followed = [level.following(*pair) for pair in zip(inputs, tangents, strict=True)]

    def follow() -> tuple[list[Value], list[Value | None]]:
        results = function(followed)
        found = [level.tangent_of(x) for x in results]
        return [lowered(x, level) for x in results], [x and share(x) for x in found]

    return level.within(follow)


def or_zeros(found: Sequence[Value | None], models: Sequence[Value]) -> list[Value]:
    return [zeros_like(model) if x is None else x for x, model in zip(found, models, strict=True)]
