"""Saving, loading and pickling."""

import copy
import io
import pickle

import numpy
import pytest
from support import DTYPES, assert_same, check, sample

import wgarray as wg
from wgarray._array import pickling

# An array and a scalar in the first version of the format. Every release must open them.


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_files_are_numpy_s(dtype):
    host, ours, theirs = sample((3, 4), dtype), io.BytesIO(), io.BytesIO()
    numpy.save(theirs, host[:, ::2])
    wg.save(ours, wg.array(host)[:, ::2])
    assert ours.getvalue() == theirs.getvalue()
    assert_same(wg.load(io.BytesIO(ours.getvalue())), host[:, ::2])


@pytest.mark.parametrize("save", [wg.savez, wg.savez_compressed, numpy.savez])
def test_archives(save, tmp_path):
    save(tmp_path / "data", wg.arange(3), labels=["a", "b"], mean=wg.ones(2).mean())
    with wg.load(tmp_path / "data.npz") as archive:
        found = dict(archive)
    assert_same([found["arr_0"], found["mean"]], [numpy.arange(3), numpy.array(1.0)])
    assert type(found["labels"]) is numpy.ndarray and found["labels"].tolist() == ["a", "b"]


def test_fortran_order_foreign_bytes_and_memory_maps(tmp_path):
    host, path = numpy.asfortranarray(sample((3, 4))), tmp_path / "data.npy"
    numpy.save(path, host)
    assert_same(wg.load(path), host)
    mapped = wg.load(path, mmap_mode="r")
    assert type(mapped) is numpy.memmap
    assert_same(wg.asarray(mapped[1:]), host[1:])
    numpy.save(tmp_path / "swapped.npy", host.astype(">f4"))
    assert wg.load(tmp_path / "swapped.npy").tolist() == host.tolist()


def test_pickles_in_files_are_refused_by_default(tmp_path):
    wg.save(tmp_path / "data.npy", wg.array([{}, None]))
    with pytest.raises(ValueError, match="allow_pickle"):
        wg.load(tmp_path / "data.npy")
    assert wg.load(tmp_path / "data.npy", allow_pickle=True).tolist() == [{}, None]


def test_text_and_raw_files(tmp_path):
    def program(np, x):
        path = tmp_path / np.__name__
        np.savetxt(path, x, "%.3f", ";", header="a;b")
        columns = np.loadtxt(path, "f4", delimiter=";", unpack=True, converters={0: float})
        gaps = np.genfromtxt(["1,,3", "4,5,"], delimiter=",", filling_values=-1)
        x.T.tofile(path)
        return columns, gaps, np.fromfile(path, x.dtype, 3, offset=4), np.fromstring("1 2", sep=" ")

    check(program, sample((3, 2)))
    check(lambda np: np.loadtxt(["1 2", "3"]))


def test_pickle_and_copy():
    x = wg.arange(6, dtype="i2").reshape(2, 3)[:, ::2]
    clones = [pickle.loads(pickle.dumps(x)), copy.deepcopy([x])[0], copy.copy(x)]
    x[...] = 0
    for clone in clones:
        assert_same(clone, numpy.array([[0, 2], [3, 5]], "i2"))
    assert_same(pickle.loads(pickle.dumps(clones[0].max())), numpy.int16(5))
    assert pickle.loads(pickle.dumps(wg.add)) is wg.add


def test_a_pickle_from_a_newer_version_is_refused():
    """tests/compatibility opens those of each released version."""
    with pytest.raises(ValueError, match="newer wgarray"):
        pickling.restore_array(pickling.VERSION + 1, numpy.ones(2), False)
