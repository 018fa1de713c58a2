"""Where one call gets its standard variates: from NumPy's exact stream, or from the device's."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.convert import stream_among, upload
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, UINT32, DType
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout, Shape
from wgarray._primitives import random_bits
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table
from wgarray._primitives.sort import sorting_order
from wgarray._random import host
from wgarray._random.state import Blocks, PhiloxState


class VariateSource:
    """`generator` is NumPy's. Results go to the device of the first array among `arguments`."""

    def __init__(self, generator: Any, arguments: Sequence[Any]) -> None:
        self.generator = generator
        self._arguments = arguments

    @functools.cached_property
    def stream(self) -> Stream:
        return stream_among(self._arguments)

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """Uniform in [0, 1)."""
        raise NotImplementedError

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        raise NotImplementedError

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        raise NotImplementedError

    def order(self, shape: Shape, axis: int = 0) -> Value:
        """uint32 positions along an axis, shuffled afresh in each row."""
        raise NotImplementedError


def _pcg64_bits(bit_generator: Any, layout: Layout, stream: Stream) -> Value:
    """The next outputs, computed on the device. The host's state skips them."""
    with bit_generator.lock:
        whole = bit_generator.state
        start, increment = whole["state"]["state"], whole["state"]["inc"]
        buffered = whole["uinteger"] if whole["has_uint32"] else None
        bits = random_bits.pcg64(layout, start, increment, buffered, stream)
        steps, in_halves = layout.size, layout.dtype == UINT32
        if in_halves and layout.size:
            halves = layout.size - whole["has_uint32"]
            steps, whole["has_uint32"] = (halves + 1) // 2, halves % 2
        moved = random_bits.pcg64_jump(steps) * random_bits.pcg64_stride(start, increment)
        end = whole["state"]["state"] = (start + moved) % random_bits.PCG_MODULUS
        if in_halves and steps:  # the last output's high half stays in the state, even if spent
            folded = (end >> 64 ^ end) % 2**64
            whole["uinteger"] = ((folded << 64 | folded) >> (end >> 122) + 32) % 2**32
        bit_generator.state = whole
    return bits


class ExactBitGenerator(numpy.random.PCG64):
    """PCG64 as a class of this package, for libraries that find a generator by its bits' module."""


def can_jump(generator: Any) -> bool:
    bits = getattr(generator, "bit_generator", None)
    return type(bits) in (numpy.random.PCG64, ExactBitGenerator)


class ExactSource(VariateSource):
    def _drawn(self, name: str, shape: Shape, dtype: DType) -> MathValue:
        options = {} if dtype == FLOAT64 else {"dtype": dtype}  # RandomState takes none
        found = host.draw(getattr(self.generator, name), shape, **options)
        return MathValue.of(upload(found, self.stream))

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        if not can_jump(self.generator):
            return self._drawn("random", shape, dtype)
        layout = _layouts.dense(shape, random_bits.bits_for(dtype))
        bits = host.draw(_pcg64_bits, self.generator.bit_generator, layout, self.stream)
        return random_bits.unit(bits, dtype)

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        return self._drawn("standard_normal", shape, dtype)

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        return self._drawn("standard_exponential", shape, dtype)

    def order(self, shape: Shape, axis: int = 0) -> Value:
        along = [-1 if place == axis else 1 for place in range(len(shape))]
        rows = numpy.empty(shape, UINT32)
        rows[...] = numpy.arange(shape[axis], dtype=UINT32).reshape(along)
        if len(shape) == 1:
            host.draw(self.generator.shuffle, rows)
        else:
            host.draw(self.generator.permuted, rows, axis=axis, out=rows)
        return upload(rows, self.stream)


class DeviceSource(VariateSource):
    def __init__(self, generator: Any, arguments: Sequence[Any], stream: PhiloxState) -> None:
        super().__init__(generator, arguments)
        self._stream = stream

    def _blocks(self, shape: Shape, dtype: DType = FLOAT64) -> Blocks:
        self.stream.check_size(_layouts.dense(shape, dtype))
        return self._stream.next_blocks(shape, self.stream)

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        return random_bits.unit(self._blocks(shape, dtype).half(0, dtype), dtype)

    def positive_unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """Uniform in (0, 1), for taking logarithms."""
        return random_bits.unit(self._blocks(shape, dtype).half(0, dtype), dtype, positive=True)

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """By Box and Muller's transform."""
        blocks = self._blocks(shape, dtype)
        size = random_bits.unit(blocks.half(0, dtype), dtype, positive=True)
        turn = random_bits.unit(blocks.half(1, dtype), dtype, positive=True)
        return table.sqrt(-2 * table.log(size)) * table.cos(math.pi * turn)

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        return 0 - table.log(self.positive_unit(shape, dtype))

    def integers(self, shape: Shape, low: Any, span: Any, dtype: DType) -> Value:
        """From `low` on, `span` values. Both are uint64 or ints, modulo 2 ** 64."""
        return random_bits.integers(self._blocks(shape, dtype), low, span, dtype)

    def order(self, shape: Shape, axis: int = 0) -> Value:
        return sorting_order(self._blocks(shape).half(0), axis)
