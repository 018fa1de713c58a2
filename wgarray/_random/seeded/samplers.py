"""NumPy's samplers of standard variates, as the device follows them.

A draw goes by pieces. After each, the device says how far the generator has moved, and so the state
is right before the call returns. NumPy itself draws what the device leaves undecided. Before its
first use on a device, each sampler must reproduce a draw of NumPy's.
"""

import functools
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy

from wgarray import _layouts
from wgarray._array.convert import HostOnly, download
from wgarray._codegen.step import ceil_div
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, FLOAT32, FLOAT64, UINT32, UINT64, DType, is_float
from wgarray._engine.stream import Stream
from wgarray._interop.numpy import bit_generator_of
from wgarray._kernels.seeded import attempts
from wgarray._kernels.seeded.chain import RUN
from wgarray._kernels.seeded.twister import KEY_WORDS
from wgarray._primitives import views
from wgarray._primitives.assign import assign, empty, upload
from wgarray._primitives.elementwise import copy
from wgarray._primitives.seeded import AttemptForm, sample, slots_read
from wgarray._random.seeded import sequences, ziggurats
from wgarray._random.seeded.sequences import HostGenerator, State
from wgarray._types import HostArray

MOST_SLOTS = 1 << 22  # the slots of one piece, whose temporaries then take at most 220 MB
# About one float32 in a million is undecided, and the rest of its piece is wasted.
MOST_FLOAT32_SLOTS = 1 << 20
FEWEST_LEFT = 1 << 13  # NumPy finishes a draw of which fewer numbers are left
TRIAL_SIZE = 1 << 14  # enough for a ziggurat to reach its tail
TRIAL_ULP = 4

_SLOTS_PER_POINT = 1.04  # a ziggurat takes 1.022 slots for a normal number, and 1.034 otherwise


class SeededSampler(NamedTuple):
    """One of NumPy's ways to draw standard variates.

    Attributes:
        form: What the device does.
        on_host: Draws a count of the same numbers from one of NumPy's generators.
        rate: The mean number of slots for each item, or a little more.
        bounds: The numbers that the kernel takes at run time.
        ziggurat: The ziggurat whose table the kernel takes.
    """

    form: AttemptForm
    on_host: Callable[[Any, int], HostArray]
    rate: float = 1.0
    bounds: tuple[int, int, int] = (0, 0, 0)
    ziggurat: ziggurats.Ziggurat | None = None


def _floats(name: str, dtype: DType) -> Callable[[Any, int], HostArray]:
    options = {} if dtype == FLOAT64 else {"dtype": dtype}  # RandomState has no `dtype`
    return lambda generator, count: getattr(generator, name)(count, **options)


def positive_units(generator: HostGenerator, count: int) -> HostArray:
    """Draw floats in (0, 1) on the host, by passing over any zeros."""
    found = numpy.empty(0)
    while len(found) < count:
        more = generator.random(count - len(found))
        found = numpy.concatenate([found, more[more > 0]])
    return found


@functools.cache
def uniform(dtype: DType, positive: bool = False) -> SeededSampler:
    """Return the sampler of floats in [0, 1), or with `positive`, of float64 in (0, 1)."""
    on_host = positive_units if positive else _floats("random", dtype)
    form = AttemptForm(attempts.uniform, dtype, 8 * dtype.itemsize)
    return SeededSampler(form, on_host, bounds=(0, 0, int(positive)))


@functools.cache
def ziggurat(name: str, dtype: DType) -> SeededSampler:
    """Return the sampler of a `Generator`'s "standard_normal" or "standard_exponential"."""
    is_normal = name == "standard_normal"
    rule, longest = (attempts.normal, attempts.LONGEST) if is_normal else (attempts.exponential, 2)
    form, table = (
        AttemptForm(rule, dtype, 8 * dtype.itemsize, longest),
        ziggurats.Ziggurat(name, dtype),
    )
    return SeededSampler(form, _floats(name, dtype), _SLOTS_PER_POINT, ziggurat=table)


POLAR = SeededSampler(
    AttemptForm(attempts.polar, FLOAT64, 128, numbers=2),
    _floats("standard_normal", FLOAT64),
    rate=4 / math.pi,
)


def _width(most: int, dtype: DType) -> int:
    """Return how many bits at a time NumPy takes for an integer of a dtype, from 0 to `most`."""
    return 1 if dtype == BOOL else 64 if most >> 32 else min(32, 8 * dtype.itemsize)


@functools.lru_cache(64)
def bounded(most: int, dtype: DType, is_legacy: bool) -> SeededSampler:
    """Return the sampler of the integers from 0 to a positive `most`, for a result of a dtype."""
    width = _width(most, dtype)
    form = AttemptForm(attempts.bounded, UINT64 if width == 64 else UINT32, width)
    unsigned = dtype if dtype == BOOL else numpy.dtype(f"u{dtype.itemsize}")

    def on_host(generator: Any, count: int) -> HostArray:
        draw = generator.randint if is_legacy else generator.integers
        return draw(0, most + 1, count, unsigned).astype(form.dtype)

    if is_legacy or most + 1 == 1 << width:
        mask = (1 << most.bit_length()) - 1
        return SeededSampler(form, on_host, (mask + 1) / (most + 1), (most, mask, 0))
    least = (1 << width) % (most + 1)
    bounds = most, 0, least << max(0, 32 - width)
    return SeededSampler(form, on_host, 1 / (1 - least / (1 << width)), bounds)


