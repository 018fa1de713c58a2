"""A pessimistic count of the simple operations in a kernel, by which submissions are paced."""

import math

from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT64, component
from wgarray._engine.fusion import FusionGroup

ACCESS = 40  # operations that a load or a store counts for
PRODUCT = 4  # and a multiply-add, with its share of loads
NATIVE_FLOAT64 = 32  # the slowdown on a consumer's GPU
UNEVENNESS = 3  # one step of an operation may take this many times their mean


def step_effort(group: FusionGroup, steps: int, is_in_place: bool, target: Target) -> float:
    """Of each of the steps that a group became."""
    op, layout = group.root.op, group.root.layout
    points = math.prod(group.loop) if group.loop or op.is_write else layout.size
    is_double = any(component(x.dtype) == FLOAT64 for x in (layout, *op.operands))
    native = NATIVE_FLOAT64 if is_double and target.float64 else 1
    emulated = target.slowdown(FLOAT64) if is_double else 1  # `group.cost` has this already
    total = points * (group.cost * native + ACCESS * (1 + len(group.buffers)))
    total += op.primitive.products(op) * PRODUCT * native * emulated
    if op.is_write and not is_in_place:
        total += layout.nbytes // 2 * ACCESS
    return total * min(1.0, UNEVENNESS / steps)
