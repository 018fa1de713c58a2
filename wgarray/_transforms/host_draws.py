"""Refusing a draw from NumPy's or Python's own generators in code that runs once for many values.

`jit` follows every line for its guard, and so sees all such draws. That would be too slow for a
loop or `vmap`, which traces at each call. They watch the generators that the function names.
"""

import functools
import random
import types
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import numpy

from wgarray._core.trace import capturing
from wgarray._interop.numpy import global_random_state
from wgarray._transforms.guards import authors
from wgarray._transforms.guards.facts import draw_state, host_draw_error
from wgarray._transforms.guards.kinds import contents_of, namespace_of

P = ParamSpec("P")
R = TypeVar("R")

MAX_OBJECTS = 200  # the most functions and other objects that are searched

_GENERATORS = numpy.random.Generator, numpy.random.RandomState, random.Random


@functools.lru_cache(256)
def _names(code: types.CodeType) -> frozenset[str]:
    """Return the globals and attributes that some code, or a function inside it, mentions."""
    inner = [_names(x) for x in code.co_consts if type(x) is types.CodeType]
    return frozenset(code.co_names).union(*inner)


def _named_generators(function: object) -> Iterator[object]:
    """Yield the generators that a function reaches by variables, attributes and calls."""
    pending: list[tuple[object, frozenset[str]]] = [(function, frozenset())]
    seen = set[tuple[int, frozenset[str]]]()
    for x, names in pending:
        if (id(x), names) in seen or len(seen) > MAX_OBJECTS:
            continue
        seen.add((id(x), names))
        kind, found = type(x), list[object]()
        if issubclass(kind, _GENERATORS):
            yield x
        elif x is numpy.random or (x is numpy and "random" in names):
            yield global_random_state()
        elif x is random:
            yield random.random.__self__  # type: ignore[attr-defined]
        elif isinstance(x, types.MethodType | types.BuiltinMethodType):
            function = getattr(x, "__func__", None)
            names = _names(function.__code__) if type(function) is types.FunctionType else names
            found = [function, x.__self__]
        elif isinstance(x, functools.partial):
            found = [x.func, *x.args, *x.keywords.values()]
        elif isinstance(x, types.FunctionType) and authors.follows_function(x):
            names = _names(x.__code__)
            found = [*map(contents_of, x.__closure__ or ()), *map(x.__globals__.get, names)]
        elif authors.follows_class(kind) or kind is types.SimpleNamespace:
            found = [*map((namespace_of(x) or {}).get, names)]
        pending += [(y, names) for y in found if y is not None]


def refusing_host_draws(name: str, function: Callable[P, R]) -> Callable[P, R]:
    """Return a version of a function that raises TracingError if it has drawn on the host."""
    generators = [] if capturing() else list(_named_generators(function))
    if not generators:
        return function

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        states = list(filter(None, map(draw_state, generators)))
        found = function(*args, **kwargs)
        if not all(state.holds() for state in states):
            raise host_draw_error(name)
        return found

    return call
