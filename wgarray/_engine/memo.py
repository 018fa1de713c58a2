"""What has been worked out from a value, kept for as long as that value lives unchanged."""

from collections.abc import Callable, Hashable, Sequence

from wgarray._core.memo import Memo
from wgarray._core.trace import capturing
from wgarray._core.value import Value
from wgarray._engine.apply import share


def _has_failed(x: Value) -> bool:
    return isinstance(x._storage.node.data, BaseException)


def memoized(
    x: Value, key: Hashable, compute: Callable[[], Sequence[Value]], at_once: bool = True
) -> Sequence[Value]:
    """`compute()`, which depends only on the key and on `x`, and has no derivative.

    A value remembers just its latest result. Unless `at_once`, that is kept only from the second
    time of asking, so that a single use holds no memory.
    """
    if x._storage.marks is not None or capturing() is not None:
        return compute()
    node, key = x._storage.node, (key, x._layout, x._offset)
    known, found = (node.memo.key, node.memo.values) if node.memo else (None, None)
    if known != key or found is None or any(map(_has_failed, found)):
        found = compute()
        node.memo = Memo(key, found if at_once or known == key else None)
    return [share(part) for part in found]
