"""Values that are derived from a node and kept on it, until the device runs short of memory."""

import weakref
from collections.abc import Hashable, Sequence
from typing import ClassVar

from wgarray._core.value import Value
from wgarray._locks import new_lock


class Memo:
    """The values that were computed from a node, and the key that says what was asked."""

    __slots__ = ("__weakref__", "key", "values")

    _holding: ClassVar["weakref.WeakSet[Memo]"] = weakref.WeakSet()
    _lock = new_lock()

    def __init__(self, key: Hashable, values: Sequence[Value] | None) -> None:
        self.key, self.values = key, values
        if values is not None:
            with self._lock:
                self._holding.add(self)

    @classmethod
    def forget_all(cls) -> None:
        """Drop the values of every memo in the process, to free their memory."""
        with cls._lock:
            for memo in list(cls._holding):
                memo.values = None
