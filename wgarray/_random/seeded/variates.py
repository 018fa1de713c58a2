"""The standard variates of a large seeded draw, from which its distribution's formula starts."""

import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy

from wgarray._array.convert import home_among
from wgarray._array.hosted import is_newborn_size
from wgarray._core.policy import SMALL_WORK, policy
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT32, FLOAT64, UINT32, DType
from wgarray._interop.numpy import bit_generator_of
from wgarray._layouts import Shape
from wgarray._placement.rules import MIDDLING_SLACK, device_slack
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table, transcendental
from wgarray._primitives.seeded import nearest_log
from wgarray._random.arguments import require
from wgarray._random.seeded import samplers, sequences
from wgarray._random.seeded.samplers import SeededSampler
from wgarray._random.seeded.sequences import HostGenerator
from wgarray._random.sources import ExactSource, can_jump

# NumPy makes a draw of fewer numbers, wherever work is placed, since the device must be waited for.
# It is beyond middling work, so the last bits of a draw never depend on earlier calls.
FEWEST = SMALL_WORK * MIDDLING_SLACK + 1
# With an H100 the wait takes 0.6 to 1 ms, and NumPy takes 6 ns for a float or an integer.
QUICK_SLACK = 2

# It takes a `SeededSource` or its like on the host, a shape, and a distribution's parameters.
Formula: TypeAlias = Callable[..., Any]


def can_follow(generator: object) -> bool:
    """Return whether the device can compute the outputs of a generator's bit generator."""
    return type(bit_generator_of(generator)) is numpy.random.MT19937 or can_jump(generator)


