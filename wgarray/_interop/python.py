"""What wgarray needs of Python's threads, frames and bytecode, which are not stable interfaces."""

import _thread
import dis
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType, ModuleType

# Returns the innermost frame of each thread, by the thread's identifier. It runs no Python code.
stacks: Callable[[], dict[int, FrameType]] = sys._current_frames


def start_unlisted_thread(work: Callable[[], None]) -> None:
    """Start a thread that `threading` does not list, so that no script waits for it to end."""
    _thread.start_new_thread(work, ())


@functools.lru_cache(1024)
def _called_name(code: CodeType, place: int) -> tuple[bool, list[str]]:
    """Return whether the call at a place in some code starts from a local, and its dotted name.

    The instructions that load what is called start where the call does in the source. The name is
    empty if they do more than load a variable and its attributes.
    """
    steps = [x for x in dis.get_instructions(code) if x.offset <= place and x.positions]
    if not steps or "CALL" not in steps[-1].opname:
        return False, []
    starts = [x.positions and (x.positions.lineno, x.positions.col_offset) for x in steps]
    own = [x for x, start in zip(steps, starts) if start == starts[-1]]
    loads = [x for x in own if x.opname.startswith("LOAD_") and isinstance(x.argval, str)]
    is_plain = sum(x.opname.startswith("CALL") for x in own) <= 1 and not any(
        x.opname.startswith("BINARY") for x in own
    )
    if not (loads and is_plain):
        return False, []
    return loads[0].opname != "LOAD_GLOBAL", [x.argval for x in loads]


def callee(frame: FrameType | None) -> object:
    """Return the compiled function that a frame is calling, which has no frame of its own.

    The result is None unless the call names a variable, or an attribute of a module.
    """
    if frame is None:
        return None
    is_local, names = _called_name(frame.f_code, frame.f_lasti)
    if not names:
        return None
    found = frame.f_globals.get(names[0])
    if is_local:
        found = frame.f_locals.get(names[0], found)
    for name in names[1:]:
        found = vars(found).get(name) if isinstance(found, ModuleType) else None
    return found
