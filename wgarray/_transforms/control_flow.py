"""Loops and branches that `jit` does not unroll, and `checkpoint`."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._array.weak_scalars import is_weak, weak
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing, is_traced, under_derivative
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, is_integer
from wgarray._engine.apply import replace, whole
from wgarray._primitives.elementwise import cast, copy, iota
from wgarray._transforms.boundary import Mould, alike, as_value, matching, misuse, split
from wgarray._transforms.branches import Checkpoint, Cond
from wgarray._transforms.loops import run_scan, run_while
from wgarray._transforms.tracing import call_traced


class _Retrace(BaseException):
    """A Python number has met the dtype that it should have had from the start."""


class _Agreement:
    """Values that two pieces of code must give alike. A Python number takes the other's dtype."""

    def __init__(self, first: Any, what: str, beside: Any = None) -> None:
        self.what = what
        self.values, self.mould = split(first, what, beside)
        self.dtypes = [x.dtype for x in self.values]

    def first(self) -> list[Value]:
        return [cast(x, dtype) for x, dtype in zip(self.values, self.dtypes)]

    def second(self, given: Any) -> list[Value]:
        leaves, kinds = matching(self.mould, given, self.what), self.mould.kinds
        values, before = alike(self.mould, self.values, given, self.what), [*kinds, *self.dtypes]
        for n, (leaf, x) in enumerate(zip(leaves, values)):
            old = self.dtypes[n]
            model = old.type().item() if kinds[n] == "weak" else old
            if kinds[n] == "weak" or is_weak(leaf):
                self.dtypes[n] = numpy.result_type(model, core.promoted_as(leaf))
                kinds[n] = "scalar" if kinds[n] == "weak" and not is_weak(leaf) else kinds[n]
            elif x.dtype != old:
                problem = f"{self.what} is {old} in one place and {x.dtype} in another"
                raise misuse(problem, "give both one dtype with astype")
        if before != [*kinds, *self.dtypes]:
            raise _Retrace
        return [cast(x, dtype) for x, dtype in zip(values, self.dtypes)]


def _until_agreed(attempt: Callable[[], Any]) -> Any:
    while True:
        try:
            return attempt()
        except _Retrace:
            pass


def _finished(mould: Mould, values: Sequence[Value]) -> Any:
    return mould.strong().fill(map(copy, values))


def _truth(x: Any, name: str) -> Value:
    value = as_value(x, f"the condition of {name}")
    if value.shape:
        raise misuse(
            f"the condition of {name} has shape {value.shape}", "reduce it with any or all"
        )
    return cast(value, BOOL)


