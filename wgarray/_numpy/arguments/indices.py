"""Arrays of indices as arguments: their bounds, and the modes for an index out of bounds."""

import operator
from typing import Literal, SupportsIndex, TypeAlias, TypeVar

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import wrap
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import within
from wgarray._core.facts import host_facts
from wgarray._core.node import IndexFacts
from wgarray._core.value import Value
from wgarray._dtypes import INT64, UINT32, DType, is_bool, is_integer, is_signed
from wgarray._engine.stream import Stream
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import require_cast
from wgarray._numpy.arguments.operands import as_array
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table
from wgarray._types import ArrayLike, Casting

IndexMode: TypeAlias = Literal["clip", "wrap", "raise"]

_Index = TypeVar("_Index", bound=AnyArray)

_MODES: tuple[IndexMode, ...] = ("clip", "wrap", "raise")  # in the order of NumPy's numbers


def as_mode(mode: str | bytes | SupportsIndex | None) -> IndexMode:
    """Return a `mode` argument as "clip", "wrap" or "raise". It may be NumPy's number for one."""
    if mode is None:
        return "raise"
    if isinstance(mode, bytes):
        mode = mode.decode()
    if not isinstance(mode, str) and 0 <= operator.index(mode) < len(_MODES):
        mode = _MODES[mode]
    if mode not in _MODES:
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return _MODES[_MODES.index(mode)]


def as_index(x: ArrayLike) -> AnyArray:
    """Return `as_array(x)`, but give an empty sequence an integer dtype."""
    found = as_array(x)
    return found if found.size or hasattr(x, "dtype") else found.astype(INT64)


def as_integer_array(x: ArrayLike, casting: Casting) -> AnyArray:
    """Return `as_array(x)` in an integer dtype. An array must cast to int64 under `casting`."""
    found = as_array(x, INT64)
    require_cast(found.dtype, INT64, casting)
    return found.astype(INT64) if is_bool(found.dtype) else found


def with_bounds(index: Value, low: int, high: int, distinct: bool = False) -> ndarray:
    """Wrap a new integer value as an array, and record that it lies from `low` to `high`.

    Indexing with the array then needs no bounds check. `distinct` says that no element repeats.
    """
    if index.size:
        index._storage.node.facts = IndexFacts(low, high, distinct)
    return wrap(index)


def index_to_device(index: AnyArray, stream: Stream | None) -> ndarray:
    """Return an index array on the device. The bounds of uploaded integers are recorded."""
    found = to_device(index, None, stream)
    if found is index or found._storage.node.host is not None:
        return found
    if index.size and is_integer(index.dtype):  # only a host array gets this far
        found._storage.node.facts = host_facts(index, seek_repeats=False)  # type: ignore[arg-type]
    return found


def within_axis(index: _Index, size: int, axis: int, past_end: bool = False) -> _Index:
    """Return `index`, or raise IndexError if it is out of bounds for an axis of this size.

    `past_end` allows the position after the last element. Use the result in place of `index`: in
    traced code the error comes later, and bad indices are replaced meanwhile.
    """
    message = f"index {{}} is out of bounds for axis {axis} with size {size}"
    return within(index, -size, size - 1 + past_end, IndexError, message)


def wrap_or_clip(index: Value, size: int, mode: str) -> ndarray:
    """Return indices wrapped (if `mode` is "wrap") or clipped to an axis that is not empty."""
    narrow = is_signed(index.dtype) and size <= numpy.iinfo(index.dtype).max
    signed = MathValue.of(index) if narrow else MathValue.of(index).astype(INT64)
    if mode == "wrap":
        found = table.remainder(signed, size)
    else:
        found = table.minimum(table.maximum(signed, 0), size - 1)
    return with_bounds(found.astype(position_dtype(size)), 0, size - 1)


def position_dtype(size: int) -> DType:
    """Return the cheapest dtype that can hold every position in an array of `size` elements."""
    return UINT32 if size < 1 << 32 else INT64
