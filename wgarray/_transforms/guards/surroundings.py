"""The outside objects that traced code has reached, and the facts about them that it relies on.

An object is outside if it was found in a global, or in another outside object before the code could
have changed that. Its attributes and items are recorded one by one while they can be followed.
Once it *escapes* to where they cannot, a container is recorded whole. Of any other escaped object,
the attributes are recorded that the code reads from values that it could not identify.
"""

from __future__ import annotations

import array
import collections
import contextvars
import functools
import gc
import inspect
import io
import mmap
import operator
import queue
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy

from wgarray import tree
from wgarray._array.core import Array
from wgarray._interop.bytecode import Action
from wgarray._interop.numpy import bit_generator_of
from wgarray._transforms.guards import authors, facts
from wgarray._transforms.guards.facts import ABSENT, Fact, Measure, Referent, base_container

UNKNOWN: Any = object()  # a value that cannot be told without running code

ATOMS = frozenset({
    type(None), bool, int, float, complex, str, bytes, range, slice, type(...), object,
    types.CodeType, types.MethodDescriptorType, types.WrapperDescriptorType,
})  # fmt: skip


class Key(NamedTuple):
    """A step to an item. A step to an attribute is just its name."""

    value: Any


Steps: TypeAlias = tuple[str | Key, ...]

