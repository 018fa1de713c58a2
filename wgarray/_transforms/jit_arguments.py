"""The arguments of a call of a jitted function: their signature, and how they reach a replay."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy

from wgarray import _layouts, _orders
from wgarray._array.convert import download, stream_among, to_device
from wgarray._array.core import Array
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, ON_DEVICE
from wgarray._engine.apply import whole
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import encode
from wgarray._transforms.flattening import require_unaliased, usage_error


def _spans_storage(x: Value) -> bool:
    """Return whether a view reaches both ends of its storage, so its layout fixes its offset."""
    layout, all_of_it = x._layout, x._storage.node.layout
    return layout is all_of_it or (
        layout.dtype == all_of_it.dtype and layout.high - layout.low + 1 == all_of_it.size
    )


def _packed(x: Value) -> Value:
    return views.copy_in_order(x, _orders.of_layout(x._layout))


class JitArguments:
    """The leaves of a call's arguments, sorted into arrays, run-time scalars and static values.

    At first, each array is assumed to have a storage to itself, and a slice is copied so that its
    offset need not be in the signature. That is right unless the function writes to a storage that
    it can reach in two ways. `keep_aliasing` then puts the real views in the signature.

    Attributes:
        given: The tree of the arguments that are not static, as the caller gave it.
        leaves: Its leaves.
        views: The value that the function gets for each array, by the position of its leaf.
        storages: The storages of those values, less any that `keep_aliasing` found in the closure.
        scalars: The encoded value of each Python float and NumPy scalar.
        key: The part of the signature that comes from the leaves.
        keeps_aliasing: Whether `keep_aliasing` has been called.
    """

    def __init__(self, given: object, leaves: list[Any]) -> None:
        self.given, self.leaves = given, leaves
        self.views: dict[int, Value] = {}
        self.scalars: list[bytes] = []
        self.keeps_aliasing = False
        key: list[object] = []
        for position, x in enumerate(leaves):
            if isinstance(x, Array):
                view = self.views[position] = x if _spans_storage(x) else _packed(x)
                key += type(x), view._layout, x._writeable, x._storage.node.stream
            elif type(x) is float or (isinstance(x, numpy.generic) and x.dtype in ON_DEVICE):
                self.scalars.append(encode(x, getattr(x, "dtype", FLOAT64)))
                key.append(type(x))
            elif isinstance(x, numpy.ndarray) and x.dtype in ON_DEVICE:
                view = self.views[position] = to_device(x, None, stream_among(leaves))
                key += type(view), view._layout, x.flags.writeable, stream_among([view])
            else:
                key.append(static_key(x))
        self.key = tuple(key)
        self.storages = [x._storage for x in self.views.values()]

    def keep_aliasing(self, closed_over: Sequence[Storage]) -> None:
        """Pass the caller's own views, and add their storages and offsets to the signature."""
        for position in self.views:
            if isinstance(self.leaves[position], Array):
                self.views[position] = self.leaves[position]
        distinct = dict.fromkeys(x._storage for x in self.views.values())
        in_closure = [storage for storage in closed_over if storage in distinct]
        self.storages = [storage for storage in distinct if storage not in in_closure]
        numbers = {storage: number for number, storage in enumerate(self.storages)}
        self.keeps_aliasing = True
        self.key += tuple(
            (numbers.get(x._storage, x._storage), whole(x._storage)._layout, x._layout, x._offset)
            for x in self.views.values()
        )

    def writes_to_alias(self, closed_over: list[Storage], written: list[int]) -> bool:
        """Return whether a function writes to a storage that it also reaches in another way.

        `written` are positions among the arguments' storages and then `closed_over`.
        """
        given = [getattr(self.leaves[n], "_storage", x._storage) for n, x in self.views.items()]
        reached = given + closed_over
        if len(set(reached)) == len(reached):
            return False
        ways = Counter(reached)
        return any(ways[reached[n]] > 1 for n in written)

    def require_unaliased_host_arrays(self, written: list[Storage]) -> None:
        """Raise TypeError if a NumPy array that will be written shares memory with another."""
        for position, view in self.views.items():
            if isinstance(self.leaves[position], numpy.ndarray) and view._storage in written:
                require_unaliased(self.leaves, position, "jit")

    def view_of_original(self, x: Value) -> Value:
        """Turn a view of a slice's copy into that view of the slice, if strides can express it."""
        for position, view in self.views.items():
            given = self.leaves[position]
            if view._storage is x._storage and isinstance(given, Array) and x.dtype == view.dtype:
                inner = views.arrange(given, _orders.of_layout(given._layout))._layout
                steps = x.shape, x._layout.strides, x._offset, inner.shape, inner.strides
                composed = _layouts.compose(*steps) if view is not given and x.size else None
                return x if composed is None else views.restride(given, x.shape, *composed)
        return x

    def write_back(self, written: list[Storage]) -> None:
        """Copy the function's writes to the slices and NumPy arrays of which it had copies."""
        for position, view in self.views.items():
            given = self.leaves[position]
            if view is not given and view._storage in written:
                if isinstance(given, Array):
                    assign(given, view)
                else:
                    given[...] = download(view)


def static_key(x: object) -> Hashable:
    """Return a static argument's key, which tells 1 from 1.0 and True, and 0.0 from -0.0."""
    if type(x) is tuple:
        return tuple(map(static_key, x))
    try:
        if isinstance(x, Array):
            raise TypeError
        hash(x)
    except TypeError:
        problem = f"jit got a static argument of type {type(x).__name__}, which cannot be hashed"
        raise usage_error(problem, "use a tuple, or register the type with wgarray.tree") from None
    return type(x), repr(x) if isinstance(x, float | complex) else x
