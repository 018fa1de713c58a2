"""Ensembles: modules whose parameters are stacked, and whose buffers must be stacked with them.

A buffer is no leaf, since arithmetic on parameters and gradients must leave it alone. But where
members are stacked, mapped or picked out, the buffers have to go along. Here "state" is the buffers
and any arrays of integers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import download, stream_among, to_device
from wgarray._array.core import Array
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.trace import Trace, is_traced, requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, run, unwrap
from wgarray._engine.stream import Stream
from wgarray._errors import with_user_line
from wgarray._modules.base import ModuleBase, ModuleOrigin, is_parameter
from wgarray._modules.treedef import Recipe, differences, flatten_module, unflatten_module


def _state(recipe: Recipe, is_stacked: bool | None = None) -> list[Array]:
    """Return a module's distinct state: all of it, or the arrays that are or are not stacked."""
    origins = recipe.notes.origins
    chosen = (x for x, n in recipe.notes.state if is_stacked in (None, origins[n].stacked > 0))
    return list({id(x): x for x in chosen}.values())


def _writeable(x: Any) -> Any:
    """Return a device scalar as an array with no axes, since a buffer is written in place."""
    return core.wrap(x) if isinstance(x, Array) and core.is_scalar(x) else x


def _with_state(recipe: Recipe, old: Sequence[Array], new: Sequence[Any], axes: int) -> Recipe:
    """Return a treedef with other state, for a module whose arrays have gained some axes."""
    origins = [
        ModuleOrigin(x.number, x.is_gradient, max(x.stacked + axes, 0))
        for x in recipe.notes.origins
    ]
    return recipe.holding({id(x): _writeable(y) for x, y in zip(old, new)}).with_origins(origins)


class _WithState(NamedTuple):
    """The static data of a module whose leaves are its parameters and then some of its state."""

    recipe: Recipe
    state: list[Array]

    def join(self, leaves: list[Any]) -> Any:
        count = len(leaves) - len(self.state)
        axes = leaves[count].ndim - self.state[0].ndim
        recipe = _with_state(self.recipe, self.state, leaves[count:], axes)
        return unflatten_module(recipe, leaves[:count])


class _Ensemble:
    """The kind of a branch whose static data is a `_WithState`. It has no instances."""


tree.register(_Ensemble, lambda _: ((), None), _WithState.join)


def _exposing(
    leaves: list[Any], structure: tree.Structure, choose: Callable[[Recipe], list[Array]]
) -> tuple[list[Any], tree.Structure]:
    """Return a flattened tree, with the chosen state of each module as further leaves."""
    chosen = [(at + x.size, choose(x.static)) for at, x in tree._module_nodes(structure)]
    if not any(state for _, state in chosen):
        return leaves, structure
    leaves, remaining = list(leaves), (state for _, state in chosen)
    for end, state in reversed(chosen):
        leaves[end:end] = state

    def widened(node: tree.Structure) -> tree.Structure:
        if not (state := next(remaining)):
            return node
        size = node.size + len(state)
        return tree.Structure(_Ensemble, _WithState(node.static, state), (tree._LEAF,) * size, size)

    return leaves, tree._replace_modules(structure, widened)


def with_stacked_state(
    leaves: list[Any], structure: tree.Structure
) -> tuple[list[Any], tree.Structure]:
    """Return a flattened tree, in which the stacked state of its ensembles counts as leaves."""
    return _exposing(leaves, structure, lambda recipe: _state(recipe, True))


def with_varying_state(
    leaves: list[Any], structure: tree.Structure, varies: Callable[[Array], bool]
) -> tuple[list[Any], tree.Structure]:
    """Return a flattened tree, in which a module's state counts as leaves if any of it varies."""
    return _exposing(leaves, structure, lambda x: _state(x) if any(map(varies, _state(x))) else [])


def common_state(structure: tree.Structure, axes: Sequence[int | None]) -> list[Array]:
    """Return the state that all the members of a mapped module share, given each leaf's axis."""
    nodes = tree._module_nodes(structure)
    mapped = [node.static for at, node in nodes if node.size and axes[at] is not None]
    return [x for recipe in mapped for x in _state(recipe, False)]


def _is_stack(old: Any, new: object, count: int) -> bool:
    """Return whether `new` has the shape of a stack of `count` arrays like `old`."""
    shape = getattr(new, "shape", ())
    return len(shape) == old.ndim + 1 and math.prod(shape) == count * old.size


def _is_regrouped(recipe: Recipe, old: Sequence[Any], new: Sequence[Any], count: int) -> bool:
    """Return whether a function of `count` modules stacked them, or reshaped an ensemble."""
    if recipe.notes.origins[0].stacked:
        return all(getattr(y, "shape", x.shape) != x.shape for x, y in zip(old, new))
    return all(_is_stack(x, y, count) for x, y in zip(old, new))


