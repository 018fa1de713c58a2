"""Assigns a plan's blocks to buffer slots, so that a dead value's buffer is used again."""

from collections.abc import Iterable, Sequence

from wgarray._codegen.step import Block, Step
from wgarray._codegen.target import Target
from wgarray._runtime.allocator import capacity_for

MAX_WASTE = 4  # a temporary may sit in a buffer up to this many times its size
# A result this small takes no temporary's buffer. Callers keep such results, as they do losses, and
# each dispatch that used the buffer would then need a new bind group.
SMALL_RESULT = 4096


def allocate(
    steps: Sequence[Step],
    inputs: Sequence[Block],
    outputs: Iterable[Block],
    target: Target,
    reuse: bool,
) -> list[int]:
    """Give each block a slot, and return the slots' capacities. The inputs' slots come first.

    A slot is free again after the last step that uses its block, unless the block is kept. That
    step may itself write its result there, if each invocation overwrites only what it has read.
    """
    capacities: list[int] = []
    free: list[int] = []

    def fits(slot: int, block: Block) -> bool:
        """Return whether a slot holds a block without wasting too much."""
        needed = capacity_for(block.nbytes, target.max_bytes)
        # A kept buffer must be of the capacity that later plans will take it to have.
        most = needed if block.kept or needed > target.binding_bytes else needed * MAX_WASTE
        return needed <= capacities[slot] <= min(most, max(needed, target.max_bytes))

    def assign(block: Block) -> None:
        """Put a block in the free slot that is nearest its size, or else in a new one."""
        is_apart = block.kept and block.nbytes <= SMALL_RESULT
        options = [] if is_apart else [slot for slot in free if fits(slot, block)]
        needed = capacity_for(block.nbytes, target.max_bytes)
        # Enlarging a free slot costs less than adding one, but must not spread it over buffers.
        if not options and not is_apart and needed <= target.max_bytes:
            own = [slot for slot in free if slot >= len(inputs)]
            options = [slot for slot in own if needed // MAX_WASTE <= capacities[slot] < needed]
        if options:
            block.slot = min(options, key=lambda slot: abs(capacities[slot] - needed))
            capacities[block.slot] = max(capacities[block.slot], needed)
            free.remove(block.slot)
        else:
            block.slot = len(capacities)
            capacities.append(needed)

    for block in inputs:
        assign(block)
    touched = [list(dict.fromkeys(step.reads() + step.writes())) for step in steps]
    last_use = {block: number for number, blocks in enumerate(touched) for block in blocks}
    for number, (step, blocks) in enumerate(zip(steps, touched)):
        dying = [b for b in blocks if reuse and last_use[b] == number and not b.kept]
        written = step.writes()
        for block in blocks:
            if block.slot >= 0:
                continue
            donors = step.donors(block) if block in written else []
            if block.kept and block.nbytes <= SMALL_RESULT:
                donors = [donor for donor in donors if donor.slot < len(inputs)]
            donor = next((d for d in donors if d in dying and fits(d.slot, block)), None)
            if donor is None:
                assign(block)
            else:
                block.slot = donor.slot
                dying.remove(donor)
        free.extend(block.slot for block in dying)
    for block in outputs:
        if block.slot < 0:  # no step writes this output
            assign(block)
    return capacities
