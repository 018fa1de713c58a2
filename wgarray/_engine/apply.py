"""The entry points through which every operation reaches the transforms, and then a stream."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from weakref import ref

import numpy

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.home import other_homes
from wgarray._core.links import links, pass_on_write
from wgarray._core.node import Node
from wgarray._core.primitive import LEAF, Op
from wgarray._core.storage import Storage, discard_mirror, move, new_storage, nobody
from wgarray._core.trace import Trace, capturing, device_only_scopes, innermost
from wgarray._core.value import Value
from wgarray._dtypes import is_integer
from wgarray._engine import transfers
from wgarray._engine.stream import Stream
from wgarray._engine.terms import note_term
from wgarray._errors import TracingError
from wgarray._layouts import Layout

_OFFSETS = [struct.Struct(f"<{count}I").pack for count in range(16)]


def _check(op: Op, stream: Stream) -> None:
    """Refuse a result that is too large, and give the warning about emulated float64."""
    if op.result.nbytes > stream.max_bytes:
        stream.check_size(op.result)
    if stream.owes_emulation_warning and op.primitive.computes:
        stream.warn_if_emulated((op.result, *op.operands))


def append(op: Op, sources: Sequence[Storage], args: bytes, stream: Stream) -> Storage:
    """Put a node on a stream, and return a new storage that owns it.

    This is the hot path. The caller has made sure that the sources are on this stream, that no
    trace has marked them, and that the result is not empty.
    """
    layout = op.result
    if layout.nbytes > stream.max_bytes or stream.owes_emulation_warning:
        _check(op, stream)
    storage = Storage()
    storage.marks = storage.mirror = storage.account = None
    with stream.lock:  # another thread's write could otherwise free a source's old node
        if stream.refusal is not None:
            stream.refuse()
        inputs: tuple[Node, ...]
        match sources:
            case (x,):
                inputs = (x.node,)
            case (x, y):
                inputs = x.node, y.node
            case _:
                inputs = tuple([x.node for x in sources])
        storage.node = node = Node(op, inputs, args, layout, stream, ref(storage))
        stream.nodes.append(node)
        if op.is_large:
            for x in sources:
                if x.account is not None:  # large work shows that it belongs on the device
                    x.account.charged = 0.0
                    if x.mirror is not None:
                        x.mirror.note_large_use(x)
        stream.weight += op.weight
        if stream.weight > stream.max_weight:
            stream.flush_prefix()
    return storage


def require_on(stream: Stream, storages: Iterable[Storage]) -> None:
    """Raise ValueError unless all the storages are on a stream's device."""
    for storage in storages:
        other = storage.node.stream
        if other is not stream:
            raise ValueError(
                f"the arrays are on different devices, {stream.device} and {other.device}; "
                "move one with to_device"
            )


def stream_for(operands: Sequence[Value]) -> Stream:
    """Return the stream of some operands, or raise ValueError if they are on several devices."""
    stream = operands[0]._storage.node.stream
    if other_homes:
        require_on(stream, [x._storage for x in operands])
    return stream


def pack_offsets(offsets: Sequence[int]) -> bytes:
    """Pack the operands' offsets as the first words of a node's `args`."""
    return _OFFSETS[len(offsets)](*offsets)


def enqueue(op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream) -> Value:
    """Put an operation on a stream, past all traces. A write returns its first operand."""
    args = _OFFSETS[len(operands)](*[x._offset for x in operands]) + scalars
    if not op.is_write:
        return Value(append(op, [x._storage for x in operands], args, stream), op.result)
    storage = operands[0]._storage
    with stream.lock:
        if stream.refusal is not None:
            stream.refuse()
        inputs = tuple([x._storage.node for x in operands])
        if inputs[0].host is not None:
            stream.release_constant(inputs[0])
        # It is owned from the start, or a signal handler's read would drop it as dead.
        node = Node(op, inputs, args, storage.node.layout, stream, ref(storage))
        stream.nodes.append(node)
        move(storage, node)
        if op.is_large:
            for x in operands:
                if (account := x._storage.account) is not None:
                    account.charged = 0.0
        stream.weight += op.weight
        if stream.weight > stream.max_weight:
            stream.flush_prefix()
    return operands[0]


def run(
    op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream, below: float = math.inf
) -> Value:
    """Hand an operation to the innermost trace whose depth is below a bound, or to the stream."""
    trace = innermost(operands, below)
    if trace is None:
        return enqueue(op, operands, scalars, stream)
    result = trace.process_op(op, operands, scalars, stream)
    if trace.hides_values and not (op.is_write or result.ndim) and is_integer(result.dtype):
        note_term(trace, result, op, operands, scalars)
    return result