class SeededSource(ExactSource):
    """A source of NumPy's variates that the device computes.

    Each method raises HostOnly, and draws nothing, if NumPy should make the draw.
    """

    # The functions that a formula may use.
    log, exp, power = nearest_log, transcendental.exp, transcendental.power
    sqrt, where, less, less_equal = table.sqrt, table.where, table.less, table.less_equal

    def __init__(self, generator: HostGenerator, arguments: Sequence[object]) -> None:
        super().__init__(generator, arguments)
        self.is_legacy = sequences.is_legacy(generator)

    def require_gain(self, count: int, dtype: DType, is_quick: bool = False) -> None:
        """Raise HostOnly unless the device should draw this many numbers of a dtype.

        `is_quick` says that NumPy makes each of them with next to no arithmetic or rejection.
        A result that could wait on the host is left there, since small work and forked children
        can then use it without the device.
        """
        require(count >= FEWEST and not is_newborn_size(count * dtype.itemsize))
        if policy.limit >= 0:
            device = home_among(self._arguments).device
            slack = device_slack(device, [dtype]) * (QUICK_SLACK if is_quick else 1)
            require(device.kind != "software" and count >= FEWEST * slack)

    def _sampled(
        self, sampler: SeededSampler, shape: Shape, trial: SeededSampler | None = None
    ) -> MathValue:
        require(not self.spares_the_compiler())
        found = samplers.draw(self.generator, sampler, math.prod(shape), self.stream, trial)
        return MathValue.of(views.reshape(found, shape))

    def _floats(self, sampler: SeededSampler, shape: Shape) -> MathValue:
        self.require_gain(math.prod(shape), sampler.form.dtype)
        return self._sampled(sampler, shape)

    def _unit(self, shape: Shape, dtype: DType) -> MathValue:
        if can_jump(self.generator):
            return super().unit(shape, dtype)
        return self._sampled(samplers.uniform(dtype), shape)

    def unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        self.require_gain(math.prod(shape), dtype, is_quick=not can_jump(self.generator))
        return self._unit(shape, dtype)

    def costly_unit(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        """Draw as `unit` does, for a use that would take NumPy longer than the draw."""
        self.require_gain(math.prod(shape), dtype)
        return self._unit(shape, dtype)

    def positive_unit(self, shape: Shape) -> MathValue:
        """Draw variates that are uniform in (0, 1), and so have logarithms."""
        return self._floats(samplers.uniform(FLOAT64, True), shape)

    def normal(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        sampler = samplers.POLAR if self.is_legacy else samplers.ziggurat("standard_normal", dtype)
        return self._floats(sampler, shape)

    def exponential(self, shape: Shape, dtype: DType = FLOAT64) -> MathValue:
        if self.is_legacy:
            return _by_inversion(self, shape)
        return self._floats(samplers.ziggurat("standard_exponential", dtype), shape)

    def quotient_of_normals(self, shape: Shape) -> MathValue:
        """Draw pairs of normal variates, and divide the first of each by the second."""
        self.require_gain(math.prod(shape), FLOAT64)
        pairs = self.normal((*shape, 2))
        strides = pairs._layout.strides[:-1]
        first, second = (views.restride(pairs, shape, strides, k) for k in range(2))
        return MathValue.of(first) / second

    def offsets(self, shape: Shape, most: int, dtype: DType) -> Value:
        """Draw unsigned integers from 0 to a positive `most`, as for a result of a dtype."""
        sampler, span = samplers.bounded(most, dtype, self.is_legacy), most + 1
        width, is_short = sampler.form.slot_bits, span <= 2**24 and not span & most
        is_scaled = is_short and width == 32 and not self.is_legacy and _takes_top_bits(dtype)
        if not (is_scaled and can_jump(self.generator)):  # or else nothing is waited for
            self.require_gain(math.prod(shape), dtype, not (self.is_legacy and span & most))
        if is_scaled:
            return (self._unit(shape, FLOAT32) * span).astype(UINT32)
        return self._sampled(sampler, shape, samplers.bounded_trial(width, dtype, self.is_legacy))


def _by_inversion(source: Any, shape: Shape) -> Any:
    return -source.log(1 - source.costly_unit(shape))


def _on_host(generator: HostGenerator) -> SimpleNamespace:
    """Return what a formula needs of a `SeededSource`, but on the host."""
    names = "log", "exp", "power", "sqrt", "where", "less", "less_equal"
    found = SimpleNamespace(**{name: getattr(numpy, name) for name in names})
    found.unit, found.normal = generator.random, generator.standard_normal
    found.costly_unit = found.unit
    found.positive_unit = functools.partial(samplers.positive_units, generator)
    found.quotient_of_normals = lambda count: numpy.divide(*found.normal((count, 2)).T)
    found.exponential = generator.standard_exponential
    if sequences.is_legacy(generator):
        found.exponential = functools.partial(_by_inversion, found)
    return found


def agree(is_legacy: bool, ours: Callable[[Any], Any], numpys: Callable[[Any], Any]) -> bool:
    """Return whether two draws on the host have nearly the same values, and leave one state."""
    kind = numpy.random.RandomState if is_legacy else numpy.random.Generator
    first, second = (kind(numpy.random.PCG64(0)) for _ in range(2))
    is_near = numpy.allclose(ours(first), numpys(second), rtol=1e-12, atol=1e-12)
    return is_near and sequences.state_of(first) == sequences.state_of(second)


@functools.cache
def _takes_top_bits(dtype: DType) -> bool:
    """Return whether a `Generator` draws below a power of two by the bits of a float32."""
    return agree(
        False,
        lambda generator: generator.random(99, FLOAT32) * 2**10 // 1,
        lambda generator: generator.integers(2**10, size=99, dtype=dtype),
    )


@functools.cache
def is_numpys(is_legacy: bool, name: str, formula: Formula, parameters: int) -> bool:
    """Return whether a formula is the one by which a method of NumPy's makes its numbers."""
    example, count = (0.5, 1.5, 4.0)[:parameters], 100
    return agree(
        is_legacy,
        lambda generator: formula(_on_host(generator), count, *example),
        lambda generator: getattr(generator, name)(*example, size=count),
    )
