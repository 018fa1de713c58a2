"""The rules that make a module a tree: flattening to parameters and a treedef, and the reverse.

The treedef is a `Recipe`, a nested tuple of steps that rebuilds the module around new parameters.
Each step starts with a tag:

    "plain"      A Python scalar, a string, a frozenset or None.
    "parameter"  The next leaf.
    "again"      A parameter or a module that was met before, by its number.
    "held"       Any other object, such as a buffer, which the copy shares.
    "origin"     A module's origin, by the module's position.
    "module"     A module, with a step for each attribute.
    "branch"     Another branch of a tree, with a step for each child.
    "method", "partial", "transformed"
                 A wrapper of a module, with a step for each thing that it holds.

Pickled treedefs hold these tags, so they cannot change.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.core import Array
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import share
from wgarray._modules.base import ModuleBase, ModuleOrigin, is_parameter, note_holder
from wgarray._modules.traversal import dotted
from wgarray._modules.wrapped import WRAPPERS, Transformed, is_part, wrapped_items
from wgarray._names import stable

_PLAIN = (bool, int, float, str, type(None))
_EXACTLY_PLAIN = frozenset(_PLAIN)
_PARAMETER = ("parameter",)

Step: TypeAlias = tuple[Any, ...]  # a tag, and then the fields for that tag
# For each tag that has steps among its fields, the position of the first.
_FIRST_PART = {"module": 3, "branch": 3, "method": 2, "partial": 2, "transformed": 2}


@stable
class _Held:
    """A wrapper that compares an object by identity, such as an array that is not a parameter."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and self.thing is other.thing

    def __hash__(self) -> int:
        return id(self.thing)


@stable
class RecipeNotes:
    """What a treedef knows beside its steps. It plays no part in comparing treedefs.

    Attributes:
        origins: The origin of each module, with the root first.
        state: Each array that is no parameter, with the position of the module that holds it.
        opaque: Each other object that flattening did not enter, with its attribute's name.
    """

    def __init__(
        self,
        origins: Sequence[ModuleOrigin] = (),
        state: Sequence[tuple[Array, int]] = (),
        opaque: Sequence[tuple[object, str]] = (),
    ) -> None:
        self.origins, self.state, self.opaque = origins, state, opaque

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecipeNotes)

    def __hash__(self) -> int:
        return 0


@stable
class Recipe(NamedTuple):
    """The treedef of a module: all that is needed to rebuild it from its parameters."""

    steps: Step
    frozen: frozenset[int]  # the positions of the frozen parameters among the leaves
    notes: RecipeNotes = RecipeNotes()

    def with_origins(self, origins: Sequence[ModuleOrigin]) -> Recipe:
        """Return the recipe for modules that have other origins."""
        return self._replace(notes=RecipeNotes(origins, self.notes.state, self.notes.opaque))

    def holding(self, new: Mapping[int, Any]) -> Recipe:
        """Return the recipe with some of its held objects replaced. `new` has them by old id."""

        def replaced(step: Step) -> Step:
            if step[0] == "held" and id(step[1].thing) in new:
                return "held", _Held(new[id(step[1].thing)])
            first = _FIRST_PART.get(step[0], len(step))
            return *step[:first], *map(replaced, step[first:])

        state = [(new.get(id(x), x), owner) for x, owner in self.notes.state]
        opaque = [(new.get(id(x), x), name) for x, name in self.notes.opaque]
        notes = RecipeNotes(self.notes.origins, state, opaque)
        return Recipe(replaced(self.steps), self.frozen, notes)

    def named_steps(self) -> dict[str, Step]:
        """Return the steps that have no further steps in them, by dotted name and in order."""
        return dict(_named(self.steps, ""))


def _named(step: Step, name: str) -> Iterator[tuple[str, Step]]:
    if step[0] not in _FIRST_PART:
        yield name, step
        return
    parts = step[_FIRST_PART[step[0]] :]
    keys: Sequence[object] = range(len(parts)) if len(parts) > 1 or step[0] == "branch" else [""]
    if step[0] == "module":
        keys = step[2]
    elif step[0] == "branch" and tree._rules(step[1])[0] is tree._split_dict:  # type: ignore[index]
        keys = [key if isinstance(key, str) else f"[{key!r}]" for key in step[2][0]]
    for key, part in zip(keys, parts):
        yield from _named(part, dotted(name, str(key) if "." not in str(key) else repr(key)))


