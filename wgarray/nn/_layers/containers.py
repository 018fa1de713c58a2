"""Modules that hold others. Each member is an attribute, so its keys are like `layers.0.weight`."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from wgarray.nn._guards import guard_module
from wgarray.nn._module import Module


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class _Container(Module):
    def _members(self) -> dict[str, Module]:
        guard_module(self)  # a container may be read without ever being called
        return {name: x for name, x in vars(self).items() if isinstance(x, Module)}

    def _require_modules(self, modules: Iterable[Any]) -> list[Module]:
        found = list(modules)
        for x in found:
            if not isinstance(x, Module):
                raise TypeError(f"{type(self).__name__} takes modules, not {type(x).__name__}")
        return found

    def _add(self, name: str, module: Module) -> None:
        if name in vars(self) and name not in self._members():
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        self.add_module(name, *self._require_modules([module]))

    def __len__(self) -> int:
        return len(self._members())


class _ModuleSequence(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._members().values())

    def _name(self, index: int) -> str:
        names = list(self._members())
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"index {index} is out of range for {len(names)} modules")
        return names[index]

    def _renumber(self, modules: list[Module]) -> None:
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
        """Add modules at the end."""
        numbers = map(str, itertools.count(len(self)))
        for module in self._require_modules(modules):
            self.add_module(next(name for name in numbers if name not in vars(self)), module)
        return self

    __iadd__ = extend

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        return self.extend([module])

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before a position, and number all afresh."""
        modules = list(self)
        if not -len(modules) <= operator.index(index) <= len(modules):
            raise IndexError(f"index {index} is out of range for {len(modules)} modules")
        modules[index:index] = self._require_modules([module])
        self._renumber(modules)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        """Remove and return what is at an index, and number the rest afresh."""
        found = self[key]
        del self[key]
        return found

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._from_members(dict(list(self._members().items())[index]))
        return getattr(self, self._name(index))

    def _from_members(self, members: dict[str, Module]) -> "_ModuleSequence":
        raise NotImplementedError


class Sequential(_ModuleSequence):
    """Calls its modules in order. They are named "0", "1" and so on, or by the keys of a dict.

    A slice is a Sequential of the same modules, under the same names.
    """

    def __init__(self, *args: Any) -> None:
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self._add(name, module)
        else:
            self.extend(args)

    def _from_members(self, members: dict[str, Module]) -> "Sequential":
        return Sequential(members)

    def __add__(self, other: "Sequential") -> "Sequential":
        return Sequential(*self, *other)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list of modules, named "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def _from_members(self, members: dict[str, Module]) -> "ModuleList":
        return ModuleList(members.values())

    def __add__(self, other: Iterable[Module]) -> "ModuleList":
        return ModuleList([*self, *other])


class ModuleDict(_Container):
    """Modules by name, in the order of insertion. Each is an attribute too."""

    def __init__(self, modules: Any = None) -> None:
        self.update(() if modules is None else modules)

    def __getitem__(self, key: str) -> Any:
        return self._members()[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self._add(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members())

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._members().keys()

    def values(self) -> Iterable[Any]:
        """The modules."""
        return self._members().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Each name with its module."""
        return self._members().items()

    def update(self, modules: Any) -> None:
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
