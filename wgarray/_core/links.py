"""Links, which keep a copy in step with a storage, so that traced code can use it as a view."""

import weakref
from collections.abc import Callable, Hashable

from wgarray import _layouts
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._layouts import Layout

# The links that each storage has, as their source or as their copy, by the storage's id.
links: dict[int, tuple["Link", ...]] = {}


class Link:
    """Ties a copy of some elements to their source, until the copy is dropped or the link is cut.

    Attributes:
        source: The storage whose elements were copied.
        place: What tells these elements from any others of the source.
        layout: The axes of the copy, from the outermost, with the strides that a view would have.
    """

    def __init__(
        self,
        source: Storage,
        copy: Storage,
        place: Hashable,
        layout: Layout,
        read: Callable[[Storage], None],
        write: Callable[[Storage], None],
    ) -> None:
        """Make a link. `read` fills the copy from the source, and `write` does the reverse."""
        self.source, self.place, self.layout = source, place, layout
        self._copy = weakref.ref(copy, lambda _: self.cut())
        self._steps = {id(source): read, id(copy): write}
        self._is_busy = False
        for key in self._steps:
            links[key] = (*links.get(key, ()), self)

    def cut(self) -> None:
        for key in self._steps:
            if others := tuple(x for x in links.get(key, ()) if x is not self):
                links[key] = others
            else:
                links.pop(key, None)
        self._steps = {}

    def has_copy(self, storage: Storage) -> bool:
        return self._copy() is storage

    def position_in_source(self, byte: int) -> int:
        """Return how far a byte of the copy would lie from its first, if the copy were a view."""
        width = self.layout.dtype.itemsize
        element, position = divmod(byte, width)
        for size, stride in zip(self.layout.shape[::-1], self.layout.strides[::-1]):
            element, index = divmod(element, size)
            position += index * stride * width
        return position

    def follow(self, written: Storage) -> None:
        """Bring one end up to date, after a write to the other that did not come from this link."""
        copy, step = self._copy(), self._steps.get(id(written))
        if copy is not None and step is not None and not self._is_busy:
            try:
                self._is_busy = True
                step(copy)
            finally:
                self._is_busy = False


def link_of_copy(storage: Storage) -> Link | None:
    """Return the link whose copy a storage is, if there is one."""
    return next((x for x in links.get(id(storage), ()) if x.has_copy(storage)), None)


def true_owner(storage: Storage) -> Storage:
    """Return the storage that a view would have, for a linked copy, and any other as it is."""
    while (link := link_of_copy(storage)) is not None:
        storage = link.source
    return storage


def apparent_layout(x: Value) -> Layout:
    """Return the layout by which to choose between a view and a copy of a value, as NumPy would.

    A linked copy has no gaps, but the view for which it stands may have some.
    """
    link = link_of_copy(x._storage) if links and x.size else None
    if link is None:
        return x._layout
    width = x.dtype.itemsize
    first = link.position_in_source(x._offset * width)
    strides = [
        (link.position_in_source((x._offset + stride) * width) - first) // width
        for stride in _layouts.moving_strides(x._layout)
    ]
    return _layouts.strided(x.shape, tuple(strides), x.dtype)


def pass_on_write(storage: Storage) -> None:
    """Repeat a write that a storage has just had in the storages that are linked to it."""
    for link in links.get(id(storage), ()):
        link.follow(storage)
