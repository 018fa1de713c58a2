"""The one random generator behind initial weights, dropout and shuffling."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, overload

import numpy

from wgarray._array.convert import download, upload
from wgarray._core.value import Value
from wgarray._dtypes import INT64, UINT64
from wgarray._engine.stream import Stream
from wgarray._primitives.assign import assign
from wgarray._random import host
from wgarray._random.snapshots import AnyGenerator, restore, snapshot
from wgarray._random.sources import DeviceSource
from wgarray._random.state import PhiloxState
from wgarray._types import ArrayLike, HostArray


class _GlobalState(PhiloxState):
    """A generator's state that never replaces its array on a device.

    `jit` functions hold on to those arrays, so reseeding must write to them in place.
    """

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
        """Return the most advanced of the devices' states.

        A `jit` function may have drawn on a device after the state moved to another.
        """
        return max([download(x).tolist() for x in self._arrays.values()] or [super().words()])

    def set_words(self, words: Sequence[int]) -> None:
        with self._lock:
            host.draw(super().set_words, words)
            for stream, state in self._arrays.items():
                assign(state, upload(numpy.array(words, UINT64), stream))


global_state = _GlobalState()


def random_source_for(x: Value) -> DeviceSource:
    """Return a source of draws from the global generator, on the device of `x`."""
    return DeviceSource(None, [x], global_state)


def manual_seed(seed: int) -> None:
    """Seed the generator of initial weights, dropout and shuffling, for `jit` functions too."""
    global_state.set_words(PhiloxState(numpy.random.SeedSequence(operator.index(seed))).words())


@overload
def get_rng_state(generator: None = None) -> HostArray: ...
@overload
def get_rng_state(generator: AnyGenerator) -> dict[str, Any]: ...
def get_rng_state(generator: AnyGenerator | None = None) -> HostArray | dict[str, Any]:
    """Return the state of a random generator, in a form that `save` can write.

    Args:
        generator: A `Generator` or a `RandomState` of wgarray's or NumPy's, a `random.Random`, or
            one of the modules `wgarray.random`, `numpy.random` and `random`. By default it is the
            generator that `manual_seed` seeds.

    Returns:
        A dict of Python values, or for the default generator a NumPy array of two int64.
    """
    if generator is not None:
        return snapshot(generator)
    words = global_state.words()
    global_state.set_words(words)  # so that all devices go on as they would in a resumed run
    return numpy.array(words, UINT64).view(INT64)


def set_rng_state(
    new_state: ArrayLike | Mapping[str, Any], generator: AnyGenerator | None = None
) -> None:
    """Restore a state from `get_rng_state` in place, so that the same draws follow, bit for bit."""
    if generator is not None:
        restore(generator, new_state)
        return
    if isinstance(new_state, Mapping):
        raise TypeError("this is the state of a generator of your own; pass that generator too")
    state = numpy.array(new_state)
    if state.dtype != INT64:
        raise TypeError(f"a state from get_rng_state has dtype int64, not {state.dtype}")
    if state.shape != (2,):
        raise ValueError(f"a state from get_rng_state has shape (2,), not {state.shape}")
    global_state.set_words(state.view(UINT64).tolist())
