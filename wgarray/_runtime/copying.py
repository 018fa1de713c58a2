"""Large copies in host memory. One core is slower than the bus, above all into untouched pages."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

MIN_PART = 512 << 10  # bytes; waking a thread takes about as long as copying this many
MAX_THREADS = min(8, (os.cpu_count() or 1) // 2)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS - 1, "wgarray-copy")


def copy_bytes(target: Any, source: Any) -> None:
    """Between NumPy's vectors of bytes. No thread touches either once this has returned."""
    parts = min(MAX_THREADS, len(source) // MIN_PART)
    if parts < 2:
        target[:] = source
        return
    step, started = -(-len(source) // parts), []
    try:
        for start in range(step, len(source), step):
            span = slice(start, start + step)
            try:
                started.append(_pool().submit(target.__setitem__, span, source[span]))
            except RuntimeError:  # the interpreter is exiting
                target[span] = source[span]
        target[:step] = source[:step]
    finally:
        for future in started:
            future.result()
