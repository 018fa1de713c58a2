"""Iteration over a data set in minibatches."""

from __future__ import annotations

import operator
from collections.abc import (
    Iterator,
)
from typing import Any

from wgarray._array import core
from wgarray._array.convert import all_to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.node import IndexFacts
from wgarray._dtypes import UINT32
from wgarray._primitives.elementwise import iota
from wgarray._types import ArrayLike
from wgarray.nn._rng import random_source_for


class batches:
    """An iterable over minibatches of the rows of some arrays.

    Each pass has a new order, which `manual_seed` makes repeatable. Host arrays are uploaded once,
    and nothing is read back. A batch is a tuple of copies, or for a single array just its copy.

    Args:
        arrays: The arrays, whose first axes must have one length.
        batch_size: The number of rows in a batch. The last may have fewer.
        shuffle: Whether the rows come in a random order.
        drop_last: Whether to leave out a last batch that is short, which saves `jit` a trace.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> xs, ys = np.ones((3, 4), "float32"), np.ones(3, "float32")
    >>> [(x.shape, y.shape) for x, y in nn.batches(xs, ys, batch_size=2, shuffle=False)]
    [((2, 4), (2,)), ((1, 4), (1,))]
    """

    def __init__(
        self, *arrays: ArrayLike, batch_size: int, shuffle: bool = True, drop_last: bool = False
    ) -> None:
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        self._arrays = all_to_device(arrays)
        shapes = [x.shape for x in self._arrays]
        if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
            raise ValueError(f"batches needs arrays with first axes of one length, not {shapes}")
        rows = shapes[0][0]
        self._starts = range(0, rows - rows % batch_size if drop_last else rows, batch_size)
        self._shuffle = shuffle

    def __len__(self) -> int:
        return len(self._starts)

    def _order(self) -> ndarray:
        """Return the indices of all rows, in the order of one pass."""
        source, rows = random_source_for(self._arrays[0]), len(self._arrays[0])
        order = source.order((rows,)) if self._shuffle else iota((rows,), source.stream, UINT32)
        order._storage.node.facts = IndexFacts(0, rows - 1, True)  # spares the bounds check
        return core.wrap(order)

    def __iter__(self) -> Iterator[Any]:
        order = self._order()
        return (self._batch(order[start : start + self._starts.step]) for start in self._starts)

    @device_only
    def _batch(self, rows: ndarray) -> ndarray | tuple[ndarray, ...]:
        found = tuple(x[rows] for x in self._arrays)
        return found if len(found) > 1 else found[0]
