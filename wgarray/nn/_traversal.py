"""What is inside a module."""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from wgarray import tree
from wgarray._array.core import Array
from wgarray._dtypes import is_inexact

# Every module, by id. An optimizer that was given bare arrays looks here for their model.
all_modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class ModuleBase:
    """What this file needs of a module. Each set holds names of its own attributes."""

    _buffers: frozenset[str] = frozenset()
    _unsaved: frozenset[str] = frozenset()  # the buffers that a state dict leaves out
    _frozen: frozenset[str] = frozenset()
    _uncast: frozenset[str] = frozenset()  # the arrays that keep their dtype when it is cast


def is_parameter(x: Any) -> bool:
    """Unless it is registered as a buffer."""
    return isinstance(x, Array) and is_inexact(x.dtype)


def members(x: Any) -> list[tuple[str, Any]]:
    """The named things inside a module, or inside any other branch of a tree."""
    if isinstance(x, ModuleBase):
        return list(vars(x).items())
    if isinstance(x, dict):
        return [(str(key), value) for key, value in x.items()]
    rules = tree._rules(type(x))
    return [(str(i), value) for i, value in enumerate(rules[0](x)[0])] if rules else []


class ModuleEntry(NamedTuple):
    name: str  # dotted, from the root
    item: Any
    owner: Any  # the nearest module around it
    attribute: str  # of the owner, under which it lies

    @property
    def is_buffer(self) -> bool:
        return isinstance(self.item, Array) and self.attribute in self.owner._buffers

    @property
    def is_parameter(self) -> bool:
        return is_parameter(self.item) and not self.is_buffer


def walk(
    root: Any, prefix: str = "", recurse: bool = True, ties: bool = False
) -> Iterator[ModuleEntry]:
    """Everything under a module, depth first. A tied thing comes once, or with `ties` by each name.

    Without `recurse`, the modules inside are given but not entered.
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
                place = (x, key) if is_module else (owner, attribute)
                inner = ModuleEntry(f"{name}.{key}" if name else key, value, *place)
                pending.append((inner, (*path, id(x))))
