"""Dask workers that each own a GPU. Arrays work as Dask's chunks without this module."""

import itertools as _itertools
import typing as _typing
from collections import abc as _abc

try:
    import dask as _dask
    import distributed as _distributed
except ModuleNotFoundError as _error:
    _error.add_note('wgarray.dask needs Dask: pip install "wgarray[dask]"')
    raise

from wgarray._core.home import change_default_device as _change_default_device
from wgarray._engine.open_devices import open_streams as _open_streams
from wgarray._interop.dask_worker import FinishTasks as _FinishTasks
from wgarray._placement.unsent import send_waiting as _send_waiting
from wgarray._runtime import adapters as _adapters

__all__ = ["dask_setup", "local_cluster"]


class _Cluster(_distributed.LocalCluster):
    """A local cluster that reuses its workers' numbers."""

    def new_worker_spec(self) -> dict[int, dict[str, object]]:
        """Give a new worker the lowest number that is free, since the number picks its device."""
        return {next(n for n in _itertools.count() if n not in self.worker_spec): self.new_spec}


def _each_gpu(found: _abc.Sequence[_adapters.Device]) -> list[_adapters.Device]:
    """Return each GPU once, under the best backend. `found` is ordered from best to worst."""
    best = found[0]
    is_software = best.kind == "software"
    return [x for x in found if x.backend == best.backend and (x.kind == "software") == is_software]


def _indices(devices: _abc.Iterable[_adapters.DeviceLike] | None) -> list[int]:
    """Check the `devices` argument, and return the index of each worker's device."""
    if devices is None:
        _adapters.find_device("")  # raises if there is no adapter
        devices = _each_gpu(_adapters.all_devices())
    if isinstance(devices, _adapters.DeviceLike):
        raise TypeError(f"devices must be a list with one device for each worker, not {devices!r}")
    found = []
    for x in devices:
        if not isinstance(x, _adapters.DeviceLike):
            raise TypeError(f"{x!r} is not a device, an index or a name; see wgarray.devices()")
        device = x if isinstance(x, _adapters.Device) else _adapters.find_device(str(x))
        found.append(device.index)
    if not found:
        raise ValueError("devices is empty, but a cluster needs at least one")
    return found


def local_cluster(
    devices: _abc.Iterable[_adapters.DeviceLike] | None = None, **options: _typing.Any
) -> _distributed.LocalCluster:
    """Start a `distributed.LocalCluster` on loopback, with one worker process for each GPU.

    Args:
        devices: The device of each worker, as a `Device`, its index, or part of its name. A device
            may be repeated. The default is each GPU under the best backend, or the software
            adapter if there is no GPU.
        options: Further arguments of `LocalCluster`, such as `memory_limit` or `env`. There is a
            dashboard only with a `dashboard_address`.
    """
    for name in ("n_workers", "processes", "worker_class"):
        if name in options:
            raise TypeError(f"local_cluster starts a process for each of `devices`; remove {name}=")
    if _dask.config.get("distributed.worker.multiprocessing-method") == "fork":
        raise ValueError(
            "a forked process cannot use the GPU; "
            "set Dask's distributed.worker.multiprocessing-method to 'spawn'"
        )
    indices = _indices(devices)
    env = options.pop("env", None) or {}
    if "WGARRAY_DEVICE" in env:
        raise ValueError("choose the workers' devices with `devices`, not with WGARRAY_DEVICE")

    def nanny(*args: object, name: int, **kwargs: object) -> _distributed.Nanny:
        own = {"WGARRAY_DEVICE": indices[name % len(indices)]}
        return _distributed.Nanny(*args, name=name, env=env | own, **kwargs)

    preload = options.pop("preload", None) or _dask.config.get("distributed.worker.preload")
    options["preload"] = [__name__, *([preload] if isinstance(preload, str) else preload)]
    if options.get("dashboard_address") is None:
        # The scheduler serves its health and metrics regardless, by default on a fixed port.
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        options["scheduler_kwargs"] = quiet | (options.get("scheduler_kwargs") or {})
    options.setdefault("threads_per_worker", 1)
    return _Cluster(n_workers=len(indices), processes=True, worker_class=nanny, **options)


async def dask_setup(worker: _distributed.Worker) -> None:
    """Prepare a worker that was started with `dask worker --preload wgarray.dask`.

    Each of its tasks then waits for its own device work, and raises the errors of that work.
    `local_cluster` does this by itself.
    """
    # A spawned worker imports the user's script before it is given WGARRAY_DEVICE.
    _send_waiting()
    _change_default_device(lambda x: any(stream.device is x for stream in _open_streams()))
    await worker.plugin_add(_FinishTasks(), catch_errors=False)
