"""Memoizes what is computed from a value, for as long as that value lives unchanged."""

from collections.abc import Callable, Hashable, Sequence

from wgarray._core.memo import Memo
from wgarray._core.node import Node
from wgarray._core.trace import capturing
from wgarray._core.value import Value
from wgarray._engine.apply import share
from wgarray._layouts import Layout


def _has_failed(x: Value) -> bool:
    return isinstance(x._storage.node.data, BaseException)


def remembered(node: Node, layout: Layout, offset: int, key: Hashable) -> Sequence[Value] | None:
    """Return what `memoized` has kept for a view of a node, if anything. Do not write it."""
    memo = node.memo
    return memo.values if memo is not None and memo.key == (key, layout, offset) else None


def memoized(
    x: Value, key: Hashable, compute: Callable[[], Sequence[Value]], at_once: bool = True
) -> Sequence[Value]:
    """Return `compute()`, or its earlier result for the same value and key.

    The result must depend only on `x` and `key`, and have no derivative. A node remembers just its
    latest result. Unless `at_once` is true, the result is kept only from the second request, so
    that a single use holds no memory.
    """
    if x._storage.marks is not None or capturing() is not None:
        return compute()
    node, key = x._storage.node, (key, x._layout, x._offset)
    known, found = (node.memo.key, node.memo.values) if node.memo else (None, None)
    if known != key or found is None or any(map(_has_failed, found)):
        found = compute()
        node.memo = Memo(key, found if at_once or known == key else None)
    return [share(part) for part in found]
