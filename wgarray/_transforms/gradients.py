"""Reverse-mode differentiation of ordinary NumPy code."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import HostOnly, to_device
from wgarray._array.core import Array
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import share, source_of, tape_for
from wgarray._graph import Record, Source, Value
from wgarray._primitives.elementwise import copy, fill
from wgarray._transforms.reverse import Cotangents


def _like(model: Any, value: Value) -> Any:
    """An array, or a scalar if `model` is a number."""
    is_array = isinstance(model, numpy.ndarray) or (
        isinstance(model, Array) and not core.is_scalar(model)
    )
    return core.wrap(value) if is_array else core.result(value)


def stop_gradient(x: Any) -> Any:
    """The same values, as constants to every derivative. `x` may be a tree of arrays."""

    def cut(leaf: Any) -> Any:
        if not isinstance(leaf, Array):
            return leaf
        value = share(leaf)
        value._storage.trace = None
        return _like(leaf, value)

    return tree.map(cut, x)


def _private_copy(leaf: Any, name: str) -> Any:
    try:
        x = to_device(leaf)
    except HostOnly:
        raise TypeError(f"{name} cannot differentiate with respect to {leaf!r}") from None
    if not is_inexact(x.dtype):
        raise TypeError(
            f"{name} needs floating-point or complex inputs, but got one of dtype {x.dtype}; "
            "convert it with astype, or leave its argument out of argnums"
        )
    return _like(leaf, copy(x))


def _as_loss(output: Any, name: str) -> Array:
    if not isinstance(output, Array | numpy.ndarray | numpy.generic | float | int):
        hint = "; to return more beside it, pass has_aux=True" * isinstance(output, tuple)
        raise TypeError(f"{name} needs a function that returns a scalar, not {type(output)}{hint}")
    loss = to_device(output)
    if loss.shape:
        raise TypeError(
            f"{name} needs a function that returns a scalar, but the result has shape "
            f"{loss.shape}; reduce it, with sum or mean for example"
        )
    if loss.dtype.kind != "f":
        raise TypeError(f"{name} needs a real floating-point result, but its dtype is {loss.dtype}")
    return loss


def _positions(argnums: int | Sequence[int], count: int, name: str) -> list[int]:
    given = [operator.index(n) for n in (argnums if isinstance(argnums, Sequence) else [argnums])]
    if not all(-count <= n < count for n in given):
        raise TypeError(
            f"{name} has argnums={argnums}, but the function got {count} positional arguments"
        )
    places = [n % count for n in given]
    if len(set(places)) < len(places):
        raise ValueError(f"{name} has argnums={argnums}, which names an argument twice")
    return places


def _differentiate(
    name: str,
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> tuple[Any, Any, Any]:
    """The value, the auxiliary result and the gradients."""
    places = _positions(argnums, len(args), name)
    leaves, structure = tree.flatten([args[place] for place in places])
    record = Record()
    inputs = [_private_copy(leaf, name) for leaf in leaves]
    sources: list[Source] = [source_of(x, record.follow(x._storage)) for x in inputs]
    replaced = dict(zip(places, tree.unflatten(structure, inputs)))
    try:
        output = fun(*(replaced.get(place, x) for place, x in enumerate(args)), **kwargs)
        if has_aux and not (isinstance(output, tuple | list) and len(output) == 2):
            raise TypeError(f"with has_aux=True, {name} needs a function that returns a pair")
        output, aux = output if has_aux else (output, None)
        loss = _as_loss(output, name)
        record.open = False
        cotangents = Cotangents()
        number = (loss._storage.trace or {}).get(record)
        if number is not None:
            cotangents.add(source_of(loss, number), fill((), 1, loss.dtype, tape_for([loss])))
            cotangents.run(record)
    finally:
        record.open = False
        record.calls.clear()
    gradients = []
    for x, source in zip(inputs, sources):
        found = cotangents.take(source)
        found = fill(x.shape, 0, x.dtype, tape_for([x])) if found is None else copy(found)
        gradients.append(_like(x, found))
    trees = tree.unflatten(structure, gradients)
    return loss[()], aux, tuple(trees) if isinstance(argnums, Sequence) else trees[0]  # type: ignore[index]


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Make a function that returns `(value, gradient)`; see `grad`.

    With `has_aux`, it returns `((value, aux), gradient)`.
    """

    @functools.wraps(fun)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, aux, gradient = _differentiate("value_and_grad", fun, argnums, has_aux, args, kwargs)
        return ((value, aux) if has_aux else value), gradient

    return both


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Make a function that computes the gradient of `fun`, which must return a real scalar.

    `fun` is ordinary NumPy code: it may branch on values and write to arrays in place. It works on
    private copies of the differentiated arguments. For a complex argument the gradient points
    uphill, so `z -= rate * gradient` descends.

    Args:
        fun: The function.
        argnums: Which positional argument to differentiate by, or a sequence of them for a tuple
            of gradients. Each may be an array, a float or a tree of them, such as a module.
        has_aux: Whether `fun` returns `(value, aux)`. The result is then `(gradient, aux)`.
    """

    @functools.wraps(fun)
    def gradient_of(*args: Any, **kwargs: Any) -> Any:
        _, aux, gradient = _differentiate("grad", fun, argnums, has_aux, args, kwargs)
        return (gradient, aux) if has_aux else gradient

    return gradient_of