def apply(
    op: Op, operands: Sequence[Value], scalars: bytes = b"", stream: Stream | None = None
) -> Value:
    """Do an operation under whatever traces are open, and return its result.

    `scalars` are the packed values that the kernel takes at run time. `stream` is needed only if
    there are no operands.
    """
    if op.result.size and not (
        device_only_scopes and capturing()
    ):  # the hot path, for when no trace is involved
        own, sources, offsets = stream or operands[0]._storage.node.stream, [], []
        for x in operands:
            storage = x._storage
            if storage.marks is not None or storage.node.stream is not own:
                break
            sources.append(storage)
            offsets.append(x._offset)
        else:
            args = _OFFSETS[len(sources)](*offsets) + scalars
            return Value(append(op, sources, args, own), op.result)
    stream = stream or stream_for(operands)
    if not op.result.size:
        return Value(transfers.store(stream, op.result, numpy.empty(0, "u1")), op.result)
    return run(op, operands, scalars, stream)


def _passes_to_loan(
    written: Value, operands: Sequence[Value], act: Callable[[Storage], None]
) -> bool:
    """Return whether a view has a loan that outlasts a write to it, and if so do that by `act`."""
    loan = getattr(written._storage, "loan", None)
    return bool(loan and innermost(operands) is None and loan.write_through(written, act))


def write(op: Op, operands: Sequence[Value], scalars: bytes = b"", is_within: bool = False) -> None:
    """Do an operation that changes the contents of `operands[0]`.

    `is_within` promises that it changes only that view's elements, as a scatter does not.
    """
    stream, target = stream_for(operands), operands[0]
    with stream.lock:  # or another thread could borrow a row, and be cut loose
        if type(target._storage) is not Storage and _passes_to_loan(
            target if is_within else whole(target._storage),
            operands,
            lambda new: write(
                op, [Value(new, target._layout, target._offset), *operands[1:]], scalars
            ),
        ):
            pass_on_write(target._storage)
            return
        for x in operands:
            if x._storage.marks is not None:
                break
        else:
            is_linked = links and id(target._storage) in links
            if not (is_linked or (device_only_scopes and capturing())):  # the hot path: no trace
                enqueue(op, operands, scalars, stream)
                return
    run(op, operands, scalars, stream)
    if links:
        pass_on_write(target._storage)


def invoke(op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
    """Do a higher-order op under whatever traces are open, and return its results."""
    trace = innermost(inputs)
    return op.evaluate(inputs) if trace is None else trace.process_higher_order(op, inputs)


def whole(storage: Storage) -> Value:
    """Return the value that views all of a storage."""
    return Value(storage, storage.node.layout)


def clone_storage(storage: Storage) -> Storage:
    """Return a new storage with the same contents and marks. A capture does not record it."""
    with storage.node.stream.lock:
        new = new_storage(storage.node)
    new.marks = storage.marks
    return new


def rebind(storage: Storage, source: Storage) -> None:
    """Point one storage at the node of another, and leave its marks as they are."""
    with source.node.stream.lock:
        if storage.node is not source.node:
            move(storage, source.node)


def share(value: Value) -> Value:
    """Return the same view of a new storage. No bytes move until either one is written."""
    storage, capture = clone_storage(value._storage), capturing()
    if capture is not None:
        capture.copied(value._storage, storage)
    return Value(storage, value._layout, value._offset)


def unwrap(value: Value, trace: Trace) -> Value:
    """Return a snapshot of a value that has only the marks of the traces outside `trace`."""
    found = share(value)
    marks = found._storage.marks
    if marks is not None:
        outer = {k: mark for k, mark in marks.items() if k.open and k.depth < trace.depth}
        found._storage.marks = outer or None
    return found


def replace(target: Value, value: Value) -> None:
    """Give the storage of `target` the contents and marks of the storage of `value`."""
    stream_for((target, value))
    if type(target._storage) is not Storage and _passes_to_loan(
        whole(target._storage), (target, value), lambda new: replace(whole(new), value)
    ):
        pass_on_write(target._storage)
        return
    storage, source, capture = target._storage, value._storage, capturing()
    for trace in (*(storage.marks or ()), *(source.marks or ())):
        if trace.open:
            trace.before_overwrite(target, value)
    if capture is not None:
        capture.number(storage)
        capture.copied(source, storage)
    if storage.mirror is not None:
        discard_mirror(storage)
    rebind(storage, source)
    storage.marks = source.marks
    if links:
        pass_on_write(storage)


def _unknown(layout: Layout, stream: Stream) -> Node:
    """Return a node that has no elements, and raises TracingError if it is read."""
    stream.check_size(layout)
    node = Node(LEAF, (), b"", layout, stream, nobody)
    node.data = TracingError(
        "this array was made inside jit, vmap or a traced loop, and has no value outside it; "
        "return it from the function, or write it into an existing array in place"
    )
    return node


def placeholder(layout: Layout, stream: Stream) -> Value:
    """Return a value that has a shape and a dtype, but no elements."""
    storage = new_storage(_unknown(layout, stream))
    if (capture := capturing()) is not None:
        capture.blanked(storage)
    return Value(storage, layout)


def blank(storage: Storage) -> None:
    """Turn a storage into a placeholder."""
    if (capture := capturing()) is not None:
        capture.blanked(storage)  # this comes first, so that the capture saves the old contents
    with storage.node.stream.lock:
        move(storage, _unknown(storage.node.layout, storage.node.stream))
