"""The tables of NumPy's ziggurats, which are found by giving its samplers bits that we choose.

The widths of the layers are read off the numbers that come back, and the bounds of their cores are
found by bisection. The heights follow from the widths, and are checked on both sides of a tie.
"""

import functools
from typing import Any, NamedTuple

import numpy

from wgarray._dtypes import FLOAT64, UINT32, UINT64, DType
from wgarray._kernels.seeded.attempts import LAYERS, TIES
from wgarray._kernels.seeded.twister import KEY_WORDS
from wgarray._types import HostArray

_CORE_BITS = 12  # a core's bound is within 2 ** 11 steps of the width of the layer above


class UnknownSamplerError(Exception):
    """NumPy did not do what a ziggurat would."""


def untempered(outputs: HostArray) -> HostArray:
    """Return the words of MT19937's sequence that give some uint32 outputs."""
    x = outputs ^ outputs >> 18
    x = known = x ^ x << 15 & 0xEFC60000
    for _ in range(4):
        x = known ^ x << 7 & 0x9D2C5680
    return x ^ x >> 11 ^ x >> 22


class Ziggurat(NamedTuple):
    """One of NumPy's ziggurats: "standard_normal" or "standard_exponential", in a dtype."""

    name: str
    dtype: DType

    @property
    def step_bits(self) -> int:
        """The bits that say how far along its layer a point is."""
        return 23 if self.dtype != FLOAT64 else 52 if self.name == "standard_normal" else 53

    def points(self, layers: HostArray, steps: HostArray) -> HostArray:
        """Return the slots that pick positive points, as uint64."""
        layers, steps = layers.astype(UINT64), steps.astype(UINT64)
        if self.name == "standard_normal":
            return steps << 9 | layers
        return (steps << 8 | layers) << (3 if self.dtype == FLOAT64 else 1)

    def units(self, fractions: HostArray) -> HostArray:
        """Return the slots from which MT19937 makes floats in [0, 1), rounded down."""
        if self.dtype != FLOAT64:
            return (fractions * 2.0**24).astype(UINT64) << 8
        bits = (fractions * 2.0**53).astype(UINT64)
        return bits >> 26 << 37 | (bits & 2**26 - 1) << 6

    def key_for(self, slots: HostArray) -> HostArray:
        """Return the words of MT19937's sequence that give some slots."""
        words = numpy.stack([slots >> 32, slots], -1) if self.dtype == FLOAT64 else slots
        return untempered(words.astype(UINT32).ravel())

    def log_density(self, x: HostArray) -> HostArray:
        return -0.5 * x * x if self.name == "standard_normal" else -x


class _Prober:
    """Gives a ziggurat many short runs of slots, and tells which numbers each run made."""

    def __init__(self, ziggurat: Ziggurat) -> None:
        self._ziggurat = ziggurat
        self._bits: Any = numpy.random.MT19937(0)
        self._draw = getattr(numpy.random.Generator(self._bits), ziggurat.name)

    def __call__(self, *columns: HostArray) -> tuple[HostArray, HostArray]:
        """Return the first number from each row of slots, and how many numbers the row made."""
        # The sampler is sure to make one zero of this slot, which therefore ends each row.
        end = numpy.zeros(len(columns[0]), UINT64)
        rows = self._ziggurat.key_for(numpy.stack([*columns, end], 1)).reshape(len(end), -1)
        most, parts = KEY_WORDS // rows.shape[1], []
        for part in (rows[start : start + most] for start in range(0, len(rows), most)):
            key = part.ravel().tolist() + [0] * (KEY_WORDS - part.size)
            self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 0}}
            found = self._draw(len(part) * (len(columns) + 1), self._ziggurat.dtype)
            ends = numpy.flatnonzero(found == 0)[: len(part)]
            if len(ends) < len(part):
                raise UnknownSamplerError
            parts.append(found[: ends[-1] + 1])
        found = numpy.concatenate(parts)
        ends = numpy.flatnonzero(found == 0)
        starts = numpy.concatenate([[0], ends[:-1] + 1])
        return found[starts], ends - starts


def _require(condition: HostArray) -> None:
    if not condition.all():
        raise UnknownSamplerError


def _find_table(ziggurat: Ziggurat) -> HostArray:
    probe, layers, full = _Prober(ziggurat), numpy.arange(LAYERS), 2**ziggurat.step_bits
    # As a point, this slot is in the core of the base. As a float, it is next to zero.
    tiny = ziggurat.points(layers * 0, layers * 0 + 1)
    scales = probe(ziggurat.points(layers, layers * 0 + 1), tiny)[0]
    _require(scales > 0)
    widths = scales.astype(FLOAT64) * full
    heights = numpy.exp(ziggurat.log_density(widths))
    heights[0] = 1

    def is_in_core(steps: HostArray) -> HostArray:
        # Beyond the core, this slot is taken as a float, and as the last of a tail's it accepts.
        half = ziggurat.units(numpy.full(LAYERS, 0.5)) | tiny
        return probe(ziggurat.points(layers, numpy.clip(steps, 1, full - 1)), tiny, half)[1] == 3

    inner = numpy.concatenate([widths[-1:], [0], widths[1:-1]])
    cores = (inner / widths * full).astype(numpy.int64) - (1 << _CORE_BITS - 1)
    for bit in reversed(range(_CORE_BITS)):
        cores += is_in_core(cores + (1 << bit) - 1) << bit
    cores = numpy.maximum(cores, 0)
    _require((is_in_core(cores - 1) | (cores == 0)) & ~is_in_core(cores))

    wedges = layers[1:]
    for share in 0.25, 0.75:  # two points of each wedge fix both of its heights
        steps = (cores[1:] + (full - cores[1:]) * share).astype(numpy.int64)
        logs = ziggurat.log_density((steps.astype(ziggurat.dtype) * scales[1:]).astype(FLOAT64))
        for side in -1, 1:
            height = numpy.exp(logs + side * (1 - logs) * TIES[ziggurat.dtype] / 2)
            units = ziggurat.units((height - heights[1:]) / -numpy.diff(heights))
            _require(probe(ziggurat.points(wedges, steps), units)[1] == (side < 0))
    rows = [scales, cores, heights, [widths[-1], 1 / widths[-1]]]
    return numpy.concatenate(rows, dtype=ziggurat.dtype, casting="unsafe")


@functools.cache
def table_of(ziggurat: Ziggurat) -> HostArray | None:
    """Return the table that the kernels take, or None if NumPy samples in some other way."""
    try:
        with numpy.errstate(all="ignore"):
            return _find_table(ziggurat)
    except UnknownSamplerError:
        return None
