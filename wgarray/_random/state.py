"""The state of Philox, the counter-based generator that draws on the device."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy
from numpy.random.bit_generator import ISeedSequence

from wgarray._array.convert import download, upload
from wgarray._core.trace import in_progress
from wgarray._core.value import Value
from wgarray._dtypes import UINT64, DType
from wgarray._engine.apply import share, stream_for
from wgarray._engine.capture import uncaptured
from wgarray._engine.stream import Stream
from wgarray._interop.numpy import PCG64_SEED_WORDS
from wgarray._layouts import Shape
from wgarray._locks import new_lock
from wgarray._names import stable
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MathValue, iota
from wgarray._primitives.random_bits import bits_for, philox
from wgarray._random import host
from wgarray._types import ArrayLike, HostArray

Seed: TypeAlias = ArrayLike | numpy.random.SeedSequence | None


class Blocks(NamedTuple):
    """The inputs from which Philox computes a block of 128 random bits for each element of a draw.

    Attributes:
        key: The generator's key.
        positions: The number of each element within the draw.
        counter: The generator's count of draws.
    """

    key: Value | int
    positions: Value
    counter: Value | int

    def half(self, which: int, dtype: DType = UINT64) -> MathValue:
        """Return the low (0) or high (1) half of each block, cut to the width of a dtype."""
        return philox(*self, which, bits_for(dtype))


def _positions(shape: Shape, stream: Stream) -> Value:
    """Number the elements of a draw. Under `vmap`, each member of the batch has its own numbers."""
    found, count = iota(shape, stream), math.prod(shape)
    for trace in in_progress():
        if trace.lanes is not None:
            found = found + MathValue.of(trace.lanes).astype(UINT64) * count
            count *= trace.size  # type: ignore[attr-defined]
    return found


def blocks_keyed_by(generator: numpy.random.RandomState, shape: Shape, stream: Stream) -> Blocks:
    """Return the blocks for a draw of some shape, with a key from a host generator.

    A replay would not take another key, so this is not for traced code.
    """
    key, counter = numpy.frombuffer(generator.bytes(16), UINT64).tolist()
    return Blocks(key, _positions(shape, stream), counter)


class PhiloxState:
    """Philox's key and a count of draws, as two uint64 words.

    The words are on the host until a device first needs them, and from then on only on a device.
    """

    def __init__(self, seed_sequence: ISeedSequence) -> None:
        # The first words of the seed sequence are those of the host's generator.
        words = seed_sequence.generate_state(PCG64_SEED_WORDS + 2, UINT64)
        self._state: Value | HostArray = words[PCG64_SEED_WORDS:]
        self._lock = new_lock()

    def state_on(self, stream: Stream) -> Value:
        """Return the array that holds the words, after moving it to this stream's device."""
        with self._lock:
            if not isinstance(self._state, Value) or stream_for([self._state]) is not stream:
                self._state = upload(numpy.array(self.words(), UINT64), stream)
            return self._state

    def words(self) -> list[int]:
        """Return the two words, which are read back if they are on a device."""
        state = self._state
        return (download(state) if isinstance(state, Value) else state).tolist()

    def set_words(self, words: Sequence[int]) -> None:
        """Replace the two words, wherever they are."""
        new = numpy.array(words, UINT64).reshape(2)
        with self._lock:
            if isinstance(self._state, Value):
                assign(self._state, host.draw(upload, new, stream_for([self._state])))
            else:
                self._state = new

    def next_blocks(self, shape: Shape, stream: Stream) -> Blocks:
        """Return the blocks for a draw of some shape, and add one to the count of draws."""
        with self._lock:
            with uncaptured():  # the state outlives any capture
                state = self.state_on(stream)
            before = share(state)
            key, counter = (views.restride(before, (), (), place) for place in range(2))
            blocks = Blocks(key, _positions(shape, stream), counter)
            # Writing the counter alone would overwrite its memory, and so force the draw to be
            # stored first rather than fused. So both words are written, and 0 is added to the key.
            assign(state, MathValue.of(state) + iota((2,), stream))
        return blocks


@stable
class DeviceBitGenerator(numpy.random.PCG64):
    """The bit generator of a `device_rng`: Philox for device draws, and PCG64 for host draws."""

    def __init__(self, seed: Seed = None) -> None:
        super().__init__(seed)  # type: ignore[arg-type]  # NumPy checks that it is integers
        self._philox = PhiloxState(self.seed_seq)

    @property
    def state(self) -> Any:
        """The state of both PCG64 and Philox, as a dict of Python values."""
        return {**super().state, "philox": self._philox.words()}

    @state.setter
    def state(self, value: Mapping[str, Any]) -> None:
        host.draw(vars(numpy.random.PCG64)["state"].__set__, self, value)
        self._philox.set_words(value["philox"])

    def jumped(self, jumps: int = 1) -> NoReturn:
        raise TypeError("a device_rng cannot jump; spawn gives independent streams")

    def advance(self, delta: int) -> NoReturn:
        self.jumped(delta)
