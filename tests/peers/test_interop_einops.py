"""What `_interop/einops.py` assumes of einops."""

import inspect
import sys

from einops._backends import AbstractBackend, NumpyBackend, get_backend

import wgarray as wg


def backend_class():
    """The class as the import hook loaded it. Importing it here would hide a failure of that."""
    return sys.modules["wgarray._interop.einops"].EinopsBackend


def methods(kind):
    return {name: x for name, x in vars(kind).items() if callable(x) and name[0] != "_"}


def test_einops_finds_the_backend_among_its_subclasses():
    x = wg.empty(2, "f4")
    assert type(get_backend(x)) is type(get_backend(x[0])) is backend_class()


def test_the_backend_has_the_methods_of_numpy_s_with_the_same_arguments():
    ours, theirs = methods(backend_class()), methods(NumpyBackend)
    assert set(ours) == set(theirs) <= set(methods(AbstractBackend))
    for name, method in ours.items():
        wanted = inspect.signature(theirs[name]).parameters
        assert list(inspect.signature(method).parameters) == list(wanted), name
