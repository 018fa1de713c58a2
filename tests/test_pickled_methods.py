"""A method that is pickled without an object, such as `Generator.normal`, is stored by name."""

import inspect
import pathlib
import pickle
import pkgutil

import public_api
from support import run_python

# Version 0.1.0 named the private module and class that defined a method. Each line has those two
# names and then the public one, for one method of each class.
LINES = (pathlib.Path(__file__).parent / "methods_pickled_by_0_1_0.txt").read_text().splitlines()


def old_pickle(module, name):
    return b"\x80\x04c%s\n%s\n." % (module.encode(), name.encode())


def test_the_pickles_of_0_1_0_open():
    assert len(LINES) > 50
    for module, name, public in map(str.split, LINES):
        assert pickle.loads(old_pickle(module, name)) is pkgutil.resolve_name(public)


def test_one_opens_before_wgarray_is_imported():
    data = old_pickle("wgarray.nn._layers.shaping", "Flatten.forward")
    done = run_python("-c", f"import pickle; print(pickle.loads({data}).__qualname__)")
    assert done.stdout == "Flatten.forward\n", done.stderr


def test_new_pickles_name_no_private_module():
    entries = [x for module in public_api.modules() for x in public_api.entries(module)]
    methods = [x for x in entries if "." in x.name and inspect.isfunction(x.value)]
    assert len(methods) > 300
    for x in methods:
        assert "._" not in x.value.__module__, x.name
        assert pickle.loads(pickle.dumps(x.value)) is x.value
