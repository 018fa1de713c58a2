"""Counts the simple operations in a kernel, pessimistically, so that submissions can be paced."""

import math

from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT64, component
from wgarray._engine.fusion import FusionGroup

ACCESS = 40  # the operations that a load or a store counts for
PRODUCT = 4  # the operations that a multiply-add counts for, with its share of loads
NATIVE_FLOAT64 = 32  # how many times slower float64 is than float32 on a consumer's GPU
UNEVENNESS = 3  # one step of an operation may take this many times the mean of its steps


def step_effort(group: FusionGroup, steps: int, is_in_place: bool, target: Target) -> float:
    """Return the effort of each step, for a fusion group that was lowered to `steps` of them."""
    op, layout = group.root.op, group.root.layout
    points = math.prod(group.loop) if group.loop or op.is_write else layout.size
    is_double = any(component(x.dtype) == FLOAT64 for x in (layout, *op.operands))
    native = NATIVE_FLOAT64 if is_double and target.float64 else 1
    emulated = target.slowdown(FLOAT64) if is_double else 1  # `group.cost` includes this factor
    total = points * (group.cost * native + ACCESS * (1 + len(group.buffers)))
    total += op.primitive.products(op) * PRODUCT * native * emulated
    if op.is_write and not is_in_place:
        total += layout.nbytes // 2 * ACCESS
    return total * min(1.0, UNEVENNESS / steps)
