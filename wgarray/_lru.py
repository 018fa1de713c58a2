"""The bounded cache for values that are stored explicitly.

The results of a pure function use `functools.lru_cache` instead.
"""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class _Generation(dict[K, V]):
    """The most recently used entries of a cache. `older` holds the others, oldest first."""

    __slots__ = ("capacity", "older")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.older: OrderedDict[K, V] = OrderedDict()

    def __missing__(self, key: K) -> V | None:
        value = self.older.get(key)
        if value is not None:
            self.add(key, value)
        return value

    def add(self, key: K, value: V) -> None:
        older = self.older
        if 2 * len(self) >= self.capacity:
            older.update(self.copy())
            self.clear()
        self[key] = value
        older.pop(key, None)
        while len(self) + len(older) > self.capacity and older:
            with contextlib.suppress(KeyError):  # another thread has just emptied it
                older.popitem(last=False)


class LruCache(Generic[K, V]):
    """A map that holds up to `capacity` entries, and then drops the least recently used.

    Recency is kept by generations of half the capacity, so that a hit is a single look-up in a dict
    and runs no Python code. The most recently used half is never dropped. The cache needs no lock:
    a race or an interrupt can at worst lose an entry.

    Attributes:
        get: Returns the value for a key, or None if there is none.
    """

    __slots__ = ("_recent", "get")

    def __init__(self, capacity: int) -> None:
        self._recent: _Generation[K, V] = _Generation(capacity)
        self.get: Callable[[K], V | None] = self._recent.__getitem__

    def put(self, key: K, value: V) -> V:
        """Store a value, which must not be None, and return it."""
        self._recent.add(key, value)
        return value

    def keys(self) -> list[K]:
        return [*self._recent.older, *self._recent]

    def discard(self, key: K) -> None:
        """Drop the entry for a key, if there is one."""
        self._recent.older.pop(key, None)
        self._recent.pop(key, None)

    def discard_if(self, condition: Callable[[K], bool]) -> None:
        """Drop the entries whose keys meet a condition."""
        for key in filter(condition, self.keys()):
            self.discard(key)

    def clear(self) -> None:
        self._recent.older.clear()
        self._recent.clear()

    def __len__(self) -> int:
        return len(self._recent) + len(self._recent.older)
