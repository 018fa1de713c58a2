"""Links, which keep a copy in step with a storage, so that traced code can use it as a view."""

import weakref
from collections.abc import Callable, Hashable

from wgarray._core.storage import Storage

# The links that each storage has, as their source or as their copy, by the storage's id.
links: dict[int, tuple["Link", ...]] = {}


class Link:
    """Ties a copy of some elements to their source, until the copy is dropped or the link is cut.

    Attributes:
        place: What tells these elements from any others of the source.
    """

    def __init__(
        self,
        source: Storage,
        copy: Storage,
        place: Hashable,
        read: Callable[[Storage], None],
        write: Callable[[Storage], None],
    ) -> None:
        """Make a link. `read` fills the copy from the source, and `write` does the reverse."""
        self.place = place
        self._copy = weakref.ref(copy, lambda _: self.cut())
        self._steps = {id(source): read, id(copy): write}  # they keep the source alive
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

    def follow(self, written: Storage) -> None:
        """Bring one end up to date, after a write to the other that did not come from this link."""
        copy, step = self._copy(), self._steps.get(id(written))
        if copy is not None and step is not None and not self._is_busy:
            try:
                self._is_busy = True
                step(copy)
            finally:
                self._is_busy = False


def pass_on_write(storage: Storage) -> None:
    """Repeat a write that a storage has just had in the storages that are linked to it."""
    for link in links.get(id(storage), ()):
        link.follow(storage)
