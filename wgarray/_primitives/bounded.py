"""Applying the primitives whose kernels need each array in one buffer to larger arrays."""

from collections.abc import Callable, Sequence

from wgarray._codegen.step import ceil_div
from wgarray._core.primitive import Op
from wgarray._core.value import Value
from wgarray._engine.apply import apply, stream_for
from wgarray._primitives import views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.elementwise import copy


def spans_buffers(x: Value) -> bool:
    """Return whether the storage of a value lies in several buffers."""
    node = x._storage.node
    return node.layout.nbytes > node.stream.max_bytes


def apply_bounded(op: Op, operands: Sequence[Value], scalars: bytes = b"") -> Value:
    """Apply an op, after copying each operand that is a view of an array in several buffers.

    The op's parameters must not depend on strides. If an operand or the result is itself too large
    for one buffer, this raises MemoryError.
    """
    stream = operands[0]._storage.node.stream
    if op.result.nbytes > stream.max_bytes:
        stream.require_one_buffer(op.result, op.primitive.describe(op))
    if any(map(spans_buffers, operands)):
        for x in filter(spans_buffers, operands):
            stream.require_one_buffer(x._layout, op.primitive.describe(op))
        operands = [copy(x) if spans_buffers(x) else x for x in operands]
        op = op.primitive.op(tuple(x._layout for x in operands), op.params)
    return apply(op, operands, scalars)


def sections(length: int, nbytes: int, most: int) -> list[slice]:
    """Cut an axis evenly, so that an array of `nbytes` has parts of at most `most` if it can."""
    step = ceil_div(length, ceil_div(length, max(1, length * most // nbytes)))
    return [slice(start, start + step) for start in range(0, length, step)]


def joined(
    parts: Sequence[slice], axis: int, length: int, compute: Callable[[slice], Value]
) -> Value:
    """Compute a result by sections of one axis, and store each before the next is begun."""
    found = None
    for part in parts:
        x = compute(part)
        shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
        found = found or empty(shape, x.dtype, stream_for([x]))
        assign(views.section(found, axis, part), x)
    assert found is not None
    return found


def by_lines(
    x: Value, axis: int | None, nbytes: int, name: str, compute: Callable[[Value], Value]
) -> Value:
    """Apply a function of each line along an axis, or of each element, to a few at a time.

    For all of `x`, its largest array would have `nbytes`, which is more than one buffer holds.
    """
    stream = stream_for([x])
    across = next((n for n, size in enumerate(x.shape) if size > 1 and n != axis), None)
    if across is None:
        raise stream.one_buffer_error(f"{name} of {x.size:,} elements", nbytes)
    parts = sections(x.shape[across], nbytes, stream.max_bytes)
    return joined(parts, across, x.shape[across], lambda s: compute(views.section(x, across, s)))
