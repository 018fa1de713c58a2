"""The ledger of one trace: which objects come from outside it, and the facts about them.

An object is outside if it was found in a global, or in another outside object before the traced
code could have changed that. So no fact is ever recorded about what the code itself has made.
"""

from __future__ import annotations

import functools
import types
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from wgarray._array.core import Array
from wgarray._transforms.guards import authors, facts, kinds
from wgarray._transforms.guards.facts import Contents, Fact, Referent
from wgarray._transforms.guards.kinds import ABSENT, ATOMS

F = TypeVar("F", bound=Fact)
T = TypeVar("T")

# What an odd object, a huge one, or one that another thread is changing raises when it is read.
_UNRECORDABLE = (
    AttributeError, LookupError, MemoryError, ReferenceError, RuntimeError, TypeError, ValueError,
)  # fmt: skip


class FactLedger:
    """The outside objects that a trace has met, and what they held then.

    Attributes:
        facts: The facts, in the order in which they were recorded.
        arrays: The device arrays among the outside objects.
        pinned: The ids of those that were found in more than one place.
        classes: The classes whose methods are known.
        made_namespaces: The ids of the globals that the traced code has made for `exec`.
        unrepeatable: What the code does that no replay can repeat, if anything.
        threads_line: Where it may hand work to another thread, if anywhere.
        name, line: What the code calls the object that it is now using, and where it does so.
    """

    def __init__(self) -> None:
        self.facts: dict[tuple[Hashable, ...], Fact] = {}
        self.arrays: list[Array] = []
        self.pinned: set[int] = set()
        self.classes: set[type] = set()
        self.made_namespaces: set[int] = set()
        self.unrepeatable: str | None = None
        self.threads_line: tuple[str, int] | None = None
        self.name: object = "the function"
        self.line = "", 0
        self._outside: dict[int, object] = {}
        # By the id of some code: the outside functions that have it, and their classes. A frame
        # shows neither, nor its cells, which are therefore found by their names and values.
        self._functions: dict[int, list[types.FunctionType]] = defaultdict(list)
        self._methods: dict[int, list[tuple[type, str]]] = defaultdict(list)
        self._cells: dict[tuple[str, int], list[types.CellType]] = defaultdict(list)
        self._unwritten: dict[tuple[str, int], list[types.CellType]] = defaultdict(list)

    def is_outside(self, x: object) -> bool:
        """Return whether an object is known to come from outside the trace."""
        return id(x) in self._outside

    def outside(self) -> list[Any]:
        """Return the objects that are known to come from outside the trace."""
        return list(self._outside.values())

    def attempt(self, record: Callable[..., T], *args: object) -> T | None:
        """Call a function that records facts. If it cannot, note that no replay may rely on them.

        Its error would seem to come from the user's line. A signal handler's is passed on.
        """
        try:
            return record(*args)
        except Exception as error:
            self.unrepeatable = f"reads {self.name}, which cannot be guarded ({error})"
            if not isinstance(error, _UNRECORDABLE):
                raise
        return None

    def admit(self, x: Any) -> None:
        """Note that an object comes from outside."""
        kind = type(x)
        if kind in ATOMS:
            return
        if id(x) in self._outside:
            if issubclass(kind, Array):
                self.pinned.add(id(x))
            return
        self._outside[id(x)] = x
        if issubclass(kind, Array):
            self.arrays.append(x)
        elif authors.follows_function(x):
            self._functions[id(x.__code__)].append(x)
            for name, cell in zip(x.__code__.co_freevars, x.__closure__ or ()):
                self._cells[name, id(kinds.contents_of(cell))].append(cell)
        elif kind is types.MethodType:
            self.admit(x.__self__)
            self.admit(x.__func__)
        else:
            self._admit_methods(x if issubclass(kind, type) else kind)

    def _admit_methods(self, kind: type) -> None:
        """Note the methods of a class, so that those which come to run are recorded."""
        if kind in self.classes:
            return
        self.classes.add(kind)
        for base in filter(authors.follows_class, kind.__mro__):
            for name, x in list(vars(base).items()):
                parts = [getattr(x, part) for part in kinds.WRAPPED.get(type(x), ())]
                if callable(x):
                    parts += x, (kinds.namespace_of(x) or {}).get("__wrapped__")
                for function in filter(authors.follows_function, parts):
                    self.admit(function)
                    self._methods[id(function.__code__)].append((kind, name))

    def record(self, key: tuple[Hashable, ...], make: Callable[..., F], *args: object) -> F:
        """Return the fact that has a key, after making it if it is new."""
        fact: Any = self.facts.get(key)
        if fact is None:
            fact = self.facts[key] = make(*args)
            fact.name, fact.line = self.name, self.line
            if isinstance(fact, Referent):
                self.admit(fact.value)
        return fact

    def _read(self, fact: Referent, is_store: bool) -> Any:
        if is_store:
            fact.is_written, fact.name, fact.line = True, self.name, self.line
        return fact.now()

    def item(self, owner: Any, key: object, is_store: bool = False) -> Any:
        """Record an item of an outside dict, list or deque, and return it or ABSENT."""
        whole = self.facts.get((id(owner), Contents))
        if whole is None:
            fact = self.record((id(owner), "item", key), facts.item_fact, owner, key)
            return self._read(fact, is_store)
        if is_store:
            whole.name, whole.line = self.name, self.line
        return facts.item_fact(owner, key).value

    def attribute(
        self,
        owner: object,
        name: str,
        is_store: bool = False,
        read: Callable[[], object] | None = None,
    ) -> Any:
        """Record an attribute that no Python code computes, and return it or ABSENT."""
        fact = self.record((id(owner), name), facts.attribute_fact, owner, name, read)
        return self._read(fact, is_store)

    def class_attribute(self, kind: type, name: str, is_store: bool = False) -> Any:
        """Record what a class or its bases hold under a name, and return it or ABSENT."""
        for base in kind.__mro__:
            if authors.follows_class(base):
                read = functools.partial(vars(base).get, name, ABSENT)
                self.attribute(base, name, is_store and base is kind, read)
            if name in vars(base):
                return vars(base)[name]
        return ABSENT

    def namespace(self, x: object) -> dict[str, Any] | None:
        """Return the dict of an outside object's attributes, and record that it is that one."""
        found = None if issubclass(type(x), type) else kinds.namespace_of(x)
        if found is None or issubclass(type(x), types.ModuleType):
            self.admit(found)
        elif id(found) not in self._outside:
            is_plain = type(x).__getattribute__ is object.__getattribute__
            read = functools.partial(object.__getattribute__, x, "__dict__")
            self.attribute(x, "__dict__", read=None if is_plain else read)
        return found

    def free_variable(self, name: str, value: object, is_store: bool) -> None:
        """Record each outside function's cell that may be the one behind a variable."""
        key = name, id(value)
        for cell in self._cells.pop(key, ()):
            self.attribute(cell, "cell_contents")
            self._unwritten[key].append(cell)
        for cell in self._unwritten.pop(key, ()) if is_store else ():
            self.attribute(cell, "cell_contents", is_store)

    def begin(self, code: types.CodeType) -> list[object]:
        """Record how some code that starts to run was found, and return its default arguments."""
        self.name, defaults = code.co_qualname, []
        for kind, name in self._methods.pop(id(code), ()):
            self.class_attribute(kind, name)
        for function in self._functions.pop(id(code), ()):
            self.attribute(function, "__code__")
            if function.__defaults__:
                defaults += self.attribute(function, "__defaults__")
            if function.__kwdefaults__:
                defaults.append(self.attribute(function, "__kwdefaults__"))
        return defaults
