"""What wgarray needs of Python's threads and frames, which are not stable interfaces."""

import _thread
import dis
import functools
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType

# Returns the innermost frame of each thread, by the thread's identifier. It runs no Python code.
stacks: Callable[[], dict[int, FrameType]] = sys._current_frames

# The instructions for `%` and `%=`.
_PERCENT = {
    bytes([step.opcode, step.arg or 0])
    for step in dis.get_instructions(compile("x %= y % z", "", "exec"))
    if step.opname == "BINARY_OP"
}


def start_unlisted_thread(work: Callable[[], None]) -> None:
    """Start a thread that `threading` does not list, so that no script waits for it to end."""
    _thread.start_new_thread(work, ())


def is_formatting(frame: FrameType | None) -> bool:
    """Return whether a frame is applying `%` or `%=`, as it is when it formats in the old style."""
    return frame is not None and frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] in _PERCENT


def loads_callee(frame: FrameType) -> bool:
    """Return whether a frame is loading an attribute only to call it, as in `module.name(x)`."""
    return frame.f_lasti in _callee_loads(frame.f_code)


@functools.lru_cache(256)
def _callee_loads(code: CodeType) -> frozenset[int]:
    """Return the offsets of the loads of attributes that are called.

    In the source, the next longer expression that starts where such an attribute does is a call.
    """
    found: set[int] = set()
    waiting: dict[object, dis.Instruction] = {}
    steps = [
        x for x in dis.get_instructions(code) if x.positions and x.positions.col_offset is not None
    ]
    calls = {x.positions for x in steps if x.opname.startswith("CALL")}
    for step in steps:
        assert step.positions is not None
        start = step.positions.lineno, step.positions.col_offset
        if (load := waiting.get(start)) is not None and step.positions != load.positions:
            del waiting[start]
            if step.positions in calls:
                found.add(load.offset)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            waiting[start] = step
    return frozenset(found)


def reset_lock(lock: "threading.RLock") -> None:
    """Free a lock in a forked child, where the thread that holds it does not exist."""
    lock._at_fork_reinit()  # type: ignore[attr-defined]


def _is_inside(function: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_qualname != function:
        frame = frame.f_back
    return frame is not None


def is_pool_reporting() -> bool:
    """Return whether a worker of a `multiprocessing.Pool` is describing a result it cannot send."""
    return _is_inside("MaybeEncodingError.__init__")


def is_feeding_a_queue() -> bool:
    """Return whether this thread is the one that pickles the items of a `multiprocessing.Queue`.

    It takes any IndexError to mean that there are no more items, and reports all other errors.
    """
    return _is_inside("Queue._feed")
