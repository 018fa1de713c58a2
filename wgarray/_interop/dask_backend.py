"""wgarray's arrays as the chunks of `dask.array`, and the backend that creates such chunks."""

from collections.abc import Callable
from typing import Any

import numpy
from dask.array import dispatch, map_blocks, register_chunk_type
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch
from dask.utils import Dispatch

from wgarray._array.convert import from_host, to_host
from wgarray._array.core import Array
from wgarray._array.dispatch import registry
from wgarray._interop.dask_values import without_repeats
from wgarray._random.generators import RandomState
from wgarray._random.sources import ExactBitGenerator
from wgarray._random.state import DeviceBitGenerator

_numpy_backend = array_creation_dispatch.dispatch("numpy")
_to_device_dispatch = Dispatch("to_wgarray_dispatch")


def _count(x: Any, **kwargs: Any) -> Any:
    """How many elements a reduction takes in. It is one number, so nothing is uploaded."""
    return _upload(dispatch.numel_lookup.dispatch(numpy.ndarray)(x, **kwargs))


def _upload(host: Any) -> Any:
    """Dask's constant chunks are one broadcast element, and stay so."""
    x = from_host(without_repeats(host))
    return x if x.shape == host.shape else numpy.broadcast_to(x, host.shape)


def to_wgarray(chunk: Any) -> Any:
    """A chunk of any backend on the device, if its dtype can live there."""
    if isinstance(chunk, Array):
        return chunk
    if not isinstance(chunk, numpy.ndarray | numpy.generic):
        chunk = dispatch.to_numpy_dispatch(chunk)
    return _upload(chunk)


def _arange(first: Any, step: Any, block_info: Any) -> Any:
    ((low, high),), dtype = block_info[None]["array-location"], block_info[None]["dtype"]
    found = registry[numpy.arange](first + low * step, first + high * step, step, dtype)
    return found[: high - low]  # rounding may have added one


def _constant(name: str) -> Callable[..., Any]:
    def create(*args: Any, **kwargs: Any) -> Any:
        on_host = getattr(_numpy_backend, name)
        if kwargs.get("meta") is not None:  # as from `ones_like`, whose model decides
            return on_host(*args, **kwargs)
        key = kwargs.pop("name", None)
        return Backend.to_backend(on_host(*args, **kwargs), name=key)

    return create


class Backend(ArrayBackendEntrypoint):
    """What `dask.config.set({"array.backend": "wgarray"})` selects."""

    RandomState = RandomState

    ones = staticmethod(_constant("ones"))
    zeros = staticmethod(_constant("zeros"))
    empty = staticmethod(_constant("empty"))
    full = staticmethod(_constant("full"))

    @staticmethod
    def default_bit_generator(seed: Any = None) -> Any:
        """As in `default_rng`, a seed asks for NumPy's exact stream."""
        return DeviceBitGenerator() if seed is None else ExactBitGenerator(seed)

    @staticmethod
    def arange(start: Any = None, /, stop: Any = None, step: Any = 1, **kwargs: Any) -> Any:
        """Dask's own, given `like`, has the keys of NumPy's chunks and is mistaken for them."""
        model = _numpy_backend.arange(start, stop, step, **kwargs)
        # With a step too fine for its start, Dask has come back here for a range from zero.
        if kwargs.get("like") is not None or isinstance(model._meta, Array):
            return model
        first = 0 if start is None or stop is None else start
        meta = to_wgarray(model._meta)
        return map_blocks(_arange, first, step, chunks=model.chunks, dtype=meta.dtype, meta=meta)

    @classmethod
    def to_backend_dispatch(cls) -> Any:
        return _to_device_dispatch

    @classmethod
    def to_backend(cls, data: Any, **kwargs: Any) -> Any:
        """Even if `_meta` is on the device, for some of Dask's functions give NumPy's chunks."""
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
