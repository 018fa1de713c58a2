"""Moves elementwise loops into the kernels of the products whose results they read."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from wgarray._codegen.step import Block, Step
from wgarray._codegen.target import Target
from wgarray._kernels.elementwise import ElementwiseStep
from wgarray._kernels.products.epilogue import EpilogueStep
from wgarray._kernels.reduce import ReduceStep


def find_epilogues(
    steps: Sequence[Step], needed: Collection[Block], target: Target
) -> Iterator[tuple[int, int, Step]]:
    """Yield the numbers of a product and of a later loop, and a step that does the work of both.

    That step is to run in the product's place. So the steps between the two must not write what the
    loop reads, nor use what it writes. The `needed` blocks are stored even if nothing reads them.
    """
    if not any(isinstance(step, EpilogueStep) for step in steps):
        return
    reads = [dict.fromkeys(step.reads()) for step in steps]
    readers = Counter(block for blocks in reads for block in blocks)
    written: dict[Block, int] = {}  # the number of the last step so far that may write each block
    used: dict[Block, int] = {}  # the same for any use
    taken = set()
    for number, (step, inputs) in enumerate(zip(steps, reads)):
        outputs, at = step.writes(), number
        latest = max((written.get(block, -1) for block in inputs), default=-1)
        product = steps[latest]
        if (
            type(step) is ElementwiseStep
            and latest >= 0
            and latest not in taken
            and isinstance(product, EpilogueStep)
            and (result := product.result.block) in inputs
            and all(used.get(block, -1) < latest for block in outputs)
        ):
            is_stored = result.kept or result in needed or readers[result] > 1
            if both := product.followed_by(step, is_stored, target):
                at = latest
                taken.add(latest)
                yield latest, number, both
        # Other kernels may change a block by atomics, and list it only among those that they read.
        is_plain = isinstance(step, ElementwiseStep | ReduceStep | EpilogueStep)
        written.update(dict.fromkeys(outputs if is_plain else [*outputs, *inputs], at))
        used.update((block, max(at, used.get(block, -1))) for block in (*outputs, *inputs))
