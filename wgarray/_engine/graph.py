"""A captured program, which can be run again under other transforms."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from wgarray._engine.apply import invoke, require_on, run, share
from wgarray._graph import Op, Storage, Value
from wgarray._levels import Routine
from wgarray._view import Layout


class Reference(NamedTuple):
    """A view of a numbered value."""

    number: int
    layout: Layout
    offset: int = 0


class Instruction(NamedTuple):
    action: Op | Routine
    operands: tuple[Reference, ...]
    results: tuple[int, ...]  # a write's is the new contents of its first operand
    scalars: bytes
    tape: Any
    line: tuple[str, int]  # the user's

    @property
    def reports(self) -> bool:
        return isinstance(self.action, Op) and self.action.primitive.reports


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
        instructions: Iterable[Instruction],
        outputs: Sequence[Reference],
        layouts: Sequence[Layout],
        constants: dict[int, Storage],
        scalars: Sequence[int] = (),
    ) -> None:
        """Keeps the instructions that the outputs need, and the checks that the inputs allow."""
        self.inputs, self.outputs, self.layouts = list(inputs), list(outputs), layouts
        self.scalars = scalars
        given, possible = set(inputs), []
        known = given | set(constants)
        for step in instructions:
            if not given.issuperset(step.results) and all(x.number in known for x in step.operands):
                known.update(step.results)
                possible.append(step)
        needed = {x.number for x in outputs}
        self.instructions: list[Instruction] = []
        for step in reversed(possible):
            if step.reports or not needed.isdisjoint(set(step.results) - given):
                needed.update(x.number for x in step.operands)
                self.instructions.append(step)
        self.instructions.reverse()
        self.constants = {n: x for n, x in constants.items() if n in needed and n not in given}

    def part(self, inputs: Sequence[int], outputs: Sequence[Reference]) -> "Graph":
        """The instructions between any values."""
        return Graph(inputs, self.instructions, outputs, self.layouts, self.constants)

    def reached(self, numbers: Iterable[int]) -> set[int]:
        """Some values, and all that depend on them."""
        found = set(numbers)
        for step in self.instructions:
            if any(x.number in found for x in step.operands):
                found.update(step.results)
        return found

    def depending(self, flags: Sequence[bool]) -> list[bool]:
        """Which outputs depend on the flagged inputs."""
        found = self.reached(n for n, flag in zip(self.inputs, flags) if flag)
        return [x.number in found for x in self.outputs]

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        """Do the instructions again, on values that are each the whole of a storage."""
        held = self.constants | {n: x._storage for n, x in zip(self.inputs, inputs, strict=True)}
        last = {x.number: step for step in self.instructions for x in step.operands}
        for x in self.outputs:
            last.pop(x.number, None)
        for step in self.instructions:
            action, references, numbers, scalars, tape, _ = step
            operands = [Value(held[n], layout, offset) for n, layout, offset in references]
            if isinstance(action, Op) and action.result is None:
                operands[0] = share(operands[0])
            for x in references:  # a value without an owner can be fused, or overwritten
                if last.get(x.number) is step:
                    held.pop(x.number, None)
            if isinstance(action, Op):
                require_on(tape, [x._storage for x in operands])
                held[numbers[0]] = run(action, operands, scalars, tape)._storage
            else:
                held.update((n, x._storage) for n, x in zip(numbers, invoke(action, operands)))
        return [share(Value(held[n], layout, offset)) for n, layout, offset in self.outputs]
