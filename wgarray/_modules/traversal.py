"""Traversal of a module's attributes, which finds its parameters, buffers and submodules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from wgarray import tree
from wgarray._array.core import Array
from wgarray._modules.base import ModuleBase, is_parameter
from wgarray._modules.wrapped import WRAPPERS, is_part, wrapped_items


def members(x: object) -> list[tuple[str, object]]:
    """Return the children of a module, of a wrapper of one, or of any other branch, by name."""
    if isinstance(x, ModuleBase):
        return list(vars(x).items())
    if isinstance(x, dict):
        return [(str(key), value) for key, value in x.items()]
    if type(x) in WRAPPERS:
        return [pair for pair in wrapped_items(x) if is_part(pair[1])]
    rules = tree._rules(type(x))
    return [(str(i), value) for i, value in enumerate(rules[0](x)[0])] if rules else []


def dotted(prefix: str, name: str) -> str:
    """Join two names, either of which may be empty."""
    return f"{prefix}.{name}" if prefix and name else prefix or name


class ModuleEntry(NamedTuple):
    """An object that `walk` found inside a module, and where it was found."""

    name: str  # the dotted name, from the root
    item: Any
    owner: ModuleBase  # the nearest module around it
    attribute: str  # the owner's attribute under which it lies

    @property
    def is_buffer(self) -> bool:
        return isinstance(self.item, Array) and self.attribute in self.owner._buffers

    @property
    def is_parameter(self) -> bool:
        return is_parameter(self.item) and not self.is_buffer


def walk(
    root: ModuleBase, prefix: str = "", recurse: bool = True, ties: bool = False
) -> Iterator[ModuleEntry]:
    """Yield a module and everything inside it, depth first.

    An object that is held in several places comes once, or with `ties` once under each name.
    A wrapper adds nothing to the name of its module, and gives no second name to one.
    Without `recurse`, submodules are yielded but not entered.
    """
    pending: list[tuple[ModuleEntry, tuple[int, ...]]] = [(ModuleEntry(prefix, root, root, ""), ())]
    seen: set[int] = set()
    while pending:
        part, path = pending.pop()
        name, x, owner, attribute = part
        if id(x) in (path if ties else seen):
            continue
        seen.add(id(x))
        yield part
        is_module = isinstance(x, ModuleBase)
        if recurse or not is_module or x is root:
            for key, value in reversed(members(x)):
                if type(x) in WRAPPERS and id(value) in seen:
                    continue
                place = (x, key) if is_module else (owner, attribute)
                inner = ModuleEntry(dotted(name, key), value, *place)
                pending.append((inner, (*path, id(x))))


def name_in(roots: Iterable[ModuleBase], x: object) -> str:
    """Return the longest name that `x` has in some modules, such as `Net.fc.bias`, or ""."""
    found = (part for root in roots for part in walk(root, type(root).__name__))
    return max((part.name for part in found if part.item is x), key=len, default="")
