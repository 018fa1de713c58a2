"""Calls whose every step runs on the device, however small it is.

The steps of a layer, an optimizer or a derivative's rule lie between kernels. Placing them one by
one would read their operands back, and give NumPy's warnings for values that they expect.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from wgarray._core.policy import policy
from wgarray._core.trace import capturing, device_only_scopes

Function = TypeVar("Function", bound=Callable[..., Any])

_is_inside: ContextVar[bool] = ContextVar("device only", default=False)


def is_device_only() -> bool:
    """Return whether this thread's work must stay on the device.

    Hot paths test `device_only_scopes` first, which is quicker.
    """
    return _is_inside.get() or capturing() is not None


def device_only(function: Function) -> Function:
    """Decorate a function so that none of its work is placed on the host."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        if policy.limit < 0 or _is_inside.get():
            return function(*args, **kwargs)
        try:
            device_only_scopes.append(None)
            _is_inside.set(True)
            return function(*args, **kwargs)
        finally:
            try:
                _is_inside.set(False)
            finally:  # an interrupt may come after any call
                device_only_scopes.remove(None)

    return cast(Function, call)
