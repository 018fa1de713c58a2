"""The copies of modules that a transform gives its function, and what is written to them.

The function would have changed the modules themselves. So a change to a copy's settings is
repeated on the original, and a change that cannot be repeated is an error.
"""

from __future__ import annotations

import contextvars
import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from wgarray import tree
from wgarray._array.core import Array
from wgarray._errors import with_user_line
from wgarray._modules.base import ModuleBase, is_parameter
from wgarray._modules.traversal import members, name_in
from wgarray._modules.wrapped import WRAPPERS, is_part

T = TypeVar("T")

_ABSENT = object()
_version = operator.attrgetter("node", "marks")

current_copies: contextvars.ContextVar[Copies | None]
current_copies = contextvars.ContextVar("copies of modules", default=None)


def _contents(x: object) -> Mapping[Any, object] | None:
    """Return the children of a branch or a wrapper by key, or None for a leaf."""
    if isinstance(x, ModuleBase):
        return vars(x)
    if isinstance(x, dict):
        return x
    if isinstance(x, Array) or not (type(x) in WRAPPERS or tree._rules(type(x))):
        return None
    return dict(enumerate(item for _, item in members(x)))


def _holds_arrays(x: object) -> bool:
    """Return whether `x` is an array or a part of a module, or is a branch with one in it."""
    if isinstance(x, Array) or is_parameter(x) or is_part(x):
        return True
    return any(_holds_arrays(item) for _, item in members(x))


class Copies:
    """The modules in the arguments of one call, beside the originals that they stand for.

    Attributes:
        name: The transform that the user called, for messages.
    """

    def __init__(
        self, name: str, originals: object, copies: object, private: Sequence[Array] = ()
    ) -> None:
        """Note how the copies are now. What is written to `private` never reaches an original."""
        self.name, self._private = name, private
        self._storages = [x._storage for x in private]
        self._is_in_forward, self._outer = False, current_copies.get()
        self._roots = tree._modules_in(copies)
        # For each branch of a copy by its id: that branch, its original, and its first contents.
        self._branches: dict[int, tuple[Any, Any, dict[Any, object]]] = {}
        pending: list[tuple[object, object]] = list(zip(self._roots, tree._modules_in(originals)))
        for copy, original in pending:
            if id(copy) not in self._branches and (contents := _contents(copy)) is not None:
                self._branches[id(copy)] = copy, original, dict(contents)
                pairs = zip(contents.values(), (_contents(original) or {}).values())
                pending += [(x, y) for x, y in pairs if x is not y and not isinstance(x, Array)]

    def run(self, work: Callable[[], T], is_replayed: bool = False) -> T:
        """Call `work`, and then repeat its changes on the originals, unless it `is_replayed`."""
        before = self._versions()
        try:
            current_copies.set(self)
            found = work()
        finally:
            current_copies.set(self._outer)
        changes = [(x, keys) for x in self._branches.values() if (keys := _changed(x[0], x[2]))]
        for (copy, _, first), keys in changes:
            self._require_repeatable(copy, first, keys, is_replayed)
        if changes:  # a flag may say that a parameter has been set
            self._require_unwritten(before)
        for (copy, original, _), keys in changes:
            _repeat(copy, original, keys)
        return found

    def call_forward(self, forward: Callable[..., T], args: Any, kwargs: Any) -> T:
        """Call a module's `forward`, and raise if it writes to a private copy of a parameter."""
        if self._is_in_forward:
            return forward(*args, **kwargs)
        before = self._versions()
        try:
            self._is_in_forward = True
            found = forward(*args, **kwargs)
        finally:
            self._is_in_forward = False
        self._require_unwritten(before)
        return found

    def keep_private(self, module: ModuleBase, name: str) -> None:
        """Keep a new mode or frozen set to the copy, unless it was a `forward` that set it."""
        if not self._is_in_forward and id(module) in self._branches:
            self._branches[id(module)][2][name] = vars(module)[name]

    def sources(self) -> list[ModuleBase]:
        """Return the modules of which the originals are themselves copies, in outer transforms."""
        if self._outer is None:
            return []
        found: list[ModuleBase] = []
        outer: Copies | None = self._outer
        modules = [self._branches[id(x)][1] for x in self._roots]
        while outer is not None:
            new = [outer._branches[id(x)][1] for x in modules if id(x) in outer._branches]
            found += new
            modules, outer = modules + new, outer._outer
        return found

    def _versions(self) -> list[Any]:
        return list(map(_version, self._storages))

    def _require_unwritten(self, before: list[Any]) -> None:
        if (now := self._versions()) == before:
            return
        for x, (node, marks), (old_node, old_marks) in zip(self._private, now, before):
            batches = [k for k in marks or () if k.hides_values]
            if node is not old_node or any(marks[k] is not old_marks.get(k) for k in batches):
                problem = f"inside {self.name}, {name_in(self._roots, x)} is written"
                remedy = "only a copy of a parameter would change, so do it beforehand or freeze it"
                raise TypeError(with_user_line(problem, remedy))

    def _require_repeatable(
        self, copy: object, first: Mapping[Any, object], keys: list[Any], is_replayed: bool
    ) -> None:
        """Raise TypeError unless the changes to one branch can be made to its original."""
        now = _contents(copy) or {}
        is_known = isinstance(copy, ModuleBase | list | dict) or dataclasses.is_dataclass(copy)
        for key in keys:
            if _holds_arrays([first.get(key), now.get(key)]) or not is_known:
                remedy = "write to a buffer in place, or if it is no state, return it"
            elif is_replayed:
                remedy = "only a copy would change, so keep it in a buffer, or set it beforehand"
            else:
                continue
            problem = f"inside {self.name}, {name_in(self._roots, copy)}.{key} is set"
            raise TypeError(with_user_line(problem, remedy))


def _changed(branch: object, first: Mapping[Any, object]) -> list[Any]:
    """Return the keys at which a branch has gained, lost or changed a child."""
    now = _contents(branch) or {}
    if all(map(operator.is_, now.values(), first.values())) and now.keys() == first.keys():
        return []
    pairs = {key: (first.get(key, _ABSENT), now.get(key, _ABSENT)) for key in {**first, **now}}
    return [key for key, (x, y) in pairs.items() if not tree._is_same_setting(x, y)]


def _repeat(copy: Any, original: Any, keys: list[Any]) -> None:
    """Give the original of a branch what the copy has at some keys."""
    now = _contents(copy) or {}
    if isinstance(copy, list):
        original[:] = [x if n in keys else original[n] for n, x in now.items()]
    elif isinstance(copy, ModuleBase | dict):
        target = vars(original) if isinstance(copy, ModuleBase) else original
        for key in keys:
            if key in now:
                target[key] = now[key]
            else:
                target.pop(key, None)
    else:
        for key in keys:
            setattr(original, dataclasses.fields(copy)[key].name, now[key])
