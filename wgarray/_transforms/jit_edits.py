"""What a jitted function stores in the dicts, lists and dataclasses among its arguments.

It is traced on copies of them, so each replay makes the same changes to the caller's own.
"""

import dataclasses
import operator
from typing import Any, NamedTuple

from wgarray import tree
from wgarray._array.core import Array
from wgarray._transforms.flattening import usage_error


class BranchEdit(NamedTuple):
    """The new children of one branch. Nodes are numbered in the order of `_nodes`.

    Attributes:
        node: The number of the branch.
        keys: The children's keys or names, or None for a list.
        children: The number of each child, where those past the arguments' own nodes are new.
    """

    node: int
    keys: tuple[Any, ...] | None
    children: list[int]


def _contents(x: Any) -> tuple[tuple[Any, ...] | None, list[object]]:
    """Return the keys and the children of a branch. Only a dict or a dataclass has keys.

    The static data of a registered class comes last among its children.
    """
    rules = tree._rules(type(x))
    if rules is None or type(x) in tree._module_rules:  # a module's copy has checks of its own
        return None, []
    children, static = rules[0](x)
    children = list(children)
    if isinstance(x, dict):
        return tuple(x), children
    if type(x) not in tree._registry and dataclasses.is_dataclass(x):
        return tuple(field.name for field in dataclasses.fields(x)), children
    return None, children if static is None else [*children, static]


def _attributes(x: object) -> object:
    """Return the attributes of a dict or a dataclass that are not among its children."""
    return tree._attributes_of(x) if _contents(x)[0] is not None else None


def _nodes(root: object) -> list[Any]:
    """Return the branches and the leaves of a tree, level by level."""
    found = [root]
    for x in found:
        found += _contents(x)[1]
    return found


class ArgumentBranches:
    """The copies of a call's arguments, as they were before the function ran."""

    def __init__(self, root: object) -> None:
        self._nodes = _nodes(root)
        self._before = list(map(_contents, self._nodes))
        self._attributes = list(map(_attributes, self._nodes))

    def edits(self) -> tuple[list[BranchEdit], list[object]]:
        """Return the changes since then, and the new children to which they refer."""
        numbers = {id(x): n for n, x in enumerate(self._nodes)}
        found: list[BranchEdit] = []
        stored: list[object] = []
        for node, (x, (old_keys, old)) in enumerate(zip(self._nodes, self._before)):
            if _attributes(x) != self._attributes[node]:
                problem = f"inside jit, an attribute of a {type(x).__name__} argument is set"
                raise usage_error(problem, "make it a field or an item, or set it beforehand")
            keys, children = _contents(x)
            is_editable = keys is not None or type(x) is list
            is_same = operator.is_ if is_editable else _is_alike
            if keys == old_keys and len(old) == len(children) and all(map(is_same, old, children)):
                continue
            if not is_editable:
                problem = f"inside jit, a part of an argument of type {type(x).__name__} is rebound"
                raise usage_error(problem, "write to its arrays in place, or return a new one")
            for child in children:
                if id(child) not in numbers:
                    numbers[id(child)] = len(self._nodes) + len(stored)
                    stored.append(child)
            found.append(BranchEdit(node, keys, [numbers[id(child)] for child in children]))
        return found, stored


def _is_alike(x: object, y: object) -> bool:
    """Return whether two trees have the same leaves, since a registered class may make its own."""
    (ours, treedef), (theirs, other) = tree.flatten(x), tree.flatten(y)
    pairs = zip(ours, theirs)
    return treedef == other and all(
        a is b or (not isinstance(a, Array) and a == b) for a, b in pairs
    )


def repeat_edits(edits: list[BranchEdit], root: object, stored: list[object]) -> None:
    """Make the changes of a trace to the arguments of a call, given its own new children."""
    nodes = _nodes(root) + stored
    for node, keys, numbers in edits:
        branch, children = nodes[node], [nodes[n] for n in numbers]
        if keys is None:
            branch[:] = children
        elif isinstance(branch, dict):
            branch.clear()
            for key, child in zip(keys, children):
                branch[key] = child
        else:
            for name, child in zip(keys, children):
                object.__setattr__(branch, name, child)
