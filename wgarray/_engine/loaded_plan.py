"""A plan on one device: its shaders are compiled, and it turns buffers and words into commands."""

import numpy

from wgarray._codegen.step import Word, ceil_div
from wgarray._engine.assumptions import Guard
from wgarray._engine.dependence import DoubtSpreader
from wgarray._engine.plan import Plan
from wgarray._engine.program import Words
from wgarray._errors import DeviceError
from wgarray._runtime.allocator import Buffer, Handle, Lease
from wgarray._runtime.interface import Command, Pipeline, Runtime
from wgarray._shader_source import Binding, ShaderSource
from wgarray._types import new_tuple

MAX_GROUPS_PER_AXIS = 65535


class LoadedPlan:
    """Compiles a plan's shaders, and remembers the buffers and commands of its latest runs.

    The shaders compile side by side in the background. The first call of `commands` waits for them.
    """

    def __init__(self, plan: Plan, runtime: Runtime) -> None:
        self.plan = plan
        self.guard = Guard(plan.conditions)
        self.doubts = DoubtSpreader(plan.dependence)
        self._runtime = runtime
        sources = {x.source.text: x.source for x in plan.dispatches}
        self._compiling = [x for x in sources.values() if not runtime.start_compiling(x)]
        self._is_linked = False
        self._past_buffers: list[list[Buffer]] = []
        # The buffers and parameters for which `_bound` and `_commands` were made.
        self._latest: tuple[list[Buffer], bytes] = [], b""
        self._bound: list[Handle] = []
        self._commands: list[Command] = []

    def is_compiled(self) -> bool:
        """Return whether `commands` need not wait."""
        while self._compiling and self._runtime.start_compiling(self._compiling[-1]):
            self._compiling.pop()
        return not self._compiling

    def _pipeline(self, source: ShaderSource, name: str) -> Pipeline:
        """Wait for a shader. If the device refuses it, raise an error that names its operation."""
        try:
            return self._runtime.compile(source)
        except Exception as error:
            explained = self._runtime.explain(error)
            if type(explained) is not DeviceError or self._runtime.loss is not None:
                raise
            raise DeviceError(f"the shader of {name} did not compile, since {explained}") from None

    def _link(self) -> None:
        """Work out all that is the same in each run's commands."""
        plan, rate = self.plan, self._runtime.rate
        # The number of each distinct bind group, by its layout, its bindings and their slots.
        self._groups: dict[tuple[Handle, tuple[Binding, ...], tuple[int, ...]], int] = {}
        # For each dispatch: its pipeline, its bind group's number, its range of the parameters'
        # bytes, its workgroups along two axes, and its estimated seconds.
        self._dispatches: list[tuple[Pipeline, int, slice, int, int, float]] = []
        # For each parameter that is the bit of a check: its dispatch, its byte and its check.
        self._bits: list[tuple[int, int, int]] = []
        checks = {word: check for check, word in enumerate(plan.dependence.checks)}
        words: list[Word] = []
        for source, slots, parameters, workgroups, effort, name, _ in plan.dispatches:
            pipeline = self._pipeline(source, name)
            key = pipeline.layout, source.bindings, slots
            group = self._groups.setdefault(key, len(self._groups))
            span = slice(4 * len(words), 4 * (len(words) + len(parameters)))
            words += parameters
            if checks:
                self._bits += [
                    (len(self._dispatches), 4 * position, checks[word.number])
                    for position, word in enumerate(parameters)
                    if word.number in checks
                ]
            x, y = workgroups, 1
            if x > MAX_GROUPS_PER_AXIS:
                y = ceil_div(workgroups, MAX_GROUPS_PER_AXIS)
                x = ceil_div(workgroups, y)
            self._dispatches.append((pipeline, group, span, x, y, effort / rate))
        self._numbers = numpy.array([word.number for word in words], numpy.intp)
        self._constants = numpy.array([word.plus & 0xFFFFFFFF for word in words], numpy.uint32)
        self._is_linked, self._compiling = True, []

    def reserve(self, inputs: list[Lease]) -> list[Lease]:
        """Return a buffer for each slot, the inputs' first. A failure here loses nothing."""
        return inputs + self._runtime.pool.lease_again(self.plan.capacities, self._past_buffers)

    def commands(self, words: Words, leases: list[Lease], first_bit: int = 0) -> list[Command]:
        """Return the commands that run the plan on some buffers, with a program's words.

        Its checks report in the bits of the device's table from `first_bit` on.
        """
        if not self._is_linked:
            self._link()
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
                new_tuple(Command, (pipeline, groups[group], parameters[span], x, y, 1, seconds))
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
            commands[number] = new_tuple(Command, (pipeline, group, new, *rest))
        return commands