class _MovesTrace(Trace[bool]):
    """Marks each value whose elements were all picked from marked values, with no arithmetic."""

    def process_op(
        self, op: Op[Any], operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        is_choice = op.primitive.describe(op) == "where" and len(operands) == 3
        sources = [x for x in operands[op.is_write :] if is_inexact(x.dtype)]
        is_move = (is_choice or not op.primitive.computes) and all(map(self.mark_of, sources))
        is_move = is_move and not (op.is_write and self.mark_of(operands[0]) is False)
        result = run(op, operands, scalars, stream, self.depth)
        self.mark(result._storage, is_move)
        return result

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        return invoke(op, [unwrap(x, self) for x in inputs])


def _moves_members(function: Callable[..., Any], like: Any, count: int) -> bool:
    """Return whether a function of `count` ensembles reorders their members, or picks among them.

    It is tried on arrays like a parameter, in which each member is filled with a value of its own.
    If the result cannot be read, as with a traced index, then its operations decide.
    """
    if not isinstance(like, Array) or not (like.size and like.ndim):
        return False
    total = count * like.shape[0]
    labels = (numpy.arange(1, total + 1) * math.sqrt(2) / total).astype(like.dtype)
    columns = labels.reshape(count, -1, *[1] * (like.ndim - 1))
    filled = [numpy.broadcast_to(x, like.shape).copy() for x in columns]
    trace = _MovesTrace("tree.map")
    probes = [to_device(x, None, stream_among([like])) for x in filled]
    for x in probes:
        trace.mark(x._storage, True)
    try:
        found = trace.run_inside(lambda: function(*probes))
    except Exception:  # it needs the real leaves, so it does more than move them
        return False
    if not isinstance(found, Array) or found.shape != like.shape:
        return False
    if is_traced(found) or requires_grad(found):
        return bool(trace.mark_of(found))
    values = download(found)
    return bool(numpy.isin(values, labels).all() and (values != filled[0]).any())


def _is_reordered(
    recipe: Recipe,
    function: Callable[..., Any],
    others: Sequence[ModuleBase],
    old: Sequence[Any],
    new: Sequence[Any],
) -> bool:
    """Return whether a function moved the members of ensembles, though it changed no shape."""
    origins = [recipe.notes.origins[0], *(x._origin for x in others)]
    if not recipe.notes.state or any(x.is_gradient or not x.stacked for x in origins):
        return False
    for x, y in zip(old, new):
        if not isinstance(y, Array) or (x.shape, x.dtype) != (y.shape, y.dtype):
            return False
    like = min(old or filter(is_parameter, _state(recipe)), key=lambda x: x.size, default=None)
    return _moves_members(function, like, len(origins))


def _state_by_name(recipe: Recipe) -> dict[str, Array]:
    state, steps = set(map(id, _state(recipe))), recipe.named_steps().items()
    return {name: x[1].thing for name, x in steps if x[0] == "held" and id(x[1].thing) in state}


def mapped_recipe(
    recipe: Recipe,
    function: Callable[..., Any],
    others: Sequence[ModuleBase],
    old: Sequence[Any],
    new: Sequence[Any],
) -> Recipe:
    """Return the treedef of what `tree.map` makes of some modules, given the first one's treedef.

    `old` are the first one's parameters, and `new` the function's results for them. If it has
    stacked them, or reshaped or reordered an ensemble's, it is applied to the state too.
    """
    count, origins = len(others) + 1, recipe.notes.origins
    if not (origins and (others or origins[0].stacked) and (old or recipe.notes.state)):
        return recipe
    is_moved = _is_reordered(recipe, function, others, old, new)
    if not (is_moved or _is_regrouped(recipe, old, new, count)):
        return recipe
    recipes = [flatten_module(x)[1] for x in others]
    first, *rest = map(_state_by_name, [recipe, *recipes])
    odd = [name for x in rest for name in first.keys() ^ x.keys()]
    groups = {} if odd else {id(x): [x, *(y[name] for y in rest)] for name, x in first.items()}
    state, results = [x[0] for x in groups.values()], [function(*x) for x in groups.values()]
    if not (old or is_moved or _is_regrouped(recipe, state, results, count)):
        return recipe
    if not recipe.notes.origins[0].is_gradient:
        odd += [name for x in recipes for name in differences(recipe, x, ["plain"])]
    if odd:
        problem = f"the modules that are stacked differ in {sorted(set(odd))[:8]}"
        raise ValueError(with_user_line(problem, "make those equal, or make them buffers"))
    return _with_state(recipe, state, results, [*new, *results][0].ndim - [*old, *state][0].ndim)
