"""The public functions that choose devices, wait for them, and manage and count their memory."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Iterator

from wgarray import _config
from wgarray._array.convert import home_named, stream_named
from wgarray._array.masks.deferred import realise_all
from wgarray._engine.open_devices import open_streams
from wgarray._placement.unsent import send_waiting
from wgarray._runtime.adapters import Device, DeviceLike, all_devices, preferring
from wgarray._runtime.stats import counters


def devices() -> list[Device]:
    """Return every adapter, best first.

    The first is the default device, unless `WGARRAY_DEVICE` is set.
    """
    return list(all_devices())


@contextlib.contextmanager
def default_device(device: DeviceLike | None) -> Iterator[Device]:
    """Make new arrays go on a device, during a `with` block in this thread or task.

    Args:
        device: A `Device`, its index, part of its name, or None for the present default.

    Returns:
        A context manager that gives the `Device`.
    """
    found = home_named(device).device
    with preferring(found):
        yield found


def flush() -> None:
    """Start all pending work, and return without waiting for it."""
    for stream in open_streams():
        stream.flush()


def synchronize() -> None:
    """Run all pending work, wait for it to finish, and raise any error that it met.

    A late error, such as a bad index, is raised here only in the thread that caused it, and only if
    no read has raised it yet.
    """
    send_waiting()
    realise_all()
    for stream in open_streams():
        stream.synchronize()


def empty_cache() -> None:
    """Run all pending work, and give the memory that no array uses back to the drivers.

    The host copies of large arrays are dropped too, if the device has the same elements.
    """
    send_waiting()
    realise_all()
    for stream in open_streams():
        stream.flush()
        stream.run_locked(stream.free_cached_arrays)
        stream.run_locked(stream.home.age_mirrors, sys.maxsize)
        stream.run_locked(stream.runtime.pool.trim, 0)


def set_memory_limit(limit: int | str | None, device: DeviceLike | None = None) -> int | None:
    """Bound the memory that arrays take on a device. Work that needs more raises MemoryError.

    Args:
        limit: A number of bytes, a string such as "6 GiB", or None for the default. That is no
            limit, unless the device uses the host's memory and so must leave the system room.
        device: A `Device`, its index, part of its name, or None for the default one.

    Returns:
        The previous limit in bytes, or None if it was the default.
    """
    if isinstance(limit, str):
        limit = _config.size_in_bytes(limit, "limit")
    if limit is not None and (limit := operator.index(limit)) < 0:
        raise ValueError(f"a memory limit cannot be negative, but {limit} was given")
    send_waiting()
    stream = stream_named(device)
    return stream.run_locked(stream.runtime.pool.set_limit, limit)


def _collect_freed_memory() -> None:
    """Give each pool the buffers of dropped arrays, so that the counters are up to date."""
    send_waiting()
    for stream in open_streams():
        with stream.lock:
            if stream.refusal is None:
                if stream.backlog:  # or the counts would depend on timing
                    stream.run_locked(stream.start_backlog)
                    stream.submit()
                stream.runtime.pool.collect()


def stats() -> dict[str, int]:
    """Return the counts of work since `reset_stats`, and the memory in use, over all devices.

    Pending work is not counted until it runs. The keys are `dispatches`, `submits`, `compiles`,
    `uploads`, `downloads`, `host_operations`, `host_fallbacks`, `bytes_in_use` and `peak_bytes`.
    The last two count the device's memory alone.
    """
    _collect_freed_memory()
    return counters.as_dict()


def reset_stats() -> None:
    """Set the counts of `stats` to zero, and start `peak_bytes` again from `bytes_in_use`."""
    _collect_freed_memory()
    counters.reset()