@functools.cache
def bounded_trial(width: int, dtype: DType, is_legacy: bool) -> SeededSampler:
    """Return a sampler of integers that takes slots of some width, and often rejects them."""
    return bounded(max(1, 5 << width >> 3), dtype, is_legacy)


def _limit(sampler: SeededSampler, items: int, stream: Stream) -> int:
    """Return the slots for a piece. They are rounded up, so that similar sizes share a plan."""
    slots = int(items * sampler.rate + 8 * math.sqrt(items * sampler.rate * (sampler.rate - 1)))
    step = max(RUN, 1 << slots.bit_length() >> 5)
    has_ties = sampler.ziggurat is not None and sampler.form.dtype == FLOAT32
    room = min(stream.max_bytes, stream.target.binding_bytes) // (32 * RUN) * RUN
    most = min(MOST_FLOAT32_SLOTS if has_ties else MOST_SLOTS, max(RUN, room))
    return min(ceil_div(slots, step) * step, most)


class _Walk:
    """One draw's progress from a generator's state. The generator itself is not changed."""

    def __init__(self, generator: HostGenerator, sampler: SeededSampler, stream: Stream) -> None:
        self._generator, self._sampler, self._stream = generator, sampler, stream
        self._spare: HostGenerator | None = None
        self.state = sequences.state_of(generator)
        if not 0 <= self.state["state"].get("pos", 0) <= KEY_WORDS:
            raise HostOnly

    def _on_host(self, count: int) -> Value:
        self._spare = self._spare or sequences.spare_for(self._generator)
        sequences.set_state(self._spare, self.state)
        found = self._sampler.on_host(self._spare, count)
        self.state = sequences.state_of(self._spare)
        return upload(found, self._stream)

    def _on_device(self, items: int) -> tuple[Value, bool]:
        """Draw up to some items, and say whether an undecided attempt is next."""
        (form, _, _, bounds, ziggurat), stream = self._sampler, self._stream
        tables = []
        if ziggurat is not None:
            if (table := ziggurats.table_of(ziggurat)) is None:
                raise HostOnly
            tables.append(upload(table, stream))
        limit = _limit(self._sampler, items, stream)
        supply = sequences.supply(self.state, slots_read(limit), form.slot_bits, stream)
        found = sample(form, supply, tables, bounds, limit, items)
        self.state = sequences.after(self.state, found, form.slot_bits)
        return found.numbers, found.slots < limit and found.numbers.size < items * form.numbers

    def pieces(self, count: int) -> Iterator[Value]:
        """Draw some numbers. NumPy draws any half of a pair, and so keeps the exact other half."""
        numbers, left = self._sampler.form.numbers, count
        is_hosts_turn = numbers == 2 and self.state["has_gauss"]
        while left:
            if is_hosts_turn:
                piece, is_hosts_turn = self._on_host(1), False
            elif left < max(numbers, min(count // 2, FEWEST_LEFT)):
                piece = self._on_host(left)
            else:
                piece, is_hosts_turn = self._on_device(left // numbers)
            left -= piece.size
            yield piece

    def draw(self, count: int) -> Value:
        """Return the next numbers as a vector."""
        found, start = None, 0
        for piece in self.pieces(count):
            if piece.size == count:
                return copy(piece)
            found = found or empty((count,), piece.dtype, self._stream)
            assign(views.section(found, 0, slice(start, start + piece.size)), piece)
            start += piece.size
        assert found is not None
        return found


def same_state(first: State, second: State) -> bool:
    """Return whether two states are equal, though one may hold a list where the other an array."""
    inner = all(numpy.array_equal(x, second["state"][name]) for name, x in first["state"].items())
    return inner and first | {"state": None} == second | {"state": None}


_verdicts: weakref.WeakKeyDictionary[Stream, dict[object, bool]] = weakref.WeakKeyDictionary()


def _passes_trial(generator: HostGenerator, sampler: SeededSampler, stream: Stream) -> bool:
    """Return whether a device reproduces a draw of a generator of the same kind."""
    known = _verdicts.setdefault(stream, {})
    key = type(generator), type(bit_generator_of(generator)), sampler
    if key not in known:
        spare = sequences.spare_for(generator)
        walk = _Walk(spare, sampler, stream)
        pieces = [download(x) for x in walk.pieces(TRIAL_SIZE)]
        got, want = numpy.concatenate(pieces), sampler.on_host(spare, TRIAL_SIZE)
        is_near = got == want
        if is_float(want.dtype) and sampler.form.rule is not attempts.uniform:
            is_near = abs(got - want) <= TRIAL_ULP * numpy.spacing(abs(want))
        known[key] = bool(is_near.all()) and same_state(walk.state, sequences.state_of(spare))
    return known[key]


def draw(
    generator: HostGenerator,
    sampler: SeededSampler,
    count: int,
    stream: Stream,
    trial: SeededSampler | None = None,
) -> Value:
    """Draw a vector of a generator's next numbers on a device, and move its state past them.

    `trial` stands in for the sampler in the comparison with NumPy. If that fails, or if the device
    has no room for the work, this raises HostOnly and draws nothing.
    """
    stream.check_size(_layouts.dense((count,), sampler.form.dtype))
    try:
        if not _passes_trial(generator, trial or sampler, stream):
            raise HostOnly
        with stream.lock, bit_generator_of(generator).lock:  # in the order of a draw on the host
            walk = _Walk(generator, sampler, stream)
            found = walk.draw(count)
            sequences.set_state(generator, walk.state)
    except MemoryError:
        raise HostOnly from None
    return found
