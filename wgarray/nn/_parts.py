"""A module as a tree: what is inside it, and how it is taken apart and put together again."""

import itertools
import operator
import weakref
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from wgarray import tree
from wgarray._array import core
from wgarray._array.core import Array
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import share
from wgarray._levels import capturing

_PLAIN = (bool, int, float, str, frozenset, type(None))
_storage = operator.attrgetter("_storage")

# Every module, by id. An optimizer that was given bare arrays looks here for their model.
living: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Whole:
    """What this file needs of a module. Each set holds names of its own attributes."""

    _buffers: frozenset[str] = frozenset()
    _unsaved: frozenset[str] = frozenset()  # the buffers that a state dict leaves out
    _frozen: frozenset[str] = frozenset()


def is_parameter(x: Any) -> bool:
    """Unless it is registered as a buffer."""
    return isinstance(x, Array) and is_inexact(x.dtype)


def members(x: Any) -> list[tuple[str, Any]]:
    """The named things inside a module, or inside any other branch of a tree."""
    if isinstance(x, Whole):
        return list(vars(x).items())
    if isinstance(x, dict):
        return [(str(key), value) for key, value in x.items()]
    rules = tree._rules(type(x))
    return [(str(i), value) for i, value in enumerate(rules[0](x)[0])] if rules else []


class Part(NamedTuple):
    name: str  # dotted, from the root
    thing: Any
    owner: Any  # the nearest module around it
    attribute: str  # of the owner, under which it lies

    @property
    def is_buffer(self) -> bool:
        return isinstance(self.thing, Array) and self.attribute in self.owner._buffers

    @property
    def is_parameter(self) -> bool:
        return is_parameter(self.thing) and not self.is_buffer


def walk(root: Any, prefix: str = "", recurse: bool = True, ties: bool = False) -> Iterator[Part]:
    """Everything under a module, depth first. A tied thing comes once, or with `ties` by each name.

    Without `recurse`, the modules inside are given but not entered.
    """
    pending: list[tuple[Part, tuple[int, ...]]] = [(Part(prefix, root, root, ""), ())]
    seen: set[int] = set()
    while pending:
        part, path = pending.pop()
        name, x, owner, attribute = part
        if id(x) in (path if ties else seen):
            continue
        seen.add(id(x))
        yield part
        is_module = isinstance(x, Whole)
        if recurse or not is_module or x is root:
            for key, value in reversed(members(x)):
                place = (x, key) if is_module else (owner, attribute)
                inner = Part(f"{name}.{key}" if name else key, value, *place)
                pending.append((inner, (*path, id(x))))


class _Held:
    """Something that is compared by identity, such as an array that is no parameter."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and self.thing is other.thing

    def __hash__(self) -> int:
        return id(self.thing)


class Recipe(NamedTuple):
    steps: tuple[Any, ...]
    frozen: frozenset[int]  # positions among the leaves


class _Describer:
    """Parameters and modules are numbered, so that ties are kept."""

    def __init__(self) -> None:
        self.parameters: list[Any] = []
        self.frozen: set[int] = set()  # ids
        self._numbers: dict[int, int] = {}
        self._open: set[int] = set()

    def __call__(self, x: Any, frozen: bool = False) -> tuple[Any, ...]:
        if isinstance(x, _PLAIN):
            return "plain", type(x), x
        if frozen:
            self.frozen.add(id(x))
        if id(x) in self._numbers:
            return "again", self._numbers[id(x)]
        if is_parameter(x):
            self._numbers[id(x)] = len(self._numbers)
            self.parameters.append(x)
            return ("parameter",)
        if isinstance(x, Whole):
            return self._module(x)
        rules = tree._rules(type(x))
        if rules is None:
            return "held", _Held(x)
        if id(x) in self._open:
            raise ValueError(f"a module holds a {type(x).__name__} that contains itself")
        self._open.add(id(x))
        children, static = rules[0](x)
        parts = [self(child, frozen) for child in children]
        self._open.remove(id(x))
        return "branch", type(x), static, *parts

    def _module(self, module: Whole) -> tuple[Any, ...]:
        watch(module)
        self._numbers[id(module)] = len(self._numbers)
        parts = [
            ("held", _Held(x)) if name in module._buffers else self(x, name in module._frozen)
            for name, x in vars(module).items()
        ]
        return "module", type(module), tuple(vars(module)), *parts


def _build(steps: tuple[Any, ...], supply: Iterator[Any], made: list[Any]) -> Any:
    match steps:
        case "plain", _, x:
            return x
        case ("parameter",):
            made.append(next(supply))
            return made[-1]
        case "again", number:
            return made[number]
        case "held", held:
            return held.thing
        case "module", kind, names, *parts:
            made.append(module := object.__new__(kind))
            vars(module).update(zip(names, [_build(part, supply, made) for part in parts]))
            note_new(module)
            return module
    _, kind, static, *parts = steps
    return tree._rules(kind)[1](static, [_build(part, supply, made) for part in parts])  # type: ignore[index]


def split(module: Whole) -> tuple[list[Any], Recipe]:
    describe = _Describer()
    steps = describe(module)
    frozen = frozenset(n for n, x in enumerate(describe.parameters) if id(x) in describe.frozen)
    return describe.parameters, Recipe(steps, frozen)


def _unfollowed(x: Any) -> Any:
    """The same values without the marks of derivatives. Unlike `stop_gradient`, it never copies."""
    marks = (x._storage.trace if isinstance(x, Array) else None) or {}
    if not any(level.open and level.differentiates for level in marks):
        return x
    found = share(x)
    found._storage.trace = {k: mark for k, mark in marks.items() if not k.differentiates} or None
    return core.like(x, found)


def join(recipe: Recipe, leaves: list[Any]) -> Any:
    if recipe.frozen:
        leaves = [_unfollowed(x) if n in recipe.frozen else x for n, x in enumerate(leaves)]
    return _build(recipe.steps, iter(leaves), [])


def frozen_leaves(structure: tree.Structure) -> list[bool]:
    """For each leaf of any tree, whether it is a frozen parameter of a module."""
    if isinstance(structure.static, Recipe):
        return [n in structure.static.frozen for n in range(structure.size)]
    if structure.kind is None:
        return [False]
    return [flag for child in structure.children for flag in frozen_leaves(child)]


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
            view = self._holders[id(holder)] = holder.values() if type(holder) is dict else holder
            arrays = [x for x in view if isinstance(x, Array)]
            self._lengths.append(len(view))
            self._things += view
            self._arrays += arrays
            self._storages += map(_storage, arrays)
            pending += [x for x in view if type(x) in (list, tuple, dict)]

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
        capture.conditions.setdefault(id(_Watched), _Watched()).add(vars(module))
