"""The backend through which einops works on wgarray's arrays."""

from einops._backends import AbstractBackend

from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_inexact
from wgarray._numpy.creation.from_data import asarray
from wgarray._numpy.creation.ranges import arange
from wgarray._numpy.linalg.einsum import einsum
from wgarray._numpy.manipulation.joining import concatenate, stack
from wgarray._numpy.manipulation.shapes import expand_dims
from wgarray._numpy.manipulation.tiling import tile
from wgarray._types import HostArray


class EinopsBackend(AbstractBackend):
    """wgarray's backend, which einops finds among the subclasses of its `AbstractBackend`."""

    framework_name = "wgarray"

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, Array)

    def is_float_type(self, x: ndarray) -> bool:
        return is_inexact(x.dtype)

    def from_numpy(self, x: HostArray) -> ndarray:
        return asarray(x)

    def to_numpy(self, x: ndarray) -> HostArray:
        return x.to_numpy()

    def arange(self, start: int, stop: int) -> ndarray:
        return arange(start, stop)

    def add_axis(self, x: ndarray, new_position: int) -> ndarray:
        return expand_dims(x, new_position)

    def tile(self, x: ndarray, repeats: tuple[int, ...]) -> ndarray:
        return tile(x, repeats)

    def stack_on_zeroth_dimension(self, tensors: list[ndarray]) -> ndarray:
        return stack(tensors)

    def concat(self, tensors: list[ndarray], axis: int) -> ndarray:
        return concatenate(tensors, axis)

    def einsum(self, pattern: str, *x: ndarray) -> ndarray:
        return einsum(pattern, *x)
