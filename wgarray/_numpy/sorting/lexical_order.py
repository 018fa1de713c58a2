"""The order that sorts by several keys, for `lexsort` and for `unique` along an axis.

As in `lexsort`, the last key is the most significant.
"""

from __future__ import annotations

from collections.abc import Sequence

from wgarray._array.core import wrap
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, UINT64, is_complex
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.manipulation import joining, shapes
from wgarray._primitives import views
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import MathValue, iota
from wgarray._primitives.gather import scatter
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scan import scan
from wgarray._primitives.search import starts_of_runs
from wgarray._primitives.sort import reordered, sorting_order

# Up to this many keys get a sort each. Merging them in pairs sorts about twice as many elements,
# but in a number of passes that grows only with the logarithm of the number of keys.
SEPARATE_KEYS = 8


def lexical_order(keys: Sequence[Value], axis: int) -> MathValue:
    """Return the uint32 positions along an axis that would stably sort keys of one shape."""
    order = sorting_order(keys[0], axis)
    for key in keys[1:]:
        order = MathValue.of(
            reordered(order, sorting_order(reordered(key, order, axis), axis), axis)
        )
    return order


def _ranks(rows: Value) -> ndarray:
    """Return a uint32 rank for each element, from 1 up to at most the length of its row.

    Within a row, the ranks compare as the elements sort, and equal elements have equal ranks.
    """
    stream, last = stream_for([rows]), rows.ndim - 1
    order = sorting_order(rows, last)
    ordered = views.reshape(reordered(rows, order, last), (rows.size,))
    steps = views.reshape(starts_of_runs(ordered, equal_nan=True), rows.shape)
    found = empty(rows.shape, UINT32, stream)
    starts = iota((*rows.shape[:-1], 1), stream) * rows.shape[-1]
    cells = views.restride(found, rows.shape, (0,) * rows.ndim)
    scatter(cells, scan(SUM, steps, last, UINT32), order + starts)
    return wrap(found)


def fewer_keys(keys: ndarray, axis: int) -> list[Value]:
    """Return at most `SEPARATE_KEYS` keys that give the same order as `keys[0]`, `keys[1]`, ...

    `axis` is the axis of each key along which it is sorted. Neighbouring keys are merged in pairs,
    by combining their ranks into one integer.
    """
    if len(keys) <= SEPARATE_KEYS:
        return list(keys)
    keys = shapes.moveaxis(keys, axis + 1, -1)
    if is_complex(keys.dtype):  # which parts are NaN matters more than either part
        nan_parts = 2 * ufuncs.isnan(keys.real).astype(keys.real.dtype) + ufuncs.isnan(keys.imag)
        keys = joining.stack([keys.imag, keys.real, nan_parts], 1).reshape(-1, *keys.shape[1:])
    base = keys.shape[-1] + 1
    while len(keys) > SEPARATE_KEYS:
        ranks = _ranks(keys).astype(UINT32 if base * base <= 1 << 32 else UINT64)
        if len(ranks) % 2:
            ranks = joining.concatenate([ranks[:1], ranks])
        keys = ranks[1::2] * base + ranks[::2]
    return list(shapes.moveaxis(keys, -1, axis + 1))
