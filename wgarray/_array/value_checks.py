"""Errors that depend on values. In traced code they wait for the next read-back."""

from typing import Any

import numpy

from wgarray._array.core import Array, wrap
from wgarray._array.index_bounds import exact_facts, host_facts, known_facts
from wgarray._core.trace import capturing, is_traced
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._primitives.elementwise import cast
from wgarray._primitives.gather import checked


def raise_if_any(conditions: Any, kind: type[Exception], message: str) -> None:
    """`conditions` are booleans, on the host or the device."""
    found: Any = numpy.any(conditions)
    if isinstance(found, Array) and (is_traced(found) or capturing()):  # a branch may never run
        checked(cast(found, UINT32), 1, message.rstrip("."), kind)
    elif found:
        raise kind(message)


def within(index: Any, low: int, high: int, kind: type[Exception], message: str) -> Any:
    """Integers that must be from `low` to `high`. The device is read only if it must be.

    `message` may have a place for a bad one. Use the result: in traced code it is made safe.
    """
    if not index.size:
        return index
    on_device = isinstance(index, Value)
    facts = known_facts(index) if on_device else host_facts(index, seek_repeats=False)
    if facts is not None and low <= facts.low and facts.high <= high:
        return index
    if on_device and is_traced(index):
        outside = (wrap(index) < low) | (wrap(index) > high)
        raise_if_any(outside, kind, message.replace(" {}", ""))
        return numpy.where(outside, max(low, 0), wrap(index))
    facts = facts if facts and facts.tight else exact_facts(index)
    if facts.low < low or facts.high > high:
        raise kind(message.format(facts.high if facts.high > high else facts.low))
    return index