_FORM = frozenset({"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides"})
_SLOTS = types.MemberDescriptorType, types.GetSetDescriptorType
_GENERATORS = numpy.random.Generator, numpy.random.RandomState
_CACHE = type(functools.cache(len))
# The attributes through which a wrapper of the standard library holds what it calls.
_WRAPPED: dict[type, tuple[str, ...]] = {
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    functools.singledispatchmethod: ("func",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_VIEWS: tuple[type, ...] = (
    types.MappingProxyType,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)
# Whatever uses one of these may read any attribute, by a name that the code does not show.
_REFLECTIVE_TYPES = operator.attrgetter, operator.methodcaller
_REFLECTIVE = frozenset({
    "getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller",
    "asdict", "astuple", "dumps", "getattr_static", "getmembers", "__getattribute__", "__setattr__",
})  # fmt: skip


def _unrepeatable(kind: type) -> str | None:
    """Return why no replay can repeat the use of a class of the standard library, or None."""
    workers: list[Any] = [threading.Thread, queue.Queue, queue.SimpleQueue]
    for module, name in ("concurrent.futures", "Executor"), ("multiprocessing.pool", "Pool"):
        workers.append(getattr(sys.modules.get(module), name, threading.Thread))
    if issubclass(kind, tuple(workers)):
        return "hands work to another thread"
    return "draws from the system's entropy" if issubclass(kind, random.SystemRandom) else None


def _is_stateful(kind: type) -> bool:
    """Return whether using an instance of a class changes it in a way that no fact can show."""
    if hasattr(kind, "__next__"):
        is_visible = authors.follows_function(kind.__next__)
        return not is_visible and not issubclass(kind, io.IOBase)
    return _unrepeatable(kind) is not None


def namespace_of(x: object) -> dict[str, Any] | None:
    """Return the dict of an instance's attributes, if it has one, without running its code."""
    try:
        found = object.__getattribute__(x, "__dict__")
    except (AttributeError, TypeError):
        return None
    return found if isinstance(found, dict) else None


def is_plain_key(x: object) -> bool:
    """Return whether looking a value up runs no code of the user's, and reads no device array."""
    if type(x) is slice:
        return all(map(is_plain_key, (x.start, x.stop, x.step)))
    if type(x) is tuple:
        return all(map(is_plain_key, x))
    return x is not UNKNOWN and x is not ABSENT and type(x) in ATOMS


@functools.lru_cache(maxsize=256)
def _names_in(kind: type) -> frozenset[str]:
    """Return the names that the methods of a class and its bases mention, if they are ours."""
    pending = [
        x for base in kind.__mro__ if not authors.follows_class(base) for x in vars(base).values()
    ]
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


def _is_record(x: object) -> bool:
    """Return whether a value holds just numbers and strings, so that it is no part of a module."""
    items = list(facts.nested([x]))
    leaves = [y for y in items if base_container(type(y)) is None]
    is_plain = all(type(y) in ATOMS or isinstance(y, numpy.generic) for y in leaves)
    return is_plain and any(y is not None for y in leaves)


class Surroundings:
    """All that one trace has learnt of the objects outside it.

    Attributes:
        facts: The facts, in the order in which they were recorded.
        arrays: The device arrays among the outside objects.
        unrepeatable: What the code does that no replay can repeat, if anything.
        threads_line: Where it may hand work to another thread, if anywhere.
        name, line: What the code calls the object that it is now using, and where it does so.
    """

    def __init__(self) -> None:
        self.facts: dict[Hashable, Fact] = {}
        self.arrays: list[Array] = []
        self.unrepeatable: str | None = None
        self.threads_line: tuple[str, int] | None = None
        self.name: object = "the function"
        self.line = "", 0
        self._outside: dict[int, object] = {}
        self._escaped: dict[int, list[Fact]] = {}  # with the facts that record each as a whole
        self._pending: list[tuple[object, bool]] = []
        self._is_draining = False
        # The escaped objects that have attributes, and the paths from unidentified values.
        self._loose_objects: list[object] = []
        self._loose_paths: dict[tuple[type | None, Steps, Action], None] = {}
        self._is_reflective = False
        # By the id of some code: the outside functions that have it, and their classes.
        self._functions: dict[int, list[types.FunctionType]] = collections.defaultdict(list)
        self._methods: dict[int, list[tuple[type, str]]] = collections.defaultdict(list)
        self._classes: set[type] = set()
        self._cells: dict[tuple[str, int], list[types.CellType]] = collections.defaultdict(list)

    def is_outside(self, x: object) -> bool:
        """Return whether an object is known to come from outside the trace."""
        return id(x) in self._outside

    def admit(self, x: Any) -> None:
        """Note that an object comes from outside."""
        kind = type(x)
        if kind in ATOMS or id(x) in self._outside:
            return
        self._outside[id(x)] = x
        if issubclass(kind, Array):
            self.arrays.append(x)
        elif kind is types.FunctionType and authors.follows_function(x):
            self._functions[id(x.__code__)].append(x)
            for name, cell in zip(x.__code__.co_freevars, x.__closure__ or ()):
                self._cells[name, id(_contents_of(cell))].append(cell)
        elif kind is types.MethodType:
            self.admit(x.__self__)
            self.admit(x.__func__)
        else:
            self._admit_methods(x if issubclass(kind, type) else kind)

    def _admit_methods(self, kind: type) -> None:
        """Note the methods of a class, so that those which come to run are recorded."""
        if kind in self._classes:
            return
        self._classes.add(kind)
        for base in filter(authors.follows_class, kind.__mro__):
            for name, x in list(vars(base).items()):
                parts = [getattr(x, part) for part in _WRAPPED.get(type(x), ())]
                for function in filter(authors.follows_function, [x, *parts]):
                    self.admit(function)
                    self._methods[id(function.__code__)].append((kind, name))

    def _record(self, key: Hashable, make: Callable[..., Fact], *args: object) -> Any:
        """Return the fact that has a key, after making it if it is new."""
        fact = self.facts.get(key)
        if fact is None:
            fact = self.facts[key] = make(*args)
            fact.name, fact.line = self.name, self.line
            if isinstance(fact, Referent):
                self.admit(fact.value)
        return fact

    def _bound(
        self, is_store: bool, key: Hashable, make: Callable[..., Fact], *args: object
    ) -> Any:
        """Record a binding, and return its present value."""
        binding = self._record(key, make, *args)
        if is_store:
            binding.is_written, binding.line, binding.name = True, self.line, self.name
        return binding.now()

    def entry(self, owner: Any, key: object, is_store: bool = False) -> Any:
        """Return an item of an outside dict, list or deque, or ABSENT, and record it."""
        for whole in self._escaped.get(id(owner), ()):
            if isinstance(whole, facts.Contents):
                if is_store:
                    whole.line, whole.name = self.line, self.name
                return facts.item_binding(owner, key).value
        return self._bound(is_store, (id(owner), key), facts.item_binding, owner, key)

    def free_variable(self, name: str, value: object, is_store: bool) -> None:
        """Record each outside function's cell that may be the one behind a variable."""
        for cell in list(self._cells.get((name, id(value)), ())):
            self._bound(
                is_store, id(cell), facts.attribute_binding, cell, "cell_contents", _reader(cell)
            )

    def begin(self, code: types.CodeType) -> None:
        """Record how some code that starts to run was found, and its default arguments."""
        self.name = code.co_qualname
        for kind, name in self._methods.pop(id(code), ()):
            self._class_attribute(kind, name)
        for function in self._functions.pop(id(code), ()):
            self._slot(function, "__code__")
            if function.__defaults__:
                self.escape_members(self._slot(function, "__defaults__"))
            if function.__kwdefaults__:
                self.escape(self._slot(function, "__kwdefaults__"))

    def escape_members(self, items: Iterable[object]) -> None:
        """Note that some outside objects have escaped."""
        for x in items:
            if type(x) not in ATOMS:
                self.admit(x)
                self.escape(x)

    def _slot(self, owner: object, name: str, is_store: bool = False) -> Any:
        return self._bound(is_store, (id(owner), name, None), facts.attribute_binding, owner, name)

    def _class_attribute(self, kind: type, name: str, is_store: bool = False) -> Any:
        """Return what a class or its bases hold under a name, and record that."""
        for base in kind.__mro__:
            found = vars(base).get(name, ABSENT)
            if authors.follows_class(base) and type(found) not in _SLOTS:
                read = functools.partial(vars(base).get, name, ABSENT)
                key = id(base), name, None
                self._bound(
                    is_store and base is kind, key, facts.attribute_binding, base, name, read
                )
            if found is not ABSENT:
                return found
        return ABSENT

    def follow(self, x: object, steps: Steps, action: Action) -> Any:
        """Record the steps from a value, and return what they lead to, or UNKNOWN or ABSENT."""
        for n, step in enumerate(steps):
            if x is UNKNOWN or x is ABSENT:
                self._loosen(None, steps[n:], action)
                return UNKNOWN
            if type(x) in ATOMS or issubclass(type(x), Array):
                return UNKNOWN
            is_store = action is Action.STORE and n == len(steps) - 1
            if isinstance(step, Key):
                x = self._item(x, step.value, is_store)
                continue
            if not self.is_outside(x) and not is_store:  # it may be a copy of an outside object
                self._loosen(type(x), steps[n:], action)
            x = self._attribute(x, step, is_store)
        if action is Action.ESCAPE:
            self.escape(x)
        return x

    def _loosen(self, kind: type | None, steps: Steps, action: Action) -> None:
        """Record some steps from each escaped object of a class, or with None of any class."""
        for n, step in enumerate(steps):
            if step == "__dict__" and kind is None:
                self.reflect()
            if isinstance(step, str):
                rest = tuple([x if _is_named(x) else Key(UNKNOWN) for x in steps[n:]])
                path = kind, rest, action if action is Action.STORE else Action.ESCAPE
                if path not in self._loose_paths:
                    self._loose_paths[path] = None
                    for x in list(self._loose_objects):
                        self._follow_loosely(x, *path)
            if kind is not None:
                return

    def _follow_loosely(self, x: Any, kind: type | None, steps: Steps, action: Action) -> None:
        name = steps[0]
        assert isinstance(name, str)
        if kind is None or kind is type(x):
            owner = x if issubclass(type(x), type) else type(x)
            has_it = name in (namespace_of(x) or ()) or any(name in vars(y) for y in owner.__mro__)
            if has_it or kind is not None or (action is Action.STORE and len(steps) == 1):
                self.follow(x, steps, action)

    def reflect(self) -> None:
        """Note that the code may read any attribute of any escaped object."""
        if not self._is_reflective:
            self._is_reflective = True
            for x in list(self._loose_objects):
                self.all_attributes(x)

    def all_attributes(self, x: object, is_inherited: bool = True) -> None:
        """Record every attribute that an outside object holds, or may inherit from its class."""
        if isinstance(x, types.ModuleType) and not authors.follows_namespace(vars(x)):
            return
        if (namespace := self._namespace(x)) is not None:
            self.escape(namespace, is_direct=False)
        for base in filter(authors.follows_class, (x if isinstance(x, type) else type(x)).__mro__):
            for name, y in list(vars(base).items()):
                is_wanted = is_inherited or type(y) is types.MemberDescriptorType
                if is_wanted and not name.startswith(("__", "_abc_")) and not callable(y):
                    self.escape(self._attribute(x, name, False), is_direct=False)

    def _namespace(self, x: object) -> dict[str, Any] | None:
        """Return the dict of an outside object's attributes, and record that it is that one."""
        namespace = None if isinstance(x, type) else namespace_of(x)
        if namespace is None or isinstance(x, types.ModuleType):
            self.admit(namespace)
        elif id(namespace) not in self._outside:
            read = functools.partial(object.__getattribute__, x, "__dict__")
            self._record((id(x), "__dict__", None), facts.attribute_binding, x, "__dict__", read)
        return namespace

    def _item(self, x: Any, key: object, is_store: bool) -> Any:
        """Return an item of a value, and record it if the value is from outside."""
        kind, is_outside = type(x), self.is_outside(x)
        base = base_container(kind)
        if not is_plain_key(key):
            pass
        elif kind is numpy.ndarray and is_outside and _is_basic(key) and not x.dtype.hasobject:
            return self._part_of_array(x, key)
        elif base is not None and _indexes_as(kind, base):
            is_dict = issubclass(base, dict)
            if type(key) is not slice if is_dict else type(key) is int:
                if base is tuple:
                    found = x[key] if -len(x) <= key < len(x) else ABSENT  # type: ignore[operator]
                    if is_outside:
                        self.admit(found)
                elif is_outside:
                    found = self.entry(x, key, is_store)
                else:
                    found = facts.item_binding(x, key).value
                if found is not ABSENT or kind is base:  # or else `__missing__` may make it
                    return found
        self.escape(x)
        return UNKNOWN

    def _part_of_array(self, x: Any, key: Any) -> Any:
        """Record just the elements of an outside NumPy array that a basic index picks."""
        self._record((id(x), "form"), facts.form_of, x)
        try:
            part = x[key, ...]
        except (IndexError, TypeError, ValueError):
            return ABSENT
        if id(x) not in self._escaped and not _is_immutable(x):
            self._record((id(x), "part", repr(key)), facts.Elements, part).line = self.line
        return None

    def _attribute(self, x: Any, name: str, is_store: bool) -> Any:
        """Return an attribute of a value, and record it if the value is from outside."""
        kind = type(x)
        if issubclass(kind, types.ModuleType):
            return self._module_attribute(x, name, is_store)
        is_outside = self.is_outside(x)
        if issubclass(kind, type):
            found = self._class_attribute(x, name, is_store) if is_outside else UNKNOWN
            return self._bind(found, x, x) if authors.follows_class(x) else self._unseen(x)
        if issubclass(kind, numpy.ndarray) and name in _FORM and not is_store:
            if is_outside:
                self._record((id(x), "form"), facts.form_of, x)
            return None
        inherited = next((vars(y)[name] for y in kind.__mro__ if name in vars(y)), ABSENT)
        if issubclass(kind, threading.local) and inherited is ABSENT:
            return self._slot(x, name, is_store) if is_outside else UNKNOWN
        if name == "__dict__":
            return (self._namespace if is_outside else namespace_of)(x)
        if type(inherited) in _SLOTS:
            return self._built_in_attribute(x, name, inherited, is_store)
        if not hasattr(type(inherited), "__set__"):
            namespace = self._namespace(x) if is_outside else namespace_of(x)
            if namespace is not None:
                found = (
                    self.entry(namespace, name, is_store)
                    if is_outside
                    else namespace.get(name, ABSENT)
                )
                if is_store and not authors.follows_function(kind.__setattr__):
                    self._unseen(x, when=hasattr(kind.__setattr__, "__code__"))
                if found is not ABSENT or is_store:
                    return found
        if kind in self._classes:
            self._class_attribute(kind, name)
        if inherited is ABSENT:
            self._unseen(x, when=hasattr(kind, "__getattr__") or kind in weakref.ProxyTypes)
            return ABSENT
        return self._bind(inherited, x, kind)

    def _built_in_attribute(self, x: object, name: str, slot: Any, is_store: bool) -> Any:
        """Return an attribute that compiled code gives, as it does those of `__slots__`."""
        if name == "__class__":
            if self.is_outside(x):
                self.admit(type(x))
            return type(x)
        is_held = type(slot) is types.MemberDescriptorType
        if issubclass(type(x), numpy.ndarray) or not (is_held or authors.follows_class(type(x))):
            return self._unseen(x)
        try:
            found = slot.__get__(x)
            if found is not slot.__get__(x):  # it is computed afresh
                return self._unseen(x)
        except AttributeError:
            found = ABSENT
        except Exception:  # the code itself will meet this error
            return UNKNOWN
        return self._slot(x, name, is_store) if self.is_outside(x) else found

    def _module_attribute(self, module: types.ModuleType, name: str, is_store: bool) -> Any:
        namespace = vars(module)
        if authors.follows_namespace(namespace):
            return (
                self._namespace(module)
                if name == "__dict__"
                else self.entry(namespace, name, is_store)
            )
        found = namespace.get(name, UNKNOWN)
        if module is numpy and name == "random":  # NumPy loads it on demand
            found = numpy.random
        if module is sys or base_container(type(found)) is not None:
            return UNKNOWN
        self.admit(found)
        return found

    def _bind(self, found: Any, owner: object, kind: type) -> Any:
        """Return what an attribute of a class gives when it is read from `owner`."""
        if type(found) is staticmethod:
            found = found.__func__
        elif type(found) is classmethod:
            found, owner = found.__func__, kind
            if kind in self._classes:
                self.admit(kind)
        elif not hasattr(type(found), "__get__"):
            return found
        if authors.follows_function(found):  # its own code will show what it reads of `owner`
            return found
        self.escape(found)
        return self._unseen(owner, when=not authors.follows_function(getattr(found, "fget", None)))

    def _unseen(self, x: object, when: bool = True) -> Any:
        """Note that code which is not followed takes an object, and return UNKNOWN."""
        if when:
            self.escape(x)
        return UNKNOWN

    def measure_length(self, x: Any) -> None:
        """Record the length of a value, and if that needs code, whatever the code may read."""
        base = base_container(type(x))
        if not self.is_outside(x):
            return
        if issubclass(type(x), numpy.ndarray):
            self._record((id(x), "form"), facts.form_of, x)
        elif base is not None:
            self._record((id(x), "length", None), Measure, base.__len__, x)
        elif not authors.follows_function(getattr(type(x), "__len__", None)):
            self.escape(x)

    def escape(self, x: object, is_direct: bool = True) -> None:
        """Note that the code may do anything with a value, and so with all that it holds.

        Unless the escape `is_direct`, the value is just among the attributes of an object, and an
        iterator or a pool of threads in it is taken to be unused.
        """
        if id(x) not in self._outside:
            return
        if is_direct:
            self._note_stateful(x)
        if id(x) in self._escaped:
            for fact in self._escaped[id(x)]:
                fact.line = self.line
            return
        self._pending.append((x, is_direct))
        if self._is_draining:
            return
        try:
            self._is_draining = True
            while self._pending:
                y, is_direct = self._pending.pop()
                if id(y) not in self._escaped:
                    self._escaped[id(y)] = []
                    is_passed_on = is_direct and namespace_of(y) is None
                    for z in self._open(y):
                        if type(z) not in ATOMS:
                            self.admit(z)
                            self.escape(z, is_passed_on)
        finally:
            self._is_draining = False

    def _note_stateful(self, x: object) -> None:
        is_class = issubclass(type(x), type)
        reason = _unrepeatable(x if is_class else type(x))  # type: ignore[arg-type]
        if reason is not None and "thread" in reason:
            self.threads_line = self.line
        if reason is not None:
            self.unrepeatable = f"{reason}, through {self.name}"
        elif not is_class and _is_stateful(type(x)):
            self.unrepeatable = f"advances the iterator {self.name}"
        elif type(x) in (types.BuiltinMethodType, types.MethodType, types.MethodWrapperType):
            self._note_stateful(x.__self__)  # type: ignore[attr-defined]

    def _whole(self, x: object, make: Callable[..., Fact], *args: object) -> Any:
        fact = self._record((id(x), make), make, *args)
        self._escaped[id(x)].append(fact)
        return fact

    def _open(self, x: Any) -> Iterator[object]:
        """Record an object that has escaped, and yield those that escape with it."""
        kind = type(x)
        if issubclass(kind, Array | io.IOBase | numpy.generic | numpy.dtype):
            return
        if (base := base_container(kind)) is not None:
            is_fixed = base in (tuple, frozenset)
            yield from base.__iter__(x) if is_fixed else self._whole(x, facts.Contents, x).items
            if issubclass(kind, collections.defaultdict):
                yield x.default_factory
        elif issubclass(kind, numpy.ndarray):
            yield from self._open_array(x)
        elif issubclass(kind, bytearray | array.array | memoryview):
            self._whole(x, Measure, bytes, x)
        elif issubclass(kind, (*_GENERATORS, numpy.random.BitGenerator, random.Random)):
            yield from self._open_generator(x)
        elif issubclass(kind, _REFLECTIVE_TYPES):
            self.reflect()
        elif kind in _VIEWS:
            yield from gc.get_referents(x)
        elif kind is contextvars.ContextVar:
            yield self._whole(x, Referent, functools.partial(x.get, ABSENT), None).value
        elif issubclass(kind, weakref.ref):
            yield weakref.ref.__call__(x)
        elif kind in weakref.ProxyTypes:
            yield getattr(x.__repr__, "__self__", None)
        elif callable(x) or kind in _WRAPPED:
            yield from self._open_callable(x)
        if issubclass(kind, types.ModuleType | type):
            if (
                authors.follows_class(x)
                if issubclass(kind, type)
                else authors.follows_namespace(vars(x))
            ):
                self._let_loose(x)
        elif kind is not base and kind is not types.FunctionType and kind is not _CACHE:
            yield from self._open_instance(x)

    def _open_array(self, x: Any) -> Iterator[object]:
        self._record((id(x), "form"), facts.form_of, x)
        if _is_immutable(x):
            self._whole(x, Measure, operator.attrgetter("flags.writeable"), x)
        else:
            self._whole(x, facts.Elements, x)
        if x.dtype == object:
            yield from numpy.ndarray.ravel(x).tolist()

    def _open_generator(self, x: Any) -> Iterator[object]:
        if isinstance(x, _GENERATORS):
            bits = bit_generator_of(x)
            if authors.package_of(type(x)) == "wgarray":  # a new seed changes where it draws
                self._slot(bits, "seed_seq")
            if isinstance(x, numpy.random.RandomState) and type(bits) is numpy.random.MT19937:
                legacy = numpy.random.RandomState  # its state has a normal variate in reserve
                get = functools.partial(legacy.get_state, x, legacy=False)
                self._whole(x, facts.DrawState, get, functools.partial(legacy.set_state, x))
            else:
                yield bits
        elif isinstance(x, numpy.random.BitGenerator):
            base = next(y for y in type(x).__mro__ if authors.package_of(y) == "numpy")
            state = vars(base)["state"]
            get, put = functools.partial(state.__get__, x), functools.partial(state.__set__, x)
            self._whole(x, facts.DrawState, get, put)
        elif not isinstance(x, random.SystemRandom):
            self._whole(x, facts.DrawState, x.getstate, x.setstate)

    def _open_callable(self, x: Any) -> Iterator[object]:
        kind = type(x)
        is_named = kind in (types.FunctionType, types.BuiltinFunctionType, types.MethodWrapperType)
        if x in _REFLECTIVE_TYPES if kind is type else is_named and x.__name__ in _REFLECTIVE:
            self.reflect()
        if kind is types.FunctionType and not authors.follows_function(x):
            held = [*map(_contents_of, x.__closure__ or ()), getattr(x, "__wrapped__", None)]
            yield from filter(_may_call_back, held)
        elif kind is types.MethodType:
            yield x.__func__
            if not authors.follows_function(x.__func__):
                yield x.__self__
        elif kind in (types.BuiltinMethodType, types.MethodWrapperType):
            yield x.__self__
        elif kind is _CACHE and authors.follows_function(inspect.unwrap(x)):
            yield from self._open_cache(x)
        for base, names in _WRAPPED.items():
            if issubclass(kind, base):
                yield from (getattr(x, name) for name in names)

    def _open_cache(self, x: Any) -> Iterator[object]:
        """Record the entries of an `lru_cache`, so that clearing it is seen and filling is not."""
        self._whole(x, facts.Unchanged, lambda: x.cache_info().misses, x.cache_clear)
        for part in gc.get_referents(x):
            if type(part) is dict and part is not vars(x):
                yield from [self.entry(part, key) for key in list(part) if is_plain_key(key)]
                yield from part.values()
            elif part is not vars(x):
                yield part

    def _let_loose(self, x: object) -> None:
        self._loose_objects.append(x)
        if self._is_reflective:
            self.all_attributes(x)
        for path in list(self._loose_paths):
            self._follow_loosely(x, *path)

    def _open_instance(self, x: Any) -> Iterator[object]:
        """Record what code that is not followed may read of an instance."""
        kind = type(x)
        is_collection = issubclass(kind, Mapping | Sequence) and not authors.follows_class(kind)
        is_tree = tree._rules(kind) is not None
        if authors.has_settings(kind) or is_collection:
            yield from self._open_ours(x, is_tree)
        elif hasattr(kind, "__dataclass_fields__") or issubclass(kind, collections.UserDict):
            self.all_attributes(x, is_inherited=False)
        elif callable(x) and not authors.follows_class(kind):
            yield from filter(_may_call_back, list((namespace_of(x) or {}).values()))
        is_bag = kind.__name__ in ("SimpleNamespace", "Namespace", "_local")
        if is_bag or is_tree or any(map(authors.follows_class, kind.__mro__)):
            self._let_loose(x)

    def _open_ours(self, x: Any, is_tree: bool) -> Iterator[object]:
        """Record the attributes of an object such as a module, an optimizer or a generator.

        Its class may list in `_unguarded` those on which no trace depends.
        """
        if (namespace := self._namespace(x)) is None:
            return
        skipped = {*getattr(type(x), "_unguarded", ())}
        if is_tree:  # the user's own notes, such as a count of steps, matter only if they are read
            names = _names_in(x.__class__)
            notes = [
                k for k, y in namespace.items() if k not in names and k[:1] != "_" and _is_record(y)
            ]
            for name in notes:
                self._record((id(x), name, type), Measure, _type_in, namespace, name)
            skipped.update(notes)
        if not skipped:
            yield namespace
            return
        self._record((id(namespace), "length", None), Measure, len, namespace)
        for name in [name for name in namespace if name not in skipped]:
            yield self.entry(namespace, name)
            if binding := self.facts.get((id(namespace), name)):
                binding.is_written = True  # type: ignore[attr-defined]


def _may_call_back(x: object) -> bool:
    """Return whether something that a library's wrapper holds may lead to followed code."""
    return callable(x) and type(x) not in (types.BuiltinMethodType, types.MethodWrapperType)


def _indexes_as(kind: type, base: type) -> bool:
    return getattr(kind, "__getitem__", None) is getattr(base, "__getitem__", ABSENT)


def _type_in(namespace: dict[str, object], name: str) -> type:
    return type(namespace.get(name))


def _contents_of(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _reader(cell: types.CellType) -> Callable[[], object]:
    if _contents_of(cell) is ABSENT:
        return functools.partial(_contents_of, cell)
    return functools.partial(getattr, cell, "cell_contents")


def _is_named(step: str | Key) -> bool:
    return isinstance(step, str) or type(step.value) is str


def _is_basic(key: object) -> bool:
    return type(key) in (int, slice)


def _is_immutable(x: Any) -> bool:
    """Return whether neither a NumPy array nor anything that it views can be written."""
    while isinstance(x, numpy.ndarray):
        if x.flags.writeable:
            return False
        x = x.base
    return x is None or (isinstance(x, bytes | mmap.mmap) and memoryview(x).readonly)
