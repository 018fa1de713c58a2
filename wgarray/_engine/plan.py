"""Plans: programs compiled to plain data. Making one needs a `Target`, but no device."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wgarray._codegen.step import Binder, Word
from wgarray._codegen.target import Target
from wgarray._engine import slots
from wgarray._engine.assumptions import Assumptions, Conditions
from wgarray._engine.dependence import Dependence, find_dependence
from wgarray._engine.program import Options, Program
from wgarray._engine.schedule import Schedule
from wgarray._engine.spanning import dispatches_of
from wgarray._shader_source import ShaderSource


class PlannedDispatch(NamedTuple):
    """One run of one shader."""

    source: ShaderSource
    slots: tuple[int, ...]  # the buffer slot that each of the shader's buffers is in
    parameters: tuple[Word, ...]
    workgroups: int
    effort: float  # a pessimistic count of its simple operations
    name: str  # what a profile calls it
    position: int  # the position in the program of the node that it computes


class Plan(NamedTuple):
    """The buffers and dispatches that run a program.

    A plan holds no node, no device object and no offset or scalar. So it serves every program that
    has the same key and meets its conditions, and it can be compared and pickled.
    """

    dispatches: tuple[PlannedDispatch, ...]
    capacities: tuple[int, ...]  # the bytes in each buffer slot after those of the inputs
    results: tuple[tuple[int, int], ...]  # the position and the slot of each node that is kept
    conditions: Conditions
    dependence: Dependence


def make_plan(
    program: Program,
    target: Target,
    options: Options,
    max_effort: float = math.inf,
    words: Sequence[int] = (),
    on_shader: Callable[[ShaderSource], object] | None = None,
) -> Plan:
    """Fuse, schedule and allocate a program, and write its shaders.

    A dispatch whose effort exceeds `max_effort` gets a shader that can run in parts. If
    `words` are given, they stand in for the program's own. `on_shader` gets each dispatch's shader
    as soon as that is written.
    """
    assumptions = Assumptions(words or program.words.tolist())
    schedule = Schedule(program, target, assumptions, options)
    blocks = schedule.blocks
    kept = [(n, blocks[node]) for n, node in enumerate(program.nodes) if node in program.kept]
    inputs = [blocks[node] for node in program.inputs]
    capacities = slots.allocate(
        schedule.steps, inputs, [block for _, block in kept], target, options.reuse
    )
    positions = {node: position for position, node in enumerate(program.nodes)}
    dispatches = []
    for whole in schedule.steps:
        node = schedule.origins[whole]
        name = node.op.primitive.describe(node.op)
        for step, share in dispatches_of(whole, schedule.windows):
            effort = schedule.efforts[whole] * share
            binder = Binder(target._replace(in_parts=True) if effort > max_effort else target)
            dispatches.append(PlannedDispatch(*step.launch(binder), effort, name, positions[node]))
            if on_shader is not None:
                on_shader(dispatches[-1].source)
    return Plan(
        tuple(dispatches),
        tuple(capacities[len(inputs) :]),
        tuple((position, block.slot) for position, block in kept),
        assumptions.conditions(),
        find_dependence(program, [position for position, _ in kept]),
    )
