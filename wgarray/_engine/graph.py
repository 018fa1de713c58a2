"""A captured program, which can be run again under other transforms."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._engine.apply import invoke, require_on, run, share
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout


class Reference(NamedTuple):
    """A view of a numbered value."""

    number: int
    layout: Layout
    offset: int = 0


class Equation(NamedTuple):
    action: Op | HigherOrderOp
    operands: tuple[Reference, ...]
    results: tuple[int, ...]  # a write's is the new contents of its first operand
    scalars: bytes
    stream: Stream
    line: tuple[str, int]  # the user's

    @property
    def has_effect(self) -> bool:
        return isinstance(self.action, Op) and self.action.primitive.has_effect


class Graph:
    """Instructions over numbered values, each of which is the whole of a storage.

    Attributes:
        inputs: The numbers of the values that a caller gives.
        outputs: Views of any values.
        layouts: Of every value, by number.
        constants: The values that were uploaded during the capture.
        scalars: The numbers of the fills whose value is given at each replay.
    """

    def __init__(
        self,
        inputs: Sequence[int],
        equations: Iterable[Equation],
        outputs: Sequence[Reference],
        layouts: Sequence[Layout],
        constants: dict[int, Storage],
        scalars: Sequence[int] = (),
    ) -> None:
        """Keeps the equations that the outputs need, and the checks that the inputs allow."""
        self.inputs, self.outputs, self.layouts = list(inputs), list(outputs), layouts
        self.scalars = scalars
        given, possible = set(inputs), []
        known = given | set(constants)
        for step in equations:
            if not given.issuperset(step.results) and all(x.number in known for x in step.operands):
                known.update(step.results)
                possible.append(step)
        needed = {x.number for x in outputs}
        self.equations: list[Equation] = []
        for step in reversed(possible):
            if step.has_effect or not needed.isdisjoint(set(step.results) - given):
                needed.update(x.number for x in step.operands)
                self.equations.append(step)
        self.equations.reverse()
        self.constants = {n: x for n, x in constants.items() if n in needed and n not in given}

    def part(self, inputs: Sequence[int], outputs: Sequence[Reference]) -> "Graph":
        """The equations between any values."""
        return Graph(inputs, self.equations, outputs, self.layouts, self.constants)

    def reached(self, numbers: Iterable[int]) -> set[int]:
        """Some values, and all that depend on them."""
        found = set(numbers)
        for step in self.equations:
            if any(x.number in found for x in step.operands):
                found.update(step.results)
        return found

    def depending(self, flags: Sequence[bool]) -> list[bool]:
        """Which outputs depend on the flagged inputs."""
        found = self.reached(n for n, flag in zip(self.inputs, flags) if flag)
        return [x.number in found for x in self.outputs]

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        """Do the equations again, on values that are each the whole of a storage."""
        held = self.constants | {n: x._storage for n, x in zip(self.inputs, inputs, strict=True)}
        last = {x.number: step for step in self.equations for x in step.operands}
        for x in self.outputs:
            last.pop(x.number, None)
        for step in self.equations:
            action, references, numbers, scalars, stream, _ = step
            operands = [Value(held[n], layout, offset) for n, layout, offset in references]
            if isinstance(action, Op) and action.is_write:
                operands[0] = share(operands[0])
            for x in references:  # a value without an owner can be fused, or overwritten
                if last.get(x.number) is step:
                    held.pop(x.number, None)
            if isinstance(action, Op):
                require_on(stream, [x._storage for x in operands])
                held[numbers[0]] = run(action, operands, scalars, stream)._storage
            else:
                held.update((n, x._storage) for n, x in zip(numbers, invoke(action, operands)))
        return [share(Value(held[n], layout, offset)) for n, layout, offset in self.outputs]
