"""Trees: nested dicts, lists, tuples, named tuples, dataclasses and modules, with leaves in them.

`None` is an empty tree, and anything else is a leaf.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

__all__ = ["Structure", "flatten", "leaves", "map", "register", "unflatten"]


def __dir__() -> list[str]:
    return __all__


_Split = Callable[[Any], tuple[Iterable[Any], Any]]
_Join = Callable[[Any, list[Any]], Any]

_registry: dict[type, tuple[_Split, _Join]] = {}


class Structure(NamedTuple):
    """What is left of a tree when its leaves are taken out. `kind` is None for a leaf."""

    kind: type | None
    static: Any
    children: tuple["Structure", ...]
    size: int  # the number of leaves


_LEAF = Structure(None, None, (), 1)


def register(kind: type, split: _Split, join: _Join) -> None:
    """Make instances of exactly `kind` branches of trees.

    `split(x)` returns the children and any static data; `join(static, children)` builds an
    instance from them. The static data is part of a signature for `jit`, so make it hashable.
    """
    _registry[kind] = (split, join)


def _split_dict(mapping: dict[Any, Any]) -> tuple[Iterable[Any], Any]:
    return mapping.values(), (tuple(mapping), None if type(mapping) is dict else _Model(mapping))


def _join_dict(static: Any, children: list[Any]) -> Any:
    keys, model = static
    mapping = {} if model is None else copy.copy(model.empty)
    for key, child in zip(keys, children):
        mapping[key] = child
    return mapping


class _Model:
    """An empty dict of a subclass, which keeps its settings, such as a default factory."""

    def __init__(self, mapping: dict[Any, Any]) -> None:
        self.empty = copy.copy(mapping)
        self.empty.clear()
        self._factory = getattr(mapping, "default_factory", None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Model) and self._factory == other._factory

    def __hash__(self) -> int:
        return 0


def _dataclass_rules(kind: type) -> tuple[_Split, _Join]:
    names = [field.name for field in dataclasses.fields(kind)]

    def join(_: Any, children: list[Any]) -> Any:
        instance: Any = object.__new__(kind)
        for name, child in zip(names, children):
            object.__setattr__(instance, name, child)
        return instance

    return lambda x: ([getattr(x, name) for name in names], None), join


def _rules(kind: Any) -> tuple[_Split, _Join] | None:
    if kind in _registry:
        return _registry[kind]
    if issubclass(kind, dict):
        return _split_dict, _join_dict
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return lambda x: (x, None), lambda _, children: kind(*children)
    if hasattr(kind, "__dataclass_fields__"):
        return _dataclass_rules(kind)
    return None


register(list, lambda x: (x, None), lambda _, children: children)
register(tuple, lambda x: (x, None), lambda _, children: tuple(children))
register(type(None), lambda _: ((), None), lambda _, children: None)


def _take_apart(tree: Any, found: list[Any]) -> Structure:
    rules = _rules(type(tree))
    if rules is None:
        found.append(tree)
        return _LEAF
    children, static = rules[0](tree)
    before = len(found)
    parts = tuple([_take_apart(child, found) for child in children])
    return Structure(type(tree), static, parts, len(found) - before)


def _put_together(structure: Structure, supply: Iterator[Any]) -> Any:
    if structure.kind is None:
        return next(supply)
    rules = _rules(structure.kind)
    assert rules is not None
    return rules[1](structure.static, [_put_together(s, supply) for s in structure.children])


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """Return the leaves, depth first and in insertion order, and the structure."""
    found: list[Any] = []
    return found, _take_apart(tree, found)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """Build a tree of the given structure around `leaves`."""
    if not isinstance(structure, Structure):
        raise TypeError(f"expected a structure from `flatten`, not {type(structure).__name__}")
    leaves = list(leaves)
    if len(leaves) != structure.size:
        raise ValueError(f"the structure has {structure.size} leaves, but {len(leaves)} were given")
    return _put_together(structure, iter(leaves))


def leaves(tree: Any) -> list[Any]:
    """Return the leaves, in the order of `flatten`."""
    return flatten(tree)[0]


def _children_like(kind: Any, static: Any, count: int, tree: Any) -> list[Any]:
    """The children of a branch that must be like another. Dicts match by key."""
    found = type(tree)
    rules = _rules(found)
    if found is not kind or rules is None:
        raise ValueError(f"the trees differ: expected {kind.__name__}, got {found.__name__}")
    if rules[0] is _split_dict:
        keys = static[0]
        if set(keys) != set(tree):
            raise ValueError(f"the trees differ: expected keys {list(keys)}, got {list(tree)}")
        return [tree[key] for key in keys]
    children = list(rules[0](tree)[0])
    if len(children) != count:
        raise ValueError(
            f"the trees differ: expected {count} children in a {kind.__name__}, got {len(children)}"
        )
    return children


def _leaves_like(structure: Structure, tree: Any) -> list[Any]:
    """What `tree` has in the places of a structure's leaves. Dicts match by key."""
    kind, static, parts, _ = structure
    if kind is None:
        return [tree]
    children = _children_like(kind, static, len(parts), tree)
    return [leaf for part, x in zip(parts, children) for leaf in _leaves_like(part, x)]


def _from_prefix(prefix: Any, structure: Structure) -> list[Any]:
    """For each leaf of a structure, the leaf or None above it in a tree that may stop short."""
    if prefix is None or structure.kind is None or _rules(type(prefix)) is None:
        return [prefix] * structure.size
    children = _children_like(*structure[:2], len(structure.children), prefix)
    return [x for pair in zip(children, structure.children) for x in _from_prefix(*pair)]


def map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to the corresponding leaves of trees of one structure."""
    first, structure = flatten(tree)
    rest = [_leaves_like(structure, other) for other in others]
    return unflatten(structure, [function(*group) for group in zip(first, *rest)])
