"""What can be told about an object from its class, without running any of its code."""

from __future__ import annotations

import functools
import io
import mmap
import queue
import random
import sys
import threading
import types
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy

from wgarray._transforms.guards import authors

ABSENT: Any = object()  # the value of a name or a key that is not there
UNKNOWN: Any = object()  # a value that cannot be told without running code

# The classes of the values that never change, and that hold nothing which does.
ATOMS = frozenset({
    type(None), bool, int, float, complex, str, bytes, range, slice, type(...), object,
    types.CodeType, types.MethodDescriptorType, types.WrapperDescriptorType,
})  # fmt: skip
BUILT_IN_METHODS = types.BuiltinMethodType, types.MethodWrapperType
# The attributes through which each wrapper of the standard library holds what it calls.
WRAPPED: dict[type, tuple[str, ...]] = {
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    functools.singledispatchmethod: ("func",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_CONTAINERS = OrderedDict, dict, list, tuple, deque, set, frozenset
_POOLS = ("concurrent.futures", "Executor"), ("multiprocessing.pool", "Pool")
_EQUATABLE = frozenset({float, complex, range, slice})


def base_container(kind: type) -> Any:
    """Return the built-in container that a class derives from, or None."""
    if issubclass(kind, _CONTAINERS):
        return next(x for x in _CONTAINERS if issubclass(kind, x))
    return None


def nested(values: Iterable[object]) -> Iterator[object]:
    """Yield some values, and all that lies in the built-in containers among them."""
    pending, seen = list(values), set()
    while pending:
        x = pending.pop()
        if id(x) not in seen:
            seen.add(id(x))
            yield x
            if (kind := base_container(type(x))) is not None:
                pending += kind.values(x) if issubclass(kind, dict) else kind.__iter__(x)


def namespace_of(x: object) -> dict[str, Any] | None:
    """Return the dict of an instance's attributes, if it has one."""
    try:
        found = object.__getattribute__(x, "__dict__")
    except (AttributeError, TypeError):
        return None
    return found if isinstance(found, dict) else None


def inherited(kind: type, name: str) -> Any:
    """Return what a class or its bases hold under a name, or ABSENT."""
    for base in kind.__mro__:
        if name in vars(base):
            return vars(base)[name]
    return ABSENT


def contents_of(cell: types.CellType) -> object:
    """Return the value of a variable that a function closes over, or ABSENT."""
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def is_plain_key(x: object) -> bool:
    """Return whether looking a value up runs no code of the user's, and reads no device array."""
    if type(x) is slice:
        return all(map(is_plain_key, (x.start, x.stop, x.step)))
    if type(x) is tuple:
        return all(map(is_plain_key, x))
    return x is not UNKNOWN and x is not ABSENT and type(x) in ATOMS


def is_same(x: Any, y: Any) -> bool:
    """Return whether two values are one object, or are immutable and alike in every way."""
    kind = type(x)
    if x is y or kind is not type(y):
        return x is y
    if kind is tuple:
        return len(x) == len(y) and all(map(is_same, x, y))
    if kind is frozenset:
        return all(type(item) is str for item in x) and x == y
    if issubclass(kind, numpy.number):
        return bool(x.tobytes() == y.tobytes() and x.dtype == y.dtype)
    return repr(x) == repr(y) if kind in _EQUATABLE else kind in (int, str, bytes) and x == y


def is_record(x: object) -> bool:
    """Return whether a value holds numbers or strings, and nothing else."""
    leaves = [y for y in nested([x]) if base_container(type(y)) is None]
    is_plain = all(type(y) in ATOMS or issubclass(type(y), numpy.generic) for y in leaves)
    return is_plain and any(y is not None for y in leaves)


def is_immutable(x: object) -> bool:
    """Return whether neither a NumPy array nor anything that it views can be written."""
    while isinstance(x, numpy.ndarray):
        if x.flags.writeable:
            return False
        x = x.base
    return x is None or type(x) is bytes


def is_fixed_map(x: object) -> bool:
    """Return whether a NumPy array views a file that was mapped for reading."""
    while isinstance(x, numpy.ndarray):
        x = x.base
    return isinstance(x, mmap.mmap) and memoryview(x).readonly


def is_worker(kind: type) -> bool:
    """Return whether a class is one through which work goes to another thread or process."""
    pools = [getattr(sys.modules.get(module), name, queue.Queue) for module, name in _POOLS]
    return issubclass(kind, (threading.Thread, queue.Queue, queue.SimpleQueue, *pools))


def is_hidden_iterator(kind: type) -> bool:
    """Return whether a class is of iterators whose progress no fact can show."""
    step = inherited(kind, "__next__")
    is_hidden = step is not ABSENT and not authors.follows_function(step)
    return (is_hidden and not issubclass(kind, io.IOBase)) or issubclass(kind, random.SystemRandom)


@functools.lru_cache(maxsize=256)
def names_in_library(kind: type) -> frozenset[str]:
    """Return the names that the bases of a class hold or mention, if they are not followed."""
    bases = [base for base in kind.__mro__ if not authors.follows_class(base)]
    pending: list[object] = [x for base in bases for x in vars(base).items()]
    names: set[str] = set()
    while pending:
        x = pending.pop()
        if isinstance(x, str):
            names.add(x)
        elif isinstance(x, types.CodeType):
            pending += *x.co_names, *x.co_consts
        elif isinstance(x, types.FunctionType):
            pending += x.__code__, getattr(x, "__wrapped__", None)
        elif isinstance(x, property):
            pending.append(x.fget)
        elif isinstance(x, tuple):
            pending += x
    return frozenset(names)
