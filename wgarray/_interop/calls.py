"""Finding out which compiled function a frame is calling, and with what, from its bytecode.

Compiled functions have no frames of their own. So the instructions of the caller are followed with
a stack of expressions, of which only variables, their attributes and constants are known.
"""

import dis
import inspect
import sys
from types import CodeType, FrameType, MemberDescriptorType, ModuleType
from typing import NamedTuple

MAX_CODE_OBJECTS = 512
UNKNOWN = object()  # the value of an expression that cannot be worked out without running code


class Expression(NamedTuple):
    """A variable and the attributes that are read from it in turn, or a constant.

    `scope` is "local", "global", "constant" or "unknown". An unknown expression may still have the
    names of its last attributes.
    """

    scope: str
    names: tuple[str, ...] = ()
    constant: object = None


class CallSite(NamedTuple):
    """An instruction that may run compiled code.

    Attributes:
        function: What it calls, or None if it advances an iterator.
        keywords: Its keyword arguments, where they are written out.
        passed: The last names of the positional arguments of the calls so far on its lines.
    """

    function: Expression | None
    positional: tuple[Expression, ...]
    keywords: dict[str, Expression]
    passed: frozenset[str]


_OTHER, _NULL = Expression("unknown"), Expression("null")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ITERATIONS = ("FOR_ITER", "UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "SET_UPDATE", "SEND")
_WITHOUT_RESULT = ("POP_", "STORE_", "JUMP", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "RESUME")
_ENDS = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_", "RAISE_", "RERAISE")

_sites: dict[int, tuple[CodeType, dict[int, CallSite]]] = {}  # by the id of the code


def _effect(step: dis.Instruction, jump: bool = False) -> int:
    return dis.stack_effect(step.opcode, step.arg, jump=jump)


def _pop(stack: list[Expression], count: int) -> list[Expression]:
    """Take some expressions off a stack. That of an exception's handler starts out unknown."""
    return [stack.pop() if stack else _OTHER for _ in range(count)][::-1]


def _follow(step: dis.Instruction, stack: list[Expression], jump: bool = False) -> None:
    """Change a stack as an instruction other than a call does."""
    name, effect, value = step.opname, _effect(step, jump), step.argval
    if name in ("LOAD_GLOBAL", "LOAD_NAME"):
        stack += [_NULL] * (effect - 1) + [Expression("global", (value,))]
    elif name.startswith(("LOAD_FAST", "LOAD_DEREF")):
        stack += [Expression("local", (x,)) for x in (value if effect == 2 else [value])]
    elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
        stack.append(Expression("constant", (), value))
    elif name in ("LOAD_ATTR", "LOAD_METHOD"):
        (owner,) = _pop(stack, 1)
        stack += [owner._replace(names=(*owner.names, value))] + [_NULL] * effect
    elif name == "PUSH_NULL":
        stack.append(_NULL)
    elif name.startswith(_WITHOUT_RESULT) and "LOAD" not in name:
        _pop(stack, -effect)
    else:
        _pop(stack, 1 - effect)
        stack += [_OTHER] * max(effect, 1)


def _find_sites(code: CodeType) -> dict[int, CallSite]:
    """Return the call sites of some code by their offsets."""
    steps, found = list(dis.get_instructions(code)), {}
    passed: dict[int | None, set[str]] = {}  # by line
    stack: list[Expression] | None = []
    at_targets: dict[int, list[Expression]] = {}
    keywords: tuple[str, ...] = ()
    precall = None  # Python 3.11 splits a call in two, and either half may make it
    for step in steps:
        joined = at_targets.pop(step.offset, None)
        if stack is None or joined is None:
            stack = stack or joined or []
        else:
            stack = [x if x is y else _OTHER for x, y in zip(stack[::-1], joined[::-1])][::-1]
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
                keywords = given.pop().constant  # type: ignore[assignment]
            given = [] if step.opname == "CALL_FUNCTION_EX" else given
            count = len(given) - len(keywords)
            passed.setdefault(first, set()).update(x.names[-1] for x in given[:count] if x.names)
            found[step.offset] = found[(precall or step).offset] = CallSite(
                other if one is _NULL else one,
                tuple(given[:count]),
                dict(zip(keywords, given[count:])),
                site.passed,
            )
            stack.append(_OTHER)
            keywords, precall = (), None
        else:
            if step.opcode in dis.hasjrel and step.argval > step.offset:
                _follow(step, at_targets.setdefault(step.argval, list(stack)), jump=True)
            _follow(step, stack)
            stack = None if step.opname.startswith(_ENDS) else stack
    return found


def call_site(frame: FrameType | None) -> CallSite | None:
    """Return the call or the iteration that a frame is in, or None if it is in neither."""
    if frame is None:
        return None
    code = frame.f_code
    if (known := _sites.get(id(code))) is None:
        if len(_sites) > MAX_CODE_OBJECTS:
            _sites.clear()
        known = _sites[id(code)] = code, _find_sites(code)
    return known[1].get(frame.f_lasti)


def _local(frame: FrameType, name: str, default: object) -> object:
    """Return a local variable, and keep none of the others alive."""
    variables, code = frame.f_locals, frame.f_code
    found = variables.get(name, default)
    # Before Python 3.13, the frame keeps this snapshot. The function may hold it as `locals()`.
    is_snapshot = type(variables) is dict and code.co_flags & inspect.CO_OPTIMIZED
    if is_snapshot and sys.getrefcount(variables) == 3:
        for key in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            variables.pop(key, None)
    return found


def _attribute(owner: object, name: str) -> object:
    if type(owner) is ModuleType:
        return vars(owner).get(name, UNKNOWN)
    found = UNKNOWN if owner is UNKNOWN else inspect.getattr_static(owner, name, UNKNOWN)
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is MemberDescriptorType:
        return getattr(owner, name, UNKNOWN)
    return found if callable(found) or not hasattr(type(found), "__get__") else UNKNOWN


def evaluate(expression: Expression, frame: FrameType) -> object:
    """Return the value of an expression in a frame, or UNKNOWN. No code of the frame's is run."""
    scope, names, found = expression
    if scope in ("local", "global"):
        name, names = names[0], names[1:]
        found = UNKNOWN
        if scope == "global":
            found = frame.f_globals.get(name, frame.f_builtins.get(name, UNKNOWN))
        if scope == "local" or not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            found = _local(frame, name, found)
    elif scope != "constant":
        return UNKNOWN
    for name in names:
        found = _attribute(found, name)
    return found
