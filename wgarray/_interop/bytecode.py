"""What a function does with its variables, and what it calls, as CPython's bytecode shows it.

Two walks follow the instructions with a stack of expressions. They differ in what they must not
lose. `lines_of` must hide no use, so at a jump or an instruction that it does not know, all that
has been loaded escapes and is forgotten. Bytecode that is new to it only costs precision.
`call_sites` must remember a function while its arguments are worked out, whatever they are. So it
keeps the whole stack, across jumps too, and relies on `dis` for how each instruction moves it.
"""

from __future__ import annotations

import dis
import enum
import weakref
from types import CodeType
from typing import Any, NamedTuple


class Origin(enum.Enum):
    """Where an expression starts."""

    LOCAL = enum.auto()
    FREE = enum.auto()  # a variable of an enclosing function
    GLOBAL = enum.auto()
    NAME = enum.auto()  # a local if there is one, as in a class body, and else a global
    IMPORT = enum.auto()  # its name is the module, the level, and whether the import has `from`
    CONSTANT = enum.auto()  # its name is the value
    SLICE = enum.auto()  # its name is the expressions of the bounds
    COMPUTED = enum.auto()  # the result of a call or of an operator


class Lookup(NamedTuple):
    """A variable and the steps from it. A step is an attribute's name, or an item's key."""

    origin: Origin
    name: Any = None
    steps: tuple[str | Lookup, ...] = ()

    def then(self, step: str | Lookup) -> Lookup:
        return Lookup(self.origin, self.name, (*self.steps, step))

    @property
    def last_name(self) -> str | None:
        """The name of the attribute or the variable with which the expression ends, if any."""
        if not self.steps:
            return self.name if self.origin in VARIABLES else None
        return last if isinstance(last := self.steps[-1], str) else None


class Action(enum.Enum):
    """What a line does with the value of an expression."""

    PEEK = enum.auto()  # it only keeps it in a local, or tests its identity
    ESCAPE = enum.auto()  # it may do anything
    STORE = enum.auto()  # it rebinds or deletes the last step
    SEARCH = enum.auto()  # it looks in it for the one argument, by `in`
    CALL = enum.auto()


class Use(NamedTuple):
    """One use of an expression. Those of `arguments` are part of it."""

    action: Action
    target: Lookup
    arguments: tuple[Lookup, ...] = ()
    local: str | None = None  # the local in which the value is kept


class SourceLine(NamedTuple):
    """The uses on one line, the variables that it rebinds, and the locals that it loads."""

    uses: list[Use]
    rebound: set[str]
    loaded: set[str]


class CallSite(NamedTuple):
    """An instruction that may run compiled code. The only steps of its expressions are attributes.

    Attributes:
        function: What it calls, or None if it advances an iterator.
        keywords: Its keyword arguments, where they are written out.
        passed: The last names of the positional arguments of the calls so far on its lines.
    """

    function: Lookup | None
    positional: tuple[Lookup, ...]
    keywords: dict[str, Lookup]
    passed: frozenset[str]


VARIABLES = (Origin.LOCAL, Origin.FREE, Origin.GLOBAL, Origin.NAME)
COMPUTED = Lookup(Origin.COMPUTED)
_NULL = Lookup(Origin.COMPUTED)  # the empty slot beside a function, which is known by its identity

