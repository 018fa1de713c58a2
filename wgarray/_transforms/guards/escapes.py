"""What may be read of an outside object once it has escaped to where no look-up can follow it."""

from __future__ import annotations

import array
import collections
import contextvars
import functools
import gc
import inspect
import io
import operator
import os
import random
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray import tree
from wgarray._array.core import Array
from wgarray._interop.numpy import bit_generator_of
from wgarray._transforms.guards import authors, facts, kinds
from wgarray._transforms.guards.facts import Contents, DrawState, Fact, Measure, Referent
from wgarray._transforms.guards.ledger import FactLedger

_OPAQUE = Array, io.IOBase, numpy.generic, numpy.dtype, numpy.ufunc
_GENERATORS = numpy.random.Generator, numpy.random.RandomState
_CACHE = type(functools.cache(len))
_VIEWS: tuple[type, ...]
_VIEWS = types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items())
_USER_CONTAINERS = collections.UserDict, collections.UserList, collections.ChainMap
_BAGS = frozenset({"SimpleNamespace", "Namespace", "_local"})  # the library's, for users' data
# Whatever calls one of these may read any attribute, by a name that the code does not show.
_REFLECTIVE = frozenset({
    "getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller",
    "asdict", "astuple", "dumps", "getattr_static", "getmembers",
})  # fmt: skip


class Opened(NamedTuple):
    """What came of opening an object.

    Attributes:
        facts: The facts that record it as a whole.
        members: The objects that escape with it.
    """

    facts: list[Fact]
    members: list[object]


def is_followed_owner(x: Any) -> bool:
    """Return whether followed code may read attributes of an object that are the user's data."""
    kind = type(x)
    if issubclass(kind, types.ModuleType):
        return authors.follows_namespace(vars(x))
    if issubclass(kind, type):
        return authors.follows_class(x)
    if kind is types.FunctionType:
        return authors.follows_function(x) and bool(vars(x))
    if kinds.base_container(kind) is kind or issubclass(kind, _OPAQUE):
        return False
    is_library_data = kind.__name__ in _BAGS or tree._rules(kind) is not None
    return is_library_data or any(map(authors.follows_class, kind.__mro__))


def is_reflective(x: Any) -> bool:
    """Return whether `x` is a function of Python's that reads attributes by their names."""
    kind = type(x)
    if kind is operator.attrgetter or kind is operator.methodcaller:
        return True
    is_named = kind in (type, types.BuiltinFunctionType, types.FunctionType)
    return is_named and x.__name__ in _REFLECTIVE and not authors.follows_function(x)


def open_object(ledger: FactLedger, x: object) -> Opened:
    """Record all of an outside object that code which is not followed may read."""
    opener = _Opener(ledger, x)
    members = [] if issubclass(type(x), _OPAQUE) else [*opener.contents(), *opener.attributes()]
    return Opened(opener.facts, members)


def _may_call_back(x: object) -> bool:
    """Return whether something that a library's wrapper holds may lead to followed code."""
    return callable(x) and type(x) not in kinds.BUILT_IN_METHODS


def _type_in(namespace: dict[str, object], name: str) -> type:
    return type(namespace.get(name))


