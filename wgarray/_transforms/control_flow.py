"""`scan`, `while_loop`, `fori_loop` and `cond`: control flow that `jit` does not unroll."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex, TypeVar

import numpy

from wgarray import _orders, tree
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._array.ndarray import ndarray
from wgarray._array.weak_scalars import is_weak, weak
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, is_integer
from wgarray._modules.ensembles import with_stacked_state
from wgarray._orders import AxisOrder
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, copy, iota
from wgarray._transforms.branches import Cond
from wgarray._transforms.flattening import (
    TreeDef,
    as_value,
    flatten_values,
    leaf_values,
    leaves_like,
    usage_error,
    values_like,
)
from wgarray._transforms.host_effects import refusing_host_effects
from wgarray._transforms.loops import run_scan, run_while
from wgarray._transforms.module_arguments import call_on_copies
from wgarray._transforms.stale_views import refusing_stale_views
from wgarray._transforms.tracing import trace_and_invoke

T = TypeVar("T")
U = TypeVar("U")
# A body's parameters are typed `Any`, not `Carry`: a Python number in `init` reaches the body as a
# device scalar, and a NumPy array as a device array.
Carry = TypeVar("Carry")


class _Retrace(BaseException):
    """Raised when a weak scalar has been promoted, so that tracing must start again."""


class _TypeUnifier:
    """Gives the same shapes, orders and dtypes to two trees that must agree.

    They are a loop's first carry and the one that its body returns, or the results of two
    branches. A weak scalar in one tree is promoted with its counterpart in the other.

    Attributes:
        what: A description of the trees, for messages.
        values: The leaves of the first tree.
        treedef: The treedef of both.
        dtypes: The dtypes that both must have, as far as they are known.
    """

    def __init__(
        self,
        first: object,
        what: str,
        beside: object = None,
        orders: Sequence[AxisOrder] | None = None,
    ) -> None:
        self.what = what
        self.values, self.treedef = flatten_values(first, what, beside, orders)
        self.dtypes = [x.dtype for x in self.values]

    def first(self) -> list[Value]:
        """Return the values of the first tree, in the common dtypes."""
        return [cast(x, dtype) for x, dtype in zip(self.values, self.dtypes)]

    def unify(self, second: object) -> list[Value]:
        """Return the second tree's values in the common dtypes, or retrace if it changes those."""
        leaves, kinds = leaves_like(self.treedef, second, self.what), self.treedef.kinds
        values = values_like(self.treedef, self.values, second, self.what)
        before = [*kinds, *self.dtypes]
        for n, (leaf, x) in enumerate(zip(leaves, values)):
            old = self.dtypes[n]
            promotes_as = old.type().item() if kinds[n] == "weak" else old
            if kinds[n] == "weak" or is_weak(leaf):
                self.dtypes[n] = numpy.result_type(promotes_as, core.promoted_as(leaf))
                kinds[n] = "scalar" if kinds[n] == "weak" and not is_weak(leaf) else kinds[n]
            elif x.dtype != old:
                problem = f"{self.what} is {old} in one place and {x.dtype} in another"
                raise usage_error(problem, "give both one dtype with astype")
        if before != [*kinds, *self.dtypes]:
            raise _Retrace
        return [cast(x, dtype) for x, dtype in zip(values, self.dtypes)]


def _until_unified(attempt: Callable[[], T]) -> T:
    """Call a function again and again, until it returns without raising `_Retrace`."""
    while True:
        try:
            return attempt()
        except _Retrace:
            pass


def _unflatten_results(treedef: TreeDef, values: Sequence[Value]) -> Any:
    """Build the tree that the user gets, from copies of some values."""
    return treedef.strong().unflatten(map(copy, values))


def _as_predicate(x: object, name: str) -> Value:
    """Convert the condition of a loop or a branch to a boolean with no axes."""
    value = as_value(x, f"the condition of {name}")
    if value.shape:
        problem = f"the condition of {name} has shape {value.shape}"
        raise usage_error(problem, "reduce it with any or all")
    return cast(value, BOOL)


