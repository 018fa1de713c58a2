"""The base class of layers and models."""

from collections.abc import Iterator
from typing import Any

from wgarray import tree
from wgarray._array.core import Array
from wgarray._dtypes import is_inexact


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


def _rebuilt(x: Any, replaced: dict[int, Any]) -> Any:
    """Copy the modules and containers under `x`, swapping in what `replaced` has by id."""
    if id(x) in replaced:
        return replaced[id(x)]
    if isinstance(x, Module):
        twin = replaced[id(x)] = object.__new__(type(x))
        vars(twin).update(_rebuilt(vars(x), replaced))
        return twin
    rules = tree._rules(type(x))
    if rules is None:
        return x
    children, static = rules[0](x)
    return rules[1](static, [_rebuilt(child, replaced) for child in children])


class _Hole:
    """Stands for a parameter in the structure of a flattened module."""


def _split(module: "Module") -> tuple[list[Any], Any]:
    parameters = list(module.parameters())
    holes = [_Hole() for _ in parameters]
    return parameters, (_rebuilt(module, dict(zip(map(id, parameters), holes))), holes)


def _join(static: Any, leaves: list[Any]) -> Any:
    skeleton, holes = static
    return _rebuilt(skeleton, dict(zip(map(id, holes), leaves)))


class Module:
    """A plain class whose floating-point arrays, and those of the modules in it, are parameters.

    Define `forward`. A module is a tree whose leaves are its parameters, so it can be passed to
    `wgarray.grad`, and its gradient is a module of the same class. An array that is used in two
    places is one parameter.
    """

    training = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        tree.register(cls, _split, _join)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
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
