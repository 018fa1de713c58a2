"""`jacfwd`, `jacrev` and `hessian`, which apply `jvp` or `vjp` to a batch of unit vectors."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from wgarray import tree
from wgarray._core.higher_order import FlatFunction
from wgarray._core.value import Value
from wgarray._dtypes import component
from wgarray._engine.apply import stream_for
from wgarray._modules.wrapped import keeps_parts
from wgarray._orders import AxisOrder
from wgarray._primitives import views
from wgarray._primitives.elementwise import converted, fill, iota, plain
from wgarray._primitives.scalar import table
from wgarray._transforms.batch_trace import BatchTrace, run_batched
from wgarray._transforms.gradients import FlatCall, conjugated, or_zeros
from wgarray._transforms.jvp_trace import run_jvp

P = ParamSpec("P")


def _apply_to_basis(name: str, linear: FlatFunction, like: list[Value]) -> list[list[Value]]:
    """Apply a linear function to every unit vector of its inputs, which are shaped as `like` is.

    Return a block for each input and each result. It has that input's axes and then the result's.
    """
    starts = [0, *itertools.accumulate(x.size for x in like)]
    count, basis = starts[-1], []
    for x, start in zip(like, starts):
        stream = stream_for([x])
        ones = table.equal(iota((count, 1), stream), iota((x.size,), stream) + start)
        units = table.where(ones, fill((), 1, component(x.dtype), stream), -0.0)  # structural zeros
        basis.append(views.reshape(converted(units, x.dtype), (count, *x.shape)))
    results = run_batched(linear, basis, [True] * len(basis), BatchTrace(name, count))
    return [
        [views.reshape(views.section(y, 0, slice(*ends)), x.shape + y.shape[1:]) for y in results]
        for x, ends in zip(like, itertools.pairwise(starts))
    ]


def _forward_blocks(call: FlatCall, holomorphic: bool) -> list[list[Value]]:
    """Return the Jacobian's block for each result and each primal, by forward mode."""

    def pushforward(tangents: list[Value]) -> list[Value]:
        results, tangents_out = run_jvp(call, call.primals, tangents, call.name)
        return or_zeros([x and plain(x) for x in tangents_out], results)

    call.check_dtypes(call.primals, "input", holomorphic)
    blocks = _apply_to_basis(call.name, pushforward, call.primals)
    if not blocks:
        return [[] for _ in call([])]
    return [
        [
            views.permute(y, [*range(x.ndim, y.ndim), *range(x.ndim)])
            for x, y in zip(call.primals, row)
        ]
        for row in zip(*blocks)
    ]


def _reverse_blocks(call: FlatCall, holomorphic: bool) -> list[list[Value]]:
    """Return the Jacobian's block for each result and each primal, by reverse mode."""
    results, pullback = call.linearize()
    call.check_dtypes(results, "result", holomorphic)
    call.check_dtypes(call.primals if holomorphic else [], "input", holomorphic)
    rows = _apply_to_basis(
        call.name,
        lambda basis: or_zeros(pullback(basis, last=True), call.primals),
        results,
    )
    return [conjugated(row) if holomorphic else row for row in rows]


def _restored(block: Value, primal: Value, inner: AxisOrder, outer: AxisOrder) -> Value:
    """Restore a block's axes, which are those of an arranged result and an arranged primal."""
    count = block.ndim - primal.ndim
    axes = *(outer or range(count)), *(count + axis for axis in inner or range(primal.ndim))
    return views.restore(block, axes)


def _jacobian(
    name: str,
    blocks_of: Callable[[FlatCall, bool], list[list[Value]]],
    fun: Callable[P, object],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
) -> Callable[P, object]:
    """Make a function that arranges the blocks as the result's tree, of the arguments' trees."""

    @functools.wraps(fun)
    def jacobian_fun(*args: P.args, **kwargs: P.kwargs) -> object:
        call = FlatCall(name, fun, args, kwargs, argnums, has_aux)
        blocks, orders = blocks_of(call, holomorphic), call.in_treedef.orders
        call.in_treedef = call.in_treedef._replace(orders=())  # each block is restored as a whole
        rows = [
            call.unflatten_like_arguments(
                [_restored(*block, outer) for block in zip(row, call.primals, orders)]
            )
            for row, outer in zip(blocks, call.out_treedef.orders)
        ]
        jacobian = tree.unflatten(call.out_treedef.structure, rows)
        return (jacobian, call.aux) if has_aux else jacobian

    return jacobian_fun


@keeps_parts
def jacfwd(
    fun: Callable[P, object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[P, Any]:
    """Make a function that computes the Jacobian of `fun` in forward mode, which suits few inputs.

    Args:
        fun: The function to differentiate. Its result may be an array or a tree of them.
        argnums: Which positional argument to differentiate by, or a sequence of them for a tuple
            of Jacobians.
        has_aux: Whether `fun` returns `(result, aux)`, where `aux` is not differentiated.
        holomorphic: Whether `fun` is holomorphic. The arguments must then be complex, and
            otherwise real.

    Returns:
        A function with the arguments of `fun`. It returns the Jacobian, or with `has_aux`,
        `(jacobian, aux)`. The Jacobian has the result's axes and then the argument's. For trees, it
        is a tree like the result, whose leaves are trees like the argument.

    Examples:
        >>> import wgarray as np
        >>> print(np.jacfwd(lambda x: x * x)(np.array([1, 2], dtype="float32")))
        [[2. 0.]
         [0. 4.]]
    """
    return _jacobian("jacfwd", _forward_blocks, fun, argnums, has_aux, holomorphic)


@keeps_parts
def jacrev(
    fun: Callable[P, object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[P, Any]:
    """Make a function that computes the Jacobian of `fun` in reverse mode, which suits few results.

    Args:
        fun: The function to differentiate. Its result may be an array or a tree of them.
        argnums: Which positional argument to differentiate by, or a sequence of them for a tuple
            of Jacobians.
        has_aux: Whether `fun` returns `(result, aux)`, where `aux` is not differentiated.
        holomorphic: Whether `fun` is holomorphic. The arguments and the result must then be
            complex. Otherwise the result must be real.

    Returns:
        A function with the arguments of `fun`. It returns the Jacobian, or with `has_aux`,
        `(jacobian, aux)`. The Jacobian has the result's axes and then the argument's. For trees, it
        is a tree like the result, whose leaves are trees like the argument.

    Examples:
        >>> import wgarray as np
        >>> print(np.jacrev(lambda x: x * x)(np.array([1, 2], dtype="float32")))
        [[2. 0.]
         [0. 4.]]
    """
    return _jacobian("jacrev", _reverse_blocks, fun, argnums, has_aux, holomorphic)


@keeps_parts
def hessian(
    fun: Callable[P, object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[P, Any]:
    """Make a function that computes the second derivatives of `fun`, as `jacfwd(jacrev(fun))`.

    Args:
        fun: The function to differentiate twice.
        argnums: Which positional argument to differentiate by, or a sequence of them for a tuple
            of tuples of blocks.
        has_aux: Whether `fun` returns `(result, aux)`, where `aux` is not differentiated.
        holomorphic: Whether `fun` is holomorphic. The arguments and the result must then be
            complex, and otherwise real.

    Returns:
        A function with the arguments of `fun`. It returns the Hessian, or with `has_aux`,
        `(hessian, aux)`. The Hessian has the result's axes, and then the argument's twice.

    Examples:
        >>> import wgarray as np
        >>> print(np.hessian(lambda x: (x * x * x).sum())(np.array([1, 2], dtype="float32")))
        [[ 6.  0.]
         [ 0. 12.]]
    """
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