def _scan(
    name: str, f: Callable[[Any, Any], tuple[Carry, T]], init: object, xs: object, order: range
) -> tuple[Carry, T]:
    """Flatten the arguments of `scan` or `fori_loop`, run the loop, and unflatten its results."""
    unifier = _TypeUnifier(init, f"the carry of {name}", xs)
    flat_xs, xs_treedef = leaf_values(*with_stacked_state(*tree.flatten(xs)), "xs", init, ())
    row_orders = [_orders.of_rows(x._layout) for x in flat_xs]
    flat_xs = [views.arrange(x, _orders.stacked(axes)) for x, axes in zip(flat_xs, row_orders)]
    ys_treedefs: list[TreeDef] = []  # one for each time that the body is traced
    step = refusing_host_effects(name, f)

    def body(carry: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        arrays = [core.result(x) for x in map(views.restore, rows, row_orders)]
        for x in arrays:
            x._writeable = False
        copies = unifier.treedef.unflatten(carry), tree.unflatten(xs_treedef.structure, arrays)
        output = call_on_copies(
            name, lambda pair: step(*pair), (init, xs), copies, is_replayed=True
        )
        if not isinstance(output, tuple | list) or len(output) != 2:
            raise usage_error("the function given to scan must return a pair", "return (carry, y)")
        y, treedef = flatten_values(output[1], "the output of scan", (carry, rows))
        ys_treedefs.append(treedef._replace(orders=list(map(_orders.stacked, treedef.orders))))
        return unifier.unify(output[0]), y

    carry, ys = _until_unified(lambda: run_scan(body, unifier.first(), flat_xs, order, name))
    return _unflatten_results(unifier.treedef, carry), _unflatten_results(ys_treedefs[-1], ys)


def scan(
    f: Callable[[Any, Any], tuple[Carry, T]],
    init: object,
    xs: object = None,
    length: SupportsIndex | None = None,
    reverse: bool = False,
) -> tuple[Carry, T]:
    """Loop over the rows of `xs`, doing `carry, y = f(carry, x)` for each row `x`.

    `f` is traced, not called for each row, and cannot read values. The carry, `xs` and `y` may be
    trees. The carry keeps its shapes, dtypes and memory order, and `f` may write to it in place.

    Args:
        f: One step. It takes the carry and a row, and returns the next carry and a row of output.
        init: The first carry, which is copied.
        xs: Arrays whose first axes have the same length, or None.
        length: The number of steps. It is needed only if `xs` holds no array.
        reverse: Whether to start from the last row. Each `y` still goes in the row of its `x`.

    Returns:
        The last carry, and the `y` of every step, stacked along a new first axis.

    Examples:
        >>> import wgarray as np
        >>> xs = np.array([1, 2, 3], dtype="float32")
        >>> total, before = np.scan(lambda total, x: (total + x, total), 0.0, xs)
        >>> print(total, before)
        6.0 [0. 1. 3.]
    """
    lengths = {numpy.shape(x)[:1] for x in with_stacked_state(*tree.flatten(xs))[0]}
    lengths |= set() if length is None else {(operator.index(length),)}
    if len(lengths) != 1 or min(lengths) < (0,):
        raise ValueError(f"scan needs one length, from xs or length, but got {sorted(lengths)}")
    return _scan("scan", f, init, xs, range(*min(lengths))[:: -1 if reverse else 1])


def while_loop(
    cond_fun: Callable[[Any], object], body_fun: Callable[[Any], Carry], init_val: object
) -> Carry:
    """Repeat `carry = body_fun(carry)` for as long as `cond_fun(carry)` is true.

    Both functions are traced, and cannot read values. Each test of the condition is a read-back.
    Only forward mode can differentiate the loop.

    Args:
        cond_fun: Takes the carry, and returns a scalar that says whether to take another step.
        body_fun: Takes the carry, and returns the next one, with the same shapes and dtypes. It may
            write to the carry in place.
        init_val: The first carry, which is copied. It may be a tree.

    Returns:
        The last carry.

    Examples:
        >>> import wgarray as np
        >>> print(np.while_loop(lambda x: x < 100, lambda x: x * 2, np.float32(1)))
        128.0
    """
    cond_fun = refusing_host_effects("while_loop", cond_fun)
    body_fun = refusing_host_effects("while_loop", body_fun)
    unifier = _TypeUnifier(init_val, "the value of while_loop")

    def with_condition(carry: list[Value]) -> list[Value]:
        carry = [copy(x) for x in carry]
        return [*carry, _as_predicate(cond_fun(unifier.treedef.unflatten(carry)), "while_loop")]

    def body(carry: list[Value]) -> list[Value]:
        return with_condition(unifier.unify(body_fun(unifier.treedef.unflatten(carry[:-1]))))

    last = _until_unified(lambda: run_while(body, with_condition(unifier.first())))
    return _unflatten_results(unifier.treedef, last[:-1])


def fori_loop(
    lower: SupportsIndex,
    upper: SupportsIndex,
    body_fun: Callable[[ndarray, Any], Carry],
    init_val: object,
) -> Carry:
    """Do `carry = body_fun(i, carry)` for each `i` in `range(lower, upper)`.

    This is a `scan`, unless a bound is traced. It is then a `while_loop`, which only forward mode
    can differentiate.

    Args:
        lower: The first value of `i`.
        upper: The end of the range, which `i` does not reach.
        body_fun: Takes `i` and the carry, and returns the next carry, with the same shapes and
            dtypes. It is traced, so `i` is a device scalar that cannot be read.
        init_val: The first carry, which is copied. It may be a tree.

    Returns:
        The last carry.

    Examples:
        >>> import wgarray as np
        >>> print(np.fori_loop(1, 5, lambda i, product: product * i, np.int32(1)))
        24
    """
    body_fun = refusing_host_effects("fori_loop", body_fun)
    traced = [x for x in (lower, upper) if isinstance(x, Value) and is_traced(x)]
    if any(x.ndim or not is_integer(x.dtype) for x in traced):
        raise usage_error("the bounds of fori_loop must be integers", "convert them with astype")
    if traced:
        first = weak(cast(as_value(lower, "the lower bound", traced), INT64))
        return while_loop(
            lambda x: x[0] < upper, lambda x: (x[0] + 1, body_fun(*x)), (first, init_val)
        )[1]
    steps = range(lower, upper)
    stream = stream_among(tree.leaves(init_val))
    indices = core.wrap(iota((len(steps),), stream, INT64) + steps.start)

    def step(carry: object, i: Value) -> tuple[Carry, None]:
        return body_fun(weak(i), carry), None

    return _scan("fori_loop", step, init_val, indices, range(len(steps)))[0]


def cond(
    pred: object, true_fun: Callable[..., T], false_fun: Callable[..., U], *operands: object
) -> T | U:
    """Compute `true_fun(*operands) if pred else false_fun(*operands)`, even if `pred` is traced.

    If it is, both functions are traced, and their results must have the same shapes and dtypes.
    Just one of them then runs, at the cost of a read-back, unless `vmap` maps `pred`.

    Args:
        pred: A scalar that chooses the function.
        true_fun: The function to call if `pred` is true.
        false_fun: The function to call otherwise.
        *operands: The arguments for either function.

    Returns:
        A copy of the chosen function's result, which may be a tree.

    Examples:
        >>> import wgarray as np
        >>> @np.jit
        ... def magnitude(x):
        ...     return np.cond(x < 0, lambda x: -x, lambda x: x, x)
        >>> print(magnitude(np.float32(-3)))
        3.0
    """
    predicate = _as_predicate(pred, "cond") if isinstance(pred, Value) else None
    if predicate is None or not is_traced(predicate):
        output = (true_fun if pred else false_fun)(*operands)
        return tree.map(lambda x: x.copy() if isinstance(x, Value) else x, output)  # type: ignore[attr-defined]
    true_fun = refusing_stale_views("cond", true_fun, operands)
    false_fun = refusing_stale_views("cond", false_fun, operands)
    unifier: list[_TypeUnifier] = []  # made when the false branch is first traced

    def false_branch() -> list[Value]:
        output = false_fun(*operands)
        unifier[:] = unifier or [_TypeUnifier(output, "the result of cond", predicate, ())]
        unifier[0].values = flatten_values(output, "the result of cond", predicate, ())[0]
        return unifier[0].first()

    branches = [false_branch, lambda: unifier[0].unify(true_fun(*operands))]
    results = _until_unified(lambda: trace_and_invoke("cond", branches, Cond, [predicate]))
    return _unflatten_results(unifier[0].treedef, results)