_LOADS = {
    "LOAD_CONST": Origin.CONSTANT,
    "LOAD_SMALL_INT": Origin.CONSTANT,
    "LOAD_GLOBAL": Origin.GLOBAL,
    "LOAD_NAME": Origin.NAME,
}
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_IGNORED = {"NOP", "RESUME", "EXTENDED_ARG", "PUSH_NULL", "PRECALL", "KW_NAMES", "NOT_TAKEN"}
_OPERATORS = {"BINARY_OP": 2, "COMPARE_OP": 2, "UNARY_NEGATIVE": 1, "UNARY_INVERT": 1}
_STORED = {"DEREF": Origin.FREE, "GLOBAL": Origin.GLOBAL}
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ITERATIONS = ("FOR_ITER", "UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "SET_UPDATE", "SEND")
_WITHOUT_RESULT = ("POP_", "STORE_", "JUMP", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "RESUME")
_ENDS = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_", "RAISE_", "RERAISE")


class _Reader:
    """Runs through a code object with a stack of expressions, each with the lines that loaded it.

    Only the top of the real stack is held. Whatever lies beneath it counts as computed.
    """

    def __init__(self, code: CodeType) -> None:
        self.lines: dict[int, SourceLine] = {}
        self._code, self._line = code, code.co_firstlineno
        self._stack: list[tuple[Lookup, set[int]]] = []
        self._popped: set[int] = set()  # the lines of what this instruction has taken
        self._imported = COMPUTED  # the module of the latest import
        for step in dis.get_instructions(code):
            if step.is_jump_target:
                self._flush()
            self._line = (step.positions and step.positions.lineno) or self._line
            if step.opname not in _IGNORED:
                self._popped = {self._line}
                self._read(step)
        self._flush()

    def _at(self, line: int) -> SourceLine:
        return self.lines.setdefault(line, SourceLine([], set(), set()))

    def _push(self, x: Lookup) -> None:
        self._stack.append((x, set() if x is COMPUTED else {self._line, *self._popped}))

    def _pop(self, count: int = 1) -> list[Lookup]:
        found = []
        for _ in range(count):
            x, lines = self._stack.pop() if self._stack else (COMPUTED, set())
            self._popped |= lines
            found.append(x)
        return found[::-1]

    def _use(self, action: Action, x: Lookup, *others: Lookup, local: Any = None) -> None:
        """Note a use on each line that it spans, since any of them may be the last to run."""
        if x.steps or others or x.origin not in (Origin.COMPUTED, Origin.CONSTANT):
            for line in {self._line, *self._popped}:
                self._at(line).uses.append(Use(action, x, others, local))

    def _escape(self, count: int) -> None:
        for _ in range(count):
            self._popped = set()
            self._use(Action.ESCAPE, *self._pop())

    def _flush(self) -> None:
        self._escape(len(self._stack))

    def _store(self, target: Lookup, count: int) -> None:
        self._use(Action.STORE, target)
        self._escape(count)

    def _read_locals(self, step: dis.Instruction) -> None:
        """Read an instruction that loads or stores one local, or two."""
        verbs = [word for word in step.opname.split("_") if word in ("LOAD", "STORE", "DELETE")]
        shared = (*self._code.co_cellvars, *self._code.co_freevars)
        for verb, name in zip(verbs, step.argval if len(verbs) > 1 else [step.argval]):
            if verb == "LOAD":  # for a shared variable, this loads the cell and not its value
                is_plain = name not in shared and "CLEAR" not in step.opname
                self._push(Lookup(Origin.LOCAL, name) if is_plain else COMPUTED)
                self._at(self._line).loaded.add(name)
                continue
            if verb == "STORE":
                self._use(Action.PEEK, *self._pop(), local=name)
            self._flush()
            self._at(self._line).rebound.add(name)

    def _read(self, step: dis.Instruction) -> None:
        name, value, count = step.opname, step.argval, step.arg or 0
        verb, _, noun = name.partition("_")
        stored = int(verb == "STORE")
        if noun.startswith("FAST"):
            self._read_locals(step)
        elif name in ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"):
            self._escape(int("DICT" in name))
            is_free = value in self._code.co_freevars
            self._push(Lookup(Origin.FREE if is_free else Origin.LOCAL, value))
        elif name in _LOADS:
            is_super = _LOADS[name] in VARIABLES and value == "super"
            if is_super and self._code.co_argcount:  # it takes the first argument unasked
                self._use(Action.ESCAPE, Lookup(Origin.LOCAL, self._code.co_varnames[0]))
            self._push(Lookup(_LOADS[name], value))
        elif name in _ATTRIBUTES:
            self._push(self._pop()[0].then(value))
        elif name == "LOAD_SUPER_ATTR":
            self._pop(3)
            self._push(COMPUTED.then(value))
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and step.argrepr == "[]"):
            self._push(Lookup.then(*self._pop(2)))
        elif name == "BUILD_SLICE":
            self._push(Lookup(Origin.SLICE, tuple(self._pop(count))))
        elif name == "BINARY_SLICE":
            owner, *bounds = self._pop(3)
            self._push(owner.then(Lookup(Origin.SLICE, tuple(bounds))))
        elif verb in ("STORE", "DELETE") and noun == "ATTR":
            self._store(self._pop()[0].then(value), stored)
        elif verb in ("STORE", "DELETE") and noun == "SUBSCR":
            self._store(Lookup.then(*self._pop(2)), stored)
        elif verb in ("STORE", "DELETE") and noun in (*_STORED, "NAME"):
            if noun == "GLOBAL" or value in self._code.co_freevars:
                self._use(Action.STORE, Lookup(_STORED.get(noun, Origin.NAME), value))
            self._flush()
            self._at(self._line).rebound.add(value)
        elif name in ("CALL", "CALL_KW"):
            self._pop(int(name == "CALL_KW"))
            self._use(Action.CALL, *self._pop(count + 1))
            self._push(COMPUTED)
        elif name == "CONTAINS_OP":
            self._use(Action.SEARCH, *self._pop(2)[::-1])
            self._push(COMPUTED)
        elif name == "IS_OP":
            for x in self._pop(2):
                self._use(Action.PEEK, x)
            self._push(COMPUTED)
        elif name in _OPERATORS or name in ("BUILD_TUPLE", "BUILD_LIST"):
            self._escape(_OPERATORS.get(name, count))
            self._push(COMPUTED)
        elif name == "COPY" and count <= len(self._stack):
            self._stack.append(self._stack[-count])
        elif name == "SWAP" and count <= len(self._stack):
            self._stack[-1], self._stack[-count] = self._stack[-count], self._stack[-1]
        elif name == "IMPORT_NAME":
            level, names = self._pop(2)
            self._imported = Lookup(Origin.IMPORT, (value, level.name or 0, bool(names.name)))
            self._push(COMPUTED if names.name else self._imported)
        elif name == "IMPORT_FROM":
            self._push(self._imported.then(value))
        else:
            if name == "POP_TOP" or (verb == "POP" and name.endswith("NONE")):
                self._use(Action.PEEK, *self._pop())
            elif name == "MATCH_CLASS":  # it reads the attributes that the pattern names
                self._use(Action.ESCAPE, COMPUTED.then("__dict__"))
            self._flush()


