"""A compiled program: which buffers to take, and which dispatches to record."""

from typing import Any, NamedTuple

import numpy

from wgarray._engine import registers
from wgarray._engine.assumptions import Assumptions, Words
from wgarray._engine.program import Options, Program
from wgarray._engine.schedule import Schedule
from wgarray._kernels.code import Target
from wgarray._kernels.step import Binder, Word, ceil_div
from wgarray._runtime.context import Binding, Context
from wgarray._runtime.driver import Command, Pipeline
from wgarray._runtime.pacing import is_long
from wgarray._runtime.pool import Buffer, Lease

MAX_GROUPS_PER_AXIS = 65535


class _Dispatch(NamedTuple):
    pipeline: Pipeline
    group: int  # among the plan's bind groups
    parameters: slice  # of the plan's parameter bytes
    x: int
    y: int
    seconds: float


class Kernel(NamedTuple):
    """What a profile shows of a dispatch."""

    position: int  # in the program, of the operation whose result it computes
    name: str
    source: str


class Plan:
    """Holds no node and no lease, and so serves every program with the same key."""

    def __init__(
        self, program: Program, target: Target, context: Context, options: Options
    ) -> None:
        assumptions = Assumptions(program.words)
        schedule = Schedule(program, target, assumptions, options)
        self.guard = assumptions.guard()
        blocks = schedule.blocks
        kept = [(n, blocks[node]) for n, node in enumerate(program.nodes) if node in program.kept]
        inputs = [blocks[node] for node in program.inputs]
        capacities = registers.allocate(
            schedule.steps, inputs, [b for _, b in kept], target, options.reuse
        )
        self._capacities = capacities[len(inputs) :]
        self._latest: tuple[list[Buffer], bytes] = [], b""  # for which the next two were made
        self._bound: list[Any] = []
        self._commands: list[Command] = []
        self._past: list[list[Buffer]] = []
        self.results = [(position, block.register) for position, block in kept]
        self.reports = any(node.op.primitive.reports for node in program.nodes)
        self.kernels: list[Kernel] = []
        positions = {node: position for position, node in enumerate(program.nodes)}
        self._dispatches = []
        self._groups: dict[tuple[Any, tuple[Binding, ...], tuple[int, ...]], int] = {}
        words: list[Word] = []
        for step in schedule.steps:
            seconds = schedule.work[step] / context.queue.pace.rate
            parts = is_long(seconds)
            binder = Binder(target._replace(in_parts=True) if parts else target)
            source, used, parameters, groups = step.launch(binder)
            pipeline = context.pipeline(source.text, source.writable, source.immediate_size, parts)
            span = slice(4 * len(words), 4 * (len(words) + len(parameters)))
            words += parameters
            y = ceil_div(groups, MAX_GROUPS_PER_AXIS)
            group = self._groups.setdefault(
                (pipeline.layout, source.bindings, used), len(self._groups)
            )
            node = schedule.origins[step]
            name = node.op.primitive.describe(node.op)
            self.kernels.append(Kernel(positions[node], name, source.text))
            x = ceil_div(groups, y)
            self._dispatches.append(_Dispatch(pipeline, group, span, x, y, seconds))
        self._numbers = numpy.array([word.number for word in words], numpy.intp)
        self._constants = numpy.array([word.plus & 0xFFFFFFFF for word in words], numpy.uint32)

    def reserve(self, inputs: list[Lease], context: Context) -> list[Lease]:
        """A buffer for each register. Failing here loses nothing."""
        return inputs + context.pool.lease_again(self._capacities, self._past)

    def commands(self, words: Words, leases: list[Lease], context: Context) -> list[Command]:
        """The dispatches. After them, each of `results` is a node's position and its register."""
        parameters = (words[self._numbers] + self._constants).tobytes()
        buffers = [lease.buffer for lease in leases]
        if (buffers, parameters) != self._latest:
            bound_to, self._latest = self._latest[0], ([], b"")  # in case this is interrupted
            if buffers != bound_to:
                self._bound = [
                    context.bind_group(layout, bindings, [buffers[register] for register in used])
                    for layout, bindings, used in self._groups
                ]
            groups = self._bound
            self._commands = [
                (pipeline, groups[group], parameters[span], x, y, 1, seconds)
                for pipeline, group, span, x, y, seconds in self._dispatches
            ]
            self._latest = buffers, parameters
        return self._commands
