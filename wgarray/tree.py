"""Trees, which JAX calls pytrees: nested containers, with leaves such as arrays in them.

Dicts, lists, tuples, named tuples, dataclasses, modules and registered classes are branches. `None`
is a branch with no children, and anything else is a leaf.
"""

from __future__ import annotations as _annotations

import copy
import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from typing import TypeVar as _TypeVar

__all__ = ["Structure", "flatten", "leaves", "map", "register", "unflatten"]


def __dir__() -> list[str]:
    return __all__


# A leaf that is handed out is typed `Any`, since only the caller knows what its tree holds.
_Branch = _TypeVar("_Branch")
_Split = Callable[[Any], tuple[Iterable[object], object]]  # gives the children and the static data
_Join = Callable[[Any, list[Any]], object]  # builds a branch from the static data and the children

_registry: dict[type, tuple[_Split, _Join]] = {}


class Structure(NamedTuple):
    """A treedef: what is left of a tree when its leaves are taken out.

    Attributes:
        kind: The class of the root, or None if the root is a leaf.
        static: What else the root needs to be rebuilt, such as the keys of a dict.
        children: The structure of each child of the root.
        size: The number of leaves.
    """

    kind: type | None
    static: Any
    children: tuple[Structure, ...]
    size: int


_LEAF = Structure(None, None, (), 1)


class _ModuleRules(NamedTuple):
    """What the class of a module needs beyond splitting and joining. Its children are all leaves.

    Attributes:
        children_like: Takes static data and a module, and returns its children in that order.
        mapped: Returns the static data for a result of `map`. It takes that of the first module,
            the function, the other modules, the first one's leaves and the function's results.
    """

    children_like: Callable[[Any, Any], list[object]]
    mapped: Callable[[Any, Callable[..., object], list[Any], list[Any], list[Any]], object]


_module_rules: dict[type | None, _ModuleRules] = {}


def register(
    kind: type[_Branch],
    split: Callable[[_Branch], tuple[Iterable[object], object]],
    join: Callable[[Any, list[Any]], _Branch],
) -> None:
    """Make the instances of a class branches of trees, instead of leaves.

    Args:
        kind: The class. Its subclasses are not affected.
        split: `split(x)` returns the children of an instance, and any static data. That data is
            part of a signature for `jit`, so make it hashable.
        join: `join(static, children)` builds an instance from the static data and a list.

    Examples:
        >>> import wgarray as np
        >>> class Named:
        ...     def __init__(self, name, value):
        ...         self.name, self.value = name, value
        >>> np.tree.register(Named, lambda x: ([x.value], x.name), lambda n, xs: Named(n, *xs))
        >>> vars(np.tree.map(abs, Named("bias", -1)))
        {'name': 'bias', 'value': 1}
    """
    _registry[kind] = (split, join)


def _is_same_setting(x: Any, y: Any) -> bool:
    """Return whether two values are one object, or are equal plain data."""
    if x is y or type(x) is not type(y):
        return x is y
    if type(x) in (tuple, list):
        return len(x) == len(y) and all(_is_same_setting(*pair) for pair in zip(x, y))
    return type(x) in (int, float, str, frozenset) and x == y


