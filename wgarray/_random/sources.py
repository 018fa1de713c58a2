"""The sources of one call's standard variates: NumPy's generator, or Philox on the device."""

import math
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.convert import stream_among, upload
from wgarray._core.policy import policy
from wgarray._core.trace import in_progress, innermost_hiding_trace
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, UINT32, DType
from wgarray._engine.stream import Stream
from wgarray._interop.numpy import bit_generator_of, global_random_state
from wgarray._layouts import Layout, Shape
from wgarray._locks import cached_property
from wgarray._primitives import random_bits
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table, transcendental
from wgarray._primitives.sort import sorting_order
from wgarray._random import host
from wgarray._random.seeded.sequences import is_pcg64_known, pcg64_after
from wgarray._random.state import Blocks, DeviceBitGenerator, PhiloxState, blocks_keyed_by


class VariateSource:
    """The source of the standard variates from which one call makes its draw.

    Attributes:
        generator: NumPy's generator, for whatever is drawn on the host.
    """

    def __init__(self, generator: Any, arguments: Sequence[object]) -> None:
        self.generator = generator
        self._arguments = arguments

    @cached_property
    def stream(self) -> Stream:
        """The stream of the device that gets the results: that of the call's first device array."""
        return stream_among(self._arguments)

    def spares_the_compiler(self) -> bool:
        """Return whether NumPy should make a draw by rejection, whose shader may take FXC 20 s."""
        if policy.limit < 0 or in_progress() or not self.stream.target.through_fxc:
            return False
        return not isinstance(bit_generator_of(self.generator), DeviceBitGenerator)

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """Draw variates that are uniform in [0, 1)."""
        raise NotImplementedError

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """Draw standard normal variates."""
        raise NotImplementedError

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """Draw standard exponential variates."""
        raise NotImplementedError

    def order(self, shape: Shape, axis: int = 0) -> Value:
        """Draw a permutation of the uint32 positions along an axis, a separate one for each row."""
        raise NotImplementedError


def _pcg64_bits(bit_generator: Any, layout: Layout, stream: Stream) -> Value:
    """Compute the next outputs of PCG64 on the device, and move the host's state past them."""
    with stream.lock, bit_generator.lock:  # in the order of a draw on the host
        state = bit_generator.state
        bits = random_bits.pcg64(layout, state, stream)
        bit_generator.state = pcg64_after(state, layout.size, layout.dtype == UINT32)
    return bits


class ExactBitGenerator(numpy.random.PCG64):
    """PCG64 as a class of this package, since Dask picks a `Generator` by the bits' module.

    Pickles name this class by its module, so it may not move.
    """


def can_jump(generator: object) -> bool:
    """Return whether a generator runs on PCG64, whose outputs the device can compute."""
    kind = type(bit_generator_of(generator))
    return kind in (numpy.random.PCG64, ExactBitGenerator) and is_pcg64_known()


class ExactSource(VariateSource):
    """A source of exactly the variates that NumPy's generator would give."""

    def _drawn(self, name: str, shape: Shape, dtype: DType) -> MathValue:
        """Call a method of NumPy's generator, and upload what it draws."""
        options = {} if dtype == FLOAT64 else {"dtype": dtype}  # RandomState has no `dtype`
        found = host.draw(getattr(self.generator, name), shape, **options)
        return MathValue.of(upload(found, self.stream))

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        if not can_jump(self.generator):
            return self._drawn("random", shape, dtype)
        layout = _layouts.dense(shape, random_bits.bits_for(dtype))
        bits = host.draw(_pcg64_bits, bit_generator_of(self.generator), layout, self.stream)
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
    """A source of variates that Philox computes on the device."""

    def __init__(self, generator: Any, arguments: Sequence[object], philox: PhiloxState) -> None:
        super().__init__(generator, arguments)
        self._philox = philox

    def blocks(self, shape: Shape, dtype: DType = FLOAT64) -> Blocks:
        """Return the inputs of Philox for one draw."""
        self.stream.check_size(_layouts.dense(shape, dtype))
        if self.generator is global_random_state() and innermost_hiding_trace() is None:
            # NumPy's own `get_state` and `set_state` see only the host's state, so that decides.
            return blocks_keyed_by(self.generator, shape, self.stream)
        return self._philox.next_blocks(shape, self.stream)

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        return random_bits.unit(self.blocks(shape, dtype).half(0, dtype), dtype)

    def positive_unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """Draw variates that are uniform in (0, 1), and so have logarithms."""
        return random_bits.unit(self.blocks(shape, dtype).half(0, dtype), dtype, positive=True)

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """Draw standard normal variates by the Box-Muller transform."""
        blocks = self.blocks(shape, dtype)
        size = random_bits.unit(blocks.half(0, dtype), dtype, positive=True)
        turn = random_bits.unit(blocks.half(1, dtype), dtype, positive=True)
        return table.sqrt(-2 * transcendental.log(size)) * transcendental.cos(math.pi * turn)

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        return 0 - transcendental.log(self.positive_unit(shape, dtype))

    def integers(
        self, shape: Shape, low: int | MathValue, span: int | MathValue, dtype: DType
    ) -> Value:
        """Draw from the `span` integers that start at `low`. Both are taken modulo 2 ** 64."""
        return random_bits.integers(self.blocks(shape, dtype), low, span, dtype)

    def order(self, shape: Shape, axis: int = 0) -> Value:
        return sorting_order(self.blocks(shape).half(0), axis)