# Code objects compare by value and leave out their files, which does not matter here.
_lines: weakref.WeakKeyDictionary[CodeType, dict[int | None, SourceLine]]
_lines = weakref.WeakKeyDictionary()


def lines_of(code: CodeType) -> dict[int | None, SourceLine]:
    """Return the uses on each line of some code by its number, and under None those of all."""
    found = _lines.get(code)
    if found is None:
        lines = _Reader(code).lines
        uses = [use for line in lines.values() for use in line.uses]
        rebound = {name for line in lines.values() for name in line.rebound}
        found = _lines[code] = {None: SourceLine(uses, rebound, set(code.co_varnames))}
        found.update(lines.items())
    return found


def _effect(step: dis.Instruction, jump: bool = False) -> int:
    return dis.stack_effect(step.opcode, step.arg, jump=jump)


def _pop(stack: list[Lookup], count: int) -> list[Lookup]:
    """Take some expressions off a stack. That of an exception's handler starts out unknown."""
    return [stack.pop() if stack else COMPUTED for _ in range(count)][::-1]


def _follow(step: dis.Instruction, stack: list[Lookup], jump: bool = False) -> None:
    """Change a stack as an instruction other than a call does."""
    name, effect, value = step.opname, _effect(step, jump), step.argval
    if name in _LOADS:
        stack += [_NULL] * (effect - 1) + [Lookup(_LOADS[name], value)]
    elif name.startswith(("LOAD_FAST", "LOAD_DEREF")):  # a frame's locals include its free ones
        stack += [Lookup(Origin.LOCAL, x) for x in (value if effect == 2 else [value])]
    elif name in _ATTRIBUTES:
        stack += [_pop(stack, 1)[0].then(value)] + [_NULL] * effect
    elif name == "PUSH_NULL":
        stack.append(_NULL)
    elif name.startswith(_WITHOUT_RESULT) and "LOAD" not in name:
        _pop(stack, -effect)
    else:
        _pop(stack, 1 - effect)
        stack += [COMPUTED] * max(effect, 1)


def call_sites(code: CodeType) -> dict[int, CallSite]:
    """Return the call sites of some code by their offsets."""
    steps, found = list(dis.get_instructions(code)), {}
    passed: dict[int | None, set[str]] = {}  # by line
    stack: list[Lookup] | None = []
    at_targets: dict[int, list[Lookup]] = {}
    keywords: tuple[str, ...] = ()
    precall = None  # Python 3.11 splits a call in two, and either half may make it
    for step in steps:
        joined = at_targets.pop(step.offset, None)
        if stack is None or joined is None:
            stack = stack or joined or []
        else:
            stack = [x if x is y else COMPUTED for x, y in zip(stack[::-1], joined[::-1])][::-1]
        first, last = step.positions[:2] if step.positions else (None, None)
        if step.opname in _CALLS or step.opname in _ITERATIONS:
            lines = range(first, (last or first) + 1)[:8] if first else ()
            site = CallSite(None, (), {}, frozenset(x for n in lines for x in passed.get(n, ())))
            found[step.offset] = site
        if step.opname == "KW_NAMES":
            keywords = code.co_consts[step.arg or 0]
        elif step.opname == "PRECALL":
            precall = step
        elif step.opname in _CALLS:
            one, other, *given = _pop(
                stack, 1 - _effect(step) - (_effect(precall) if precall else 0)
            )
            if step.opname == "CALL_KW":
                keywords = given.pop().name
            given = [] if step.opname == "CALL_FUNCTION_EX" else given
            count = len(given) - len(keywords)
            passed.setdefault(first, set()).update(
                filter(None, (x.last_name for x in given[:count]))
            )
            found[step.offset] = found[(precall or step).offset] = CallSite(
                other if one is _NULL else one,
                tuple(given[:count]),
                dict(zip(keywords, given[count:])),
                site.passed,
            )
            stack.append(COMPUTED)
            keywords, precall = (), None
        else:
            if step.opcode in dis.hasjrel and step.argval > step.offset:
                _follow(step, at_targets.setdefault(step.argval, list(stack)), jump=True)
            _follow(step, stack)
            stack = None if step.opname.startswith(_ENDS) else stack
    return found
