"""Checks of settings. Each gives a plain Python value, which never widens float32 arithmetic."""

import math
from typing import Any

from wgarray._array.core import Array
from wgarray._dtypes import is_real_number


def real(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    if isinstance(value, str) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= (found := float(value)) <= high:
        limits = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be {limits}, not {found}")
    return found


def positive(name: str, value: Any, high: float = math.inf) -> float:
    if (found := real(name, value, 0, high)) == 0:
        raise ValueError(f"{name} must be above 0")
    return found


def integer(name: str, value: Any, low: int = 0) -> int:
    if not (found := real(name, value, low, 2**31 - 1)).is_integer():
        raise ValueError(f"{name} must be a whole number, not {found}")
    return int(found)


def flag(name: str, value: Any) -> bool:
    if value not in (False, True):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def real_or_array(name: str, value: Any) -> Any:
    """A number on the device stays there, unread."""
    if not isinstance(value, Array):
        return real(name, value)
    if value.shape or not is_real_number(value.dtype):
        raise ValueError(f"{name} must be one real number, not {value.dtype} {value.shape}")
    return value


def betas(name: str, value: Any) -> tuple[float, ...]:
    found = tuple(real(name, beta, 0, 1) for beta in value)
    if len(found) != 2 or 1 in found:
        raise ValueError(f"{name} must be two numbers, at least 0 and below 1, not {value}")
    return found
