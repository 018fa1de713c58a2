"""A graph: a captured program, like JAX's jaxpr, which can be run again under other traces."""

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
    """One operation of a graph, which reads views of numbered values and defines new ones."""

    action: Op | HigherOrderOp
    operands: tuple[Reference, ...]
    results: tuple[int, ...]  # for a write, the new contents of its first operand
    scalars: bytes
    stream: Stream
    line: tuple[str, int]  # the user's file and line

    @property
    def has_effect(self) -> bool:
        return isinstance(self.action, Op) and self.action.primitive.has_effect


class Graph:
    """Equations over numbered values, each of which is the whole of a storage.

    Attributes:
        inputs: The numbers of the values that a caller gives.
        equations: The operations, in order.
        outputs: The results, which may be views of any values.
        layouts: The layout of every value, by its number.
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
        """Keep the equations that the outputs need, and the checks that the inputs suffice for."""
        self.inputs, self.outputs, self.layouts = list(inputs), list(outputs), layouts
        self.scalars = scalars
        given, possible = set(inputs), []
        known = given | set(constants)
        for equation in equations:
            if not given.issuperset(equation.results) and all(
                x.number in known for x in equation.operands
            ):
                known.update(equation.results)
                possible.append(equation)
        needed = {x.number for x in outputs}
        self.equations: list[Equation] = []
        for equation in reversed(possible):
            if equation.has_effect or not needed.isdisjoint(set(equation.results) - given):
                needed.update(x.number for x in equation.operands)
                self.equations.append(equation)
        self.equations.reverse()
        self.constants = {n: x for n, x in constants.items() if n in needed and n not in given}

    def part(self, inputs: Sequence[int], outputs: Sequence[Reference]) -> "Graph":
        """Return the subgraph that computes some of this graph's values from some others."""
        return Graph(inputs, self.equations, outputs, self.layouts, self.constants)

    def reached(self, numbers: Iterable[int]) -> set[int]:
        """Return the numbers of some values, and of all the values that depend on them."""
        found = set(numbers)
        for equation in self.equations:
            if any(x.number in found for x in equation.operands):
                found.update(equation.results)
        return found

    def depending(self, flags: Sequence[bool]) -> list[bool]:
        """Return whether each output depends on the inputs that are flagged."""
        found = self.reached(n for n, flag in zip(self.inputs, flags) if flag)
        return [x.number in found for x in self.outputs]

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        """Run the equations under the open traces. Each input is the whole of a storage."""
        held = self.constants | {n: x._storage for n, x in zip(self.inputs, inputs, strict=True)}
        last = {x.number: equation for equation in self.equations for x in equation.operands}
        for x in self.outputs:
            last.pop(x.number, None)
        for equation in self.equations:
            action, references, numbers, scalars, stream, _ = equation
            operands = [Value(held[n], layout, offset) for n, layout, offset in references]
            if isinstance(action, Op) and action.is_write:
                operands[0] = share(operands[0])
            for x in references:  # a value without an owner can be fused, or overwritten
                if last.get(x.number) is equation:
                    held.pop(x.number, None)
            if isinstance(action, Op):
                require_on(stream, [x._storage for x in operands])
                held[numbers[0]] = run(action, operands, scalars, stream)._storage
            else:
                held.update((n, x._storage) for n, x in zip(numbers, invoke(action, operands)))
        return [share(Value(held[n], layout, offset)) for n, layout, offset in self.outputs]
