"""The entry points through which every operation joins a tape and any open record."""

import struct
from collections.abc import Sequence
from weakref import ref

import numpy

from wgarray._dtypes import is_inexact
from wgarray._engine.tape import Tape
from wgarray._graph import (
    Call,
    Node,
    Op,
    Record,
    Source,
    Storage,
    Value,
    attach,
    detach,
    following,
    nobody,
)

_OFFSETS = [struct.Struct(f"<{count}I").pack for count in range(8)]


def append(op: Op, inputs: tuple[Node, ...], args: bytes, tape: Tape) -> Storage:
    """Put a node on the tape. The callers see to devices, records and empty results."""
    layout = op.result
    if layout.nbytes > tape.max_bytes:
        tape.check_size(layout)
    if tape.owes_emulation_warning and op.primitive.computes:
        tape.warn_if_emulated((layout, *op.operands))
    storage = Storage()
    storage.trace = None
    storage.node = node = Node(op, inputs, args, layout, tape, ref(storage))
    with tape.lock:
        tape.nodes.append(node)
        tape.weight += op.weight
        if tape.weight > tape.max_weight:
            tape.relieve()
    return storage


def tape_for(operands: Sequence[Value]) -> Tape:
    """The tape of the device that all the operands are on."""
    tape: Tape = operands[0]._storage.node.tape
    for operand in operands:
        other = operand._storage.node.tape
        if other is not tape:
            raise ValueError(
                f"the arrays are on different devices, {tape.device} and {other.device}; "
                "move one with to_device"
            )
    return tape


def _pack(operands: Sequence[Value], scalars: bytes) -> tuple[tuple[Node, ...], bytes]:
    if len(operands) == 1:
        return (operands[0]._storage.node,), _OFFSETS[1](operands[0]._offset) + scalars
    inputs = tuple([x._storage.node for x in operands])
    return inputs, _OFFSETS[len(inputs)](*[x._offset for x in operands]) + scalars


def apply(
    op: Op, operands: Sequence[Value], scalars: bytes = b"", tape: Tape | None = None
) -> Value:
    """The result of an operation. `tape` is needed only if there are no operands."""
    tape = tape or tape_for(operands)
    if not op.result.size:
        return Value(tape.store(op.result, numpy.empty(0, "u1")), op.result)
    result = Value(append(op, *_pack(operands, scalars), tape), op.result)
    for operand in operands:
        if operand._storage.trace is not None:
            if is_inexact(op.result.dtype):
                _record(op, operands, scalars, result)
            break
    return result


def write(op: Op, operands: Sequence[Value], scalars: bytes = b"") -> None:
    """Run an operation that changes the contents of `operands[0]`."""
    tape, storage = tape_for(operands), operands[0]._storage
    layout = storage.node.layout
    if any(x._storage.trace is not None for x in operands):
        _record(op, operands, scalars, operands[0])
    with tape.lock:
        node = Node(op, *_pack(operands, scalars), layout, tape, nobody)
        tape.nodes.append(node)
        detach(storage)
        attach(storage, node)
        tape.weight += op.weight
        if tape.weight > tape.max_weight:
            tape.relieve()


def share(value: Value) -> Value:
    """The same view of a new storage. No bytes move until one of the two storages is written."""
    storage, node = Storage(), value._storage.node
    storage.trace = value._storage.trace
    with node.tape.lock:
        attach(storage, node)
    return Value(storage, value._layout, value._offset)


def replace(target: Value, value: Value) -> None:
    """Make the whole of one storage hold the whole of another."""
    storage, node = target._storage, value._storage.node
    with tape_for((target, value)).lock:
        if storage.node is not node:
            detach(storage)
            attach(storage, node)
        storage.trace = value._storage.trace


def source_of(value: Value, number: int) -> Source:
    return Source(number, value._storage.node.layout, value._layout, value._offset)


def _record(op: Op, operands: Sequence[Value], scalars: bytes, result: Value) -> None:
    sources: dict[Record, list[Source | None]] = {}
    for position, x in enumerate(operands):
        if is_inexact(x.dtype) or x is result:
            for record in following(x._storage):
                found = sources.setdefault(record, [None] * len(operands))
                found[position] = source_of(x, (x._storage.trace or {})[record])
    # Every record numbers the result before any saves it, or outer ones would lose sight of it.
    numbers = [record.follow(result._storage) for record in sources]
    for (record, found), number in zip(sources.items(), numbers):
        saved = op.primitive.save(op, operands, result, [s is not None for s in found])
        record.calls.append(Call(op, found, source_of(result, number), scalars, saved))
