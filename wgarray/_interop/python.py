"""What wgarray needs of Python's threads, frames and bytecode, which are not stable interfaces."""

import _thread
import dis
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FrameType, ModuleType

# Returns the innermost frame of each thread, by the thread's identifier. It runs no Python code.
stacks: Callable[[], dict[int, FrameType]] = sys._current_frames


def start_unlisted_thread(work: Callable[[], None]) -> None:
    """Start a thread that `threading` does not list, so that no script waits for it to end."""
    _thread.start_new_thread(work, ())


# For some code objects, by their ids: the object, and what `_called_names` gives for it.
_calls: dict[int, tuple[CodeType, dict[int, tuple[bool, list[str]]]]] = {}
MAX_CODE_OBJECTS = 512
# Reading a function's locals keeps them alive, so only these are looked for there as modules.
_LOCAL_MODULES = ("scipy", "linalg", "lapack", "blas")


def _called_names(code: CodeType) -> dict[int, tuple[bool, list[str]]]:
    """Return, by the place of each call, whether it starts from a local, and its dotted name.

    The instructions that load what is called start where the call does in the source. A call is
    left out if they do more than load a variable and its attributes.
    """
    found: dict[int, tuple[bool, list[str]]] = {}
    loads: dict[object, list[dis.Instruction] | None] = {}
    for step in dis.get_instructions(code):
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        steps = loads.setdefault(start, [])
        if steps and "CALL" in step.opname:
            is_local = steps[0].opname not in ("LOAD_GLOBAL", "LOAD_NAME")
            found[step.offset] = is_local, [x.argval for x in steps]
        if step.opname.startswith(("CALL", "BINARY")):
            loads[start] = None
        elif steps is not None and step.opname.startswith("LOAD_") and type(step.argval) is str:
            steps.append(step)
    return found


def callee(frame: FrameType | None) -> object:
    """Return the compiled function that a frame is calling, which has no frame of its own.

    The result is None unless the call names a variable, or an attribute of a module.
    """
    if frame is None:
        return None
    code = frame.f_code
    if (known := _calls.get(id(code))) is None:
        if len(_calls) > MAX_CODE_OBJECTS:
            _calls.clear()
        known = _calls[id(code)] = code, _called_names(code)
    is_local, (first, *attributes) = known[1].get(frame.f_lasti) or (True, ["", ""])
    if is_local and attributes and first not in _LOCAL_MODULES:
        return None
    is_module = not code.co_flags & inspect.CO_OPTIMIZED
    found = None if is_local else frame.f_globals.get(first)
    if is_local or is_module:
        found = frame.f_locals.get(first, found)
    for name in attributes:
        found = vars(found).get(name) if isinstance(found, ModuleType) else None
    return found
