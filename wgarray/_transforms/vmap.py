"""`vmap`, which moves the mapped axes to the front and runs a function under a `BatchTrace`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, SupportsIndex, TypeVar

from numpy.lib.array_utils import normalize_axis_index

from wgarray import _orders, tree
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._core.trace import version_of
from wgarray._core.value import Value
from wgarray._engine.apply import share
from wgarray._errors import TracingError, with_user_line
from wgarray._modules import ensembles
from wgarray._modules.wrapped import keeps_parts
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import iota
from wgarray._transforms.batch_trace import BatchTrace
from wgarray._transforms.flattening import as_value, require_unaliased, usage_error
from wgarray._transforms.host_effects import refusing_host_effects
from wgarray._transforms.module_arguments import call_on_copies
from wgarray._transforms.stale_views import require_unviewed

P = ParamSpec("P")
R = TypeVar("R")


def _flatten_axes(axes: object, treedef: tree.Structure, name: str) -> list[int | None]:
    """Return an axis or None for each leaf of a tree, given a prefix of it that holds axes."""
    try:
        flat = tree._broadcast_prefix(axes, treedef)
        return [axis if axis is None else operator.index(axis) for axis in flat]
    except (ValueError, TypeError) as error:
        raise ValueError(with_user_line(f"{name} does not fit what vmap got", str(error))) from None


def _move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.ndim))
    order.insert(destination, order.pop(source))
    return views.permute(x, order)


def _batch_first(leaves: Sequence[object], position: int, axis: int) -> Value:
    """Return one of the leaves as a value, with its mapped axis moved to the front."""
    x = as_value(leaves[position], "a mapped argument of vmap", leaves)
    if not -x.ndim <= axis < x.ndim:
        problem = f"vmap cannot map axis {axis} of an argument of shape {x.shape}"
        raise ValueError(with_user_line(problem, "give None in in_axes for what is not mapped"))
    return _move_axis(x, axis % x.ndim, 0)


def _batch_size(mapped: list[Value], axis_size: SupportsIndex | None) -> int:
    """Return the length of the batch, on which the values and `axis_size` must agree."""
    sizes = {x.shape[0] for x in mapped} | (
        {operator.index(axis_size)} if axis_size is not None else set()
    )
    if not sizes:
        raise ValueError(
            with_user_line("vmap has nothing to map", "give an axis in in_axes, or axis_size")
        )
    if len(sizes) > 1 or min(sizes) < 0:
        problem = f"the axes that vmap maps have the lengths {sorted(sizes)}"
        raise ValueError(with_user_line(problem, "make them equal, or give None in in_axes"))
    return sizes.pop()


def _stack_result(trace: BatchTrace, leaf: object, axis: int | None) -> object:
    """Return a leaf of the result for the whole batch, with the batch at `axis` unless None."""
    if axis is None:
        if not isinstance(leaf, Value):
            return leaf
        if trace.is_batched(leaf):
            problem = "out_axes is None for a result that differs along the batch"
            raise ValueError(with_user_line(problem, "give it an axis"))
        return core.like(leaf, share(leaf))  # type: ignore[arg-type]
    element = as_value(leaf, "the result of the function given to vmap", trace.lanes)
    axis, inner = normalize_axis_index(axis, element.ndim + 1), _orders.of_layout(element._layout)
    axes = inner and (axis, *(n + (n >= axis) for n in inner))
    return core.wrap(views.copy_in_order(_move_axis(trace.stacked(element), 0, axis), axes))


def _call_on_elements(
    trace: BatchTrace,
    fun: Callable[..., R],
    given: tuple[object, list[Any], tree.Structure],
    mapped: dict[int, Value],
    out_axes: object,
) -> tuple[R, dict[int, Value]]:
    """Call `fun` with a placeholder for each mapped leaf. `mapped` has those by their positions.

    `given` is the pair of positional and keyword arguments, its leaves and its structure.

    Return the stacked result, and the new contents of the mapped leaves that it wrote.
    """
    originals, leaves, in_treedef = given[0], list(given[1]), given[2]
    for n, x in mapped.items():
        writeable = getattr(leaves[n], "flags", None) is None or leaves[n].flags.writeable
        inner = _orders.of_rows(x._layout)
        element = trace.element(views.arrange(x, _orders.stacked(inner)))
        leaves[n] = core.result(views.restore(element, inner))
        leaves[n]._writeable = writeable
    elements = {n: Value(leaves[n]._storage, leaves[n]._layout) for n in mapped}
    before = {n: trace.mark_of(x) for n, x in elements.items()}
    copies = tree.unflatten(in_treedef, leaves)
    fun = refusing_host_effects("vmap", fun, [originals])
    output = call_on_copies("vmap", lambda x: fun(*x[0], **x[1]), originals, copies)
    results, out_treedef = ensembles.with_varying_state(*tree.flatten(output), trace.is_batched)
    axes = _flatten_axes(out_axes, out_treedef, "out_axes")
    results = [_stack_result(trace, *pair) for pair in zip(results, axes)]
    written = {
        n: share(trace.stacked(x)) for n, x in elements.items() if trace.mark_of(x) is not before[n]
    }
    return tree.unflatten(out_treedef, results), written


@keeps_parts
def vmap(
    fun: Callable[P, R],
    in_axes: object = 0,
    out_axes: object = 0,
    *,
    axis_size: SupportsIndex | None = None,
) -> Callable[P, R]:
    """Make a function that applies `fun` to each slice of its arguments, as one batch.

    `fun` runs once, and cannot read the values of the slices. What it writes to a slice reaches
    the argument. Mapping a stacked ensemble of modules maps its buffers too.

    Args:
        fun: The function of one slice.
        in_axes: The axis to map in every positional argument, or a sequence with an entry for each.
            An entry is an axis, None for an argument that is not mapped, or a tree of those that
            matches the top of the argument's tree. Keyword arguments are mapped along axis 0.
        out_axes: Where the mapped axis goes in the result: an axis, None for a result that is the
            same for every slice, or a tree of those.
        axis_size: The length of the mapped axis. It is needed only if no argument is mapped.

    Returns:
        A function like `fun`, whose mapped arguments and results have one more axis.

    Examples:
        >>> import wgarray as np
        >>> rows = np.array([[1, 2], [3, 4]], dtype="float32")
        >>> weights = np.array([10, 1], dtype="float32")
        >>> print(np.vmap(lambda row, w: (row * w).sum(), in_axes=(0, None))(rows, weights))
        [12. 34.]
    """

    @functools.wraps(fun)
    def vmapped(*args: P.args, **kwargs: P.kwargs) -> R:
        positional_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        leaves, treedef = ensembles.with_stacked_state(*tree.flatten((args, kwargs)))
        flat_axes = _flatten_axes((positional_axes, 0), treedef, "in_axes")
        common = {
            x._storage: version_of(x._storage) for x in ensembles.common_state(treedef, flat_axes)
        }
        axes = {n: axis for n, axis in enumerate(flat_axes) if axis is not None}
        mapped = {n: _batch_first(leaves, n, axis) for n, axis in axes.items()}
        trace = BatchTrace("vmap", _batch_size(list(mapped.values()), axis_size))
        lanes = iota((trace.size,), stream_among(list(mapped.values())))

        def traced() -> tuple[R, dict[int, Value]]:
            trace.lanes = trace.element(lanes)
            return _call_on_elements(
                trace, fun, ((args, kwargs), leaves, treedef), mapped, out_axes
            )

        try:
            output, written = trace.run_inside(traced)
        finally:
            line = trace.undo_escaping_writes()
        if line is not None:
            problem = "inside vmap, a whole batch of values is written to one array from outside"
            raise TracingError(
                with_user_line(problem, "map that array too, or return the values", line)
            )
        if any(version_of(storage) != version for storage, version in common.items()):
            problem = "inside vmap, the members of a mapped module write to one common buffer"
            raise usage_error(problem, "stack the members with tree.map, so that each has its own")
        require_unviewed("vmap", [mapped[n]._storage for n in written], fun, (args, kwargs))
        for n in written:
            require_unaliased(leaves, n, "vmap")
        for n, contents in written.items():
            assign(mapped[n], contents)
            if not isinstance(leaves[n], Value):  # a NumPy array, of which `mapped` has a copy
                leaves[n][...] = core.wrap(_move_axis(contents, 0, axes[n] % contents.ndim))
        return output

    return vmapped
