"""Traversal of a module's attributes, which finds its parameters, buffers and submodules."""

from __future__ import annotations

import weakref
from collections.abc import (
    Iterator,
)
from typing import Any, NamedTuple

import numpy

from wgarray import tree
from wgarray._array.core import Array
from wgarray._dtypes import is_inexact

# Every module in the process, by id. An optimizer that was given bare arrays looks here for the
# model that holds them.
all_modules: weakref.WeakValueDictionary[int, ModuleBase] = weakref.WeakValueDictionary()


class ModuleBase:
    """The base of `Module`, with the flags that traversal needs.

    Each set holds names of the module's own attributes.
    """

    _buffers: frozenset[str] = frozenset()
    _unsaved: frozenset[str] = frozenset()  # the buffers that a state dict leaves out
    _frozen: frozenset[str] = frozenset()
    _uncast: frozenset[str] = frozenset()  # the arrays that `Module.to` never casts


def is_parameter(x: object) -> bool:
    """Return whether `x` is a float or complex array, and so a parameter unless it is a buffer."""
    return isinstance(x, Array | numpy.ndarray) and is_inexact(x.dtype)


def members(x: object) -> list[tuple[str, object]]:
    """Return the children of a module, or of any other branch of a tree, with their names."""
    if isinstance(x, ModuleBase):
        return list(vars(x).items())
    if isinstance(x, dict):
        return [(str(key), value) for key, value in x.items()]
    rules = tree._rules(type(x))
    return [(str(i), value) for i, value in enumerate(rules[0](x)[0])] if rules else []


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
                place = (x, key) if is_module else (owner, attribute)
                inner = ModuleEntry(f"{name}.{key}" if name else key, value, *place)
                pending.append((inner, (*path, id(x))))
