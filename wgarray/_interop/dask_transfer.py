"""How `distributed` sends and spills an array: as one frame, without broadcast repeats."""

from typing import Any

import numpy
from distributed.protocol import dask_deserialize, dask_serialize

from wgarray._array.convert import from_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.ndarray import ndarray
from wgarray._interop.dask_values import without_repeats


@dask_serialize.register(Array)
def _serialize(x: ndarray) -> tuple[dict[str, object], list[memoryview]]:
    host = without_repeats(x).to_numpy()
    header = {"dtype": x.dtype.str, "shape": x.shape, "sent": host.shape, "scalar": is_scalar(x)}
    return header, [host.reshape(-1).view("u1").data]


@dask_deserialize.register(Array)
def _deserialize(header: dict[str, Any], frames: list[memoryview]) -> Any:
    (frame,) = frames
    host = numpy.frombuffer(frame, header["dtype"]).reshape(header["sent"])
    x, shape = from_host(host[()] if header["scalar"] else host), tuple(header["shape"])
    return x if x.shape == shape else numpy.broadcast_to(x, shape)
