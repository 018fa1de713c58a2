"""Locks that a forked child can take, even if another of the parent's threads held them."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from wgarray._interop.python import reset_lock

T = TypeVar("T")

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()


def new_lock() -> "threading.RLock":
    """Return a re-entrant lock that no vanished thread holds after a fork."""
    _locks.add(lock := threading.RLock())
    return lock


def _free_locks() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            reset_lock(lock)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)


class cached_property(Generic[T]):
    """`functools.cached_property` without the lock that it has in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
