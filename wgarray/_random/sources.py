"""Where one call gets its standard variates: from NumPy's exact stream, or from the device's."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray import _view
from wgarray._array.convert import tape_among, upload
from wgarray._dtypes import FLOAT64, UINT32, DType
from wgarray._engine.tape import Tape
from wgarray._graph import Value
from wgarray._primitives import random_bits, table
from wgarray._primitives.elementwise import Term
from wgarray._primitives.order import sorting_order
from wgarray._random import host
from wgarray._random.stream import Blocks, Stream
from wgarray._view import Layout, Shape


class Source:
    """`generator` is NumPy's. Results go to the device of the first array among `arguments`."""

    def __init__(self, generator: Any, arguments: Sequence[Any]) -> None:
        self.generator = generator
        self._arguments = arguments

    @functools.cached_property
    def tape(self) -> Tape:
        return tape_among(self._arguments)

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        """Uniform in [0, 1)."""
        raise NotImplementedError

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        raise NotImplementedError

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        raise NotImplementedError

    def order(self, shape: Shape, axis: int = 0) -> Value:
        """uint32 positions along an axis, shuffled afresh in each row."""
        raise NotImplementedError


def _pcg64_bits(bit_generator: Any, layout: Layout, tape: Tape) -> Value:
    """The next outputs, computed on the device. The host's state skips them."""
    with bit_generator.lock:
        whole = bit_generator.state
        start, increment = whole["state"]["state"], whole["state"]["inc"]
        buffered = whole["uinteger"] if whole["has_uint32"] else None
        bits = random_bits.pcg64(layout, start, increment, buffered, tape)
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


class ExactSource(Source):
    def _drawn(self, name: str, shape: Shape, dtype: DType) -> Term:
        options = {} if dtype == FLOAT64 else {"dtype": dtype}  # RandomState takes none
        found = host.draw(getattr(self.generator, name), shape, **options)
        return Term.of(upload(found, self.tape))

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        if not can_jump(self.generator):
            return self._drawn("random", shape, dtype)
        layout = _view.dense(shape, random_bits.bits_for(dtype))
        bits = host.draw(_pcg64_bits, self.generator.bit_generator, layout, self.tape)
        return random_bits.unit(bits, dtype)

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        return self._drawn("standard_normal", shape, dtype)

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        return self._drawn("standard_exponential", shape, dtype)

    def order(self, shape: Shape, axis: int = 0) -> Value:
        along = [-1 if place == axis else 1 for place in range(len(shape))]
        rows = numpy.empty(shape, UINT32)
        rows[...] = numpy.arange(shape[axis], dtype=UINT32).reshape(along)
        if len(shape) == 1:
            host.draw(self.generator.shuffle, rows)
        else:
            host.draw(self.generator.permuted, rows, axis=axis, out=rows)
        return upload(rows, self.tape)


class DeviceSource(Source):
    def __init__(self, generator: Any, arguments: Sequence[Any], stream: Stream) -> None:
        super().__init__(generator, arguments)
        self._stream = stream

    def _blocks(self, shape: Shape, dtype: DType = FLOAT64) -> Blocks:
        self.tape.check_size(_view.dense(shape, dtype))
        return self._stream.next_blocks(shape, self.tape)

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        return random_bits.unit(self._blocks(shape, dtype).half(0, dtype), dtype)

    def positive_unit(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        """Uniform in (0, 1), for taking logarithms."""
        return random_bits.unit(self._blocks(shape, dtype).half(0, dtype), dtype, positive=True)

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        """By Box and Muller's transform."""
        blocks = self._blocks(shape, dtype)
        size = random_bits.unit(blocks.half(0, dtype), dtype, positive=True)
        turn = random_bits.unit(blocks.half(1, dtype), dtype, positive=True)
        return table.sqrt(-2 * table.log(size)) * table.cos(math.pi * turn)

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> Term:
        return 0 - table.log(self.positive_unit(shape, dtype))

    def integers(self, shape: Shape, low: Any, span: Any, dtype: DType) -> Value:
        """From `low` on, `span` values. Both are uint64 or ints, modulo 2 ** 64."""
        return random_bits.integers(self._blocks(shape, dtype), low, span, dtype)

    def order(self, shape: Shape, axis: int = 0) -> Value:
        return sorting_order(self._blocks(shape).half(0), axis)
