"""The random stream from which layers draw their first weights."""

import operator
from typing import Any

import numpy

from wgarray._array import core
from wgarray._array.convert import device_dtype, tape_named
from wgarray._dtypes import FLOAT32, FLOAT64, component
from wgarray._numpy.arguments import as_shape
from wgarray._primitives.random_bits import unit
from wgarray._random.stream import Stream

__all__ = ["manual_seed"]

_stream = Stream(numpy.random.SeedSequence())


def manual_seed(seed: int) -> None:
    """Make the weights of layers built from now on repeatable."""
    _stream.set_words(Stream(numpy.random.SeedSequence(operator.index(seed))).words())


def uniform(bound: float, shape: tuple[int, ...], dtype: Any, device: Any) -> Any:
    dtype = FLOAT32 if dtype is None else device_dtype(dtype)
    work = FLOAT64 if component(dtype) == FLOAT64 else FLOAT32
    bits = _stream.next_blocks(as_shape(shape), tape_named(device)).half(0, work)
    return core.wrap(((2 * unit(bits, work) - 1) * bound).astype(dtype))
