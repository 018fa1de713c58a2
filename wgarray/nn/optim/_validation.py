"""Checks of the settings of optimizers, schedules and scalers.

Each takes a setting's name and value. Numbers are returned as Python's, which never widen float32
arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import (
    Iterable,
)

from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_real_number


def real(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    """Return `value` as a float from `low` to `high`."""
    if isinstance(value, str) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= (found := float(value)) <= high:
        limits = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be {limits}, not {found}")
    return found


def positive(name: str, value: object, high: float = math.inf) -> float:
    """Return `value` as a float above 0 and up to `high`."""
    if (found := real(name, value, 0, high)) == 0:
        raise ValueError(f"{name} must be above 0")
    return found


def integer(name: str, value: object, low: int = 0) -> int:
    """Return `value` as an int that is at least `low` and fits int32."""
    if not (found := real(name, value, low, 2**31 - 1)).is_integer():
        raise ValueError(f"{name} must be a whole number, not {found}")
    return int(found)


def flag(name: str, value: object) -> bool:
    if value not in (False, True):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def real_or_array(name: str, value: float | ndarray) -> float | ndarray:
    """Return `value` as a float of at least 0, or if it is on the device, unread as it is."""
    if not isinstance(value, Array):
        return real(name, value)
    if value.shape or not is_real_number(value.dtype):
        raise ValueError(f"{name} must be one real number, not {value.dtype} {value.shape}")
    return value


def betas(name: str, value: Iterable[float]) -> tuple[float, ...]:
    """Return Adam's two decay rates, each at least 0 and below 1."""
    found = tuple(real(name, beta, 0, 1) for beta in value)
    if len(found) != 2 or 1 in found:
        raise ValueError(f"{name} must be two numbers, at least 0 and below 1, not {value}")
    return found
