"""What wgarray needs of Python's threads and frames, which are not stable interfaces."""

import _thread
import sys
from collections.abc import Callable
from types import FrameType

# Returns the innermost frame of each thread, by the thread's identifier. It runs no Python code.
stacks: Callable[[], dict[int, FrameType]] = sys._current_frames


def start_unlisted_thread(work: Callable[[], None]) -> None:
    """Start a thread that `threading` does not list, so that no script waits for it to end."""
    _thread.start_new_thread(work, ())
