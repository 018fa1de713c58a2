"""Whole matrices of derivatives: one mode or the other, over a batch of unit vectors."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from wgarray import tree
from wgarray._core.value import Value
from wgarray._engine.apply import stream_for
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, iota
from wgarray._primitives.scalar import table
from wgarray._transforms.batch_trace import BatchTrace, over_batch
from wgarray._transforms.gradients import Problem, conjugated
from wgarray._transforms.jvp_trace import Function, or_zeros, run_jvp


def _along_units(name: str, linear: Function, models: list[Value]) -> list[list[Value]]:
    """For each model and each result: the result for every element, with the model's axes first."""
    starts = [0, *itertools.accumulate(x.size for x in models)]
    count, units = starts[-1], []
    for x, start in zip(models, starts):
        stream = stream_for([x])
        ones = table.equal(iota((count, 1), stream), iota((x.size,), stream) + start)
        units.append(views.reshape(cast(ones, x.dtype), (count, *x.shape)))
    found = over_batch(linear, units, [True] * len(units), BatchTrace(name, count))
    return [
        [views.reshape(views.section(y, 0, slice(*ends)), x.shape + y.shape[1:]) for y in found]
        for x, ends in zip(models, itertools.pairwise(starts))
    ]


def _forward(problem: Problem, holomorphic: bool) -> list[list[Value]]:
    def tangents_of(given: list[Value]) -> list[Value]:
        results, found = run_jvp(problem, problem.inputs, given, problem.name)
        return or_zeros(found, results)

    problem.require_kind(problem.inputs, "input", holomorphic)
    blocks = _along_units(problem.name, tangents_of, problem.inputs)
    if not blocks:
        return [[] for _ in problem([])]
    return [
        [
            views.permute(y, [*range(x.ndim, y.ndim), *range(x.ndim)])
            for x, y in zip(problem.inputs, row)
        ]
        for row in zip(*blocks)
    ]


def _backward(problem: Problem, holomorphic: bool) -> list[list[Value]]:
    results, pullback = problem.linearize()
    problem.require_kind(results, "result", holomorphic)
    problem.require_kind(problem.inputs if holomorphic else [], "input", holomorphic)
    rows = _along_units(
        problem.name, lambda given: or_zeros(pullback(given, last=True), problem.inputs), results
    )
    return [conjugated(row) if holomorphic else row for row in rows]


def _jacobian(
    name: str,
    rows_of: Callable[[Problem, bool], list[list[Value]]],
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
) -> Callable[..., Any]:
    @functools.wraps(fun)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        problem = Problem(name, fun, args, kwargs, argnums, has_aux)
        rows = [problem.by_input(row) for row in rows_of(problem, holomorphic)]
        found = tree.unflatten(problem.result.structure, rows)
        return (found, problem.aux) if has_aux else found

    return jacobian


def jacfwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Make a function that gives the Jacobian, in forward mode, which suits few inputs.

    Each block has a result's axes and then an input's. The arguments are as for `grad`.
    """
    return _jacobian("jacfwd", _forward, fun, argnums, has_aux, holomorphic)


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The same as `jacfwd` in reverse mode, which suits few results."""
    return _jacobian("jacrev", _backward, fun, argnums, has_aux, holomorphic)


def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Make a function that gives the second derivatives, by forward mode over reverse."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
