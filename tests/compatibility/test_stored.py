"""Files written by each version of the formats open whole."""

import pathlib
import pickle

import numpy
import pytest
import stored
from support import assert_same

import wgarray as wg
from wgarray import nn


@pytest.fixture(params=sorted(pathlib.Path(__file__).parent.glob("version*")), ids=lambda x: x.name)
def folder(request):
    return request.param


def unpickled(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def test_arrays(folder):
    want, pickled = stored.arrays(numpy), unpickled(folder, "arrays")
    with wg.load(folder / "arrays.npz") as archive:
        for name, x in want.items():
            assert_same([pickled[name], archive[name]], [x, x])
    assert_same([pickled["scalar"], wg.load(folder / "view.npy")], [numpy.float32(5), want["view"]])


def test_generators_go_on_from_where_they_were(folder):
    for generator, following in unpickled(folder, "generators"):
        assert generator.random(4).tolist() == following


def from_checkpoint(folder):
    run, state = stored.parts(), nn.load(folder / "run.safetensors")
    for name, part in run.items():
        part.load_state_dict(state[name])
    return run, state["random"]


@pytest.mark.parametrize("resume", [from_checkpoint, lambda folder: unpickled(folder, "run")])
def test_training_resumes(folder, resume):
    run, random_state = resume(folder)
    weights = nn.load(folder / "model.safetensors")
    for name, x in run["model"].state_dict().items():
        assert_same(x, numpy.asarray(weights[name]))
    nn.set_rng_state(random_state)
    with numpy.load(folder / "two_steps_later.npz") as want:
        for name, x in stored.train(**run).items():
            assert_same(x, want[name], 1e-4)  # another driver may sum in another order
    assert run["schedule"].get_last_lr() == [pytest.approx(0.025)]
    assert run["scaler"].get_scale() == 8
