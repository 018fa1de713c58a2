"""Errors that depend on the elements of arrays. In traced code, they come late."""

import typing
from typing import Any, TypeVar

import numpy

from wgarray._array import core
from wgarray._array.convert import to_device
from wgarray._array.core import Array, wrap
from wgarray._array.index_bounds import exact_facts, known_facts
from wgarray._core.facts import host_facts
from wgarray._core.trace import capturing, is_traced
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._primitives.checks import after, checked
from wgarray._primitives.elementwise import cast
from wgarray._types import ArrayLike

T = TypeVar("T", bound=ArrayLike | Value)


def unless_any(x: T, conditions: ArrayLike, kind: type[Exception], message: str) -> T:
    """Return `x`, unless any of some booleans on the host or the device is true.

    That raises `kind(message)`. In traced code the error comes late, and belongs to the copy of `x`
    that is returned. So the caller's results must be computed from that.
    """
    found: Any = numpy.any(conditions)
    # A captured branch may not run, so even a constant is checked late there.
    if isinstance(found, Array) and (is_traced(found) or capturing()):
        check = checked(cast(found, UINT32), 1, message.rstrip("."), kind)
        value = after(x if isinstance(x, Value) else to_device(x, None, stream_for([check])), check)
        return typing.cast(T, core.like(x, value) if isinstance(x, Array) else wrap(value))
    if found:
        raise kind(message)
    return x


def within(index: Any, low: int, high: int, kind: type[Exception], message: str) -> Any:
    """Check that integers are from `low` to `high`, reading them back only if that is needed.

    `message` may have a `{}` for an integer that is out of range. Use the result in place of
    `index`: in traced code the error comes late, so the result has such integers replaced.
    """
    if not index.size:
        return index
    on_device = isinstance(index, Value)
    facts = known_facts(index) if on_device else host_facts(index, seek_repeats=False)
    if facts is not None and low <= facts.low and facts.high <= high:
        return index
    if on_device and is_traced(index):
        outside = (wrap(index) < low) | (wrap(index) > high)
        safe = numpy.where(outside, max(low, 0), wrap(index))
        return unless_any(safe, outside, kind, message.replace(" {}", ""))
    facts = facts if facts and facts.tight else exact_facts(index)
    if facts.low < low or facts.high > high:
        raise kind(message.format(facts.high if facts.high > high else facts.low))
    return index
