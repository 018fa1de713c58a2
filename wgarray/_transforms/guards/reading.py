"""Reading each line that traced code is about to run, to learn what it uses of its surroundings."""

from __future__ import annotations

import builtins
import gc
import importlib.util
import inspect
import io
import random
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

from wgarray._interop.bytecode import Action, Lookup, Origin, SourceLine, Use, lines_of
from wgarray._interop.stepping import Interest
from wgarray._transforms.guards import authors
from wgarray._transforms.guards.facts import Log
from wgarray._transforms.guards.kinds import ABSENT, ATOMS, UNKNOWN, is_plain_key
from wgarray._transforms.guards.ledger import FactLedger
from wgarray._transforms.guards.surroundings import Key, Surroundings

# The functions through which NumPy's generators and Python's own are seeded by the system.
_ENTROPY, _SEED = random.SystemRandom.getrandbits.__code__, random.Random.seed.__code__
_RANDOM = vars(random)
_DOTTED_FIELD = re.compile(r"\{[^{}:]*\.")  # as in "{0.rate}"
_STARRED = inspect.CO_VARARGS, inspect.CO_VARKEYWORDS


def _text(x: Lookup) -> str:
    """Return an expression much as the source has it."""
    if x.origin is Origin.CONSTANT:
        return repr(x.name)
    steps = [f".{step}" if isinstance(step, str) else f"[{_text(step)}]" for step in x.steps]
    return "".join([x.name if isinstance(x.name, str) else "...", *steps])


def _is_collecting(code: types.CodeType) -> bool:
    """Return whether some code is run by the garbage collector, which may come at any line."""
    return code.co_name == "__del__" or any(
        getattr(x, "__code__", None) is code for x in gc.callbacks
    )


class CodeReader:
    """An observer of a `Stepper`, which records in some surroundings what the code uses."""

    def __init__(self, ledger: FactLedger, surroundings: Surroundings) -> None:
        self._ledger, self._surroundings = ledger, surroundings
        self._interests: dict[int, Interest] = {}
        self._kept: list[object] = []  # the globals whose ids are keys of `_interests`

    def interest_in(self, frame: types.FrameType) -> Interest:
        interest = self._interests.get(id(frame.f_globals))
        if interest is Interest.SKIP and frame.f_globals is not _RANDOM:
            return interest
        if interest is None:
            namespace = frame.f_globals
            interest = Interest.FOLLOW if authors.follows_namespace(namespace) else Interest.SKIP
            interest = Interest.MUTE if authors.mutes_namespace(namespace) else interest
            self._interests[id(namespace)] = interest
            is_known = "__name__" in namespace or self._ledger.is_outside(namespace)
            if frame.f_code.co_name == "<module>" and not is_known:
                self._ledger.made_namespaces.add(id(namespace))
            else:
                self._kept.append(namespace)
        code = frame.f_code
        if interest is Interest.FOLLOW and _is_collecting(code):
            return Interest.MUTE
        if code is _ENTROPY or (code is _SEED and frame.f_locals[code.co_varnames[1]] is None):
            self._note_entropy(frame)
        elif (
            interest is Interest.FOLLOW and code.co_name in ("write", "flush") and code.co_argcount
        ):
            stream = frame.f_locals.get(code.co_varnames[0])  # printing is no part of the result
            if issubclass(type(stream), io.IOBase) or stream is sys.stdout or stream is sys.stderr:
                return Interest.MUTE
        return interest

    def _note_entropy(self, frame: types.FrameType | None) -> None:
        """Note a new generator with no seed, unless it is ours, whose draws a replay advances."""
        while frame is not None and not authors.follows_namespace(frame.f_globals):
            if frame.f_globals["__name__"].startswith("wgarray"):
                return
            frame = frame.f_back
        self._ledger.unrepeatable = "makes a random generator with no seed"

    def enter(self, frame: types.FrameType, variables: Mapping[str, Any]) -> None:
        code, surroundings = frame.f_code, self._surroundings
        self._ledger.line = code.co_filename, code.co_firstlineno
        surroundings.escape_all(self._ledger.begin(code))
        starred = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :]
        for name in starred[: sum(bool(code.co_flags & flag) for flag in _STARRED)]:
            given = variables.get(name)
            if type(given) is tuple or type(given) is dict:
                for x in given.values() if type(given) is dict else given:
                    surroundings.escape(x)

    def step(self, frame: types.FrameType, variables: Mapping[str, Any], line: int | None) -> None:
        found = lines_of(frame.f_code).get(line)
        if found is not None:
            self._ledger.line = frame.f_code.co_filename, line or frame.f_code.co_firstlineno
            reader = _LineReader(
                self._ledger, self._surroundings, frame, variables, found, line is None
            )
            for use in found.uses:
                self._ledger.attempt(reader.read, use)


