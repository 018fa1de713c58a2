"""Copies large blocks of host memory in several threads.

One core is slower than the bus to the device, above all when it writes to untouched pages.
"""

import mmap
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from wgarray._types import Bytes

MIN_PART = 2 << 20  # waking a thread takes about as long as copying this many bytes
HUGE_PAGE = 2 << 20
MAX_THREADS = min(8, (os.cpu_count() or 1) // 2)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS - 1, "wgarray-copy")


def _in_parts(length: int, least: int, work: Callable[[slice], None]) -> None:
    """Call `work` on slices of at least `least` bytes that cover a length, in parallel.

    No thread is still at work when this returns, unless the wait for them is interrupted.
    """
    step = -(-length // max(1, min(MAX_THREADS, length // least)))
    started = []
    try:
        for start in range(step, length, step):
            try:
                started.append(_pool().submit(work, slice(start, start + step)))
            except RuntimeError:  # the interpreter is exiting
                work(slice(start, start + step))
        work(slice(step))
    finally:
        for future in started:
            future.result()


def copy_bytes(target: Bytes, source: Bytes) -> None:
    """Copy one vector of bytes to another of the same length."""
    if len(source) < 2 * MIN_PART:
        target[:] = source
    else:
        _in_parts(len(source), MIN_PART, lambda span: target.__setitem__(span, source[span]))


def touch_pages(fresh: Bytes) -> None:
    """Make the system supply a new vector's pages, which takes longer than filling them."""
    if len(fresh) >= 2 * HUGE_PAGE:
        _in_parts(
            len(fresh), HUGE_PAGE, lambda span: fresh[span][:: mmap.PAGESIZE].__setitem__(..., 0)
        )
