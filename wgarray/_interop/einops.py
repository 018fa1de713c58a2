"""Lets einops work on wgarray's arrays. It finds its backends among the subclasses of its own."""

from typing import Any

import numpy
from einops._backends import AbstractBackend

from wgarray._array.core import Array
from wgarray._dtypes import is_inexact
from wgarray._numpy.creation.from_data import asarray
from wgarray._numpy.creation.ranges import arange
from wgarray._numpy.linalg.einsum import einsum
from wgarray._numpy.manipulation.joining import concatenate, stack
from wgarray._numpy.manipulation.shapes import expand_dims
from wgarray._numpy.manipulation.tiling import tile


class Backend(AbstractBackend):
    framework_name = "wgarray"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, Array)

    def is_float_type(self, x: Any) -> bool:
        return bool(is_inexact(x.dtype))

    def from_numpy(self, x: Any) -> Any:
        return asarray(x)

    def to_numpy(self, x: Any) -> Any:
        return numpy.asarray(x)

    def arange(self, start: int, stop: int) -> Any:
        return arange(start, stop)

    def add_axis(self, x: Any, new_position: int) -> Any:
        return expand_dims(x, new_position)

    def tile(self, x: Any, repeats: tuple[int, ...]) -> Any:
        return tile(x, repeats)

    def stack_on_zeroth_dimension(self, tensors: list[Any]) -> Any:
        return stack(tensors)

    def concat(self, tensors: list[Any], axis: int) -> Any:
        return concatenate(tensors, axis)

    def einsum(self, pattern: str, *x: Any) -> Any:
        return einsum(pattern, *x)
