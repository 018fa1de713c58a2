"""Errors that depend on the elements of arrays. In traced code, the next read-back raises them."""

from typing import Any

import numpy

from wgarray._array.core import Array, wrap
from wgarray._array.index_bounds import exact_facts, host_facts, known_facts
from wgarray._core.trace import capturing, is_traced
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._primitives.elementwise import cast
from wgarray._primitives.gather import checked
from wgarray._types import ArrayLike


def raise_if_any(conditions: ArrayLike, kind: type[Exception], message: str) -> None:
    """Raise `kind(message)` if any of some booleans, on the host or the device, is true."""
    found: Any = numpy.any(conditions)
    if isinstance(found, Array) and (
        is_traced(found) or capturing()
    ):  # a captured branch may not run
        checked(cast(found, UINT32), 1, message.rstrip("."), kind)
    elif found:
        raise kind(message)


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
        raise_if_any(outside, kind, message.replace(" {}", ""))
        return numpy.where(outside, max(low, 0), wrap(index))
    facts = facts if facts and facts.tight else exact_facts(index)
    if facts.low < low or facts.high > high:
        raise kind(message.format(facts.high if facts.high > high else facts.low))
    return index