class _Attributes(tuple[tuple[str, object], ...]):
    """The names and values of those attributes of a dataclass or a dict that are not children.

    A pickled `Structure` may hold one, so its name must stay.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Attributes) and _is_same_setting(tuple(self), tuple(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return len(self)


def _attributes_of(x: Any) -> _Attributes:
    """Return the attributes of a dataclass or a dict, other than its children and its caches."""
    kind = type(x)

    def is_child(name: str, value: object) -> bool:
        if isinstance(x, dict):
            return name in x and dict.get(x, name) is value
        return name in _field_names(kind)

    return _Attributes(
        (name, value)
        for name, value in getattr(x, "__dict__", {}).items()
        if not is_child(name, value)
        and not isinstance(getattr(kind, name, None), functools.cached_property)
    )


def _split_dict(mapping: dict[object, object]) -> tuple[Iterable[object], object]:
    if type(mapping) is dict:
        return mapping.values(), (tuple(mapping), None)
    return mapping.values(), (tuple(mapping), _Model(mapping), _attributes_of(mapping))


def _join_dict(static: tuple[Any, ...], children: list[object]) -> dict[object, object]:
    keys, model = static[:2]
    mapping = {} if model is None else copy.copy(model.empty)
    for key, child in zip(keys, children):
        mapping[key] = child
    if model is not None:
        model.mirror(mapping)
    return mapping


class _Model:
    """An empty instance of a subclass of dict, which keeps settings such as a default factory.

    A pickled `Structure` may hold one, so its name must stay.
    """

    _is_own_namespace = False
    _mirrored: Sequence[str] = ()  # the keys that are attributes too

    def __init__(self, mapping: dict[object, object]) -> None:
        self.empty = copy.copy(mapping)
        self.empty.clear()
        self._factory = mapping.default_factory if isinstance(mapping, defaultdict) else None
        namespace = getattr(mapping, "__dict__", {})
        self._is_own_namespace = namespace is mapping
        self._mirrored = [k for k, x in namespace.items() if k in mapping and mapping[k] is x]

    def mirror(self, mapping: dict[Any, object]) -> None:
        """Give a rebuilt dict its items as attributes too, if the first one had them so."""
        if self._is_own_namespace:
            object.__setattr__(mapping, "__dict__", mapping)
        for key in self._mirrored:
            vars(mapping)[key] = mapping[key]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Model) and self._factory == other._factory

    def __hash__(self) -> int:
        return 0


def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def _dataclass_rules(kind: type) -> tuple[_Split, _Join]:
    """Return the functions that split and join a dataclass, without calling its `__init__`.

    Any other attribute may have been computed from the old children, so joining leaves it out,
    unless the class's value would then be read in its place.
    """
    names = _field_names(kind)

    def split(x: object) -> tuple[list[object], object]:
        others = getattr(x, "__dict__", {}).keys() - names and _attributes_of(x)
        return [getattr(x, name) for name in names], others or None

    def join(others: _Attributes | None, children: list[object]) -> object:
        instance: object = object.__new__(kind)
        for name, child in zip(names, children):
            object.__setattr__(instance, name, child)
        if others:
            vars(instance).update(pair for pair in others if hasattr(kind, pair[0]))
        return instance

    return split, join


def _join_whole(kind: type, static: object, children: list[object]) -> object:
    """Build a branch whose children stand for the old ones, so that it keeps all its attributes."""
    found = _rules(kind)[1](static, children)  # type: ignore[index]
    if type(static) is _Attributes:
        vars(found).update(static)
    return found


def _unflatten_whole(treedef: Structure, remaining: Iterator[object]) -> Any:
    """Build a tree whose leaves stand for the old ones, as `_join_whole` builds a branch."""
    if treedef.kind is None:
        return next(remaining)
    children = [_unflatten_whole(x, remaining) for x in treedef.children]
    return _join_whole(treedef.kind, treedef.static, children)


def _rules(kind: type) -> tuple[_Split, _Join] | None:
    """Return the functions that split and join a class, or None if its instances are leaves."""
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


def _flatten_into(tree: object, found: list[object]) -> Structure:
    """Append the leaves of a tree to `found`, and return its treedef."""
    rules = _rules(type(tree))
    if rules is None:
        found.append(tree)
        return _LEAF
    children, static = rules[0](tree)
    before = len(found)
    if type(tree) in _module_rules:
        found += children
        return Structure(type(tree), static, (_LEAF,) * (len(found) - before), len(found) - before)
    parts = tuple([_flatten_into(child, found) for child in children])
    return Structure(type(tree), static, parts, len(found) - before)


def _unflatten_from(treedef: Structure, remaining: Iterator[object]) -> object:
    """Build a tree, taking as many leaves as it needs from an iterator."""
    if treedef.kind is None:
        return next(remaining)
    rules = _rules(treedef.kind)
    assert rules is not None
    if treedef.kind in _module_rules:  # its children are all leaves
        return rules[1](treedef.static, list(itertools.islice(remaining, treedef.size)))
    return rules[1](treedef.static, [_unflatten_from(x, remaining) for x in treedef.children])


def flatten(tree: object) -> tuple[list[Any], Structure]:
    """Take a tree apart into its leaves and its structure.

    Args:
        tree: Any tree.

    Returns:
        A list of the leaves, depth first and with dicts in insertion order, and the `Structure`
        from which `unflatten` rebuilds the tree.

    Examples:
        >>> import wgarray as np
        >>> leaves, structure = np.tree.flatten({"b": [1, 2], "a": (3, None)})
        >>> leaves, structure.size
        ([1, 2, 3], 3)
    """
    found: list[object] = []
    return found, _flatten_into(tree, found)


def unflatten(structure: Structure, leaves: Iterable[object]) -> Any:
    """Build a tree from a structure and some leaves.

    Args:
        structure: A structure that `flatten` returned.
        leaves: A leaf for each of that tree's, in the same order.

    Examples:
        >>> import wgarray as np
        >>> _, structure = np.tree.flatten({"b": [1, 2], "a": 3})
        >>> np.tree.unflatten(structure, "xyz")
        {'b': ['x', 'y'], 'a': 'z'}
    """
    if not isinstance(structure, Structure):
        raise TypeError(f"expected a structure from `flatten`, not {type(structure).__name__}")
    leaves = list(leaves)
    if len(leaves) != structure.size:
        raise ValueError(f"the structure has {structure.size} leaves, but {len(leaves)} were given")
    return _unflatten_from(structure, iter(leaves))


def leaves(tree: object) -> list[Any]:
    """Return a list of the leaves of a tree, depth first and with dicts in insertion order.

    Examples:
        >>> import wgarray as np
        >>> np.tree.leaves({"b": [1, 2], "a": (3, None)})
        [1, 2, 3]
    """
    return flatten(tree)[0]


def _children_like(kind: type, static: Any, count: int, tree: Any) -> list[object]:
    """Return the children of `tree`, which must match a branch of this kind and static data.

    A dict's children come in the order of the other's keys.
    """
    found = type(tree)
    rules = _rules(found)
    if found is not kind or rules is None:
        raise ValueError(f"the trees differ: expected {kind.__name__}, got {found.__name__}")
    if rules[0] is _split_dict:
        keys = static[0]
        if set(keys) != set(tree):
            raise ValueError(f"the trees differ: expected keys {list(keys)}, got {list(tree)}")
        return [tree[key] for key in keys]
    if kind in _module_rules:
        return _module_rules[kind].children_like(static, tree)
    children = list(rules[0](tree)[0])
    if len(children) != count:
        raise ValueError(
            f"the trees differ: expected {count} children in a {kind.__name__}, got {len(children)}"
        )
    return children


def _flatten_up_to(
    treedef: Structure, tree: object, modules: list[object] | None = None
) -> list[object]:
    """Return the subtrees that `tree` has where a treedef has leaves.

    Dicts match by key and modules by name. The modules of `tree` are appended to `modules`.
    """
    kind, static, parts, _ = treedef
    if kind is None:
        return [tree]
    children = _children_like(kind, static, len(parts), tree)
    if kind not in _module_rules:
        return [leaf for pair in zip(parts, children) for leaf in _flatten_up_to(*pair, modules)]
    if modules is not None:
        modules.append(tree)
    return children


def _modules_in(tree: object) -> list[Any]:
    """Return the outermost modules of a tree."""
    if type(tree) in _module_rules:
        return [tree]
    rules = _rules(type(tree))
    return [x for child in rules[0](tree)[0] for x in _modules_in(child)] if rules else []


def _module_nodes(treedef: Structure, start: int = 0) -> list[tuple[int, Structure]]:
    """Return the treedef of each outermost module, after the position of its first leaf."""
    if treedef.kind in _module_rules:
        return [(start, treedef)]
    found = []
    for child in treedef.children if _module_rules else ():
        if child.kind is not None:
            found += _module_nodes(child, start)
        start += child.size
    return found


def _replace_modules(treedef: Structure, replace: Callable[[Structure], Structure]) -> Structure:
    """Return a treedef in which that of each outermost module has been passed to a function."""
    if treedef.kind in _module_rules:
        return replace(treedef)
    if not (treedef.children and _module_rules):
        return treedef
    children = tuple([x if x.kind is None else _replace_modules(x, replace) for x in treedef[2]])
    return Structure(treedef.kind, treedef.static, children, sum([x.size for x in children]))


def _broadcast_prefix(prefix: object, treedef: Structure) -> list[Any]:
    """Return, for each leaf of a treedef, the leaf or None that lies above it in `prefix`.

    `prefix` is a tree that matches the top of the treedef, and may end before its leaves.
    """
    if prefix is None or treedef.kind is None or _rules(type(prefix)) is None:
        return [prefix] * treedef.size
    children = _children_like(treedef.kind, treedef.static, len(treedef.children), prefix)
    return [x for pair in zip(children, treedef.children) for x in _broadcast_prefix(*pair)]


def map(function: Callable[..., object], tree: object, *others: object) -> Any:
    """Apply a function to each leaf of a tree, or to the corresponding leaves of several.

    A module's leaves are its parameters, and the result shares the buffers of the first module. But
    a function that stacks several modules into an ensemble is applied to their buffers too, and so
    is one that picks or reorders an ensemble's members. To tell that, it may be called once more.

    Args:
        function: Takes a leaf of `tree`, and what each of `others` has in its place.
        tree: The tree whose structure the result has.
        *others: Trees with the same branches as `tree`. Dicts match by key and modules by name,
            in any order.

    Returns:
        A tree like `tree`, with the function's results as its leaves.

    Examples:
        >>> import wgarray as np
        >>> np.tree.map(lambda x, y: x - y, {"a": 5, "b": [7]}, {"b": [1], "a": 2})
        {'a': 3, 'b': [6]}
    """
    first, treedef = flatten(tree)
    modules: list[list[object]] = [[] for _ in others]
    rest = [_flatten_up_to(treedef, *pair) for pair in zip(others, modules)]
    results = [function(*group) for group in zip(first, *rest)]
    if nodes := _module_nodes(treedef):
        remaining = zip(nodes, *modules)

        def mapped(node: Structure) -> Structure:
            (start, _), *peers = next(remaining)
            old, new = first[start : start + node.size], results[start : start + node.size]
            rule = _module_rules[node.kind].mapped
            return node._replace(static=rule(node.static, function, peers, old, new))

        treedef = _replace_modules(treedef, mapped)
    return unflatten(treedef, results)
