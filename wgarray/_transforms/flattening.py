"""Converting between the trees that users pass and the flat lists of values that rules take.

Here, `what` describes a tree and `name` is the transform that the user called. Both are only for
error messages.

Rules work in C order. So a leaf's axes are arranged in the order that it has in memory, and are
restored for the user's code, which then sees what it would without the transform.
"""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy

from wgarray import _orders, tree
from wgarray._array import core
from wgarray._array.convert import HostOnly, stream_among, to_device
from wgarray._array.core import Array
from wgarray._array.weak_scalars import is_weak, weak
from wgarray._core.home import other_homes
from wgarray._core.value import Value
from wgarray._engine.stream import Stream
from wgarray._errors import with_user_line
from wgarray._modules.treedef import differences, flatten_module
from wgarray._orders import AxisOrder
from wgarray._primitives import views

# A "weak" leaf is a Python number, or a device scalar that promotes as one does.
LeafKind: TypeAlias = Literal["array", "scalar", "weak"]


def usage_error(problem: str, remedy: str) -> TypeError:
    """Return a TypeError that names the user's line."""
    return TypeError(with_user_line(problem, remedy))


def _leaf_kind(leaf: object) -> LeafKind:
    if isinstance(leaf, numpy.ndarray) or (isinstance(leaf, Array) and not core.is_scalar(leaf)):
        return "array"
    return "weak" if is_weak(leaf) else "scalar"


def _wrap_leaf(kind: LeafKind, value: Value) -> Array:
    return {"array": core.wrap, "scalar": core.result, "weak": weak}[kind](value)


class TreeDef(NamedTuple):
    """A tree without its values: its structure, and the kind and the order of each leaf."""

    structure: tree.Structure
    kinds: list[LeafKind]
    orders: Sequence[AxisOrder]

    def unflatten(self, values: Iterable[Value]) -> Any:
        """Build the tree, with each value wrapped as an array or a scalar of its leaf's kind."""
        return tree.unflatten(self.structure, self.leaves(values))

    def leaves(self, values: Iterable[Value]) -> list[Array]:
        """Return the leaves that `unflatten` would put in the tree."""
        restored = map(views.restore, values, self.orders) if any(self.orders) else values
        return list(map(_wrap_leaf, self.kinds, restored))

    def strong(self) -> "TreeDef":
        """Return the treedef with ordinary scalars for weak ones, which must not leave a trace."""
        return self._replace(kinds=["scalar" if kind == "weak" else kind for kind in self.kinds])


def _stream_in(x: object) -> Stream | None:
    """Return the stream of a tree's first device array, or None if just one device is open."""
    return stream_among(tree.leaves(x)) if other_homes else None


def as_value(leaf: object, what: str, beside: object = None) -> Value:
    """Convert a leaf to a plain `Value`, which unlike an array can be tested without a read-back.

    A leaf on the host is uploaded to the device of the first array in the tree `beside`.
    """
    try:
        x = leaf if isinstance(leaf, Array) else to_device(leaf, None, _stream_in(beside))
    except HostOnly:
        raise usage_error(f"{what} holds {leaf!r}", "it may hold only arrays and numbers") from None
    return Value(x._storage, x._layout, x._offset)


def flatten_values(
    x: object, what: str, beside: object = None, orders: Sequence[AxisOrder] | None = None
) -> tuple[list[Value], TreeDef]:
    """Return the leaves of a tree as arranged values, and its treedef.

    `beside` is as for `as_value`. `orders` replace the leaves' own, and C order is the default of
    a leaf for which they have none that fits.
    """
    return leaf_values(*tree.flatten(x), what, beside, orders)


def leaf_values(
    leaves: list[object],
    structure: tree.Structure,
    what: str,
    beside: object = None,
    orders: Sequence[AxisOrder] | None = None,
) -> tuple[list[Value], TreeDef]:
    """Return what `flatten_values` does, for a tree that has been flattened already."""
    values = [as_value(leaf, what, (leaves, beside)) for leaf in leaves]
    if orders is None:
        orders = [_orders.of_layout(value._layout) for value in values]
    else:
        pairs = zip(values, itertools.chain(orders, itertools.repeat(None)))
        orders = [axes if axes and len(axes) == value.ndim else None for value, axes in pairs]
    values = list(map(views.arrange, values, orders)) if any(orders) else values
    return values, TreeDef(structure, list(map(_leaf_kind, leaves)), orders)


def _leaves_at(treedef: TreeDef, x: object, what: str) -> list[object]:
    """Return the leaves of a tree that must have the structure of `treedef`."""
    try:
        return tree._flatten_up_to(treedef.structure, x)
    except ValueError as error:
        raise usage_error(f"{what} has the wrong structure", str(error)) from None


def leaves_like(treedef: TreeDef, x: object, what: str) -> list[object]:
    """Return the leaves of a tree that will be rebuilt from `treedef`.

    It must have that structure, and its modules must differ from those in nothing but parameters.
    """
    leaves = _leaves_at(treedef, x, what)
    for (_, node), module in zip(tree._module_nodes(treedef.structure), tree._modules_in(x)):
        if odd := differences(node.static, flatten_module(module)[1], ["plain", "held"]):
            problem = f"in {what}, one {type(module).__name__} differs from the other in {odd[:8]}"
            raise usage_error(problem, "only parameters may differ, so write to a buffer in place")
    return leaves


def values_like(treedef: TreeDef, expected: Sequence[Value], x: object, what: str) -> list[Value]:
    """Return the values of a tree that must have the structure and the shapes of another."""
    values = [as_value(leaf, what, y) for leaf, y in zip(_leaves_at(treedef, x, what), expected)]
    for value, other, axes in zip(values, expected, treedef.orders):
        if value.shape != (shape := views.restore(other, axes).shape):
            raise usage_error(f"{what} has shape {value.shape}", f"it must have shape {shape}")
    return list(map(views.arrange, values, treedef.orders))


def split_aux(output: object, has_aux: bool, name: str) -> tuple[object, object]:
    """Split a function's output into its result and its auxiliary data, which may be None."""
    if not has_aux:
        return output, None
    if not (isinstance(output, tuple | list) and len(output) == 2):
        raise usage_error(f"{name} has has_aux=True", "the function must return a pair")
    return output[0], output[1]


def normalize_argnums(argnums: int | Sequence[int], count: int, name: str) -> list[int]:
    """Return `argnums` as distinct, non-negative positions among `count` arguments."""
    given = [operator.index(n) for n in (argnums if isinstance(argnums, Sequence) else [argnums])]
    if not all(-count <= n < count for n in given):
        problem = f"{name} has argnums={argnums}, but the function got {count} positional arguments"
        raise usage_error(problem, "pass those arguments by position")
    positions = [n % count for n in given]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{name} has argnums={argnums}, which names an argument twice")
    return positions


def require_unaliased(leaves: Sequence[Any], position: int, name: str) -> None:
    """Raise TypeError if the array `leaves[position]` shares memory with another leaf.

    A transform calls this when the function wrote to a copy of that array, since the other leaf
    would have missed the write.
    """
    x = leaves[position]
    kind = Array if isinstance(x, Array) else numpy.ndarray
    others = (y for n, y in enumerate(leaves) if n != position and isinstance(y, kind))
    if any(numpy.shares_memory(x, y) for y in others):
        problem = f"inside {name}, an argument is written that shares memory with another"
        raise usage_error(problem, "pass it once, or pass a copy")
