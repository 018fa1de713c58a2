"""The device generator's state."""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from wgarray._array.convert import download, upload
from wgarray._core.trace import in_progress
from wgarray._core.value import Value
from wgarray._dtypes import UINT64, DType
from wgarray._engine.apply import share, stream_for
from wgarray._engine.capture import uncaptured
from wgarray._engine.stream import Stream
from wgarray._layouts import Shape
from wgarray._names import stable
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MathValue, iota
from wgarray._primitives.random_bits import bits_for, philox
from wgarray._random import host

_HOST_WORDS = 4  # what PCG64 takes of a seed sequence; the device's words come after them


class Blocks(NamedTuple):
    """What gives each element of one draw its 128 random bits."""

    key: Value
    positions: Value
    counter: Value

    def half(self, which: int, dtype: DType = UINT64) -> MathValue:
        """The low (0) or high (1) half, cut to the width of a dtype."""
        return philox(*self, which, bits_for(dtype))


def _positions(shape: Shape, stream: Stream) -> Value:
    """Under `vmap`, each element of the batch gets blocks of its own."""
    found, count = iota(shape, stream), math.prod(shape)
    for trace in in_progress():
        if trace.lanes is not None:
            found = found + MathValue.of(trace.lanes).astype(UINT64) * count
            count *= trace.size  # type: ignore[attr-defined]
    return found


class PhiloxState:
    """Philox's key and a count of draws, as two uint64. A draw's blocks are numbered by element.

    The words are on the host until a device is first needed, and from then on there alone.
    """

    def __init__(self, seed_sequence: Any) -> None:
        self._state: Any = seed_sequence.generate_state(_HOST_WORDS + 2, UINT64)[_HOST_WORDS:]
        self._lock = threading.RLock()

    def state_on(self, stream: Stream) -> Value:
        """The array that holds the words. It moves to whichever device draws."""
        with self._lock:
            if not isinstance(self._state, Value) or stream_for([self._state]) is not stream:
                self._state = upload(numpy.array(self.words(), UINT64), stream)
            return self._state

    def words(self) -> list[int]:
        state = self._state
        return (download(state) if isinstance(state, Value) else state).tolist()

    def set_words(self, words: Sequence[int]) -> None:
        new = numpy.array(words, UINT64).reshape(2)
        with self._lock:
            if isinstance(self._state, Value):
                assign(self._state, host.draw(upload, new, stream_for([self._state])))
            else:
                self._state = new

    def next_blocks(self, shape: Shape, stream: Stream) -> Blocks:
        with self._lock:
            with uncaptured():  # it outlives any capture
                state = self.state_on(stream)
            before = share(state)
            key, counter = (views.restride(before, (), (), place) for place in range(2))
            blocks = Blocks(key, _positions(shape, stream), counter)
            # Writing the counter alone would overwrite its memory, and so force the draw to be
            # stored first rather than fused. The key gains 0.
            assign(state, MathValue.of(state) + iota((2,), stream))
        return blocks


@stable
class DeviceBitGenerator(numpy.random.PCG64):
    """The state of a `device_rng`: a Philox stream on the device, and PCG64 for host draws."""

    def __init__(self, seed: Any = None) -> None:
        super().__init__(seed)
        self._stream = PhiloxState(self.seed_seq)

    @property
    def state(self) -> Any:
        """The state of both streams, as a dict of Python values."""
        return {**super().state, "philox": self._stream.words()}

    @state.setter
    def state(self, value: Any) -> None:
        host.draw(vars(numpy.random.PCG64)["state"].__set__, self, value)
        self._stream.set_words(value["philox"])

    def jumped(self, jumps: int = 1) -> Any:
        raise TypeError("a device_rng cannot jump; spawn gives independent streams")

    def advance(self, delta: int) -> Any:
        return self.jumped(delta)
