"""Places in the sequences of PCG64 and MT19937, and the outputs that follow them on a device."""

import functools
from typing import Any, TypeAlias

import numpy

from wgarray import _layouts
from wgarray._codegen.step import ceil_div
from wgarray._dtypes import UINT32, UINT64
from wgarray._engine.stream import Stream
from wgarray._interop.numpy import bit_generator_of
from wgarray._kernels.seeded.twister import KEY_WORDS, jump_rounds
from wgarray._primitives import random_bits
from wgarray._primitives.assign import upload
from wgarray._primitives.seeded import Supply, Yield, twister_words
from wgarray._random.seeded import polynomials

HostGenerator: TypeAlias = numpy.random.Generator | numpy.random.RandomState
State: TypeAlias = dict[str, Any]  # as NumPy's bit generators give it

# The words of MT19937 that one workgroup makes. A round of jumps first makes a tenth as many.
SEGMENT = 1 << 18


def is_legacy(generator: object) -> bool:
    return isinstance(generator, numpy.random.RandomState)


def state_of(generator: HostGenerator) -> State:
    """Return the whole state of a generator, with any normal number that it has kept."""
    if isinstance(generator, numpy.random.RandomState):
        return dict(generator.get_state(legacy=False))
    return dict(generator.bit_generator.state)


def set_state(generator: HostGenerator, state: State) -> None:
    if isinstance(generator, numpy.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def spare_for(generator: HostGenerator) -> HostGenerator:
    """Return a new generator of the same kind, with a fixed seed."""
    return type(generator)(type(bit_generator_of(generator))(0))


def is_twister(state: State) -> bool:
    return "key" in state["state"]


def _pcg64_output(state: int) -> int:
    folded = (state >> 64 ^ state) % 2**64
    return ((folded << 64 | folded) >> (state >> 122)) % 2**64


def pcg64_after(state: State, count: int, in_halves: bool) -> State:
    """Return the state of PCG64 after some outputs, or after some halves of them."""
    found, start, increment = dict(state), state["state"]["state"], state["state"]["inc"]
    if in_halves and count:
        halves = count - state["has_uint32"]
        count, found["has_uint32"] = (halves + 1) // 2, halves % 2
    moved = random_bits.pcg64_jump(count) * random_bits.pcg64_stride(start, increment)
    end = (start + moved) % random_bits.PCG_MODULUS
    if in_halves and count:  # the last output's high half stays in the state, even if spent
        found["uinteger"] = _pcg64_output(end) >> 32
    return found | {"state": {"state": end, "inc": increment}}


@functools.cache
def is_pcg64_known() -> bool:
    """Return whether NumPy's PCG64 makes floats in the way that the device does."""
    generator = numpy.random.Generator(numpy.random.PCG64(0))
    state = state_of(generator)
    first, second = (_pcg64_output(pcg64_after(state, n, False)["state"]["state"]) for n in (1, 2))
    expected = (first >> 11) / 2**53, (second % 2**32 >> 8) / 2**24
    is_same = (generator.random(1)[0], generator.random(1, "float32")[0]) == expected
    return is_same and state_of(generator) == pcg64_after(pcg64_after(state, 1, False), 1, True)


def supply(state: State, slots: int, slot_bits: int, stream: Stream) -> Supply:
    """Compute enough outputs for some slots, from a state on."""
    count = ceil_div(slots * slot_bits, 32)
    if not is_twister(state):
        in_halves = slot_bits <= 32
        layout = _layouts.dense(*(((count,), UINT32) if in_halves else ((count // 2,), UINT64)))
        return Supply(random_bits.pcg64(layout, state, stream), 0, False)
    count = (ceil_div(count, KEY_WORDS) + 1) * KEY_WORDS  # whole keys, wherever the first slot is
    operands = [upload(numpy.asarray(state["state"]["key"], UINT32), stream)]
    if rounds := jump_rounds(count, SEGMENT):
        operands.append(upload(polynomials.jumps(SEGMENT, rounds), stream))
    return Supply(twister_words(operands, count, SEGMENT), state["state"]["pos"], True)


def after(state: State, found: Yield, slot_bits: int) -> State:
    """Return the state that follows the slots that a sampler used."""
    count = ceil_div(found.slots * slot_bits, 32)
    if not is_twister(state):
        return pcg64_after(state, count if slot_bits <= 32 else count // 2, slot_bits <= 32)
    end = state["state"]["pos"] + count
    place = end and (end - 1) % KEY_WORDS + 1  # a key is replaced only when a word is needed
    return state | {"state": {"key": found.key.tolist(), "pos": place}}
