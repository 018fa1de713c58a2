"""The evidence, which comes back with each read, that the device did the work that it was given.

wgpu treats a submission that the system killed as finished. So each read ends by copying one word,
its receipt, to the start of its staging buffer, and the host knows what that word must be.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from wgarray._runtime.allocator import Handle
from wgarray._runtime.interface import Command, Pipeline

# A copy has a source buffer and offset, a destination buffer and offset, and a size.
Copy = tuple[Handle, int, Handle, int, int]
Write = Callable[[Handle, bytes], None]  # writes to the start of a buffer

RECEIPT_BYTES = 256  # a read's data starts this far into its staging buffer, and so is aligned
_STAMPS = (0x5AC3_1E01, 0xA53C_E102)  # memory that was cleared or lost is unlikely to hold these

_COUNTING = """
struct Ledger { wrote: u32, copied: u32, total: u32 }
@group(0) @binding(0) var<storage, read_write> ledger: Ledger;

@compute @workgroup_size(1)
fn main() {
    ledger.total += 1u + min(ledger.wrote, 1u) + min(ledger.copied, 1u);
    ledger.wrote = 0u;
    ledger.copied = 0u;
}
"""
_COPIED, _TOTAL, _LEDGER_BYTES = 4, 8, 12  # two offsets in `Ledger`, and its size


class Receipts:
    """Receipts that show that a read's own copies ran. They add nothing to other submissions.

    That is enough on Vulkan and DX12, where a device that has lost work runs no more. In each
    method, `last` is the receipt that the staging buffer holds from its previous read.
    """

    def __init__(self, gpu: Handle, write: Write) -> None:
        self._stamps = gpu.create_buffer(size=8, usage="COPY_SRC|COPY_DST")
        write(self._stamps, struct.pack("<2I", *_STAMPS))

    def copy(self, staging: Handle, last: int) -> Copy:
        """Return the copy that must come after all the others of a read."""
        return self._stamps, 4 * (last == _STAMPS[0]), staging, 0, 4

    def expected(self, last: int) -> int:
        """Return the right receipt for the read that has just been submitted."""
        return _STAMPS[last == _STAMPS[0]]


class Count(NamedTuple):
    """What the ledger will hold once all submitted work has run."""

    total: int
    copied: bool


class Tally(Receipts):
    """Receipts that count all work so far, for devices that go on after some has been killed.

    Metal runs a submission's small writes, each of its passes, and its copies as separate command
    buffers, any of which may fail alone. So the writes and the copies each end by leaving a mark,
    and each pass ends with a dispatch that counts itself and the marks. Whatever is lost leaves
    the total short for ever.

    Attributes:
        command: The dispatch that ends each pass. Every submission needs a pass.
        mark: The copy that ends a submission's copies.
        has_writes: Whether small writes await the next submission.
        count: The driver replaces this with the result of `prepare` as it submits.
    """

    def __init__(self, gpu: Handle, write: Write) -> None:
        super().__init__(gpu, write)
        self._ledger = gpu.create_buffer(size=_LEDGER_BYTES, usage="STORAGE|COPY_SRC|COPY_DST")
        layout = gpu.create_bind_group_layout(
            entries=[{"binding": 0, "visibility": "COMPUTE", "buffer": {"type": "storage"}}]
        )
        window = {"buffer": self._ledger, "offset": 0, "size": _LEDGER_BYTES}
        group = gpu.create_bind_group(layout=layout, entries=[{"binding": 0, "resource": window}])
        handle = gpu.create_compute_pipeline(
            layout=gpu.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": gpu.create_shader_module(code=_COUNTING), "entry_point": "main"},
        )
        self.command = Command(Pipeline(handle, layout, False), group, None, 1, 1, 1, 0.0)
        self.mark: Copy = self._stamps, 0, self._ledger, _COPIED, 4
        self.has_writes = True  # the stamps have been written
        self.count = Count(0, False)

    def prepare(self, write: Write, passes: int, has_copies: bool) -> Count:
        """Mark the small writes of a submission that is about to start, and return its count."""
        if self.has_writes:
            write(self._ledger, b"\1\0\0\0")
        total, copied = self.count
        return Count((total + passes + self.has_writes + copied) % (1 << 32), has_copies)

    def copy(self, staging: Handle, last: int) -> Copy:
        return self._ledger, _TOTAL, staging, 0, 4

    def expected(self, last: int) -> int:
        return self.count.total
