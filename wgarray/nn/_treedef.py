"""The rules that make a module a tree: flattening to parameters and a treedef, and the reverse.

The treedef is a `Recipe`, a nested tuple of steps that rebuilds the module around new parameters.
Each step starts with a tag:

    "plain"      A Python scalar, a string, a frozenset or None.
    "parameter"  The next leaf.
    "again"      A parameter or a module that was met before, by its number.
    "held"       Any other object, such as a buffer, which the copy shares.
    "module"     A module, with a step for each attribute.
    "branch"     Another branch of a tree, with a step for each child.
    "method", "partial", "closure", "cell"
                 A callable that refers to parts of the module, or a cell of a closure.

Pickled treedefs hold these tags, so they cannot change.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import (
    Iterator,
)
from typing import Any, NamedTuple, TypeAlias

from wgarray import tree
from wgarray._array import core
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._engine.apply import share
from wgarray._names import stable
from wgarray.nn._traversal import ModuleBase, all_modules, is_parameter

MAX_WRAPPERS = 4  # how many nested methods, partials and closures flattening looks through
_PLAIN = (bool, int, float, str, frozenset, type(None))


_Step: TypeAlias = tuple[Any, ...]  # a tag, and then the fields for that tag


@stable
class _Held:
    """A wrapper that compares an object by identity, such as an array that is not a parameter."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and self.thing is other.thing

    def __hash__(self) -> int:
        return id(self.thing)


class _HeldFunction(_Held):
    """A function's code, globals and defaults, without the cells of its closure."""

    def __init__(self, function: types.FunctionType) -> None:
        super().__init__(function.__code__)
        self._rest = function.__globals__, function.__name__, function.__defaults__
        self._keywords = function.__kwdefaults__

    def __eq__(self, other: object) -> bool:
        is_same = isinstance(other, _HeldFunction) and self._rest[2] is other._rest[2]
        return is_same and super().__eq__(other) and self._keywords is other._keywords  # type: ignore[attr-defined]

    __hash__ = _Held.__hash__

    def with_closure(self, cells: list[types.CellType]) -> types.FunctionType:
        """Return a copy of the function that closes over `cells`."""
        function = types.FunctionType(self.thing, *self._rest, tuple(cells))
        function.__kwdefaults__ = self._keywords
        return function


@stable
class Recipe(NamedTuple):
    """The treedef of a module: all that is needed to rebuild it from its parameters."""

    steps: _Step
    frozen: frozenset[int]  # the positions of the frozen parameters among the leaves


class _Flattener:
    """Collects a module's parameters, and describes everything else as steps.

    Parameters and modules are numbered as they are met, so that a copy keeps their ties.
    """

    def __init__(self) -> None:
        self.parameters: list[ndarray] = []
        self.frozen: set[int] = set()  # the ids of what lies under frozen attributes
        self._numbers: dict[int, int] = {}  # the number of each parameter and module, by id
        self._open: set[int] = set()  # the ids of the branches that are being flattened

    def __call__(self, x: Any, frozen: bool = False) -> _Step:
        """Return the step that rebuilds `x`."""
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
        if isinstance(x, ModuleBase):
            return self._module(x)
        rules = tree._rules(type(x))
        if rules is None:
            return self._callable(x, MAX_WRAPPERS)
        if id(x) in self._open:
            raise ValueError(f"a module holds a {type(x).__name__} that contains itself")
        self._open.add(id(x))
        children, static = rules[0](x)
        parts = [self(child, frozen) for child in children]
        self._open.remove(id(x))
        return "branch", type(x), static, *parts

    def _callable(self, x: object, depth: int) -> _Step:
        """Return the step for an object that is no branch, looking through `depth` wrappers.

        If it is a method or a function that refers to parts met so far, its copy must refer to
        their copies. Anything else is shared.
        """
        if id(x) in self._numbers:
            return "again", self._numbers[id(x)]
        found: _Step = ()
        if depth and isinstance(x, types.MethodType):
            found = "method", x.__func__, self._callable(x.__self__, 0)
        elif depth and type(x) is functools.partial:
            items = x.func, *x.args, *x.keywords.values()
            found = "partial", tuple(x.keywords), *(self._callable(y, depth - 1) for y in items)
        elif depth and isinstance(x, types.FunctionType):
            found = (
                "closure",
                _HeldFunction(x),
                *(self._cell(y, depth - 1) for y in x.__closure__ or ()),
            )
        return found if any(part[0] != "held" for part in found[2:]) else ("held", _Held(x))

    def _cell(self, cell: types.CellType, depth: int) -> _Step:
        with contextlib.suppress(ValueError):  # an empty cell
            if (found := self._callable(cell.cell_contents, depth))[0] != "held":
                return "cell", found
        return "held", _Held(cell)

    def _module(self, module: ModuleBase) -> _Step:
        self._numbers[id(module)] = len(self._numbers)
        parts = [
            ("held", _Held(x)) if name in module._buffers else self(x, name in module._frozen)
            for name, x in vars(module).items()
        ]
        return "module", type(module), tuple(vars(module)), *parts


def _build(steps: _Step, leaves: Iterator[object], built: list[object]) -> Any:
    """Return the object that a step describes.

    `built` collects the parameters and modules, in the order in which they were numbered.
    """
    match steps:
        case "plain", _, x:
            return x
        case ("parameter",):
            built.append(next(leaves))
            return built[-1]
        case "again", number:
            return built[number]
        case "held", held:
            return held.thing
        case "method", function, owner:
            return types.MethodType(function, _build(owner, leaves, built))
        case "partial", names, *parts:
            function, *items = [_build(part, leaves, built) for part in parts]
            count = len(items) - len(names)
            return functools.partial(function, *items[:count], **dict(zip(names, items[count:])))
        case "closure", code, *parts:
            return code.with_closure([_build(part, leaves, built) for part in parts])
        case "cell", part:
            return types.CellType(_build(part, leaves, built))
        case "module", kind, names, *parts:
            built.append(module := object.__new__(kind))
            vars(module).update(zip(names, [_build(part, leaves, built) for part in parts]))
            all_modules[id(module)] = module
            return module
    _, kind, static, *parts = steps
    return tree._rules(kind)[1](static, [_build(part, leaves, built) for part in parts])  # type: ignore[index]


def flatten_module(module: ModuleBase) -> tuple[list[ndarray], Recipe]:
    """Return a module's distinct parameters and its treedef."""
    flattener = _Flattener()
    steps = flattener(module)
    frozen = frozenset(n for n, x in enumerate(flattener.parameters) if id(x) in flattener.frozen)
    return flattener.parameters, Recipe(steps, frozen)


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
    return _build(recipe.steps, iter(leaves), [])
