"""Refusing a write under a transform to an array whose view on the host the function may read.

A masked array or a matrix shows a transform's writes only once the transform has returned. Such a
write is rare, so the search for views comes only after one, and can afford to be thorough.
"""

import contextlib
import gc
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import ParamSpec, TypeVar, cast

import numpy

from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._errors import TracingError, with_user_line
from wgarray._placement.loans import lasting, suspended
from wgarray._transforms.guards import authors
from wgarray._transforms.guards.kinds import ATOMS, contents_of, namespace_of
from wgarray._transforms.guards.reach import mentioned_names
from wgarray._types import HostArray

P = ParamSpec("P")
R = TypeVar("R")

# Code that mentions one of these may use an attribute without naming it.
_REFLECTION = frozenset({"__dict__", "asdict", "astuple", "attrgetter", "getattr", "vars"})


class _ViewFinder:
    """Finds the NumPy arrays that some objects lead to.

    An attribute of the user's is followed if any function that has been found mentions its name.
    """

    def __init__(self) -> None:
        self._names = {"forward"}
        self._attributes: list[tuple[str, object]] = []  # those that have not been followed

    def arrays(self, pending: list[object]) -> Iterator[HostArray]:
        seen: dict[int, object] = {}
        while pending or (pending := self._named_attributes()):
            x = pending.pop()
            if type(x) not in ATOMS and id(x) not in seen:
                seen[id(x)] = x
                if issubclass(type(x), numpy.ndarray):
                    yield numpy.asarray(x)
                pending += self._parts(x)

    def _named_attributes(self) -> list[object]:
        """Return the attributes that may now be used, and keep the others for later."""
        takes_all = not _REFLECTION.isdisjoint(self._names)
        found, others = [], []
        for name, x in self._attributes:
            if takes_all or name in self._names or str(name).startswith("__"):
                found.append(x)
            else:
                others.append((name, x))
        self._attributes = others
        return found

    def _parts(self, x: object) -> list[object]:
        """Return what an object plainly holds, and put the user's attributes aside."""
        kind = type(x)
        if issubclass(kind, Value | Storage | types.FrameType):
            return []
        if issubclass(kind, numpy.ndarray):
            array = numpy.asarray(x)
            return [*array.flat] if array.dtype == object else []
        if type(x) is numpy.flatiter:
            return [x.base]
        if type(x) is numpy.nditer:
            with contextlib.suppress(ValueError):  # it has been closed
                return [*x.operands]
        if type(x) is types.FunctionType:
            return self._parts_of_function(x)
        if issubclass(kind, type):
            bases = [y for y in cast(type, x).__mro__ if authors.follows_class(y)]
            self._attributes += [item for base in bases for item in vars(base).items()]
            return []
        namespace: Mapping[str, object] = namespace_of(x) or {}
        if issubclass(kind, types.ModuleType):
            return [namespace]
        if type(x) is dict and ("__builtins__" in x or "__spec__" in x):  # a module's variables
            if authors.follows_namespace(x):
                self._attributes += [item for item in x.items() if str(item[0])[:2] != "__"]
            return []
        if "__wrapped__" in namespace:
            return [namespace["__wrapped__"]]
        is_users = kind is types.SimpleNamespace or authors.follows_class(kind)
        if not (namespace and is_users):
            return gc.get_referents(x)
        self._attributes += namespace.items()
        named = {id(namespace), *map(id, namespace.values())}
        return [y for y in gc.get_referents(x) if id(y) not in named]  # its class, slots and items

    def _parts_of_function(self, function: types.FunctionType) -> list[object]:
        found = [*map(contents_of, function.__closure__ or ()), vars(function)]
        if authors.follows_function(function):
            names = mentioned_names(function.__code__)
            self._names |= names
            found += *map(function.__globals__.get, names), function.__defaults__
            found.append(function.__kwdefaults__)
        return found


def require_unviewed(
    name: str, written: Iterable[Storage], function: object, arguments: Iterable[object]
) -> None:
    """Raise TracingError if a call may use a view on the host of a storage that it writes."""
    roots = [root for x in written if x in lasting and (root := lasting[x]()) is not None]
    for view in _ViewFinder().arrays([function, *arguments]) if roots else ():
        if any(numpy.may_share_memory(view, root) for root in roots):
            raise _stale_view_error(name)


def _stale_view_error(name: str) -> TracingError:
    problem = (
        f"inside {name}, an array is written while a masked array, a matrix or another view of it "
        "on the host is in use, which would keep the old values"
    )
    return TracingError(with_user_line(problem, "read and write to the array itself there"))


def refusing_stale_views(
    name: str, function: Callable[P, R], arguments: Iterable[object] = ()
) -> Callable[P, R]:
    """Return a version of a function that raises if it leaves behind a view that it may use."""

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        before = lasting.copy() if lasting else {}
        found = function(*args, **kwargs)
        if suspended:
            own = threading.get_ident()
            written = [x for x, thread in list(suspended.items()) if thread == own]
            if any(before.get(x) is not lasting.get(x) for x in written):  # the call made the view
                raise _stale_view_error(name)
            require_unviewed(name, written, function, arguments)
        return found

    return call
