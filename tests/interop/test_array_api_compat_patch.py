"""What `_interop/array_api_compat.py` assumes of array-api-compat and of the copies of it."""

import importlib
import inspect
import sys

import numpy
import pytest

import wgarray as wg


def copy_in(user, package):
    """The name of the copy of a package that some module's library holds, wherever that is."""
    importlib.import_module(user)
    library = user.partition(".")[0]
    (name,) = [x for x in sys.modules if x.startswith(library) and x.endswith(f".{package}")]
    return name


# Each copy of array-api-compat, and the copy of array-api-extra that uses it.
COPIES = {"array_api_compat": None} | {
    copy_in(user, "array_api_compat"): copy_in(user, "array_api_extra")
    for user in ("scipy.stats", "sklearn.utils")
}


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize("name", COPIES)
def test_asking_for_the_namespace_patches_the_copy(name):
    compat = importlib.import_module(name)
    x = wg.empty(2, "f4")
    assert compat.array_namespace(x) is wg
    assert compat.is_writeable_array(x)
    assert not compat.is_writeable_array(x[0])
    assert not compat.is_writeable_array(read_only(x))
    assert compat.is_writeable_array(numpy.empty(2))
    assert not compat.is_writeable_array(read_only(numpy.empty(2)))


@pytest.mark.parametrize("name", COPIES)
def test_the_patch_is_still_needed(name):
    original = inspect.unwrap(importlib.import_module(name).is_writeable_array)
    assert original(read_only(wg.empty(2, "f4")))


@pytest.mark.parametrize("name", [x for x in COPIES.values() if x])
def test_at_asks_the_patched_function_and_so_writes_to_a_copy(name):
    x = read_only(wg.zeros(2, "f4"))
    assert importlib.import_module(name).at(x, 0).set(1).tolist() == [1, 0]
    assert x.tolist() == [0, 0]
