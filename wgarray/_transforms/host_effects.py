"""Refusing a draw on the host, or another thread's write, in code that runs once for many values.

`jit` follows every line for its guard, and so sees all such draws. That would be too slow for a
loop or `vmap`, which traces at each call. They watch the objects that the function names.
"""

import functools
import random
import threading
import types
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import numpy

from wgarray._array.core import Array
from wgarray._core.storage import discard_mirror
from wgarray._core.trace import capturing
from wgarray._errors import TracingError, with_user_line
from wgarray._interop.numpy import global_random_state
from wgarray._modules.base import ModuleBase
from wgarray._transforms.guards import authors
from wgarray._transforms.guards.facts import draw_state, host_draw_error
from wgarray._transforms.guards.kinds import base_container, contents_of, is_worker, namespace_of

P = ParamSpec("P")
R = TypeVar("R")

MAX_OBJECTS = 200  # the most functions and other objects that are searched

_GENERATORS = numpy.random.Generator, numpy.random.RandomState, random.Random
_WORKERS = "Thread", "Timer", "ThreadPool", "ThreadPoolExecutor"
_THREAD_MODULES = "threading", "concurrent", "multiprocessing"


def _is_worker(x: object) -> bool:
    return is_worker(x if isinstance(x, type) else type(x))


@functools.lru_cache(256)
def _names(code: types.CodeType) -> frozenset[str]:
    """Return the globals and attributes that some code, or a function inside it, mentions."""
    inner = [_names(x) for x in code.co_consts if type(x) is types.CodeType]
    return frozenset(code.co_names).union(*inner)


def _named_objects(function: object, enters_containers: bool = False) -> Iterator[object]:
    """Yield the generators, workers and arrays that a function reaches by names and calls."""
    pending: list[tuple[object, frozenset[str]]] = [(function, frozenset())]
    seen = set[tuple[int, frozenset[str]]]()
    for x, names in pending:
        if (id(x), names) in seen or len(seen) > MAX_OBJECTS:
            continue
        seen.add((id(x), names))
        kind, found = type(x), list[object]()
        if issubclass(kind, (*_GENERATORS, Array)) or _is_worker(x):
            yield x
        elif isinstance(x, types.ModuleType) and x.__name__.startswith(_THREAD_MODULES):
            found = [] if names.isdisjoint(_WORKERS) else [threading.Thread]
        elif enters_containers and (base := base_container(kind)):
            found = list(base.values(x) if issubclass(base, dict) else base.__iter__(x))
        elif enters_containers and isinstance(x, ModuleBase):
            found = list(vars(x).values())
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


def _refusing_shared_writes(name: str, function: Callable[P, R]) -> Callable[P, R]:
    """Return a version of a loop's function that raises if it writes an array from outside.

    The function uses another thread. That works just once, so neither its own writes nor its reads
    of the function's would be repeated at each step.
    """
    storages = [x._storage for x in _named_objects(function, True) if isinstance(x, Array)]

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        for storage in storages:
            discard_mirror(storage)
        before = [storage.node for storage in storages]
        found, capture = function(*args, **kwargs), capturing()
        is_written = any(storage.node is not node for storage, node in zip(storages, before))
        if is_written or (capture is not None and capture.has_written_closure()):
            problem = f"{name} uses another thread, and an array from outside is written"
            raise TracingError(with_user_line(problem, "do that work in the calling thread"))
        return found

    return call


def refusing_host_draws(name: str, function: Callable[P, R]) -> Callable[P, R]:
    """Return a version of a function that raises TracingError if it has drawn on the host.

    A loop's function also raises if it shares writes with another thread.
    """
    named = list(_named_objects(function))
    if name != "vmap" and any(map(_is_worker, named)):
        function = _refusing_shared_writes(name, function)
    generators = [] if capturing() else [x for x in named if isinstance(x, _GENERATORS)]
    if not generators:
        return function

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        states = list(filter(None, map(draw_state, generators)))
        found = function(*args, **kwargs)
        if not all(state.holds() for state in states):
            raise host_draw_error(name)
        return found

    return call
