"""The driver for Metal, which never lets wgpu wait.

wgpu's wait looks only for a command buffer that succeeds, so it never returns if the system kills
one, and Ctrl-C cannot end it. A poll that does not wait sees a killed one as finished, and the
tally then shows the loss.
"""

import math
import time
from collections.abc import Sequence

from wgarray._runtime.allocator import Handle
from wgarray._runtime.interface import Command
from wgarray._runtime.native import NativeDriver
from wgarray._runtime.receipts import Copy

NAP_SECONDS = 0.0005  # wgpu's own wait sleeps for twice this between polls
FIRST_NUDGE_SECONDS = 1.0  # each later nudge comes after twice as long a wait
# Work is given up after this wait, plus so many times its estimate, which is already pessimistic.
PATIENCE_SECONDS = 300.0
PATIENCE_FACTOR = 100


class PollingDriver(NativeDriver):
    """A `NativeDriver` that waits by polling and sleeping, and that keeps a tally."""

    # A poll tells only whether all work has finished, so each wait leaves the device idle.
    max_in_flight = 128

    def __init__(self, gpu: Handle) -> None:
        super().__init__(gpu, keeps_tally=True)
        self._latest = self._finished = 0  # the last ticket given, and the last known to be done
        self._seconds = 0.0  # the estimated time of the work since the device was last seen idle
        # Releasing the last reference to a device waits for its work, as would happen at exit.
        self._lib.wgpuDeviceAddRef(self._device)

    def submit(self, pending: list[Command], count: int, copies: Sequence[Copy]) -> int:
        self._expect(pending[:count])
        ticket = self._latest = super().submit(pending, count, copies)
        return ticket

    def time(self, pending: list[Command], count: int) -> list[tuple[float, float]]:
        self._expect(pending[:count])
        return super().time(pending, count)

    def _expect(self, commands: list[Command]) -> None:
        """Allow for the time of some commands. A user's WGSL may take any time at all."""
        self._seconds += sum([x.seconds if x.pipeline.trusted else math.inf for x in commands])

    def wait(self, ticket: int) -> None:
        if not 0 < ticket <= self._finished:
            self._poll(())

    def _await_outcome(self, ticket: int) -> None:
        while not self._outcomes:
            self._poll(self._outcomes)

    def _poll(self, outcomes: Sequence[object]) -> None:
        """Return once all work has finished, or something has been put in `outcomes`."""
        spin_until = time.perf_counter() + self._spin_seconds
        waited, next_nudge = 0.0, FIRST_NUDGE_SECONDS
        while not self._lib.wgpuDevicePoll(self._device, False, self._ffi.NULL):
            if outcomes:
                return
            if time.perf_counter() < spin_until:
                continue
            if waited > PATIENCE_SECONDS + PATIENCE_FACTOR * self._seconds:
                raise self.lose(f"its work had not finished after {waited:,.0f} s")
            if waited >= next_nudge:
                # wgpu keeps the number of whichever submission reported last, and one that is
                # killed may report before an older one. Any new submission puts that right.
                next_nudge *= 2
                self.submit([], 0, ())
            time.sleep(NAP_SECONDS)
            waited += NAP_SECONDS  # a clock would also count the time that the process is stopped
        self._finished, self._seconds = self._latest, 0.0
