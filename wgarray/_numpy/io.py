"""Files and text. NumPy does the reading and writing, so these are not counted as fallbacks."""

from typing import Any

import numpy

from wgarray._array.convert import from_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.dispatch import implements
from wgarray._array.printing import shown
from wgarray._numpy.mirror import runs_on_host


@runs_on_host(numpy.fromfile, counted=False)
def fromfile(
    file: Any,
    dtype: Any = None,
    count: Any = -1,
    sep: str = "",
    offset: Any = 0,
    *,
    like: Any = None,
) -> Any:
    """A vector read from a file of raw bytes, or of text if `sep` is given."""


@runs_on_host(numpy.fromregex, counted=False)
def fromregex(file: Any, regexp: Any, dtype: Any, encoding: Any = None) -> Any:
    """Records made of a pattern's matches in a text file. They stay on the host."""


@runs_on_host(numpy.fromstring, counted=False)
def fromstring(
    string: Any, dtype: Any = float, count: Any = -1, *, sep: str, like: Any = None
) -> Any:
    """A vector of the numbers in a text, which `sep` divides."""


@runs_on_host(numpy.genfromtxt, counted=False)
def genfromtxt(
    fname: Any,
    dtype: Any = float,
    comments: Any = "#",
    delimiter: Any = None,
    skip_header: Any = 0,
    skip_footer: Any = 0,
    converters: Any = None,
    missing_values: Any = None,
    filling_values: Any = None,
    usecols: Any = None,
    names: Any = None,
    excludelist: Any = None,
    deletechars: Any = " !#$%&'()*+,-./:;<=>?@[\\]^{|}~",
    replace_space: str = "_",
    autostrip: bool = False,
    case_sensitive: bool = True,
    defaultfmt: str = "f%i",
    unpack: Any = None,
    usemask: bool = False,
    loose: bool = True,
    invalid_raise: bool = True,
    max_rows: Any = None,
    encoding: Any = None,
    *,
    ndmin: Any = 0,
    like: Any = None,
) -> Any:
    """Read a table from a text file that may have gaps."""


@runs_on_host(numpy.loadtxt, counted=False)
def loadtxt(
    fname: Any,
    dtype: Any = float,
    comments: Any = "#",
    delimiter: Any = None,
    converters: Any = None,
    skiprows: Any = 0,
    usecols: Any = None,
    unpack: bool = False,
    ndmin: Any = 0,
    encoding: Any = None,
    max_rows: Any = None,
    *,
    quotechar: Any = None,
    like: Any = None,
) -> Any:
    """Read a table from a text file whose rows are all complete."""


@runs_on_host(numpy.save, counted=False)
def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    """Write one array to a .npy file."""


@runs_on_host(numpy.savetxt, counted=False)
def savetxt(
    fname: Any,
    X: Any,
    fmt: Any = "%.18e",
    delimiter: str = " ",
    newline: str = "\n",
    header: str = "",
    footer: str = "",
    comments: Any = "# ",
    encoding: Any = None,
) -> None:
    """Write a vector or a matrix to a text file."""


@runs_on_host(numpy.savez, counted=False)
def savez(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write several arrays to a .npz file, under their keywords or as arr_0, arr_1..."""


@runs_on_host(numpy.savez_compressed, counted=False)
def savez_compressed(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Like `savez`, but the file is compressed."""


class NpzFile(numpy.lib.npyio.NpzFile):
    """An archive whose members go to the device as they are read."""

    def __getitem__(self, key: str) -> Any:
        return from_host(super().__getitem__(key))


def load(
    file: Any,
    mmap_mode: Any = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: Any = "ASCII",
    *,
    max_header_size: Any = 10000,
) -> Any:
    """`numpy.load`, giving device arrays. A memory map stays on the host."""
    found = numpy.load(
        file, mmap_mode, allow_pickle, fix_imports, encoding, max_header_size=max_header_size
    )
    if type(found) is numpy.lib.npyio.NpzFile:
        found.__class__ = NpzFile
    return from_host(found)


def _for_printing(a: Any, **options: Any) -> Any:
    return shown(a, **options)[() if is_scalar(a) else ...] if isinstance(a, Array) else a


@implements(numpy.array2string)
def array2string(
    a: Any,
    max_line_width: Any = None,
    precision: Any = None,
    suppress_small: Any = None,
    separator: str = " ",
    prefix: str = "",
    **options: Any,
) -> str:
    """The elements as text, under `options` as for `set_printoptions`, and `suffix`."""
    limits = {name: options.get(name) for name in ("threshold", "edgeitems")}
    layout = max_line_width, precision, suppress_small, separator, prefix
    return numpy.array2string(_for_printing(a, **limits), *layout, **options)


@implements(numpy.array_repr)
def array_repr(
    arr: Any, max_line_width: Any = None, precision: Any = None, suppress_small: Any = None
) -> str:
    """The text that `repr` gives for an array."""
    return numpy.array_repr(_for_printing(arr), max_line_width, precision, suppress_small)


@implements(numpy.array_str)
def array_str(
    a: Any, max_line_width: Any = None, precision: Any = None, suppress_small: Any = None
) -> str:
    """The text that `str` gives for an array."""
    return numpy.array_str(_for_printing(a), max_line_width, precision, suppress_small)