class _Flattener:
    """Collects a module's parameters, and describes everything else as steps.

    Parameters and modules are numbered as they are met, so that a copy keeps their ties.
    """

    def __init__(self, root: ModuleBase) -> None:
        self.parameters: list[Any] = []
        self.frozen: set[int] = set()  # the ids of what lies under frozen attributes
        self.origins: list[ModuleOrigin] = []
        self.state: list[tuple[Array, int]] = []
        self.opaque: list[tuple[object, str]] = []
        self._root = None if root._origin.is_gradient else root
        self._numbers: dict[int, int] = {}  # the number of each parameter and module, by id
        self._open: set[int] = set()  # the ids of the branches that are being flattened

    def module(self, module: ModuleBase) -> Step:
        """Return the step that rebuilds a module that has not been met before."""
        self._numbers[id(module)], position = len(self._numbers), len(self.origins)
        if not module._origin.number:  # it has been given its attributes past `__new__`
            module._origin = ModuleOrigin()
        self.origins.append(module._origin)
        self.opaque += module._class_parts
        attributes, buffers, parts = vars(module), module._buffers, list[Step]()
        for name, x in attributes.items():
            kind = type(x)
            if kind in _EXACTLY_PLAIN:
                parts.append(("plain", kind, x))
            elif kind is ModuleOrigin:
                parts.append(("origin", position))
            elif name in buffers:
                parts.append(self._held(x, module, position, name))
            else:
                parts.append(self._step(x, module, position, name))
        return "module", type(module), tuple(attributes), *parts

    def _step(self, x: Any, owner: ModuleBase, position: int, name: str) -> Step:
        """Return the step for what lies under an attribute of the module at a position."""
        if is_inexact(x.dtype) if isinstance(x, Array) else is_parameter(x):
            if name in owner._frozen:
                self.frozen.add(id(x))
            if self._root is not None:
                note_holder(x, owner)
            if id(x) in self._numbers:
                return "again", self._numbers[id(x)]
            if self._root is not None:
                note_holder(x, self._root)
            self._numbers[id(x)] = len(self._numbers)
            self.parameters.append(x)
            return _PARAMETER
        if isinstance(x, ModuleBase):
            return ("again", self._numbers[id(x)]) if id(x) in self._numbers else self.module(x)
        if isinstance(x, _PLAIN) or (type(x) is frozenset and set(map(type, x)) <= _EXACTLY_PLAIN):
            return "plain", type(x), x
        rules = tree._rules(type(x))
        if rules is None:
            return self._wrapper(x, owner, position, name)
        if id(x) in self._open:
            raise ValueError(f"a module holds a {type(x).__name__} that contains itself")
        self._open.add(id(x))
        children, static = rules[0](x)
        parts = [self._step(child, owner, position, name) for child in children]
        self._open.remove(id(x))
        return "branch", type(x), static, *parts

    def _wrapper(self, x: Any, owner: ModuleBase, position: int, name: str) -> Step:
        """Return the step for an object that is no branch, or that a wrapper holds.

        The copy of a wrapper refers to the copies of its modules, and of any parameters that have
        been met so far.
        """
        if id(x) in self._numbers:
            return "again", self._numbers[id(x)]
        if isinstance(x, ModuleBase):
            return self.module(x)
        items = [item for _, item in wrapped_items(x)] if type(x) in WRAPPERS else []
        if not any(id(item) in self._numbers or is_part(item) for item in items):
            return self._held(x, owner, position, name)
        parts = [
            ("plain", type(y), y) if type(y) in _PLAIN else self._wrapper(y, owner, position, name)
            for y in items
        ]
        if type(x) is Transformed:
            return "transformed", _Held(x._call), *parts
        if type(x) is functools.partial:
            return "partial", tuple(x.keywords), *parts
        return "method", x.__func__, *parts

    def _held(self, x: object, owner: ModuleBase, position: int, name: str) -> Step:
        if isinstance(x, Array) and (name in owner._buffers or not is_inexact(x.dtype)):
            self.state.append((x, position))
        else:
            self.opaque.append((x, f"{type(owner).__name__}.{name}"))
        return "held", _Held(x)


