"""Editors, which read the source and run nothing, see each public name and its docstring."""

import inspect

import numpy
import public_api
import pytest

import wgarray as wg


@pytest.mark.parametrize("module", public_api.modules())
def test_every_public_name_has_a_docstring(module):
    def needs_one(entry):
        is_member = "." in entry.name
        return not is_member or inspect.isroutine(entry.value) or isinstance(entry.value, property)

    assert not [x.name for x in public_api.entries(module) if needs_one(x) and not x.doc]


@pytest.mark.parametrize("name", ["", ".linalg", ".fft", ".random", ".emath"])
def test_numpy_s_names_are_in_the_source(name):
    tools = {"core", "f2py", "test"}
    names = {x for x in eval(f"numpy{name}").__all__ if not x.startswith("_")} - tools
    assert not names - public_api.static_names(f"wgarray{name}")


@pytest.mark.parametrize("name", ["Generator", "RandomState"])
def test_generators_declare_numpy_s_signatures(name):
    def plain(method):
        return [(x.name, x.kind, x.default) for x in inspect.signature(method).parameters.values()]

    ours, theirs = getattr(wg.random, name), getattr(numpy.random, name)
    methods = [x for x in dir(theirs) if not x.startswith("_") and callable(getattr(theirs, x))]
    assert methods
    for method in methods:
        assert plain(getattr(ours, method)) == plain(getattr(theirs, method)), method
