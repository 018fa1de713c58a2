"""The one random stream behind first weights, dropout and shuffling."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._array.convert import download, upload
from wgarray._core.value import Value
from wgarray._dtypes import INT64, UINT64
from wgarray._engine.stream import Stream
from wgarray._primitives.assign import assign
from wgarray._random import host
from wgarray._random.sources import DeviceSource
from wgarray._random.state import PhiloxState


class _GlobalState(PhiloxState):
    """It keeps one array on each device for good, since `jit` functions hold on to them."""

    def __init__(self) -> None:
        super().__init__(numpy.random.SeedSequence())
        self._arrays: dict[Stream, Value] = {}

    def state_on(self, stream: Stream) -> Value:
        with self._lock:
            if self._arrays.get(stream) is not self._state:
                moved = super().state_on(stream)
                self._state = self._arrays.setdefault(stream, moved)
                assign(self._state, moved)
            return self._arrays[stream]

    def words(self) -> list[int]:
        """The furthest, since a `jit` function may have drawn on a device that the stream left."""
        return max([download(x).tolist() for x in self._arrays.values()] or [super().words()])

    def set_words(self, words: Sequence[int]) -> None:
        with self._lock:
            host.draw(super().set_words, words)
            for stream, state in self._arrays.items():
                assign(state, upload(numpy.array(words, UINT64), stream))


global_state = _GlobalState()


def random_source_for(x: Value) -> DeviceSource:
    """Draws from the stream, on the device of an array."""
    return DeviceSource(None, [x], global_state)


def manual_seed(seed: int) -> None:
    """Make first weights, dropout and shuffling repeatable from now on, in `jit` functions too."""
    global_state.set_words(PhiloxState(numpy.random.SeedSequence(operator.index(seed))).words())


def get_rng_state() -> Any:
    """Where the stream that `manual_seed` starts has got to, as a NumPy array of two int64."""
    words = global_state.words()
    global_state.set_words(words)  # all devices now go on as they would in a resumed run
    return numpy.array(words, UINT64).view(INT64)


def set_rng_state(new_state: Any) -> None:
    """Continue from what `get_rng_state` gave, bit for bit."""
    state = numpy.array(new_state)
    if state.dtype != INT64:
        raise TypeError(f"a state from get_rng_state has dtype int64, not {state.dtype}")
    if state.shape != (2,):
        raise ValueError(f"a state from get_rng_state has shape (2,), not {state.shape}")
    global_state.set_words(state.view(UINT64).tolist())
