"""Memory that is too large for one of a device's buffers, and so lies in several."""

from collections.abc import Sequence
from typing import NamedTuple

from wgarray._runtime.allocator import Handle


class Segments(NamedTuple):
    """The device's buffers behind one of the pool's. Each holds one window, or the rest of one."""

    handles: Sequence[Handle]
    window_bytes: int

    def destroy(self) -> None:
        for handle in self.handles:
            handle.destroy()


def locate(memory: Handle, offset: int) -> tuple[Handle, int]:
    """Return the device's buffer that holds a byte of some memory, and the byte's offset in it."""
    if type(memory) is not Segments:
        return memory, offset
    number, offset = divmod(offset, memory.window_bytes)
    return memory.handles[number], offset


def ranges_of(memory: Handle, offset: int, size: int) -> list[tuple[Handle, int, int]]:
    """Return a range of some memory as ranges of the device's buffers, with offsets and sizes."""
    if type(memory) is not Segments:
        return [(memory, offset, size)]
    found, stop = [], offset + size
    while offset < stop:
        handle, start = locate(memory, offset)
        length = min(stop - offset, handle.size - start)
        found.append((handle, start, length))
        offset += length
    return found
