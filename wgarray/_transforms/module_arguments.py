"""Calling a transformed function whose arguments hold copies of modules."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from wgarray import tree
from wgarray._array.core import Array
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._modules.copies import Copies
from wgarray._modules.hidden import require_no_hidden_parts, require_no_host_arrays
from wgarray._modules.traversal import name_in
from wgarray._modules.treedef import flatten_module
from wgarray._transforms.other_paths import OtherPathsTrace

T = TypeVar("T")


def _storages_in(arguments: Sequence[object]) -> set[Storage]:
    """Return the storages of the arrays in some arguments, which need not all be proper trees."""
    found: set[Storage] = set()
    for argument in arguments:
        if isinstance(argument, Array):  # the usual case, which needs no flattening
            found.add(argument._storage)
            continue
        with contextlib.suppress(AttributeError, RecursionError, ValueError):
            found.update(x._storage for x in tree.leaves(argument) if isinstance(x, Array))
    return found


def call_differentiated(
    name: str,
    function: Callable[[Any], list[Value]],
    given: tuple[object, Sequence[Any], tree.Structure],
    leaves: list[Any],
    constants: Sequence[object],
) -> list[Value]:
    """Call a function on a tree that a derivative follows, and return its flat results.

    A frozen parameter needs no copy, so the function gets that array itself and may write to it.

    Args:
        name: The transform that the user called.
        function: Takes the tree that is built from `leaves`.
        given: The user's tree, its leaves and its structure.
        leaves: The private copy of each leaf.
        constants: The arguments that are not differentiated. A parameter that is also among them
            is meant as a constant there.
    """
    originals, own, structure = given
    if not (nodes := tree._module_nodes(structure)):
        return function(tree.unflatten(structure, leaves))
    trained = []
    for start, node in nodes:
        require_no_hidden_parts(node.static)
        require_no_host_arrays(node.static)
        for n, x in enumerate(own[start : start + node.size]):
            if n not in node.static.frozen:
                trained.append(start + n)
            elif isinstance(x, Array):
                leaves[start + n] = x
    arguments, passed = tree.unflatten(structure, leaves), _storages_in(constants)
    copies = Copies(name, originals, arguments, [leaves[n] for n in trained])
    parameters, sources = [own[n] for n in trained], copies.sources()
    for found, recipe in map(flatten_module, sources):
        parameters += [x for n, x in enumerate(found) if n not in recipe.frozen]
    trace = OtherPathsTrace(
        name, [x for x in parameters if isinstance(x, Array) and x._storage not in passed]
    )

    def name_of(x: Array) -> str:
        return name_in(tree._modules_in(originals) + sources, x)

    return copies.run(lambda: trace.check(lambda: function(arguments), name_of))


def call_on_copies(
    name: str,
    function: Callable[[Any], T],
    originals: object,
    copies: object,
    is_replayed: bool = False,
) -> T:
    """Call a function on a rebuilt tree, and repeat what it sets in modules on the originals.

    If the call `is_replayed`, then setting anything raises TypeError instead.
    """
    if not tree._modules_in(copies):
        return function(copies)
    return Copies(name, originals, copies).run(lambda: function(copies), is_replayed)
