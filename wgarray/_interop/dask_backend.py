"""wgarray's arrays as the chunks of `dask.array`, and the backend that creates such chunks.

The package's entry point names `Backend`, and pickled graphs name this module's functions, so none
of them may move.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import dask.array
import numpy
from dask.array import dispatch, map_blocks, register_chunk_type
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch
from dask.utils import Dispatch

from wgarray._array.convert import from_host, to_host
from wgarray._array.core import Array
from wgarray._array.dispatch import registry
from wgarray._array.ndarray import ndarray
from wgarray._interop.dask_values import without_repeats
from wgarray._random.generators import RandomState
from wgarray._random.sources import ExactBitGenerator
from wgarray._random.state import DeviceBitGenerator
from wgarray._types import HostArray

_numpy_backend = array_creation_dispatch.dispatch("numpy")
_to_device_dispatch = Dispatch("to_wgarray_dispatch")


def _count(x: Array, **kwargs: object) -> ndarray:
    """Return how many elements a reduction takes in, which needs no transfer."""
    return _upload(dispatch.numel_lookup.dispatch(numpy.ndarray)(x, **kwargs))


def _upload(host: HostArray | numpy.generic) -> Any:
    """Upload a chunk. Dask's constant chunks are one broadcast element, and stay so."""
    x = from_host(without_repeats(host))
    return x if x.shape == host.shape else numpy.broadcast_to(x, host.shape)


def to_wgarray(chunk: Any) -> Any:
    """Move a chunk of any backend to the device, or to NumPy if the device lacks its dtype."""
    if isinstance(chunk, Array):
        return chunk
    if not isinstance(chunk, numpy.ndarray | numpy.generic):
        chunk = dispatch.to_numpy_dispatch(chunk)
    return _upload(chunk)


def _arange(first: float, step: float, block_info: Mapping[int | None, Any]) -> ndarray:
    """Create one chunk of a range on the device."""
    ((low, high),), dtype = block_info[None]["array-location"], block_info[None]["dtype"]
    found = registry[numpy.arange](first + low * step, first + high * step, step, dtype)
    return found[: high - low]  # rounding may have added an element


def _constant(name: str) -> Callable[..., Any]:
    """Make a creation function, such as `ones`, that moves NumPy's chunks to the device."""

    def create(*args: Any, **kwargs: Any) -> Any:
        on_host = getattr(_numpy_backend, name)
        if kwargs.get("meta") is not None:  # as in `ones_like`, where the given array decides
            return on_host(*args, **kwargs)
        key = kwargs.pop("name", None)
        return Backend.to_backend(on_host(*args, **kwargs), name=key)

    return create


class Backend(ArrayBackendEntrypoint):
    """The backend that `dask.config.set({"array.backend": "wgarray"})` selects."""

    RandomState = RandomState

    ones = staticmethod(_constant("ones"))
    zeros = staticmethod(_constant("zeros"))
    empty = staticmethod(_constant("empty"))
    full = staticmethod(_constant("full"))

    @staticmethod
    def default_bit_generator(
        seed: int | numpy.random.SeedSequence | None = None,
    ) -> numpy.random.BitGenerator:
        """Return a bit generator that draws on the device, or for a seed, NumPy's numbers."""
        return DeviceBitGenerator() if seed is None else ExactBitGenerator(seed)

    @staticmethod
    def arange(
        start: float | None = None, /, stop: float | None = None, step: float = 1, **kwargs: object
    ) -> dask.array.Array:
        """Create a range whose chunks are made on the device.

        Dask's own `arange`, given `like`, would do that too. But its chunks have the same keys as
        NumPy's, and would be mistaken for them.
        """
        model = _numpy_backend.arange(start, stop, step, **kwargs)
        # If the step is too fine for the start, Dask has called this again for a range from zero,
        # and the chunks are on the device already.
        if kwargs.get("like") is not None or isinstance(model._meta, Array):
            return model
        first = 0 if start is None or stop is None else start
        meta = to_wgarray(model._meta)
        return map_blocks(_arange, first, step, chunks=model.chunks, dtype=meta.dtype, meta=meta)

    @classmethod
    def to_backend_dispatch(cls) -> Dispatch:
        return _to_device_dispatch

    @classmethod
    def to_backend(cls, data: dask.array.Array, **kwargs: object) -> dask.array.Array:
        """Move every chunk to the device.

        This is done even if `_meta` is already there, since some of Dask's functions give NumPy's
        chunks regardless.
        """
        return data.map_blocks(to_wgarray, meta=to_wgarray(data._meta), **kwargs)


# Dask's defaults for concatenate, take, tensordot, einsum and divide call NumPy's functions, which
# dispatch to the device. Its other look-ups would fail, or make chunks on the host.
register_chunk_type(Array)
dispatch.percentile_lookup.register(Array, dispatch.percentile_lookup.dispatch(numpy.ndarray))
dispatch.empty_lookup.register(Array, registry[numpy.empty])
dispatch.numel_lookup.register(Array, _count)
dispatch.to_numpy_dispatch.register(Array, to_host)
_to_device_dispatch.register(object, to_wgarray)
array_creation_dispatch.register_backend("wgarray", Backend())
