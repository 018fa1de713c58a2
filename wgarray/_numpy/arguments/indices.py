"""Integer arrays as arguments: their range, and the modes that deal with one out of range."""

import operator
from typing import Any

import numpy

from wgarray._array.convert import holds_arrays, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.index_bounds import host_facts
from wgarray._array.value_checks import within
from wgarray._core.node import IndexFacts
from wgarray._core.value import Value
from wgarray._dtypes import INT64, UINT32, is_bool, is_integer, is_signed
from wgarray._engine.stream import Stream
from wgarray._numpy.arguments.common import require_cast
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table

_MODES = ("clip", "wrap", "raise")  # in the order of NumPy's numbers for them


def as_mode(mode: Any) -> str:
    if mode is None:
        return "raise"
    if isinstance(mode, bytes):
        mode = mode.decode()
    if not isinstance(mode, str) and 0 <= operator.index(mode) < len(_MODES):
        mode = _MODES[mode]
    if mode not in _MODES:
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return str(mode)


def as_array(x: Any, dtype: Any = None) -> Any:
    """A device array if `x` is or holds one, and otherwise a host array, whose values are free.

    `dtype` is for Python's numbers alone.
    """
    if isinstance(x, Array) or (isinstance(x, list | tuple) and holds_arrays(x)):
        return to_device(x)
    return numpy.asarray(x, None if isinstance(x, numpy.ndarray) else dtype)


def as_index(x: Any) -> Any:
    """`as_array`, where an empty sequence counts as integers."""
    found = as_array(x)
    return found if found.size or hasattr(x, "dtype") else found.astype(INT64)


def integers(x: Any, casting: str) -> Any:
    """`as_array` in an integer dtype. An array must cast to int64 under the rule."""
    found = as_array(x, INT64)
    require_cast(found.dtype, INT64, casting)
    return found.astype(INT64) if is_bool(found.dtype) else found


def bounded(index: Value, low: int, high: int, distinct: bool = False) -> Any:
    """An array for a new integer value, with the range that spares indexing its check."""
    if index.size:
        index._storage.node.facts = IndexFacts(low, high, distinct)
    return wrap(index)


def placed(index: Any, stream: Stream | None) -> Any:
    """The result of `as_array` on the device. Integers from the host keep their range."""
    found = to_device(index, None, stream)
    if found is index or found._storage.node.host is not None:
        return found
    if index.size and is_integer(index.dtype):
        found._storage.node.facts = host_facts(index, seek_repeats=False)
    return found


def along_axis(index: Any, size: int, axis: int, past_end: bool = False) -> Any:
    """`within` an axis. `past_end` allows the position after the last element."""
    message = f"index {{}} is out of bounds for axis {axis} with size {size}"
    return within(index, -size, size - 1 + past_end, IndexError, message)


def confined(index: Value, size: int, mode: str) -> Any:
    """Indices wrapped or clipped to an axis that is not empty."""
    narrow = is_signed(index.dtype) and size <= numpy.iinfo(index.dtype).max
    signed = MathValue.of(index) if narrow else MathValue.of(index).astype(INT64)
    if mode == "wrap":
        found = table.remainder(signed, size)
    else:
        found = table.minimum(table.maximum(signed, 0), size - 1)
    return bounded(found.astype(position_dtype(size)), 0, size - 1)


def position_dtype(size: int) -> Any:
    """The cheapest dtype that counts this far."""
    return UINT32 if size < 1 << 32 else INT64
