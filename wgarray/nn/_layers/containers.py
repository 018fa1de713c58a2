"""Modules that hold other modules.

Each member is an attribute of its container, which gives state-dict keys like `layers.0.weight`.
Members are handed out as `Any`, so that `layers[0].weight` passes a type checker.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import (
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    ValuesView,
)
from typing import Any, Self, TypeAlias

from wgarray._modules.wrapped import is_part
from wgarray.nn._module import Module

_NamedModules: TypeAlias = Mapping[str, Module] | Iterable[tuple[str, Module]]


class Identity(Module):
    """A layer that returns its input itself, whatever its shape.

    The constructor ignores its arguments, so that the class can stand in for that of another layer.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x = np.ones((2, 4), "float32")
    >>> nn.Identity()(x) is x
    True
    """

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class _Container(Module):
    """A module whose members are those of its attributes that are modules, or wrap one."""

    def _members(self) -> dict[str, Module]:
        return {name: x for name, x in vars(self).items() if is_part(x)}

    def _require_modules(self, modules: Iterable[Any]) -> list[Module]:
        found = list(modules)
        for x in found:
            if not is_part(x):
                raise TypeError(f"{type(self).__name__} takes modules, not {type(x).__name__}")
        return found

    def _add(self, name: str, module: Module) -> None:
        """Add or replace a member, without overwriting an attribute of any other kind."""
        if name in vars(self) and name not in self._members():
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        self.add_module(name, *self._require_modules([module]))

    def __len__(self) -> int:
        return len(self._members())


class _ModuleSequence(_Container):
    """A container whose members are indexed by position."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members().values())

    def _name(self, index: int) -> str:
        """Return the name of the member at an index."""
        names = list(self._members())
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"index {index} is out of range for {len(names)} modules")
        return names[index]

    def _renumber(self, modules: list[Module]) -> None:
        """Replace all the members with `modules`, named from "0" upwards."""
        for name in self._members():
            delattr(self, name)
        self.extend(modules)

    def __setitem__(self, index: int, module: Module) -> None:
        self._add(self._name(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end, and return the container."""
        numbers = map(str, itertools.count(len(self)))
        for module in self._require_modules(modules):
            self.add_module(next(name for name in numbers if name not in vars(self)), module)
        return self

    __iadd__ = extend

    def append(self, module: Module) -> Self:
        """Add a module at the end, and return the container."""
        return self.extend([module])

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before an index, renumber all the members, and return the container."""
        modules = list(self)
        if not -len(modules) <= operator.index(index) <= len(modules):
            raise IndexError(f"index {index} is out of range for {len(modules)} modules")
        modules[index:index] = self._require_modules([module])
        self._renumber(modules)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        """Remove and return the module or the slice at an index, and renumber the rest."""
        found = self[key]
        del self[key]
        return found

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._from_members(dict(list(self._members().items())[index]))
        return getattr(self, self._name(index))

    def _from_members(self, members: dict[str, Module]) -> _ModuleSequence:
        """Return the container for a slice that holds `members`."""
        raise NotImplementedError


class Sequential(_ModuleSequence):
    """A module that calls its members in order, giving each the output of the one before.

    It can be indexed, sliced and changed like a list. A slice is a `Sequential` of the same
    modules, under the same names.

    Args:
        args: The modules, which are named "0", "1" and so on, or one dict of modules by name.

    Shapes:
        input: What the first member takes.
        output: What the last member returns.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> model = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 1))
    >>> model(np.ones((2, 4), "float32")).shape
    (2, 1)
    >>> list(model.state_dict())
    ['0.weight', '0.bias', '2.weight', '2.bias']
    """

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self._add(name, module)
        else:
            self.extend(self._require_modules(args))

    def _from_members(self, members: dict[str, Module]) -> Sequential:
        return Sequential(members)

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list of modules, which are named "0", "1" and so on. It computes nothing itself.

    Args:
        modules: The first members.

    >>> from wgarray import nn
    >>> layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
    >>> len(layers), layers[-1].weight.shape
    (3, (4, 4))
    """

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def _from_members(self, members: dict[str, Module]) -> ModuleList:
        return ModuleList(members.values())

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class ModuleDict(_Container):
    """A dict of modules, in the order of insertion. It computes nothing itself.

    Each member is also an attribute.

    Args:
        modules: The first members, as a mapping or as pairs of a name and a module.

    >>> from wgarray import nn
    >>> heads = nn.ModuleDict({"kind": nn.Linear(4, 3), "size": nn.Linear(4, 1)})
    >>> list(heads), heads["size"].weight.shape
    (['kind', 'size'], (1, 4))
    """

    def __init__(self, modules: _NamedModules | None = None) -> None:
        self.update(() if modules is None else modules)

    def __getitem__(self, key: str) -> Any:
        return self._members()[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self._add(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members())

    def keys(self) -> KeysView[str]:
        """Return the members' names."""
        return self._members().keys()

    def values(self) -> ValuesView[Any]:
        """Return the members."""
        return self._members().values()

    def items(self) -> ItemsView[str, Any]:
        """Return the pairs of a name and a member."""
        return self._members().items()

    def update(self, modules: _NamedModules) -> None:
        """Add or replace modules, from a mapping or from pairs of a name and a module."""
        for name, module in dict(modules).items():
            self._add(name, module)

    def pop(self, key: str) -> Any:
        """Remove and return a module."""
        found = self[key]
        delattr(self, key)
        return found

    def clear(self) -> None:
        """Remove all the modules."""
        for name in self:
            delattr(self, name)
