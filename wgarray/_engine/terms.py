"""How each traced integer scalar was computed, so that a slice can prove its length fixed."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

from wgarray._core.primitive import Op
from wgarray._core.storage import new_storage
from wgarray._core.trace import Trace, capturing, is_traced
from wgarray._core.value import Value

_serials = itertools.count()


class Term:
    """A value as an operation on other terms. Equal operations on equal terms are one object.

    Attributes:
        op: The operation, or None if nothing is known of how the value was made.
        operands: The terms of its operands.
        scalars: Its packed scalars.
        known: The value itself, if it is a scalar that can be read.
        serial: A number that is larger than those of the operands.
    """

    __slots__ = ("known", "op", "operands", "scalars", "serial")

    def __init__(
        self, op: Op | None = None, operands: tuple[Term, ...] = (), scalars: bytes = b""
    ) -> None:
        self.op, self.operands, self.scalars = op, operands, scalars
        self.known: Value | None = None
        self.serial = next(_serials)


# Each trace has its terms both by the view that holds them, and by their operation.
_tables: weakref.WeakKeyDictionary[Trace[Any], dict[Hashable, Term]] = weakref.WeakKeyDictionary()


def _place_of(x: Value, outermost: Trace[Any]) -> tuple[dict[Hashable, Term], Hashable]:
    """Return the table that has the term of a value, and its key, which a write would change."""
    storage, capture = x._storage, capturing()
    batches = [trace for trace in storage.marks or () if trace.open and trace.hides_values]
    trace = max(batches, key=lambda trace: trace.depth, default=outermost)
    contents: Hashable
    if capture is not None and not (batches and trace.depth > capture.depth):
        trace, contents = capture, capture.number(storage)
    else:
        contents = weakref.ref(storage.marks[trace]._storage if batches else storage.node)  # type: ignore[index]
    return _tables.setdefault(trace, {}), (contents, x._layout, x._offset)


def term_of(x: Value, trace: Trace[Any]) -> Term:
    """Return the term of a value. `trace` keeps it if no trace follows the value."""
    table, key = _place_of(x, trace)
    term = table.get(key)
    if term is None:
        term = table[key] = Term()
        if not x.ndim and not is_traced(x):
            with x._storage.node.stream.lock:
                term.known = Value(new_storage(x._storage.node), x._layout, x._offset)
    return term


def note_term(
    trace: Trace[Any], result: Value, op: Op, operands: Sequence[Value], scalars: bytes
) -> None:
    """Remember the operation by which a trace has just made an integer scalar."""
    if is_traced(result):
        parts = op, tuple([term_of(x, trace) for x in operands]), scalars
        table, key = _place_of(result, trace)
        table[key] = table.setdefault(parts, Term(*parts))
