"""The base class of layers and models."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

from wgarray import tree
from wgarray._array.core import Array
from wgarray._dtypes import is_inexact
from wgarray._errors import blamed
from wgarray._levels import capturing, in_progress

_PLAIN = (bool, int, float, str, type(None))


def _is_parameter(x: Any) -> bool:
    return isinstance(x, Array) and is_inexact(x.dtype)


def _members(x: Any) -> list[tuple[str, Any]]:
    """The named things inside a module, or inside any other branch of a tree."""
    if isinstance(x, Module):
        return list(vars(x).items())
    if isinstance(x, dict):
        return [(str(key), value) for key, value in x.items()]
    rules = tree._rules(type(x))
    return [(str(i), value) for i, value in enumerate(rules[0](x)[0])] if rules else []


def _walk(root: Any) -> Iterator[tuple[str, Any]]:
    """Everything under `root`, depth first, with its dotted name. A tied thing comes once."""
    pending, seen = [("", root)], set()
    while pending:
        name, x = pending.pop()
        if id(x) not in seen:
            seen.add(id(x))
            yield name, x
            prefix = f"{name}." if name else ""
            pending.extend((prefix + key, value) for key, value in reversed(_members(x)))


class _Held:
    """Something that is compared by identity, such as an array that is no parameter."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and self.thing is other.thing

    def __hash__(self) -> int:
        return id(self.thing)


def _describe(x: Any, parameters: list[Any], numbers: dict[int, int]) -> tuple[Any, ...]:
    """A hashable recipe for `x`. Parameters and modules are numbered, so that ties are kept."""
    if isinstance(x, _PLAIN):
        return "plain", type(x), x
    if id(x) in numbers:
        return "again", numbers[id(x)]
    if _is_parameter(x):
        numbers[id(x)] = len(numbers)
        parameters.append(x)
        return ("parameter",)
    if isinstance(x, Module):
        numbers[id(x)] = len(numbers)
        parts = [_describe(value, parameters, numbers) for value in vars(x).values()]
        return "module", type(x), tuple(vars(x)), *parts
    rules = tree._rules(type(x))
    if rules is None:
        return "held", _Held(x)
    children, static = rules[0](x)
    return "branch", type(x), static, *[_describe(y, parameters, numbers) for y in children]


def _build(recipe: tuple[Any, ...], supply: Iterator[Any], made: list[Any]) -> Any:
    match recipe:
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
            return module
    _, kind, static, *parts = recipe
    return tree._rules(kind)[1](static, [_build(part, supply, made) for part in parts])  # type: ignore[index]


def _split(module: "Module") -> tuple[list[Any], Any]:
    parameters: list[Any] = []
    return parameters, _describe(module, parameters, {})


def _join(recipe: Any, leaves: list[Any]) -> Any:
    return _build(recipe, iter(leaves), [])


def _contents(module: "Module") -> list[Any]:
    """Its attributes, and what is in those that are plain containers."""
    found = list(vars(module).values())
    for x in found:
        if type(x) in (list, tuple, dict):
            found.extend(x.values() if type(x) is dict else x)
    return found


def _is_unchanged(module: "Module", before: list[Any]) -> bool:
    now = _contents(module)
    return len(now) == len(before) and all(map(operator.is_, now, before))


def _watch(module: "Module") -> None:
    """Have `jit` trace again when the module's mode, settings or parts change."""
    if (capture := capturing()) is not None and id(module) not in capture.conditions:
        capture.conditions[id(module)] = functools.partial(_is_unchanged, module, _contents(module))


class Module:
    """A plain class whose floating-point arrays, and those of the modules in it, are parameters.

    Define `forward`. A module is a tree whose leaves are its parameters, so it can be passed to
    `wgarray.grad`, and its gradient is a module of the same class. An array that is used in two
    places is one parameter.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        module = super().__new__(cls)
        module.training = True
        return module

    @property
    def training(self) -> bool:
        """Whether the module is in training mode."""
        _watch(self)
        return bool(vars(self)["training"])

    @training.setter
    def training(self, mode: bool) -> None:
        vars(self)["training"] = mode

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(old, Array) and value is not old and in_progress():
            problem = f"inside {in_progress()[-1].name}, the array {name!r} of a module is rebound"
            raise TypeError(blamed(problem, f"write it in place: self.{name}[...] = value"))
        super().__setattr__(name, value)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        tree.register(cls, _split, _join)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        _watch(self)
        return self.forward(*args, **kwargs)

    def named_parameters(self) -> Iterator[tuple[str, Any]]:
        """Each parameter with its dotted name, such as `0.weight`."""
        return ((name, x) for name, x in _walk(self) if _is_parameter(x))

    def parameters(self) -> Iterator[Any]:
        """Each parameter once, in the order of assignment."""
        return (x for _, x in self.named_parameters())

    def modules(self) -> Iterator["Module"]:
        """This module and all those inside it."""
        return (x for _, x in _walk(self) if isinstance(x, Module))

    def train(self, mode: bool = True) -> "Module":
        """Set `training` here and in every module inside."""
        for module in list(self.modules()):
            module.training = mode
        return self

    def eval(self) -> "Module":
        """The same as `train(False)`."""
        return self.train(False)

    def extra_repr(self) -> str:
        """The settings to show when the module is printed."""
        return ""

    def __repr__(self) -> str:
        inner = [f"({name}): {x!r}" for name, x in _members(self) if isinstance(x, Module)]
        if not inner:
            return f"{type(self).__name__}({self.extra_repr()})"
        lines = "\n".join(filter(None, [self.extra_repr(), *inner])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {lines}\n)"


tree.register(Module, _split, _join)