def _build(step: Step, leaves: Iterator[object], built: list[object], notes: RecipeNotes) -> Any:
    """Return the object that a step describes.

    `built` collects the parameters and modules, in the order in which they were numbered.
    """
    tag = step[0]
    if tag == "parameter":
        built.append(leaf := next(leaves))
        if type(leaf) is numpy.ndarray:
            note_holder(leaf, None)
        return leaf
    if tag == "held":
        return step[1].thing
    if tag == "origin":
        return notes.origins[step[1]]
    if tag == "again":
        return built[step[1]]
    if tag == "module":
        built.append(module := object.__new__(step[1]))
    parts: list[Any] = [
        part[2] if part[0] == "plain" else _build(part, leaves, built, notes)
        for part in step[_FIRST_PART[tag] :]
    ]
    if tag == "module":
        vars(module).update(zip(step[2], parts))
        return module
    if tag == "method":
        return types.MethodType(step[1], parts[0])
    if tag == "transformed":
        return Transformed(parts[0], step[1].thing)
    if tag == "partial":
        count = len(parts) - len(step[1])
        return functools.partial(parts[0], *parts[1:count], **dict(zip(step[1], parts[count:])))
    return tree._join_whole(step[1], step[2], parts)


def flatten_module(module: ModuleBase) -> tuple[list[Any], Recipe]:
    """Return a module's distinct parameters and its treedef."""
    found = _Flattener(module)
    steps = found.module(module)
    frozen = [n for n, x in enumerate(found.parameters) if id(x) in found.frozen]
    notes = RecipeNotes(found.origins, found.state, found.opaque)
    return found.parameters, Recipe(steps, frozenset(frozen), notes)


def _detached(x: Any) -> Any:
    """Return `x` as a constant to every derivative. Unlike `stop_gradient`, it never copies."""
    marks = (x._storage.marks if isinstance(x, Array) else None) or {}
    if not any(trace.open and trace.differentiates for trace in marks):
        return x
    found = share(x)
    found._storage.marks = {k: mark for k, mark in marks.items() if not k.differentiates} or None
    return core.like(x, found)


def unflatten_module(recipe: Recipe, leaves: list[object]) -> Any:
    """Return a module with the given parameters. No derivative follows the frozen ones."""
    if recipe.frozen:
        leaves = [_detached(x) if n in recipe.frozen else x for n, x in enumerate(leaves)]
    return _build(recipe.steps, iter(leaves), [], recipe.notes)


def parameters_like(recipe: Recipe, module: ModuleBase) -> list[object]:
    """Return a module's parameters in the order of a treedef, which must have the same names."""
    found, other = flatten_module(module)
    if _outline(other.steps) == _outline(recipe.steps):
        return found
    ours, theirs = (
        [name for name, step in x.named_steps().items() if step == _PARAMETER]
        for x in (recipe, other)
    )
    if odd := sorted(set(ours) ^ set(theirs)):
        raise ValueError(f"the trees differ: only one {type(module).__name__} has {odd[:8]}")
    return list(map(dict(zip(theirs, found)).__getitem__, ours))


def _outline(step: Step) -> object:
    """Return a value that is equal for two steps only if their parameters have the same names."""
    first = _FIRST_PART[step[0]]
    parts = [_outline(x) if x[0] in _FIRST_PART else x[0] for x in step[first:]]
    return step[2] if first == 3 and (
        step[0] == "module" or issubclass(step[1], dict)
    ) else 0, parts


def differences(first: Recipe, second: Recipe, tags: Sequence[str]) -> list[str]:
    """Return the names at which two treedefs differ, where either has a step with one of `tags`."""
    if first.steps == second.steps:
        return []
    ours, theirs, absent = first.named_steps(), second.named_steps(), ("absent",)
    pairs = {name: (ours.get(name, absent), theirs.get(name, absent)) for name in ours | theirs}
    return [name for name, (x, y) in pairs.items() if x != y and (x[0] in tags or y[0] in tags)]


def as_gradient(structure: tree.Structure) -> tree.Structure:
    """Return the structure of a tree's gradient, whose modules know that they are gradients."""

    def marked(node: tree.Structure) -> tree.Structure:
        origins = [ModuleOrigin(x.number, True, x.stacked) for x in node.static.notes.origins]
        return node._replace(static=node.static.with_origins(origins))

    return tree._replace_modules(structure, marked)


def with_other_origins(structure: tree.Structure, numbers: Mapping[int, int]) -> tree.Structure:
    """Return a structure in which some origins have other numbers, which are given by the old."""

    def renumbered(node: tree.Structure) -> tree.Structure:
        origins = [
            ModuleOrigin(numbers.get(x.number, x.number), x.is_gradient, x.stacked)
            for x in node.static.notes.origins
        ]
        return node._replace(static=node.static.with_origins(origins))

    return tree._replace_modules(structure, renumbered)


def origins_in(structure: tree.Structure) -> tuple[int, ...]:
    """Return the numbers that tell a tree's modules from others that have the same structure."""
    nodes = tree._module_nodes(structure)
    return tuple([x.number for _, node in nodes for x in node.static.notes.origins])
