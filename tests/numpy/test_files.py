"""Saving, loading and pickling."""

import collections
import copy
import io
import os
import pickle
import threading
import tracemalloc

import numpy
import pytest
from support import DTYPES, assert_same, check, run_python, sample

import wgarray as wg
from wgarray import nn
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


def boxed(x):
    box = numpy.empty(1, object)
    box[0] = x
    return box


# Each writer, with the suffix that it would add. The first array of an archive can be computed.
WRITERS = {
    "dump": ("", lambda path, x: x.dump(path)),
    "tofile": ("", lambda path, x: x.tofile(path)),
    "save": (".npy", wg.save),
    "numpy.save": (".npy", numpy.save),
    "save of a deque": (".npy", lambda path, x: wg.save(path, collections.deque([x]))),
    "save of objects": (".npy", lambda path, x: wg.save(path, boxed(x))),
    "savetxt": ("", wg.savetxt),
    "savetxt of a deque": ("", lambda path, x: wg.savetxt(path, collections.deque([x]))),
    "savez": (".npz", lambda path, x: wg.savez(path, wg.arange(3), x=x)),
    "numpy.savez": (".npz", lambda path, x: numpy.savez(path, wg.arange(3), x)),
    "savez_compressed": (".npz", lambda path, x: wg.savez_compressed(path, wg.arange(3), [x])),
    "nn.save": ("", lambda path, x: nn.save({"a": wg.arange(3), "x": x}, path)),
}


def bad_index(stream, monkeypatch, room):
    return wg.arange(10, dtype="f4")[(wg.arange(3, dtype="f4") * 7).astype("i4")], IndexError


def no_memory(stream, monkeypatch, room):
    room(1)
    return wg.ones(3_000_000, "f4") * 2, MemoryError


def interrupt(stream, monkeypatch, room):
    def download(ranges):
        if sum(size for _, _, size in ranges) >= 40_000:
            raise KeyboardInterrupt
        return original(ranges)

    original = stream.runtime.download
    monkeypatch.setattr(stream.runtime, "download", download)
    return wg.ones(10_000, "f4") * 2, KeyboardInterrupt


@pytest.mark.native_only
@pytest.mark.parametrize("fault", [bad_index, no_memory, interrupt])
@pytest.mark.parametrize("name", WRITERS)
def test_a_failure_in_computing_leaves_the_old_file_whole(
    name, fault, tmp_path, stream, monkeypatch, room
):
    suffix, write = WRITERS[name]
    (old := tmp_path / f"old{suffix}").write_bytes(b"precious")
    for stem in "old", "new":
        try:
            x, kind = fault(stream, monkeypatch, room)
            with pytest.raises(kind):
                write(tmp_path / stem, x)
        finally:
            del x
            wg.set_memory_limit(None)
    assert list(tmp_path.iterdir()) == [old] and old.read_bytes() == b"precious"


def without_times(data):
    """Return what a file holds, without the dates that an archive gives its members."""
    if data[:2] != b"PK":
        return data
    return {name: x.tolist() for name, x in numpy.load(io.BytesIO(data)).items()}


@pytest.mark.native_only
@pytest.mark.skipif(os.name != "posix", reason="needs permission bits, links and pipes")
@pytest.mark.parametrize("name", WRITERS)
def test_links_permissions_and_pipes_stay_as_they_are(name, tmp_path):
    (suffix, write), x = WRITERS[name], wg.arange(3, dtype="f4")
    fresh, old, link, pipe = (tmp_path / f"{stem}{suffix}" for stem in "abcd")
    write(fresh, x)
    want = without_times(fresh.read_bytes())
    old.write_bytes(b"old" * 1000)
    old.chmod(0o640)
    link.symlink_to(old)
    with open(old, "rb") as held:
        write(link, x)
        assert name == "nn.save" or without_times(held.read()) == want
    assert link.is_symlink() and old.stat().st_mode & 0o777 == 0o640
    assert without_times(old.read_bytes()) == want
    if name not in ("tofile", "save", "numpy.save", "savetxt"):  # NumPy seeks, or opens it twice
        os.mkfifo(pipe)
        received = []
        reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
        reader.start()
        write(pipe, x)
        reader.join(60)
        assert pipe.is_fifo() and list(map(without_times, received)) == [want]
    assert {*tmp_path.iterdir()} <= {fresh, old, link, pipe}


STANDARD_OUTPUT = """
import collections, os, sys, wgarray as wg
from wgarray import nn
for name, write in (
    ("text", lambda: wg.savetxt("/dev/stdout", collections.deque([wg.arange(2)]), "%d")),
    ("checkpoint", lambda: nn.save([7], "/dev/stdout")),
):
    with open(name, "w+b") as file:
        os.dup2(file.fileno(), 1)
        write()
        found = file.read() == b"0 1\\n" or nn.load(name)
        print(found, os.fstat(1).st_nlink, file=sys.stderr)
"""


@pytest.mark.native_only
@pytest.mark.skipif(not os.path.exists("/dev/stdout"), reason="needs /dev/stdout")
def test_standard_output_may_be_a_file(tmp_path, auto):
    assert run_python("-Wignore", "-c", STANDARD_OUTPUT, cwd=tmp_path).stderr == "True 1\n[7] 1\n"


def test_the_host_holds_one_array_at_a_time(tmp_path):
    arrays = [wg.full((512, 512), n, "f4") for n in range(8)]
    wg.synchronize()
    for write, megabytes in (
        (lambda: wg.savez(tmp_path / "all", *arrays), 2.5),  # NumPy copies what it zips
        (lambda: wg.savez(tmp_path / "all", *arrays), 2.5),
        (lambda: arrays[1].T.dump(tmp_path / "one"), 1.5),
    ):
        tracemalloc.start()
        try:
            write()
            assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
        finally:
            tracemalloc.stop()
    assert wg.load(tmp_path / "all.npz")["arr_7"].min() == 7
    loaded = pickle.loads((tmp_path / "one").read_bytes())
    assert loaded.min() == 1 and loaded.flags.f_contiguous and loaded.flags.writeable


def test_an_array_that_finds_no_room_is_unpickled_all_the_same(room):
    data = pickle.dumps(wg.ones(3_000_000, "f4"))
    room(1)
    x = pickle.loads(data)
    with pytest.raises(MemoryError):
        x.sum().item()
    wg.set_memory_limit(None)
    assert x.sum() == 3_000_000
