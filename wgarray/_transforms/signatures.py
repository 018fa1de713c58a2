"""The arguments of a compiled call: which trace they need, and how they reach it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.convert import download, stream_among, to_device
from wgarray._array.core import Array
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, ON_DEVICE
from wgarray._engine.apply import whole
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import copy, encode
from wgarray._transforms.boundary import misuse, require_unaliased


def _spans(x: Value) -> bool:
    """Whether a view reaches both ends of its storage, so that its layout fixes its offset."""
    layout, all_of_it = x._layout, x._storage.node.layout
    return layout is all_of_it or (
        layout.dtype == all_of_it.dtype and layout.high - layout.low + 1 == all_of_it.size
    )


class Arguments:
    """A call's leaves, sorted into arrays, run-time scalars and the static rest.

    Each array is taken to have a storage to itself, and a slice is copied so that its offset need
    not be in the signature. That is right unless a storage that is written can be reached twice,
    and then `exactly` says how the arrays really lie.

    Attributes:
        views: By the place of its leaf, what the function gets for each array.
        storages: Those that they view, apart from any that the function closes over.
    """

    def __init__(self, leaves: list[Any]) -> None:
        self.leaves = leaves
        self.views: dict[int, Value] = {}
        self.scalars: list[bytes] = []
        self.pinned: Iterable[Storage] = ()
        self.is_exact = False
        key: list[Any] = []
        for place, x in enumerate(leaves):
            if isinstance(x, Array):
                view = self.views[place] = x if _spans(x) else copy(x)
                key += type(x), view._layout, x._writeable, x._storage.node.stream
            elif type(x) is float or (isinstance(x, numpy.generic) and x.dtype in ON_DEVICE):
                self.scalars.append(encode(x, getattr(x, "dtype", FLOAT64)))
                key.append(type(x))
            elif isinstance(x, numpy.ndarray) and x.dtype in ON_DEVICE:
                view = self.views[place] = to_device(x, None, stream_among(leaves))
                key += type(view), view._layout, x.flags.writeable, stream_among([view])
            else:
                key.append(static_key(x))
        self.key = tuple(key)
        self.storages = [x._storage for x in self.views.values()]

    def exactly(self, closed_over: Sequence[Storage]) -> None:
        for place in self.views:
            if isinstance(self.leaves[place], Array):
                self.views[place] = self.leaves[place]
        found = dict.fromkeys(x._storage for x in self.views.values())
        self.pinned = [storage for storage in closed_over if storage in found]
        self.storages = [storage for storage in found if storage not in self.pinned]
        numbers = {storage: number for number, storage in enumerate(self.storages)}
        self.is_exact = True
        self.key += tuple(
            (numbers.get(x._storage, x._storage), whole(x._storage)._layout, x._layout, x._offset)
            for x in self.views.values()
        )

    def clashes(self, closed_over: list[Storage], written: list[int]) -> bool:
        """Whether a trace writes to a storage that it also reaches another way."""
        given = [
            getattr(self.leaves[place], "_storage", x._storage) for place, x in self.views.items()
        ]
        reached = given + closed_over
        if len(set(reached)) == len(reached):
            return False
        ways = Counter(reached)
        return any(ways[reached[n]] > 1 for n in written)

    def check_hosts(self, written: list[Storage]) -> None:
        for place, view in self.views.items():
            if isinstance(self.leaves[place], numpy.ndarray) and view._storage in written:
                require_unaliased(self.leaves, place, "jit")

    def original(self, x: Value) -> Value:
        """A view of the copy of a slice, as the same view of the slice if strides can say it."""
        for place, view in self.views.items():
            given = self.leaves[place]
            if view._storage is x._storage and isinstance(given, Array) and x.dtype == view.dtype:
                steps = x.shape, x._layout.strides, x._offset, given.shape, given._layout.strides
                seen = _layouts.compose(*steps) if view is not given and x.size else None
                return x if seen is None else views.restride(given, x.shape, *seen)
        return x

    def write_back(self, written: list[Storage]) -> None:
        """To the arguments for which the function had copies."""
        for place, view in self.views.items():
            given = self.leaves[place]
            if view is not given and view._storage in written:
                if isinstance(given, Array):
                    assign(given, view)
                else:
                    given[...] = download(view)


def static_key(x: Any) -> Any:
    """Tells 1 from 1.0 and True, and 0.0 from -0.0."""
    if type(x) is tuple:
        return tuple(map(static_key, x))
    try:
        if isinstance(x, Array):
            raise TypeError
        hash(x)
    except TypeError:
        problem = f"jit got a static argument of type {type(x).__name__}, which cannot be hashed"
        raise misuse(problem, "use a tuple, or register the type with wgarray.tree") from None
    return type(x), repr(x) if isinstance(x, float | complex) else x
