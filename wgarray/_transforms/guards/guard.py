"""The check, at each call of a jitted function, that its surroundings are as they were traced."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, compress, count
from operator import attrgetter, call, is_, is_not
from typing import Any

from wgarray._array.core import Array
from wgarray._core.storage import Storage
from wgarray._transforms.guards.facts import Contents, Elements, Fact, Measure, Referent
from wgarray._transforms.guards.kinds import is_same

_storage = attrgetter("_storage")
_layout = attrgetter("_layout")
_form = attrgetter(
    "__class__", "_layout", "_offset", "_writeable", "_storage.node.layout", "_storage.node.stream"
)
_SETTINGS = frozenset({bool, int, float, str, frozenset, type(None)})
# What a fact raises if a list has become too short, a cell empty, or a dict changes meanwhile.
_BROKEN = LookupError, ValueError, RuntimeError


class JitGuard:
    """Some facts, and some device arrays that must still view the same storages in the same way.

    The check runs at every call, so it runs no Python code for each object. It keeps the objects
    alive, since it compares them by identity.
    """

    def __init__(self, facts: Collection[Fact], arrays: Iterable[Array], pinned: set[int]) -> None:
        """`pinned` has the ids of the arrays whose places no other may take."""
        self._pinned = pinned
        referents = [x for x in facts if isinstance(x, Referent)]
        contents = [x for x in facts if isinstance(x, Contents)]
        self._measures = [x for x in facts if isinstance(x, Measure)]
        self._measuring = [x.read for x in self._measures]
        self._measured = [x.value for x in self._measures]
        self._reading = [x.read for x in referents]
        self._views = [view for x in contents for view in x.views]
        self._lengths = [len(x.items) // len(x.views) for x in contents for _ in x.views]
        self._view_names = [x.name for x in contents for _ in x.views]
        self._names = [x.name for x in referents] + [y for x in contents for y in x.item_names()]
        self._values = [x.value for x in referents] + [y for x in contents for y in x.items]
        self._watch(list(arrays))

    def _watch(self, arrays: list[Array]) -> None:
        self._arrays = arrays
        self._storages, self._layouts = list(map(_storage, arrays)), list(map(_layout, arrays))

    def _now(self) -> Iterator[object]:
        return chain(map(call, self._reading), *self._views)

    def holds(self) -> bool:
        """Return whether each value is still the very same object, and each measure is equal."""
        try:
            if self._views:
                if list(map(len, self._views)) != self._lengths:
                    return False
                if not all(map(is_, self._now(), self._values)):
                    return False
            elif self._reading and not all(map(is_, map(call, self._reading), self._values)):
                return False
            return (not self._arrays or self._arrays_hold()) and (
                not self._measures or list(map(call, self._measuring)) == self._measured
            )
        except _BROKEN:
            return False

    def _arrays_hold(self) -> bool:
        return list(map(_storage, self._arrays)) == self._storages and all(
            map(is_, map(_layout, self._arrays), self._layouts)
        )

    def _changes(self) -> dict[int, object] | None:
        """Return the new objects by their positions, or None if they cannot be paired up."""
        try:
            now = list(self._now())
        except _BROKEN:
            return None
        if list(map(len, self._views)) != self._lengths or len(now) != len(self._values):
            return None
        return {n: now[n] for n in compress(count(), map(is_not, now, self._values))}

    def revised(self) -> tuple[JitGuard, dict[Storage, Storage]] | None:
        """Return a guard that holds, if only harmless changes keep this one from holding.

        A number or a string may give way to an equal one, and a device array to another of the
        same form. The dict has the storages that then take the place of others.
        """
        changes, swaps = self._changes(), {}
        if changes is None or not self._arrays_hold():
            return None
        values = list(self._values)
        for n, new in changes.items():
            old: Any = values[n]
            if not is_same(old, new):
                if not (isinstance(old, Array) and isinstance(new, Array)):
                    return None
                if id(old) in self._pinned or _form(old) != _form(new):
                    return None
                swaps[id(old)] = old._storage, new
            values[n] = new
        found = copy.copy(self)
        found._values = values
        if swaps:
            found._watch([swaps[id(x)][1] if id(x) in swaps else x for x in self._arrays])
            if not self._has_one_path(swaps) or not found._has_one_path(
                [id(new) for _, new in swaps.values()]
            ):
                return None
        if not all(x.holds() for x in self._measures):
            return None
        return found, {storage: new._storage for storage, new in swaps.values()}

    def _has_one_path(self, ids: Collection[int]) -> bool:
        """Return whether some arrays are each held once, and share a storage with no other."""
        held, shared = Counter(map(id, self._values)), Counter(self._storages)
        storages = dict(zip(map(id, self._arrays), self._storages))
        return all(held[n] == 1 and shared[storages.get(n)] == 1 for n in ids)

    def holds_old_arrays(self) -> bool:
        """Return whether the guard keeps arrays or elements that its surroundings have given up."""
        changes = self._changes()
        return (
            changes is None
            or not self._arrays_hold()
            or any(type(self._values[n]) not in _SETTINGS for n in changes)
            or any(isinstance(x, Elements) and not x.holds() for x in self._measures)
        )

    def culprit(self) -> object:
        """Return the name of something that has changed, if one can be found."""
        resized = zip(self._view_names, map(len, self._views), self._lengths)
        changes = (self._changes() or {}).items()
        names = chain(
            (name for name, now, before in resized if now != before),
            (self._names[n] for n, x in changes if not is_same(x, self._values[n])),
            (x.name for x in self._measures if not x.holds()),
        )
        return next(names, None)
