"""The guards that make `jit` trace again when a module that it used has changed."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import (
    Callable,
    Collection,
)

from wgarray._array.core import Array
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing
from wgarray.nn._traversal import ModuleBase, all_modules

_storage = operator.attrgetter("_storage")


class _ModuleGuard:
    """The condition that some modules still hold the same objects, with the same storages.

    The check runs at every call of a `jit` function, so it runs no Python code for each object.
    """

    def __init__(self) -> None:
        self._views: dict[int, Collection[object]] = {}  # live views of the contents, by id
        self._lengths: list[int] = []
        self._items: list[object] = []
        self._arrays: list[Array] = []
        self._storages: list[Storage] = []

    def add(self, container: Collection[object]) -> None:
        """Guard the contents of a dict, list or tuple, and of those nested in it."""
        pending = [container]
        while pending:
            container = pending.pop()
            if id(container) in self._views:
                continue
            view = self._views[id(container)] = (
                container.values() if isinstance(container, dict) else container
            )
            arrays = [x for x in view if isinstance(x, Array)]
            self._lengths.append(len(view))
            self._items += view
            self._arrays += arrays
            self._storages += map(_storage, arrays)
            pending += [x for x in view if isinstance(x, list | tuple | dict)]

    def __call__(self) -> bool:
        views = self._views.values()
        return (
            list(map(len, views)) == self._lengths
            and all(map(operator.is_, itertools.chain.from_iterable(views), self._items))
            and list(map(_storage, self._arrays)) == self._storages
        )


def register_module(module: ModuleBase) -> None:
    """Record a new module. One that traced code creates needs no guard."""
    all_modules[id(module)] = module
    if (capture := capturing()) is not None:
        capture.made[id(module)] = module


def guard_module(module: object) -> None:
    """Have `jit` trace again when the module's mode, settings or parts change."""
    capture = capturing()
    if capture and id(module) not in capture.made:
        guard = capture.conditions.setdefault(id(_ModuleGuard), _ModuleGuard())
        assert isinstance(guard, _ModuleGuard)
        guard.add(vars(module))


def guarded(method: Callable[..., object]) -> Callable[..., object]:
    """Wrap a method, through which traced code may enter a module, to guard that module."""

    @functools.wraps(method)
    def wrapper(*args: object, **kwargs: object) -> object:
        if args and isinstance(args[0], ModuleBase):
            guard_module(args[0])
        return method(*args, **kwargs)

    return wrapper
