"""Following the attributes and items that traced code reads, through the objects outside it.

They are recorded one by one while the code's look-ups can be followed. Once an object *escapes* to
where they cannot, a container is recorded whole. Of any other escaped object, those attributes are
recorded that the code reads from values which cannot be identified, or which may be its copies.
"""

from __future__ import annotations

import collections
import sys
import threading
import types
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy

from wgarray._array.convert import PLAIN_ARRAYS
from wgarray._array.core import Array
from wgarray._interop.bytecode import Action
from wgarray._transforms.guards import authors, escapes, facts, kinds
from wgarray._transforms.guards.facts import Fact, Measure
from wgarray._transforms.guards.kinds import ABSENT, ATOMS, UNKNOWN
from wgarray._transforms.guards.ledger import FactLedger

MAX_PARTS = 16  # after this many look-ups of rows or slices, a NumPy array is recorded whole
MAX_KEYED_PATHS = 512  # later loose paths lose their keys, so that a loop cannot keep adding more

_FORM = frozenset({"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides"})
_SLOTS = types.MemberDescriptorType, types.GetSetDescriptorType


class Key(NamedTuple):
    """A step to an item. A step to an attribute is just its name."""

    value: Any


Steps: TypeAlias = tuple[str | Key, ...]


class _LoosePath(NamedTuple):
    """Some steps that the code may have taken from any escaped object of a class, or of any."""

    kind: type | None
    steps: Steps  # with none, the code may read every attribute
    action: Action


