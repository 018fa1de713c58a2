"""Errors that only a kernel can find, such as a bad index, and that a later read raises.

A kernel that finds one writes its code into the device's error word. The word travels with the
next download, so checking it costs no extra round trip.
"""

import threading
from collections.abc import Sequence

import numpy

from wgarray._core.storage import Storage
from wgarray._runtime.allocator import Lease
from wgarray._runtime.interface import Range, Runtime
from wgarray._types import Bytes


class _ThreadRole(threading.local):
    is_bystander = False  # whether this thread's reads leave late errors for another's to raise


this_thread = _ThreadRole()


class LateErrors:
    """The error word of one device, and the meaning of each code.

    Attributes:
        word: The storage of the word, once a kernel needs it.
        is_possible: Whether a kernel that may set the word has run since it was last read as zero.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.word: Storage | None = None
        self.is_possible = False
        self._runtime = runtime
        self._codes: dict[tuple[type[Exception], str], int] = {}

    def code(self, kind: type[Exception], message: str) -> int:
        """Return the positive number that stands for an error."""
        return self._codes.setdefault((kind, message), len(self._codes) + 1)

    def download(self, ranges: Sequence[Range]) -> Bytes:
        """Read some ranges of buffers, and raise any error that a kernel has reported."""
        if not self.is_possible or self.word is None or this_thread.is_bystander:
            return self._runtime.download(ranges)
        lease = self.word.node.data
        assert isinstance(lease, Lease)
        found = self._runtime.download([*ranges, (lease.buffer, 0, 4)])
        code = int(found[-4:].view(numpy.uint32)[0])
        self.is_possible = code != 0
        if code:
            self._runtime.upload(lease.buffer, numpy.zeros(4, "u1"))
            kind, message = list(self._codes)[code - 1]
            raise kind(message)
        return found[:-4]
