"""Finding out which compiled function a frame is calling, and with what.

Compiled functions have no frames of their own. So the call is found in the caller's bytecode, and
its variables, their attributes and its constants are looked up in the caller's frame.
"""

import inspect
import sys
from types import CodeType, FrameType, MemberDescriptorType, ModuleType

from wgarray._interop.bytecode import VARIABLES, CallSite, Lookup, Origin, call_sites

MAX_CODE_OBJECTS = 512
UNKNOWN = object()  # the value of an expression that cannot be worked out without running code

_sites: dict[int, tuple[CodeType, dict[int, CallSite]]] = {}  # by the id of the code


def call_site(frame: FrameType | None) -> CallSite | None:
    """Return the call or the iteration that a frame is in, or None if it is in neither."""
    if frame is None:
        return None
    code = frame.f_code
    if (known := _sites.get(id(code))) is None:
        if len(_sites) > MAX_CODE_OBJECTS:
            _sites.clear()
        known = _sites[id(code)] = code, call_sites(code)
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


def evaluate(expression: Lookup, frame: FrameType) -> object:
    """Return the value of an expression in a frame, or UNKNOWN. No code of the frame's is run."""
    origin, name, steps = expression
    found = name if origin is Origin.CONSTANT else UNKNOWN
    if origin in VARIABLES:
        if origin is not Origin.LOCAL:
            found = frame.f_globals.get(name, frame.f_builtins.get(name, UNKNOWN))
        is_open = origin is not Origin.GLOBAL and not frame.f_code.co_flags & inspect.CO_OPTIMIZED
        if origin is Origin.LOCAL or is_open:
            found = _local(frame, name, found)
    for step in steps:
        found = _attribute(found, step) if isinstance(step, str) else UNKNOWN
    return found