class Surroundings:
    """Follows look-ups through outside objects, and records them in a ledger."""

    def __init__(self, ledger: FactLedger) -> None:
        self._ledger = ledger
        self._escaped: dict[int, list[Fact]] = {}  # with the facts that record each as a whole
        self._pending: list[tuple[object, bool]] = []
        self._is_opening = False
        self._loose_objects: list[object] = []
        self._loose_paths: dict[_LoosePath, None] = {}
        self._parts: collections.Counter[int] = collections.Counter()

    def follow(self, x: object, steps: Steps, action: Action) -> Any:
        """Record the steps from a value, and return what they lead to, or UNKNOWN or ABSENT.

        SEARCH is an escape for which it also matters if the last attribute is absent.
        """
        for n, step in enumerate(steps):
            if x is UNKNOWN or x is ABSENT:
                for start in range(n, len(steps)):
                    self._loosen(None, steps[start:], action)
                return UNKNOWN
            if type(x) in ATOMS or issubclass(type(x), Array):
                return UNKNOWN
            is_store = action is Action.STORE and n == len(steps) - 1
            if isinstance(step, Key):
                x = self._item(x, step.value, is_store)
                continue
            if not self._ledger.is_outside(x) and not is_store:  # it may be a copy of one that is
                self._loosen(type(x), steps[n:], action)
            x = self._attribute(x, step, is_store)
        if action is Action.ESCAPE or action is Action.SEARCH:
            self.escape(x)
        return x

    def _item(self, x: Any, key: Any, is_store: bool) -> Any:
        """Return an item of a value, and record it if the value is from outside."""
        kind, is_outside = type(x), self._ledger.is_outside(x)
        base = kinds.base_container(kind) if kinds.is_plain_key(key) else None
        if kind in PLAIN_ARRAYS and type(key) in (int, slice) and self._record_part(x, key):
            return None
        if base and getattr(kind, "__getitem__", None) is getattr(base, "__getitem__", ABSENT):
            if base is tuple and type(key) is int:
                found = x[key] if -len(x) <= key < len(x) else ABSENT
                if is_outside:
                    self._ledger.admit(found)
                return found
            if type(key) is not slice if issubclass(base, dict) else type(key) is int:
                if is_outside:
                    found = self._ledger.item(x, key, is_store)
                else:
                    found = facts.item_fact(x, key).value
                if found is not ABSENT or kind is base:  # or else `__missing__` may make it
                    return found
        return self._unseen(x)

    def _record_part(self, x: Any, key: int | slice) -> bool:
        """Record just a row or a slice of a NumPy array, and return whether that is enough."""
        ledger = self._ledger
        if not ledger.is_outside(x) or id(x) in self._escaped or not kinds.is_plain_key(key):
            return False
        if (known := ledger.facts.get((id(x), "part", repr(key)))) is not None:
            known.line = ledger.line
            return True
        self._parts[id(x)] += 1
        if x.dtype.hasobject or not x.flags.writeable or self._parts[id(x)] > MAX_PARTS:
            return False
        try:
            part = x[key, ...]
        except (IndexError, TypeError, ValueError):
            return False
        self._record_form(x)
        ledger.record((id(x), "part", repr(key)), facts.Elements, part)
        return True

    def _record_form(self, x: object) -> None:
        if self._ledger.is_outside(x):
            self._ledger.record((id(x), facts.form_fact), facts.form_fact, x)

    def _attribute(self, x: Any, name: str, is_store: bool) -> Any:
        """Return an attribute of a value, and record it if the value is from outside."""
        kind, ledger = type(x), self._ledger
        if issubclass(kind, types.ModuleType):
            return self._module_attribute(x, name, is_store)
        is_outside = ledger.is_outside(x)
        if issubclass(kind, type):
            if not (is_outside or x in ledger.classes) or not authors.follows_class(x):
                return self._unseen(x)
            return self._bind(ledger.class_attribute(x, name, is_store), x, x)
        if issubclass(kind, numpy.ndarray) and name in _FORM and not is_store:
            self._record_form(x)
            return None
        inherited = kinds.inherited(kind, name)
        if issubclass(kind, threading.local) and inherited is ABSENT:
            return ledger.attribute(x, name, is_store) if is_outside else UNKNOWN
        if name == "__dict__":
            return ledger.namespace(x) if is_outside else kinds.namespace_of(x)
        if type(inherited) in _SLOTS:
            return self._built_in_attribute(x, name, inherited, is_store)
        setter = kinds.inherited(kind, "__setattr__") if is_store else None
        if type(setter) is types.FunctionType and not authors.follows_function(setter):
            self.escape(x)
        if not hasattr(type(inherited), "__set__"):
            if not is_outside:
                found = (kinds.namespace_of(x) or {}).get(name, ABSENT)
            elif (namespace := ledger.namespace(x)) is not None:
                found = ledger.item(namespace, name, is_store)
            else:
                found = ABSENT
            if found is not ABSENT or is_store:
                return found
        if kind in ledger.classes:
            ledger.class_attribute(kind, name)
        if inherited is not ABSENT:
            return self._bind(inherited, x, kind)
        fallback = kinds.inherited(kind, "__getattr__")
        is_unseen = fallback is not ABSENT and not authors.follows_function(fallback)
        return self._unseen(x) if is_unseen or kind in weakref.ProxyTypes else ABSENT

    def _built_in_attribute(self, x: object, name: str, slot: Any, is_store: bool) -> Any:
        """Return an attribute that compiled code gives, as it does those of `__slots__`."""
        if name == "__class__":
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
        except Exception:  # the code itself will meet this error, if it gets so far
            return UNKNOWN
        return self._ledger.attribute(x, name, is_store) if self._ledger.is_outside(x) else found

    def _module_attribute(self, module: types.ModuleType, name: str, is_store: bool) -> Any:
        namespace = vars(module)
        if authors.follows_namespace(namespace):
            if name == "__dict__":
                return self._ledger.namespace(module)
            return self._ledger.item(namespace, name, is_store)
        found = namespace.get(name, UNKNOWN)
        if module is sys or kinds.base_container(type(found)) is not None:
            return UNKNOWN
        self._ledger.admit(found)
        return found

    def _bind(self, found: Any, owner: object, kind: type) -> Any:
        """Return what an attribute of a class gives when it is read from `owner`."""
        if type(found) is staticmethod or type(found) is classmethod:
            if self._ledger.is_outside(found):
                self._ledger.admit(found.__func__)
            if type(found) is staticmethod:
                return found.__func__
            found, owner = found.__func__, kind
        elif not hasattr(type(found), "__get__"):
            return found
        if authors.follows_function(found):  # its own code will show what it reads of `owner`
            return found
        self.escape(found)
        is_followed = type(found) is property and authors.follows_function(found.fget)
        return UNKNOWN if is_followed else self._unseen(owner)

    def _unseen(self, x: object) -> Any:
        """Note that code which is not followed takes an object, and return UNKNOWN."""
        self.escape(x)
        return UNKNOWN

    def measure_length(self, x: object) -> None:
        """Record the length of a value, or if that needs code, whatever the code may read."""
        base = kinds.base_container(type(x))
        if issubclass(type(x), numpy.ndarray):
            self._record_form(x)
        elif base is not None and self._ledger.is_outside(x):
            self._ledger.record((id(x), len), Measure, base.__len__, x)
        elif not authors.follows_function(kinds.inherited(type(x), "__len__")):
            self.escape(x)

    def escape_all(self, items: Iterable[object], is_direct: bool = True) -> None:
        """Note that some objects come from outside, and that they have escaped."""
        for x in items:
            if type(x) not in ATOMS:
                self._ledger.admit(x)
                self.escape(x, is_direct)

    def escape(self, x: object, is_direct: bool = True) -> None:
        """Note that the code may do anything with a value, and so with all that it holds.

        Unless the escape `is_direct`, the value is just among the attributes of an object, and an
        iterator or a pool of threads there is taken to be unused.
        """
        if not self._ledger.is_outside(x):
            return
        if is_direct:
            self._note_hidden_effect(x)
        if id(x) in self._escaped:
            for fact in self._escaped[id(x)]:
                fact.name, fact.line = self._ledger.name, self._ledger.line
            return
        self._pending.append((x, is_direct))
        if not self._is_opening:
            try:
                self._is_opening = True
                while self._pending:
                    self._open(*self._pending.pop())
            finally:
                self._is_opening = False

    def _open(self, x: object, is_direct: bool) -> None:
        if id(x) in self._escaped:
            return
        self._escaped[id(x)] = []
        opened = self._ledger.attempt(escapes.open_object, self._ledger, x)
        if opened is None:
            return
        self._escaped[id(x)], members = opened
        is_holder = kinds.namespace_of(x) is not None and type(x) not in kinds.WRAPPED
        self.escape_all(members, is_direct and not is_holder)
        if escapes.is_reflective(x):
            self.reflect_on(UNKNOWN)
        if escapes.is_followed_owner(x):
            self._loose_objects.append(x)
            for path in list(self._loose_paths):
                self._follow_loosely(x, path)

    def _note_hidden_effect(self, x: Any) -> None:
        """Note the use of an object that does something which no fact can show."""
        ledger, is_class = self._ledger, issubclass(type(x), type)
        if type(x) is types.MethodType or type(x) in kinds.BUILT_IN_METHODS:
            if not authors.follows_function(getattr(x, "__func__", None)):
                self._note_hidden_effect(x.__self__)
        elif kinds.is_worker(x if is_class else type(x)):
            ledger.unrepeatable = f"hands work to another thread through {ledger.name}"
            ledger.threads_line = ledger.line
        elif not is_class and kinds.is_hidden_iterator(type(x)):
            ledger.unrepeatable = f"takes the next value of {ledger.name}"

    def reflect_on(self, x: object) -> None:
        """Note that the code may read any attribute of a value, which may be UNKNOWN."""
        if self._ledger.is_outside(x):
            self._record_all_attributes(x)
        else:
            self._add(_LoosePath(None if x is UNKNOWN else type(x), (), Action.ESCAPE))

    def _record_all_attributes(self, x: Any) -> None:
        """Record every attribute that an outside object holds, or inherits from its class."""
        if issubclass(type(x), types.ModuleType):  # what it imports is not followed any further
            namespace = vars(x) if authors.follows_namespace(vars(x)) else {}
            self._ledger.record((id(namespace), len), Measure, len, namespace)
            found = [self._ledger.item(namespace, k) for k in list(namespace) if k[:2] != "__"]
            self.escape_all([y for y in found if type(y) is not types.ModuleType], is_direct=False)
            return
        self.escape(self._ledger.namespace(x), is_direct=False)
        kind = x if issubclass(type(x), type) else type(x)
        for base in filter(authors.follows_class, kind.__mro__):
            for name, y in list(vars(base).items()):
                is_computed = hasattr(type(y), "__get__") and type(y) is not _SLOTS[0]
                if not is_computed and not name.startswith(("__", "_abc_")):
                    self.escape(self._attribute(x, name, False), is_direct=False)

    def _loosen(self, kind: type | None, steps: Steps, action: Action) -> None:
        """Record some steps from each escaped object of a class, or with None of any class."""
        if steps[0] == "__dict__":
            steps = ()
        elif not isinstance(steps[0], str):  # an escaped container has been recorded whole
            return
        kept = str if len(self._loose_paths) < MAX_KEYED_PATHS else None
        named = [x if isinstance(x, str) or type(x.value) is kept else Key(UNKNOWN) for x in steps]
        action = Action.ESCAPE if action is Action.PEEK else action
        self._add(_LoosePath(kind, tuple(named), action))

    def _add(self, path: _LoosePath) -> None:
        if path not in self._loose_paths:
            self._loose_paths[path] = None
            for x in list(self._loose_objects):
                self._follow_loosely(x, path)

    def _follow_loosely(self, x: Any, path: _LoosePath) -> None:
        kind, steps, action = path
        if kind is not None and kind is not type(x):
            return
        if not steps:
            self._record_all_attributes(x)
            return
        name, owner = str(steps[0]), x if issubclass(type(x), type) else type(x)
        has_it = name in (kinds.namespace_of(x) or ()) or kinds.inherited(owner, name) is not ABSENT
        if has_it or kind is not None or (action is not Action.ESCAPE and len(steps) == 1):
            self.follow(x, steps, action)
        if action is Action.STORE and kind is None and len(steps) == 1 and owner is not x:
            self.follow(owner, steps, action)  # as in `type(x).count = 1`
