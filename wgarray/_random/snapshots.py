"""The whole state of any generator as plain Python values, which a checkpoint can hold."""

import random
from collections.abc import Mapping
from types import ModuleType
from typing import Any, TypeAlias

import numpy

from wgarray import tree
from wgarray._interop.numpy import bit_generator_of, set_seed_sequence
from wgarray._random import host
from wgarray._random.dispatch import GeneratorState
from wgarray._random.generators import global_state

VERSION = 1
_SHARING_ONE_STATE = ("numpy.random", "wgarray.random")

# A generator, or one of the modules `random`, `numpy.random` and `wgarray.random`.
AnyGenerator: TypeAlias = (
    numpy.random.Generator | numpy.random.RandomState | random.Random | ModuleType
)


def _resolve(generator: object) -> tuple[str, Any]:
    """Return the kind of a generator, and the object that holds its state."""
    if isinstance(generator, ModuleType) and generator.__name__ in _SHARING_ONE_STATE:
        generator = global_state()
    if generator is random or isinstance(generator, random.Random):
        return "Random", generator
    for kind in numpy.random.Generator, numpy.random.RandomState:
        if isinstance(generator, kind):
            return kind.__name__, generator
    raise TypeError(
        "a generator must be a Generator, a RandomState, a random.Random, or one of the modules "
        f"random, numpy.random and wgarray.random, not {generator!r}"
    )


def _plain(state: object) -> Any:
    return tree.map(lambda x: x.tolist() if hasattr(x, "tolist") else x, state)


def snapshot(generator: AnyGenerator) -> dict[str, Any]:
    """Return the state of a generator, without changing what it draws next."""
    kind, source = _resolve(generator)
    found = {"version": VERSION, "kind": kind}
    if kind == "Random":
        return found | {"state": source.getstate()}
    philox = None
    if isinstance(source, GeneratorState):
        philox, source = source._active_philox(), source._host
    bits = bit_generator_of(source)
    return found | {
        "state": _plain(source.get_state(legacy=False) if kind == "RandomState" else bits.state),
        "seed_sequence": _plain(getattr(bits.seed_seq, "state", None)),  # `spawn` draws on it
        "philox": philox and philox.words(),
    }


def restore(generator: AnyGenerator, saved: object) -> None:
    """Put a generator back, in place, to the state that `snapshot` returned."""
    kind, source = _resolve(generator)
    if not isinstance(saved, Mapping) or not {"version", "kind", "state"} <= saved.keys():
        raise TypeError("the state of a generator must be one that get_rng_state(generator) gave")
    if saved["version"] > VERSION:
        raise ValueError("this state was saved by a newer wgarray; upgrade to read it")
    if saved["kind"] != kind:
        raise ValueError(f"the state of a {saved['kind']} does not fit a {kind}")
    if kind == "Random":
        host.draw(source.setstate, saved["state"])
        return
    ours = source if isinstance(source, GeneratorState) else None
    if ours is None and saved["philox"] is not None:
        raise ValueError("the state of a generator that draws on the device does not fit NumPy's")
    source = source if ours is None else ours._host
    bits, seeds = bit_generator_of(source), saved["seed_sequence"]
    if kind == "RandomState":
        host.draw(source.set_state, saved["state"])
    else:
        host.draw(setattr, bits, "state", saved["state"])
    if seeds != _plain(getattr(bits.seed_seq, "state", None)):
        set_seed_sequence(bits, seeds and numpy.random.SeedSequence(**seeds))
    if ours is not None:
        ours._follow(saved["philox"])
