"""Files of weights that PyTorch and wgarray exchange."""

import numpy
import pytest
import safetensors.torch
import torch
from support import DTYPES, assert_same, sample
from versus_torch import assert_close

import wgarray as wg
from wgarray import nn


def test_every_dtype_in_both_directions(tmp_path):
    hosts = {name: sample((3, 5), name) for name in DTYPES if name != "complex128"}
    nn.save({name: wg.array(x).T for name, x in hosts.items()}, tmp_path / "ours")
    tensors = safetensors.torch.load_file(tmp_path / "ours")
    safetensors.torch.save_file(tensors, tmp_path / "theirs")
    found = nn.load(tmp_path / "theirs")
    for name, x in hosts.items():
        numpy.testing.assert_array_equal(tensors[name].numpy(), x.T, strict=True)
        assert_same(found[name], x.T)


def test_models_in_both_directions(tmp_path):
    ours, theirs = (m.Sequential(m.Linear(4, 6), m.ReLU(), m.Linear(6, 2)) for m in (nn, torch.nn))
    x, path = sample((3, 4)), tmp_path / "model.safetensors"
    nn.save(ours, path)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert_close(ours(x), theirs(torch.from_numpy(x)))
    theirs[0].reset_parameters()
    safetensors.torch.save_file(theirs.state_dict(), path)
    ours.load_state_dict(nn.load(path))
    assert_close(ours(x), theirs(torch.from_numpy(x)))


def test_every_bfloat16_loads_exactly(tmp_path):
    tensor = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.bfloat16)
    safetensors.torch.save_file({"all": tensor, "one": tensor[9].clone()}, tmp_path / "b")
    found = nn.load(tmp_path / "b")
    assert found["all"].dtype == "float32" and found["one"].shape == ()
    assert_same(found["all"].view("i4"), tensor.float().view(torch.int32).numpy())


def test_an_unsupported_dtype_is_named(tmp_path):
    safetensors.torch.save_file({"w": torch.zeros(2, dtype=torch.float8_e4m3fn)}, tmp_path / "f8")
    with pytest.raises(TypeError, match=r"'w' in .*f8.*F8_E4M3"):
        nn.load(tmp_path / "f8")
