"""Devices, waiting, memory and counters."""

import contextlib
import operator
from collections.abc import Iterator

from wgarray import _config
from wgarray._array.convert import stream_named
from wgarray._engine.open_devices import open_streams
from wgarray._runtime.adapters import Device, all_devices, preferring
from wgarray._runtime.stats import counters


def devices() -> list[Device]:
    """Every adapter, best first. The first is the default, unless `WGARRAY_DEVICE` is set."""
    return list(all_devices())


@contextlib.contextmanager
def default_device(device: Device | int | str | None) -> Iterator[Device]:
    """Make new arrays on a device, for a `with` block in this thread or task.

    Args:
        device: A `Device`, its index, part of its name, or None for the present default.
    """
    found = stream_named(device).device
    with preferring(found):
        yield found


def flush() -> None:
    """Start all pending work, and return without waiting for it."""
    for stream in open_streams():
        stream.flush()


def synchronize() -> None:
    """Run all pending work and wait for it. Raises any error that the work met."""
    for stream in open_streams():
        stream.synchronize()


def empty_cache() -> None:
    """Run all pending work, and give the memory that no array uses back to the drivers."""
    for stream in open_streams():
        stream.flush()
        stream.run_locked(stream.free_cached_arrays)
        stream.run_locked(stream.runtime.pool.trim, 0)


def set_memory_limit(
    limit: int | str | None, device: Device | int | str | None = None
) -> int | None:
    """Bound the memory that arrays take on a device. Work that needs more raises MemoryError.

    Args:
        limit: Bytes, a text such as "6 GiB", or None for no limit.
        device: A `Device`, its index, part of its name, or None for the default one.

    Returns:
        The limit that held before.
    """
    if isinstance(limit, str):
        limit = _config.size_in_bytes(limit, "limit")
    if limit is not None and (limit := operator.index(limit)) < 0:
        raise ValueError(f"a memory limit cannot be negative, but {limit} was given")
    stream = stream_named(device)
    return stream.run_locked(stream.runtime.pool.set_limit, limit)


def _collect() -> None:
    for stream in open_streams():
        with stream.lock:
            if stream.refusal is None:
                stream.runtime.pool.collect()


def stats() -> dict[str, int]:
    """Counts since `reset_stats`, over all devices. Pending work is not counted until it runs.

    The keys are `dispatches`, `submits`, `compiles`, `uploads`, `downloads`, `host_fallbacks`,
    `bytes_in_use` and `peak_bytes`.
    """
    _collect()
    return counters.as_dict()


def reset_stats() -> None:
    """Zero the counts, and start `peak_bytes` again from `bytes_in_use`."""
    _collect()
    counters.reset()