class _Opener:
    """Opens one object. Each method records some of it, and yields what that holds."""

    def __init__(self, ledger: FactLedger, x: Any) -> None:
        self.facts: list[Fact] = []
        self._ledger, self._x, self._kind = ledger, x, type(x)

    def _whole(self, make: Callable[..., Fact], *args: object) -> Any:
        self.facts.append(self._ledger.record((id(self._x), make), make, *args))
        return self.facts[-1]

    def contents(self) -> Iterator[object]:
        x, kind = self._x, self._kind
        if (base := kinds.base_container(kind)) is not None:
            is_fixed = base in (tuple, frozenset)
            yield from base.__iter__(x) if is_fixed else self._whole(Contents, x).items
            if issubclass(kind, collections.defaultdict):
                yield x.default_factory
        elif issubclass(kind, numpy.ndarray):
            yield from self._array()
        elif issubclass(kind, bytearray | array.array | memoryview):
            self._whole(Measure, bytes, x)
        elif issubclass(kind, (*_GENERATORS, numpy.random.BitGenerator, random.Random)):
            yield from self._generator()
        elif kind in _VIEWS:
            yield from gc.get_referents(x)
        elif kind is contextvars.ContextVar:
            yield self._whole(Referent, functools.partial(x.get, kinds.ABSENT), None).value
        elif issubclass(kind, weakref.ref):
            yield weakref.ref.__call__(x)
        elif kind in weakref.ProxyTypes:
            yield getattr(x.__repr__, "__self__", None)
        else:
            yield from self._callable()

    def _array(self) -> Iterator[object]:
        x = self._x
        self._whole(facts.form_fact, x)
        if kinds.is_immutable(x):
            self._whole(Measure, operator.attrgetter("flags.writeable"), x)
        elif not kinds.is_fixed_map(x):
            self._whole(facts.Elements, x)
        if x.dtype == object:
            yield from numpy.ndarray.ravel(x).tolist()

    def _generator(self) -> Iterator[object]:
        x = self._x
        if hasattr(x, "_active_philox"):  # it is ours, and itself refuses to draw on the host
            self._ledger.attribute(bit_generator_of(x), "seed_seq")  # a seed ends device draws
            namespace = self._ledger.namespace(x)
            self._ledger.item(namespace, "_seed_sequence")
            yield self._ledger.item(namespace, "_philox")
        elif (state := facts.draw_state(x)) is not None:
            key = id(getattr(x, "bit_generator", x)), DrawState
            self.facts.append(self._ledger.record(key, lambda: state))

    def _callable(self) -> Iterator[object]:
        x, kind = self._x, self._kind
        if kind is types.FunctionType and not authors.follows_function(x):
            held = [*map(kinds.contents_of, x.__closure__ or ()), getattr(x, "__wrapped__", None)]
            yield from [os.environ] if x is os.getenv else filter(_may_call_back, held)
        elif kind is types.MethodType:
            yield x.__func__
            if not authors.follows_function(x.__func__):
                yield x.__self__
        elif kind in kinds.BUILT_IN_METHODS:
            yield x.__self__
        elif kind is _CACHE and authors.follows_function(inspect.unwrap(x)):
            yield from self._cache()
        for base, names in kinds.WRAPPED.items():
            if issubclass(kind, base):
                yield from (getattr(x, name) for name in names)

    def _cache(self) -> Iterator[object]:
        """Record the entries of an `lru_cache`, so that clearing it is seen and filling is not."""
        x = self._x
        self._whole(facts.Unchanged, lambda: x.cache_info().misses, x.cache_clear)
        for part in gc.get_referents(x):
            if part is vars(x):
                continue
            if type(part) is dict:
                yield from [self._ledger.item(part, key) for key in list(part)]
            else:
                yield part

    def attributes(self) -> Iterator[object]:
        x, kind = self._x, self._kind
        if kind in (types.FunctionType, _CACHE) or issubclass(kind, (type, *_GENERATORS)):
            return
        is_collection = issubclass(kind, Mapping | Sequence) and not authors.follows_class(kind)
        if authors.has_settings(kind) or is_collection or issubclass(kind, _USER_CONTAINERS):
            yield from self._settings()
        elif hasattr(kind, "__dataclass_fields__"):  # it is a tree, so any transform may read all
            yield self._ledger.namespace(x)
            for name in kind.__dataclass_fields__:
                if type(kinds.inherited(kind, name)) is types.MemberDescriptorType:
                    yield self._ledger.attribute(x, name)
        elif callable(x) and not authors.follows_class(kind):
            yield from filter(_may_call_back, list((kinds.namespace_of(x) or {}).values()))

    def _settings(self) -> Iterator[object]:
        """Record the attributes of an object such as a module, an optimizer or a schedule.

        Its class may list in `_unguarded` those on which no trace depends.
        """
        x, ledger = self._x, self._ledger
        if (namespace := ledger.namespace(x)) is None:
            return
        skipped = {*getattr(self._kind, "_unguarded", ())}
        if tree._rules(self._kind) is not None:
            # The user's own notes in a module, such as a count of steps, matter only if followed
            # code reads them, or if they turn into something else, such as a parameter.
            names = kinds.names_in_library(x.__class__)
            for name, value in namespace.items():
                if name not in names and kinds.is_record(value):
                    ledger.record((id(x), "type", name), Measure, _type_in, namespace, name)
                    skipped.add(name)
        if not skipped:
            yield namespace
            return
        ledger.record((id(namespace), len), Measure, len, namespace)
        yield from [ledger.item(namespace, name, True) for name in namespace if name not in skipped]
