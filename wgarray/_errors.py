"""The package's warnings and exceptions, and the search for the user's line that caused one."""

import contextlib
import copy
import os
import sys
import warnings
from collections.abc import Callable

import numpy

_INTERNAL = (
    *(os.path.dirname(path) + os.sep for path in (__file__, numpy.__file__)),
    contextlib.__file__,
)

CALLED_BY_HANDLER = (
    "wgarray was called from a signal handler or a finaliser while it was running work; "
    "set a flag there, and use the arrays afterwards"
)


class PerformanceWarning(RuntimeWarning):
    """The result will be right, but far slower than it could be."""


class HostFallbackWarning(RuntimeWarning):
    """A function has no device code, so NumPy ran it on the host."""


class HostFallbackError(RuntimeError):
    """A function has no device code, and running it on the host is not allowed here."""


class TracingError(TypeError):
    """Code needed a value inside `jit`, `vmap` or a traced loop, where only its shape is known."""


class KernelError(ValueError):
    """The WGSL of a custom kernel is not valid."""


class DeviceError(RuntimeError):
    """There is no usable adapter, or the device failed."""


def run_to_completion(step: Callable[[], None]) -> None:
    """Run a step that is safe to repeat, and run it again if an interrupt stops it."""
    try:
        step()
    except BaseException:
        step()
        raise


def copy_of(error: BaseException) -> BaseException:
    """Return a copy of an error to raise or to keep, with no traceback to keep arrays alive."""
    return MemoryError(*error.args) if isinstance(error, MemoryError) else copy.copy(error)


def user_line() -> tuple[str, int]:
    """Return the file and line of the innermost call made outside wgarray and NumPy."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_INTERNAL):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def with_user_line(problem: str, remedy: str, where: tuple[str, int] | None = None) -> str:
    """Return an error message that names the problem, the user's line and the remedy."""
    file, line = where or user_line()
    return f'{problem}, at "{file}", line {line}; {remedy}'


def warn(message: str, category: type[Warning]) -> None:
    """Give a warning that is attributed to the user's line."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_INTERNAL):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
