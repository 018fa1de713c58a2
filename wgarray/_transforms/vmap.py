"""`vmap`"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._core.value import Value
from wgarray._engine.apply import share
from wgarray._errors import TracingError, with_user_line
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import copy, iota
from wgarray._transforms.batch_trace import BatchTrace
from wgarray._transforms.boundary import as_value, require_unaliased


def _axes(spec: Any, x: Any, name: str) -> list[Any]:
    """An axis or None for each leaf of `x`, from a tree that may stop short of them."""
    try:
        found = tree._from_prefix(spec, tree.flatten(x)[1])
        return [axis if axis is None else operator.index(axis) for axis in found]
    except (ValueError, TypeError) as error:
        raise ValueError(with_user_line(f"{name} does not fit what vmap got", str(error))) from None


def _moved(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.ndim))
    order.insert(destination, order.pop(source))
    return views.permute(x, order)


def _batch_first(leaves: list[Any], place: int, axis: int) -> Value:
    x = as_value(leaves[place], "a mapped argument of vmap", leaves)
    if not -x.ndim <= axis < x.ndim:
        problem = f"vmap cannot map axis {axis} of an argument of shape {x.shape}"
        raise ValueError(with_user_line(problem, "give None in in_axes for what is not mapped"))
    return _moved(x, axis % x.ndim, 0)


def _batch_size(mapped: list[Value], axis_size: int | None) -> int:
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


def _result(trace: BatchTrace, leaf: Any, axis: int | None) -> Any:
    if axis is None:
        if not isinstance(leaf, Value):
            return leaf
        if trace.is_batched(leaf):
            problem = "out_axes is None for a result that differs along the batch"
            raise ValueError(with_user_line(problem, "give it an axis"))
        return core.like(leaf, share(leaf))  # type: ignore[arg-type]
    found = trace.stacked(as_value(leaf, "the result of the function given to vmap", trace.lanes))
    return core.wrap(copy(_moved(found, 0, normalize_axis_index(axis, found.ndim))))


def _call(
    trace: BatchTrace, fun: Callable[..., Any], given: Any, mapped: dict[int, Value], out_axes: Any
) -> tuple[Any, dict[int, Value]]:
    """The result, and the new contents of the mapped arguments that were written to."""
    leaves, structure = tree.flatten(given)
    for place, x in mapped.items():
        writeable = getattr(leaves[place], "flags", None) is None or leaves[place].flags.writeable
        leaves[place] = core.result(trace.element(x))
        leaves[place]._writeable = writeable
    rows = {n: Value(leaves[n]._storage, leaves[n]._layout) for n in mapped}
    before = {place: trace.mark_of(x) for place, x in rows.items()}
    args, kwargs = tree.unflatten(structure, leaves)
    output = fun(*args, **kwargs)
    results, structure = tree.flatten(output)
    results = [_result(trace, *pair) for pair in zip(results, _axes(out_axes, output, "out_axes"))]
    written = {
        n: share(trace.stacked(x)) for n, x in rows.items() if trace.mark_of(x) is not before[n]
    }
    return tree.unflatten(structure, results), written


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Make a function that applies `fun` to each slice of its arguments, as one batch.

    `fun` runs once, and cannot read the values of the slices. What it writes to a slice reaches
    the argument.

    Args:
        fun: The function.
        in_axes: The axis to map, or None, for all the positional arguments; or a sequence with one
            for each, which may go on down into trees. Keyword arguments are mapped along axis 0.
        out_axes: Likewise, where the mapped axis goes in the result.
        axis_size: The length of that axis, needed only if no argument is mapped.
    """

    @functools.wraps(fun)
    def batched(*args: Any, **kwargs: Any) -> Any:
        spec = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        leaves = tree.leaves((args, kwargs))
        axes = _axes((spec, 0), (args, kwargs), "in_axes")
        mapped = {n: _batch_first(leaves, n, a) for n, a in enumerate(axes) if a is not None}
        trace = BatchTrace("vmap", _batch_size(list(mapped.values()), axis_size))
        lanes = iota((trace.size,), stream_among(list(mapped.values())))

        def follow() -> Any:
            trace.lanes = trace.element(lanes)
            return _call(trace, fun, (args, kwargs), mapped, out_axes)

        try:
            output, written = trace.run_inside(follow)
        finally:
            line = trace.restore_outside()
        if line is not None:
            problem = "inside vmap, a whole batch of values is written to one array from outside"
            raise TracingError(
                with_user_line(problem, "map that array too, or return the values", line)
            )
        for place in written:
            require_unaliased(leaves, place, "vmap")
        for place, contents in written.items():
            assign(mapped[place], contents)
            if not isinstance(leaves[place], Value):
                leaves[place][...] = core.wrap(_moved(contents, 0, axes[place] % contents.ndim))
        return output

    return batched
