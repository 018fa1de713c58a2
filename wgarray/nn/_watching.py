"""Tells `jit` which modules a trace depends on."""

import functools
import itertools
import operator
from collections.abc import Collection
from typing import Any

from wgarray._array.core import Array
from wgarray._core.trace import capturing
from wgarray.nn._parts import Whole, living

_storage = operator.attrgetter("_storage")


class _Watched:
    """The condition that some modules still hold the same things. No Python runs for each thing."""

    def __init__(self) -> None:
        self._holders: dict[int, Collection[Any]] = {}  # live views of attributes and containers
        self._lengths: list[int] = []
        self._things: list[Any] = []
        self._arrays: list[Any] = []
        self._storages: list[Any] = []

    def add(self, holder: Any) -> None:
        pending = [holder]
        while pending:
            holder = pending.pop()
            if id(holder) in self._holders:
                continue
            view = self._holders[id(holder)] = (
                holder.values() if isinstance(holder, dict) else holder
            )
            arrays = [x for x in view if isinstance(x, Array)]
            self._lengths.append(len(view))
            self._things += view
            self._arrays += arrays
            self._storages += map(_storage, arrays)
            pending += [x for x in view if isinstance(x, list | tuple | dict)]

    def __call__(self) -> bool:
        views = self._holders.values()
        return (
            list(map(len, views)) == self._lengths
            and all(map(operator.is_, itertools.chain.from_iterable(views), self._things))
            and list(map(_storage, self._arrays)) == self._storages
        )


def note_new(module: Whole) -> None:
    living[id(module)] = module
    if (capture := capturing()) is not None:
        capture.made[id(module)] = module


def watch(module: Whole) -> None:
    """Have `jit` trace again when the module's mode, settings or parts change."""
    capture = capturing()
    if capture and id(module) not in capture.made:
        watched = capture.conditions.setdefault(id(_Watched), _Watched())
        assert isinstance(watched, _Watched)
        watched.add(vars(module))


def watching(method: Any) -> Any:
    """A method through which traced code may enter a module."""

    @functools.wraps(method)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Whole):
            watch(args[0])
        return method(*args, **kwargs)

    return watched
