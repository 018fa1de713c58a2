"""What `_interop/numpy.py` and the generators assume of NumPy."""

import inspect
import pickle
import sys

import numpy
import pytest

import wgarray as wg
from wgarray._interop import numpy as internals
from wgarray._primitives import random_bits
from wgarray._random import host


def test_no_value_is_the_default_of_arguments_that_were_left_out():
    assert inspect.signature(numpy.sum).parameters["initial"].default is internals.NO_VALUE
    assert numpy.max([1, 2], initial=internals.NO_VALUE) == 2


def test_copy_if_needed_means_none():
    x = numpy.zeros(2)
    assert numpy.array(x, copy=internals.COPY_IF_NEEDED) is x
    assert numpy.array(x, "f4", copy=internals.COPY_IF_NEEDED).dtype == "f4"
    with pytest.raises(ValueError):
        bool(internals.COPY_IF_NEEDED)


def test_slogdet_returns_the_named_tuple():
    assert type(numpy.linalg.slogdet(numpy.eye(2))) is internals.SlogdetResult


def test_the_errstate_token_changes_with_the_settings_and_only_then():
    before = internals.errstate_token()
    assert internals.errstate_token() is before  # the fallback would give a new object
    with numpy.errstate(divide="raise"):
        inside = internals.errstate_token()
        assert inside is not before
        numpy.seterr(over="raise")
        assert internals.errstate_token() is not inside
    assert internals.errstate_token() is before


def test_as_strided_converts_in_its_own_frame_and_does_not_dispatch():
    callers = []

    class Probe:
        def __array__(self, dtype=None, copy=None):
            callers.append(internals.is_as_strided(sys._getframe().f_back))
            return numpy.arange(4)

        def __array_function__(self, *_):
            pytest.fail("as_strided dispatches, so wgarray need not look for it")

    numpy.lib.stride_tricks.as_strided(Probe(), (2,), (0,))
    numpy.asarray(Probe())
    assert callers == [True, False]


@pytest.mark.parametrize("kind", [numpy.random.Generator, numpy.random.RandomState])
def test_a_generator_keeps_its_bit_generator(kind):
    bits = numpy.random.MT19937(0)
    assert internals.bit_generator_of(kind(bits)) is bits


def test_the_global_state_is_behind_the_module_s_functions():
    state = internals.global_random_state()
    assert numpy.random.rand.__self__ is state
    assert internals.bit_generator_of(state) is numpy.random.get_bit_generator()


def test_seeding_drops_the_seed_sequence_and_initialising_brings_one_back():
    state = numpy.random.RandomState()
    assert internals.bit_generator_of(state).seed_seq is not None
    state.seed(1)
    assert internals.bit_generator_of(state).seed_seq is None
    state.__init__()
    assert internals.bit_generator_of(state).seed_seq is not None


def test_pcg64_takes_only_the_first_words_of_a_seed_sequence():
    requests = []

    class Recording(numpy.random.SeedSequence):
        def generate_state(self, n_words, dtype=numpy.uint32):
            requests.append((n_words, numpy.dtype(dtype)))
            return super().generate_state(n_words, dtype)

    numpy.random.PCG64(Recording(0))
    assert requests == [(internals.PCG64_SEED_WORDS, numpy.uint64)]


def test_pcg64_s_state_moves_as_the_device_s_does():
    bits = numpy.random.PCG64(0)
    assert set(bits.state) == {"bit_generator", "state", "has_uint32", "uinteger"}
    start, increment = bits.state["state"]["state"], bits.state["state"]["inc"]
    bits.random_raw(5)
    moved = random_bits.pcg64_jump(5) * random_bits.pcg64_stride(start, increment)
    assert bits.state["state"]["state"] == (start + moved) % random_bits.PCG_MODULUS


def test_out_is_where_host_draws_look_for_it():
    places = {}
    for name, method in inspect.getmembers(numpy.random.Generator, callable):
        parameters = [] if name.startswith("_") else inspect.signature(method).parameters.values()
        names = [x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD]
        if "out" in names:
            places[name] = [x for x in names if x != "self"].index("out")
    assert places == host._PLACE_OF_OUT


def test_a_bit_generator_is_pickled_by_its_state_and_not_its_attributes():
    bits = wg.random.device_rng(0).bit_generator
    data = pickle.dumps(bits)
    assert b"PhiloxState" not in data
    assert pickle.loads(data).state == bits.state
