"""Files and text. NumPy does the reading and writing, so these are not counted as fallbacks."""

from typing import Any

import numpy

from wgarray._array.convert import from_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.dispatch import host_version, implements, registry
from wgarray._array.printing import shown


def _delegated(original: Any) -> Any:
    return registry.setdefault(original, host_version(original, counted=False))


frombuffer = _delegated(numpy.frombuffer)
fromfile = _delegated(numpy.fromfile)
fromregex = _delegated(numpy.fromregex)
fromstring = _delegated(numpy.fromstring)
genfromtxt = _delegated(numpy.genfromtxt)
loadtxt = _delegated(numpy.loadtxt)
save = _delegated(numpy.save)
savetxt = _delegated(numpy.savetxt)
savez = _delegated(numpy.savez)
savez_compressed = _delegated(numpy.savez_compressed)


class NpzFile(numpy.lib.npyio.NpzFile):
    """An archive whose members go to the device as they are read."""

    def __getitem__(self, key: str) -> Any:
        return from_host(super().__getitem__(key))


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """`numpy.load`, giving device arrays. A memory map stays on the host."""
    found = numpy.load(file, *args, **kwargs)
    if type(found) is numpy.lib.npyio.NpzFile:
        found.__class__ = NpzFile
    return from_host(found)


def _for_printing(a: Any, **options: Any) -> Any:
    return shown(a, **options)[() if is_scalar(a) else ...] if isinstance(a, Array) else a


@implements(numpy.array2string)
def array2string(a: Any, *args: Any, **kwargs: Any) -> str:
    """The elements as text, under NumPy's printing options."""
    limits = {name: kwargs.get(name) for name in ("threshold", "edgeitems")}
    return numpy.array2string(_for_printing(a, **limits), *args, **kwargs)


@implements(numpy.array_repr)
def array_repr(arr: Any, *args: Any, **kwargs: Any) -> str:
    """The text that `repr` gives for an array."""
    return numpy.array_repr(_for_printing(arr), *args, **kwargs)


@implements(numpy.array_str)
def array_str(a: Any, *args: Any, **kwargs: Any) -> str:
    """The text that `str` gives for an array."""
    return numpy.array_str(_for_printing(a), *args, **kwargs)
