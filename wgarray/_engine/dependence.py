"""Passing the doubts of a plan's inputs, and those of its own checks, on to its results."""

from collections.abc import Sequence
from typing import NamedTuple

from wgarray._core.node import Node
from wgarray._engine.late_errors import Doubt, LateErrors
from wgarray._engine.program import Program


class Dependence(NamedTuple):
    """Which checks a plan has, and what each of its results depends on.

    Attributes:
        checks: For each check, the position among the program's words of its last scalar. That is
            the serial number of its thread, and follows the code of its error. The kernel is given
            the number of the check's bit in its place.
        results: For each result, a bit for each input that it depends on, and one for each check.
    """

    checks: tuple[int, ...]
    results: tuple[tuple[int, int], ...]


def find_dependence(program: Program, results: Sequence[int]) -> Dependence:
    """Return the dependence of the nodes at some positions of a program."""
    found = {node: (1 << number, 0) for number, node in enumerate(program.inputs)}
    starts, checks = program.first_words(), list[int]()
    for node in program.nodes:
        op, inputs, own = node.op, 0, 0
        is_replaced = op.primitive.overwrites and op.result.nbytes == node.layout.nbytes
        for source in node.inputs[is_replaced:]:
            inputs, own = inputs | found[source][0], own | found[source][1]
        if op.primitive.has_effect:
            own |= 1 << len(checks)
            checks.append(starts[node] + len(node.args) // 4 - 1)
        found[node] = inputs, own
    return Dependence(tuple(checks), tuple(found[program.nodes[n]] for n in results))


class DoubtSpreader:
    """Works out the doubts of a plan's results.

    Most inputs of a training step share a doubt, and they share it alike in every step. So the
    results that must then have the same doubt are found once, and each run joins only a few.
    """

    def __init__(self, dependence: Dependence) -> None:
        self._dependence = dependence
        # The number of each input's doubt in the latest run; what each distinct doubt of the
        # results joins, as some of those numbers and some checks; and which each result has.
        self._latest: tuple[list[int], list[tuple[tuple[int, ...], int]], list[int]] | None = None

    def spread(self, errors: LateErrors, inputs: Sequence[Node], first_bit: int) -> list[Doubt]:
        """Return the doubt of each result, if the plan's checks have the bits from `first_bit`."""
        given = [node.doubt for node in inputs]
        distinct = list(dict.fromkeys([None, *given]))
        numbers = list(map({x: n for n, x in enumerate(distinct)}.__getitem__, given))
        if self._latest is None or self._latest[0] != numbers:
            self._latest = numbers, *self._classify(numbers)
        _, joins, choices = self._latest
        doubts = [
            errors.joined([distinct[n] for n in sources], own << first_bit)
            for sources, own in joins
        ]
        return list(map(doubts.__getitem__, choices))

    def _classify(self, numbers: list[int]) -> tuple[list[tuple[tuple[int, ...], int]], list[int]]:
        sharing = dict.fromkeys([0, *numbers], 0)  # for each doubt, a bit for each input with it
        for position, number in enumerate(numbers):
            sharing[number] |= 1 << position
        joins: dict[tuple[tuple[int, ...], int], int] = {}
        choices = []
        for inputs, own in self._dependence.results:
            rest, sources = inputs & ~sharing[0], []
            while rest:
                sources.append(numbers[rest.bit_length() - 1])
                rest &= ~sharing[sources[-1]]
            choices.append(joins.setdefault((tuple(sorted(sources)), own), len(joins)))
        return list(joins), choices
