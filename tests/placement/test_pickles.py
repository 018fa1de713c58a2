"""A pickle or a copy holds an array's values, and nothing of where they were."""

import copy
import pickle

import numpy
import pytest
from compatibility import stored
from placements import placement
from sides import STATES, assert_both_sides, in_state, large_size, placed  # noqa: F401
from support import ROOT, assert_same, counted, run_python

import wgarray as wg
from wgarray import nn

SAMPLES = ROOT / "tests/compatibility/version1"
PARTS = [lambda x: x, lambda x: x[::-2], lambda x: x.reshape(2, -1).T, lambda x: x[1]]


@pytest.mark.parametrize("state", STATES)
def test_a_pickle_has_the_same_bytes_from_either_side(state):
    host = numpy.arange(large_size(), dtype="i4")
    x = in_state(host, state)
    with placement("device"):
        want = [pickle.dumps(part(wg.array(host))) for part in PARTS]
    assert [pickle.dumps(part(x)) for part in PARTS] == want


def through_buffers(x):
    buffers = []
    return pickle.loads(pickle.dumps(x, 5, buffer_callback=buffers.append), buffers=buffers)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, through_buffers])
@pytest.mark.parametrize("state", STATES)
def test_a_duplicate_has_elements_of_its_own(state, duplicate):
    host = numpy.arange(4, dtype="i4")
    x = in_state(host, state)
    other = duplicate(x)
    x[0], other[1] = 7, 8
    assert_both_sides(x, [7, 1, 2, 3])
    assert_both_sides(other, [0, 8, 2, 3])


def test_an_array_on_the_host_stays_there():
    x = in_state(numpy.arange(large_size(), dtype="i4"), "host")
    with counted() as counts:
        assert pickle.loads(pickle.dumps(x))[:3].sum() == 3
    assert counts["uploads"] == counts["downloads"] == counts["dispatches"] == 0


def test_a_pickle_opens_on_the_default_device(second):
    data = pickle.dumps([wg.ones(2), wg.ones(2).sum()])
    with wg.default_device(second):
        assert [x.device for x in pickle.loads(data)] == [second] * 2


def test_stored_arrays_and_generators_open():
    found = pickle.loads((SAMPLES / "arrays.pickle").read_bytes())
    for name, x in stored.arrays(numpy).items():
        assert_same(found[name], x)
    for generator, following in pickle.loads((SAMPLES / "generators.pickle").read_bytes()):
        assert generator.random(4).tolist() == following


def test_stored_training_resumes():
    run, random_state = pickle.loads((SAMPLES / "run.pickle").read_bytes())
    nn.set_rng_state(random_state)
    with numpy.load(SAMPLES / "two_steps_later.npz") as want:
        for name, x in stored.train(**run).items():
            assert_same(x, want[name], 1e-4)  # another driver may sum in another order


@pytest.mark.parametrize("placed", ["auto"], indirect=True)
def test_pickling_small_arrays_opens_no_device():
    code = """
import copy, pickle, sys, wgarray as wg
x = copy.deepcopy(pickle.loads(pickle.dumps([wg.eye(2).T, wg.ones(3).sum()])))
print(x[0].sum() + x[1], "wgpu" in sys.modules)
"""
    done = run_python("-c", code)
    assert done.stdout == "5.0 False\n", done.stderr