class _LineReader:
    """Works out the expressions of one line, or of a whole function, without running any code."""

    def __init__(
        self,
        ledger: FactLedger,
        surroundings: Surroundings,
        frame: types.FrameType,
        variables: Mapping[str, Any],
        line: SourceLine,
        is_whole_function: bool,
    ) -> None:
        self._ledger, self._surroundings = ledger, surroundings
        self._frame, self._variables = frame, variables
        self._line, self._is_whole_function = line, is_whole_function

    def read(self, use: Use) -> None:
        """Record what a use needs."""
        action, target = use.action, use.target
        is_local = target.origin is Origin.LOCAL and not target.steps and not use.arguments
        if is_local and type(self._variables.get(target.name, self)) in ATOMS:
            return  # there is nothing to record
        if action is Action.CALL:
            self._call(target, use.arguments)
        elif action is Action.SEARCH:
            self._search(target, use.arguments[0], Action.PEEK)
        elif action is Action.PEEK and use.local in self._line.loaded:  # we shall not see it there
            self._value(target, Action.ESCAPE)
        else:
            self._value(target, action)

    def _start(self, x: Lookup, is_store: bool) -> Any:
        """Return the value from which an expression starts."""
        origin, name, ledger = x.origin, x.name, self._ledger
        if origin is Origin.LOCAL or (origin is Origin.NAME and name in self._variables):
            if self._variables is not self._frame.f_globals:
                return self._variables.get(name, UNKNOWN)
        elif origin is Origin.FREE:
            found = self._variables.get(name, ABSENT)
            ledger.free_variable(name, found, is_store)
            return found
        elif origin is Origin.IMPORT:
            return self._imported(*name)
        elif origin is Origin.SLICE:
            bounds = [self._key(bound) for bound in name]
            return slice(*bounds) if all(map(is_plain_key, bounds)) else UNKNOWN
        elif origin in (Origin.CONSTANT, Origin.COMPUTED):
            return name if origin is Origin.CONSTANT else UNKNOWN
        namespace = self._frame.f_globals
        if id(namespace) in ledger.made_namespaces:
            found = namespace.get(name, ABSENT)
        else:
            found = ledger.item(namespace, name, is_store)
        if found is ABSENT:
            found = vars(builtins).get(name, ABSENT)
            ledger.admit(found)
        return found

    def _imported(self, name: str, level: int, has_from: bool) -> object:
        try:
            package = self._frame.f_globals.get("__package__")
            name = importlib.util.resolve_name("." * level + name, package)
        except ImportError:
            return UNKNOWN
        # A first import changes this entry. So the next call traces again, and sees the module.
        found = self._ledger.item(sys.modules, name)
        return found if has_from else self._ledger.item(sys.modules, name.partition(".")[0])

    def _key(self, x: Lookup) -> Any:
        """Return the value of a key or a name, or UNKNOWN if it may differ when it is used."""
        found = self._value(x, Action.ESCAPE)
        return UNKNOWN if self._may_differ(x) else found

    def _may_differ(self, x: Lookup) -> bool:
        return (
            isinstance(x.name, str)
            and x.origin is not Origin.CONSTANT
            and x.name in self._line.rebound
        )

    def _value(self, x: Lookup, action: Action) -> Any:
        """Record the steps of an expression, and return its present value, if that is known."""
        surroundings = self._surroundings
        steps = tuple([y if isinstance(y, str) else Key(self._key(y)) for y in x.steps])
        self._ledger.name = _Text(x)
        start = self._start(x, action is Action.STORE and not steps)
        if steps and (self._may_differ(x) or self._is_whole_function):
            surroundings.follow(UNKNOWN, steps, action)
        return surroundings.follow(start, steps, action)

    def _search(self, container: Lookup, key: Lookup, action: Action) -> None:
        """Record a look-up that may fail, which in a dict needs only the one key."""
        found = self._value(container, Action.PEEK)
        if type(found) is dict and not self._may_differ(container):
            self._value(container.then(key), action)
        else:
            self._value(container, Action.ESCAPE)
            self._value(key, Action.ESCAPE)

    def _call(self, target: Lookup, arguments: tuple[Lookup, ...]) -> None:
        """Record a call. Its arguments escape, unless the code that takes them is followed."""
        surroundings, rest = self._surroundings, arguments
        owner = target._replace(steps=target.steps[:-1])
        if (
            target.steps[-1:] == ("get",)
            and arguments
            and type(self._value(owner, Action.PEEK)) is dict
        ):
            self._search(owner, arguments[0], Action.ESCAPE)
            function, rest = None, arguments[1:]
        elif target.steps[-1:] == ("append",) and self._is_log(owner):
            function = None
        else:
            function = self._value(target, Action.PEEK)
            function = UNKNOWN if self._may_differ(target) else function
        if target.steps[-1:] == ("format",):
            text = self._value(owner, Action.PEEK)
            if type(text) is str and _DOTTED_FIELD.search(text):
                surroundings.reflect_on(UNKNOWN)
        if any(function is x for x in (getattr, hasattr, setattr, delattr)) and len(arguments) > 1:
            if type(name := self._key(arguments[1])) is str:
                is_store = function is setattr or function is delattr
                self._value(arguments[0].then(name), Action.STORE if is_store else Action.SEARCH)
                rest = arguments[2:]
            else:
                self._reflect_on(arguments[0])
        elif function is vars and arguments:
            self._reflect_on(arguments[0])
        elif function is globals:
            surroundings.escape_all([self._frame.f_globals])
        elif function is len and len(arguments) == 1 and not self._may_differ(arguments[0]):
            surroundings.measure_length(self._value(arguments[0], Action.PEEK))
            rest = ()
        elif function is isinstance or authors.follows_function(_function_of(function)):
            rest = tuple([x for x in arguments if not self._is_passed_plainly(x)])
        elif function is not None:
            self._value(target, Action.ESCAPE)
        for x in rest:
            self._value(x, Action.ESCAPE)

    def _is_log(self, x: Lookup) -> bool:
        """Record a list that the code appends to, and return whether it is a plain one outside."""
        found = self._value(x, Action.PEEK)
        if type(found) is not list or self._may_differ(x) or not self._ledger.is_outside(found):
            return False
        self._ledger.record((Log, id(found)), Log, found)
        return True

    def _is_passed_plainly(self, x: Lookup) -> bool:
        """Record an argument of a followed function, and return whether it is identified."""
        found = self._value(x, Action.PEEK)
        return found is not UNKNOWN and not self._may_differ(x)

    def _reflect_on(self, x: Lookup) -> None:
        """Record that the code may read any attribute of a value."""
        found = self._value(x, Action.ESCAPE)
        self._surroundings.reflect_on(UNKNOWN if self._may_differ(x) else found)


def _function_of(x: object) -> object:
    return x.__func__ if type(x) is types.MethodType else x


class _Text:
    """An expression's text, which is only worked out if a message needs it."""

    __slots__ = ("_expression",)

    def __init__(self, expression: Lookup) -> None:
        self._expression = expression

    def __str__(self) -> str:
        return _text(self._expression)
