"""A quick search of what a function may use, for the transforms that trace it at every call.

`jit` follows each line as it runs, and so misses nothing. That would be too slow for a loop or for
`vmap`, which look ahead by the names that the code mentions.
"""

import functools
import itertools
import random
import threading
import types
from collections.abc import Iterable, Iterator

import numpy

from wgarray._array.core import Array
from wgarray._interop.numpy import global_random_state
from wgarray._modules.base import ModuleBase
from wgarray._transforms.guards import authors
from wgarray._transforms.guards.kinds import (
    ABSENT,
    ATOMS,
    WRAPPED,
    base_container,
    contents_of,
    inherited,
    is_worker,
    namespace_of,
)

MAX_OBJECTS = 200  # the most functions and other objects that are searched

GENERATORS = numpy.random.Generator, numpy.random.RandomState, random.Random
_WORKERS = "Thread", "Timer", "ThreadPool", "ThreadPoolExecutor"
_THREAD_MODULES = "threading", "concurrent", "multiprocessing"
_CALLS = frozenset({"__call__", "forward"})


def is_or_makes_worker(x: object) -> bool:
    """Return whether work goes to another thread through an object, or through its instances."""
    return is_worker(x if isinstance(x, type) else type(x))


@functools.lru_cache(256)
def mentioned_names(code: types.CodeType) -> frozenset[str]:
    """Return the globals and attributes that some code, or a function inside it, mentions."""
    inner = [mentioned_names(x) for x in code.co_consts if type(x) is types.CodeType]
    return frozenset(code.co_names).union(*inner)


def _attributes(x: object, names: frozenset[str]) -> list[object]:
    """Return the attributes of an instance that are named, its methods that are, and any parts."""
    namespace = namespace_of(x) or {}
    found = [*map(namespace.get, names)]
    if isinstance(x, ModuleBase):
        found += [y for y in namespace.values() if not is_or_makes_worker(y)]
    for name in names | _CALLS if authors.follows_class(type(x)) else ():
        y = inherited(type(x), name)
        y = y.fget if type(y) is property else y
        found.append(types.MethodType(y, x) if type(y) is types.FunctionType else y)
    return found


def reached_objects(function: object, arguments: Iterable[object] = ()) -> Iterator[object]:
    """Yield the generators, workers and arrays that a call may use, nearest first.

    The search follows calls and containers, and the attributes whose names the code mentions.
    """
    pending: list[tuple[object, frozenset[str]]] = [(function, frozenset())]
    code = getattr(function, "__code__", None)
    pending += [(x, mentioned_names(code) if code else frozenset()) for x in arguments]
    seen = set[tuple[int, frozenset[str]]]()
    for x, names in pending:
        if (id(x), names) in seen or len(seen) > MAX_OBJECTS:
            continue
        kind, found = type(x), list[object]()
        if issubclass(kind, Array | numpy.ndarray):  # a model's many must not end the search
            yield x
            continue
        seen.add((id(x), names))
        if issubclass(kind, GENERATORS) or is_or_makes_worker(x):
            yield x
        elif isinstance(x, types.ModuleType) and x.__name__.startswith(_THREAD_MODULES):
            found = [] if names.isdisjoint(_WORKERS) else [threading.Thread]
        elif base := base_container(kind):
            items = base.values(x) if issubclass(base, dict) else base.__iter__(x)
            found = list(itertools.islice(items, MAX_OBJECTS))
        elif x is numpy.random or (x is numpy and "random" in names):
            yield global_random_state()
        elif x is random:
            yield random.random.__self__  # type: ignore[attr-defined]
        elif isinstance(x, types.MethodType | types.BuiltinMethodType):
            function = getattr(x, "__func__", None)
            if type(function) is types.FunctionType:
                names = mentioned_names(function.__code__)
            found = [function, x.__self__]
        elif kind in WRAPPED:
            found = [getattr(x, name) for name in WRAPPED[kind]]
        elif isinstance(x, types.FunctionType):
            found = [getattr(x, "__wrapped__", None)]
            if authors.follows_function(x):
                names = mentioned_names(x.__code__)
                found += *map(contents_of, x.__closure__ or ()), *map(x.__globals__.get, names)
                found += x.__defaults__, x.__kwdefaults__
        elif isinstance(x, types.ModuleType):
            found = [*map(vars(x).get, names)] if authors.follows_namespace(vars(x)) else []
        elif isinstance(x, type):
            found = [inherited(x, name) for name in names] if authors.follows_class(x) else []
        elif issubclass(kind, ModuleBase | types.SimpleNamespace) or authors.follows_class(kind):
            found = _attributes(x, names)
        pending += [(y, names) for y in found if type(y) not in ATOMS and y is not ABSENT]
