"""The entry points through which every operation reaches the transforms, and then a tape."""

import math
import struct
from collections.abc import Iterable, Sequence
from weakref import ref

import numpy

from wgarray._engine.tape import Tape, other_tapes
from wgarray._errors import TracingError
from wgarray._graph import Node, Op, Storage, Value, attach, move, nobody
from wgarray._levels import Level, Routine, capturing, innermost
from wgarray._view import Layout

_OFFSETS = [struct.Struct(f"<{count}I").pack for count in range(16)]


def _check(op: Op, tape: Tape) -> None:
    if op.result.nbytes > tape.max_bytes:
        tape.check_size(op.result)
    if tape.owes_emulation_warning and op.primitive.computes:
        tape.warn_if_emulated((op.result, *op.operands))


def append(op: Op, sources: Sequence[Storage], args: bytes, tape: Tape) -> Storage:
    """Put a node on the tape. The callers see to devices, transforms and empty results."""
    layout = op.result
    if layout.nbytes > tape.max_bytes or tape.owes_emulation_warning:
        _check(op, tape)
    storage = Storage()
    storage.trace = None
    with tape.lock:  # until now, another thread could write to a source and free its old node
        if tape.refusal is not None:
            tape.refuse()
        inputs: tuple[Node, ...]
        match sources:
            case (x,):
                inputs = (x.node,)
            case (x, y):
                inputs = x.node, y.node
            case _:
                inputs = tuple([x.node for x in sources])
        storage.node = node = Node(op, inputs, args, layout, tape, ref(storage))
        tape.nodes.append(node)
        tape.weight += op.weight
        if tape.weight > tape.max_weight:
            tape.relieve()
    return storage


def require_on(tape: Tape, storages: Iterable[Storage]) -> None:
    for storage in storages:
        other = storage.node.tape
        if other is not tape:
            raise ValueError(
                f"the arrays are on different devices, {tape.device} and {other.device}; "
                "move one with to_device"
            )


def tape_for(operands: Sequence[Value]) -> Tape:
    """The tape of the device that all the operands are on."""
    tape: Tape = operands[0]._storage.node.tape
    if other_tapes:
        require_on(tape, [x._storage for x in operands])
    return tape


def pack_offsets(offsets: Sequence[int]) -> bytes:
    return _OFFSETS[len(offsets)](*offsets)


def enqueue(op: Op, operands: Sequence[Value], scalars: bytes, tape: Tape) -> Value:
    """Do an operation that no transform sees. The result of a write is its first operand."""
    args = _OFFSETS[len(operands)](*[x._offset for x in operands]) + scalars
    if op.result is not None:
        return Value(append(op, [x._storage for x in operands], args, tape), op.result)
    storage = operands[0]._storage
    with tape.lock:
        if tape.refusal is not None:
            tape.refuse()
        inputs = tuple([x._storage.node for x in operands])
        node = Node(op, inputs, args, storage.node.layout, tape, nobody)
        tape.nodes.append(node)
        move(storage, node)
        tape.weight += op.weight
        if tape.weight > tape.max_weight:
            tape.relieve()
    return operands[0]


def run(
    op: Op, operands: Sequence[Value], scalars: bytes, tape: Tape, below: float = math.inf
) -> Value:
    """Hand an operation to the levels outside a depth."""
    level = innermost(operands, below)
    return (enqueue if level is None else level.run)(op, operands, scalars, tape)


def apply(
    op: Op, operands: Sequence[Value], scalars: bytes = b"", tape: Tape | None = None
) -> Value:
    """The result of an operation. `tape` is needed only if there are no operands."""
    if op.result.size and capturing() is None:  # `run`, where no transform looks on
        own, sources, offsets = tape or operands[0]._storage.node.tape, [], []
        for x in operands:
            storage = x._storage
            if storage.trace is not None or storage.node.tape is not own:
                break
            sources.append(storage)
            offsets.append(x._offset)
        else:
            args = _OFFSETS[len(sources)](*offsets) + scalars
            return Value(append(op, sources, args, own), op.result)
    tape = tape or tape_for(operands)
    if not op.result.size:
        return Value(tape.store(op.result, numpy.empty(0, "u1")), op.result)
    return run(op, operands, scalars, tape)


def write(op: Op, operands: Sequence[Value], scalars: bytes = b"") -> None:
    """Run an operation that changes the contents of `operands[0]`."""
    run(op, operands, scalars, tape_for(operands))


def invoke(routine: Routine, inputs: Sequence[Value]) -> list[Value]:
    """The results of a routine."""
    level = innermost(inputs)
    return routine.evaluate(inputs) if level is None else level.invoke(routine, inputs)


def whole(storage: Storage) -> Value:
    return Value(storage, storage.node.layout)


def twin(storage: Storage) -> Storage:
    """A new storage with the same contents and marks, of which no capture hears."""
    new = Storage()
    new.trace = storage.trace
    with storage.node.tape.lock:
        attach(new, storage.node)
    return new


def point(storage: Storage, source: Storage) -> None:
    """Give one storage the contents of another."""
    with source.node.tape.lock:
        if storage.node is not source.node:
            move(storage, source.node)


def share(value: Value) -> Value:
    """The same view of a new storage. No bytes move until one of the two storages is written."""
    storage, capture = twin(value._storage), capturing()
    if capture is not None:
        capture.copied(value._storage, storage)
    return Value(storage, value._layout, value._offset)


def lowered(value: Value, level: Level) -> Value:
    """`share`, as the levels outside one see it."""
    found = share(value)
    trace = found._storage.trace
    if trace is not None:
        outer = {k: note for k, note in trace.items() if k.open and k.depth < level.depth}
        found._storage.trace = outer or None
    return found


def replace(target: Value, value: Value) -> None:
    """Make the whole of one storage hold the whole of another."""
    tape_for((target, value))
    storage, source, capture = target._storage, value._storage, capturing()
    for level in source.trace or ():
        if level.open:
            level.spreading(storage)
    if capture is not None:
        capture.number(storage)
        capture.copied(source, storage)
    point(storage, source)
    storage.trace = source.trace


def _unknown(layout: Layout, tape: Tape) -> Node:
    tape.check_size(layout)
    node = Node(None, (), b"", layout, tape, nobody)
    node.data = TracingError(
        "this array was made inside jit, vmap or a traced loop, and has no value outside it; "
        "return it from the function, or write it into an existing array in place"
    )
    return node


def placeholder(layout: Layout, tape: Tape) -> Value:
    """A value with a shape and a dtype, but no elements."""
    storage = Storage()
    storage.trace = None
    attach(storage, _unknown(layout, tape))
    if (capture := capturing()) is not None:
        capture.blanked(storage)
    return Value(storage, layout)


def blank(storage: Storage) -> None:
    """Make a storage a placeholder."""
    if (capture := capturing()) is not None:
        capture.blanked(storage)  # first, so that it knows to restore the storage
    with storage.node.tape.lock:
        move(storage, _unknown(storage.node.layout, storage.node.tape))
