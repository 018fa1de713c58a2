"""A plan on one device: its shaders are compiled, and it turns buffers and words into commands."""

import numpy

from wgarray._codegen.step import Word, ceil_div
from wgarray._engine.assumptions import Guard
from wgarray._engine.dependence import DoubtSpreader
from wgarray._engine.plan import Plan
from wgarray._engine.program import Words
from wgarray._runtime.allocator import Buffer, Handle, Lease
from wgarray._runtime.interface import Command, Pipeline, Runtime
from wgarray._shader_source import Binding

MAX_GROUPS_PER_AXIS = 65535

_new = tuple.__new__  # makes a named tuple in a third of its constructor's time


class LoadedPlan:
    """Compiles a plan's shaders, and remembers the buffers and commands of its latest runs."""

    def __init__(self, plan: Plan, runtime: Runtime) -> None:
        self.plan = plan
        self.guard = Guard(plan.conditions)
        self.doubts = DoubtSpreader(plan.dependence)
        self._runtime = runtime
        # The number of each distinct bind group, by its layout, its bindings and their slots.
        self._groups: dict[tuple[Handle, tuple[Binding, ...], tuple[int, ...]], int] = {}
        # For each dispatch: its pipeline, its bind group's number, its range of the parameters'
        # bytes, its workgroups along two axes, and its estimated seconds.
        self._dispatches: list[tuple[Pipeline, int, slice, int, int, float]] = []
        # For each parameter that is the bit of a check: its dispatch, its byte and its check.
        self._bits: list[tuple[int, int, int]] = []
        checks = {word: check for check, word in enumerate(plan.dependence.checks)}
        words: list[Word] = []
        for source, slots, parameters, workgroups, effort, *_ in plan.dispatches:
            pipeline = runtime.compile(source)
            key = pipeline.layout, source.bindings, slots
            group = self._groups.setdefault(key, len(self._groups))
            span = slice(4 * len(words), 4 * (len(words) + len(parameters)))
            words += parameters
            self._bits += [
                (len(self._dispatches), 4 * position, checks[word.number])
                for position, word in enumerate(parameters)
                if word.number in checks
            ]
            y = ceil_div(workgroups, MAX_GROUPS_PER_AXIS)
            x = ceil_div(workgroups, y)
            self._dispatches.append((pipeline, group, span, x, y, effort / runtime.rate))
        self._numbers = numpy.array([word.number for word in words], numpy.intp)
        self._constants = numpy.array([word.plus & 0xFFFFFFFF for word in words], numpy.uint32)
        self._past_buffers: list[list[Buffer]] = []
        # The buffers and parameters for which `_bound` and `_commands` were made.
        self._latest: tuple[list[Buffer], bytes] = [], b""
        self._bound: list[Handle] = []
        self._commands: list[Command] = []

    def reserve(self, inputs: list[Lease]) -> list[Lease]:
        """Return a buffer for each slot, the inputs' first. A failure here loses nothing."""
        return inputs + self._runtime.pool.lease_again(self.plan.capacities, self._past_buffers)

    def commands(self, words: Words, leases: list[Lease], first_bit: int = 0) -> list[Command]:
        """Return the commands that run the plan on some buffers, with a program's words.

        Its checks report in the bits of the device's table from `first_bit` on.
        """
        parameters = (words[self._numbers] + self._constants).tobytes()
        buffers = [lease.buffer for lease in leases]
        if (buffers, parameters) != self._latest:
            bound_to, self._latest = self._latest[0], ([], b"")  # in case this is interrupted
            if buffers != bound_to:
                self._bound = [
                    self._runtime.bind(layout, bindings, [buffers[slot] for slot in slots])
                    for layout, bindings, slots in self._groups
                ]
            groups = self._bound
            self._commands = [
                _new(Command, (pipeline, groups[group], parameters[span], x, y, 1, seconds))
                for pipeline, group, span, x, y, seconds in self._dispatches
            ]
            self._latest = buffers, parameters
        if not self._bits:
            return self._commands
        commands = self._commands.copy()  # the bits change at each run, though nothing else may
        for number, start, check in self._bits:
            pipeline, group, old, *rest = commands[number]
            assert old is not None
            new = old[:start] + (first_bit + check).to_bytes(4, "little") + old[start + 4 :]
            commands[number] = _new(Command, (pipeline, group, new, *rest))
        return commands