def _scan(name: str, f: Callable[..., Any], init: Any, xs: Any, order: range) -> tuple[Any, Any]:
    carry, (walked, rows) = _Agreement(init, f"the carry of {name}", xs), split(xs, "xs", init)
    moulds: list[Mould] = []

    def step(state: list[Value], given: list[Value]) -> tuple[list[Value], list[Value]]:
        slices = [core.result(x) for x in given]
        for x in slices:
            x._writeable = False
        found = f(carry.mould.fill(state), tree.unflatten(rows.structure, slices))
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise misuse("the function given to scan must return a pair", "return (carry, y)")
        stacked, mould = split(found[1], "the output of scan", (state, given))
        moulds.append(mould)
        return carry.second(found[0]), stacked

    state, stacks = _until_agreed(lambda: run_scan(step, carry.first(), walked, order, name))
    return _finished(carry.mould, state), _finished(moulds[-1], stacks)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Do `carry, y = f(carry, x)` for each row of `xs`. Returns the last carry and the stacked `y`.

    `f` is traced once, and cannot read values. All three may be trees. The carry starts as a copy
    of `init` and keeps its shapes and dtypes; `f` may write to it in place.

    Args:
        f: One step.
        init: The first carry.
        xs: Arrays with first axes of one length, or None.
        length: The number of steps, needed only if `xs` holds no array.
        reverse: Whether to start from the last row.
    """
    lengths = {numpy.shape(x)[:1] for x in tree.leaves(xs)}
    lengths |= set() if length is None else {(operator.index(length),)}
    if len(lengths) != 1 or min(lengths) < (0,):
        raise ValueError(f"scan needs one length, from xs or length, but got {sorted(lengths)}")
    return _scan("scan", f, init, xs, range(*min(lengths))[:: -1 if reverse else 1])


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """Do `value = body_fun(value)` while `cond_fun(value)`, and return the last value.

    The value is like the carry of `scan`. Each test is a read-back. Only forward mode
    differentiates it.
    """
    carry = _Agreement(init_val, "the value of while_loop")

    def tested(values: list[Value]) -> list[Value]:
        values = [copy(x) for x in values]
        return [*values, _truth(cond_fun(carry.mould.fill(values)), "while_loop")]

    def step(state: list[Value]) -> list[Value]:
        return tested(carry.second(body_fun(carry.mould.fill(state[:-1]))))

    return _finished(
        carry.mould, _until_agreed(lambda: run_while(step, tested(carry.first())))[:-1]
    )


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """Do `value = body_fun(i, value)` for each `i` in `range(lower, upper)`; see `scan`.

    If a bound is traced, this is a `while_loop`.
    """
    traced = [x for x in (lower, upper) if isinstance(x, Value) and is_traced(x)]
    if any(x.ndim or not is_integer(x.dtype) for x in traced):
        raise misuse("the bounds of fori_loop must be integers", "convert them with astype")
    if traced:
        first = weak(cast(as_value(lower, "the lower bound", traced), INT64))
        return while_loop(
            lambda x: x[0] < upper, lambda x: (x[0] + 1, body_fun(*x)), (first, init_val)
        )[1]
    steps = range(lower, upper)
    numbers = core.wrap(
        iota((len(steps),), stream_among(tree.leaves(init_val)), INT64) + steps.start
    )

    def step(value: Any, i: Value) -> tuple[Any, None]:
        return body_fun(weak(i), value), None

    return _scan("fori_loop", step, init_val, numbers, range(len(steps)))[0]


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`, where `pred` may be traced.

    Both functions are then traced, and must give the same shapes and dtypes. Just one of them runs,
    at the cost of a read-back, unless `vmap` maps `pred`. The result is always a copy.
    """
    chosen = _truth(pred, "cond") if isinstance(pred, Value) else None
    if chosen is None or not is_traced(chosen):
        found = (true_fun if pred else false_fun)(*operands)
        return tree.map(lambda x: x.copy() if isinstance(x, Value) else x, found)  # type: ignore[attr-defined]
    agreed: list[_Agreement] = []

    def if_false() -> list[Value]:
        output = false_fun(*operands)
        agreed[:] = agreed or [_Agreement(output, "the result of cond", chosen)]
        agreed[0].values = split(output, "the result of cond", chosen)[0]
        return agreed[0].first()

    functions = [if_false, lambda: agreed[0].second(true_fun(*operands))]
    results = _until_agreed(lambda: call_traced("cond", functions, Cond, [chosen]))
    return _finished(agreed[0].mould, results)


def checkpoint(fun: Callable[..., Any], *, static_argnums: Any = ()) -> Callable[..., Any]:
    """Make a function whose inner values are recomputed in the backward pass, and not saved.

    Under a derivative, `fun` is traced and cannot read values. Its Python code runs once, so its
    random numbers are the same in both passes, and its writes happen once. All that is not a
    device array is static, so `static_argnums` is never needed.
    """

    @functools.wraps(fun)
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        if not under_derivative():
            return fun(*args, **kwargs)
        output: list[Any] = []
        made: list[Storage] = []

        def storages() -> list[Value]:
            """Whole ones, so that the results alias as they did."""
            output.append(fun(*args, **kwargs))
            capture, leaves = capturing(), tree.leaves(output)
            assert capture is not None
            for storage in dict.fromkeys(x._storage for x in leaves if isinstance(x, Value)):
                capture.number(storage)
                if storage not in capture.outside:
                    made.append(storage)
            return list(map(whole, made))

        results = call_traced("checkpoint", [storages], Checkpoint)
        for storage, contents in zip(made, results):
            if (outer := capturing()) is not None:
                outer.blanked(storage)  # it is no array from outside
            replace(whole(storage), copy(contents))
        return output[0]

    return recomputed
