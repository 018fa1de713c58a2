"""Input and output: files, text and printing.

NumPy does the reading and writing, on host copies. These calls are not counted as fallbacks.
"""

# `runs_on_host` supplies the bodies of most functions here.
# mypy: disable-error-code="empty-body"

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import IO, Any, Literal, SupportsIndex, TypeAlias

import numpy

from wgarray import tree
from wgarray._array.convert import PLAIN_ARRAYS, from_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.dispatch import implements, registry
from wgarray._array.fallback import on_host
from wgarray._array.lending import copy_out
from wgarray._array.ndarray import ndarray
from wgarray._array.printing import shown
from wgarray._core.trace import in_progress
from wgarray._drafts import rewriting
from wgarray._names import Function
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.mirror import runs_on_host
from wgarray._types import ArrayLike, DTypeLike, HostArray

# A path, or an open file.
File: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[Any] | io.BufferedIOBase


@runs_on_host(numpy.fromfile, counted=False)
def fromfile(
    file: File,
    dtype: DTypeLike | None = None,
    count: SupportsIndex = -1,
    sep: str = "",
    offset: SupportsIndex = 0,
    *,
    like: object = None,
) -> ndarray:
    """Return a vector read from a file of raw bytes, or of text if `sep` is given.

    Numbers go to the device, and records and strings stay on the host. `like` does not change the
    type of the result.
    """


@runs_on_host(numpy.fromregex, counted=False)
def fromregex(
    file: File, regexp: str | bytes | re.Pattern[Any], dtype: DTypeLike, encoding: str | None = None
) -> HostArray:
    """Return the records that a pattern's matches in a text file make. They stay on the host."""


@runs_on_host(numpy.fromstring, counted=False)
def fromstring(
    string: str | bytes,
    dtype: DTypeLike | None = float,
    count: SupportsIndex = -1,
    *,
    sep: str,
    like: object = None,
) -> ndarray:
    """Return a vector of the numbers in a text, which `sep` divides.

    `like` does not change the type of the result.
    """


@runs_on_host(numpy.genfromtxt, counted=False)
def genfromtxt(
    fname: File | Iterable[str] | Iterable[bytes],
    dtype: DTypeLike | None = float,
    comments: str | None = "#",
    delimiter: str | int | Iterable[int] | None = None,
    skip_header: int = 0,
    skip_footer: int = 0,
    converters: Mapping[Any, Callable[[Any], object]] | Callable[[Any], object] | None = None,
    missing_values: object = None,
    filling_values: object = None,
    usecols: int | str | Iterable[int | str] | None = None,
    names: bool | str | Collection[str] | None = None,
    excludelist: Sequence[str] | None = None,
    deletechars: Iterable[str] = " !#$%&'()*+,-./:;<=>?@[\\]^{|}~",
    replace_space: str = "_",
    autostrip: bool = False,
    case_sensitive: bool | Literal["upper", "lower"] = True,
    defaultfmt: str = "f%i",
    unpack: bool | None = None,
    usemask: bool = False,
    loose: bool = True,
    invalid_raise: bool = True,
    max_rows: int | None = None,
    encoding: str | None = None,
    *,
    ndmin: int = 0,
    like: object = None,
) -> ndarray:
    """Read a table from a text file that may have missing values.

    Numbers go to the device. Records, strings and masked arrays stay on the host. `like` does not
    change the type of the result.
    """


@runs_on_host(numpy.loadtxt, counted=False)
def loadtxt(
    fname: File | Iterable[str] | Iterable[bytes],
    dtype: DTypeLike | None = float,
    comments: str | Sequence[str] | None = "#",
    delimiter: str | None = None,
    converters: Mapping[Any, Callable[[Any], object]] | Callable[[Any], object] | None = None,
    skiprows: int = 0,
    usecols: int | str | Iterable[int | str] | None = None,
    unpack: bool = False,
    ndmin: int = 0,
    encoding: str | None = None,
    max_rows: int | None = None,
    *,
    quotechar: str | None = None,
    like: object = None,
) -> ndarray:
    """Read a table from a text file whose rows are all complete.

    Numbers go to the device, and records and strings stay on the host. `like` does not change the
    type of the result.
    """


def _dispatched(original: Callable[..., None]) -> Callable[[Function], Function]:
    """Return a decorator that sends NumPy's own function to ours, wherever its arrays are."""

    def decorate(function: Function) -> Function:
        registry[original] = function
        return function

    return decorate


def _is_plain(x: object) -> bool:
    """Return whether NumPy can write a value, once its arrays are read, without computing."""
    return all(
        isinstance(leaf, Array | numpy.number | numpy.bool | int | float | complex | str)
        or (type(leaf) in PLAIN_ARRAYS and not leaf.dtype.hasobject)
        for leaf in tree.leaves(x)
    )


def _path_of(file: File, suffix: str) -> str | None:
    """Return the path that NumPy writes to, which has a suffix, or None for an open file."""
    path = os.fspath(file) if isinstance(file, os.PathLike) else file
    if not isinstance(path, str) or hasattr(file, "write"):
        return None
    return path if path.endswith(suffix) else path + suffix


def _write_one(
    function: Callable[..., None], file: File, suffix: str, x: object, *options: object
) -> None:
    """Call one of NumPy's writers, by way of a draft if it may compute after opening its file."""
    path = None if _is_plain(x) else _path_of(file, suffix)
    with contextlib.nullcontext(file) if path is None else rewriting(path) as target:
        on_host(function, (target, x, *options), {}, counted=False, only_reads=True)


class _Unread:
    """An array for an archive, which is read back only when its turn comes."""

    def __init__(self, x: Array) -> None:
        self._array = x

    def __array__(self, dtype: None = None, copy: bool | None = None) -> HostArray:
        return copy_out(self._array)


def _write_archive(
    function: Callable[..., None], file: File, args: Sequence[object], kwds: Mapping[str, object]
) -> None:
    """Call one of NumPy's writers of archives. For a path, the host holds one array at a time."""
    path = _path_of(file, ".npz")

    def member(x: object) -> object:
        return _Unread(x) if path and isinstance(x, Array) and not in_progress() else x

    with contextlib.nullcontext(file) if path is None else rewriting(path) as target:
        named = {name: member(x) for name, x in kwds.items()}
        on_host(function, (target, *map(member, args)), named, counted=False, only_reads=True)


@_dispatched(numpy.save)
def save(file: File, arr: ArrayLike, allow_pickle: bool = True) -> None:
    """Write one array to a .npy file. If computing it fails, any old file is left whole."""
    _write_one(numpy.save, file, ".npy", arr, allow_pickle)


@_dispatched(numpy.savetxt)
def savetxt(
    fname: File,
    X: ArrayLike,
    fmt: str | Sequence[str] = "%.18e",
    delimiter: str = " ",
    newline: str = "\n",
    header: str = "",
    footer: str = "",
    comments: str = "# ",
    encoding: str | None = None,
) -> None:
    """Write a vector or a matrix as text. If computing it fails, any old file is left whole."""
    options = fmt, delimiter, newline, header, footer, comments, encoding
    _write_one(numpy.savetxt, fname, "", X, *options)


@_dispatched(numpy.savez)
def savez(file: File, *args: ArrayLike, allow_pickle: bool = True, **kwds: ArrayLike) -> None:
    """Write several arrays to a .npz file, under their keywords or as arr_0, arr_1 and so on.

    If computing one of them fails, any old file is left whole.
    """
    _write_archive(numpy.savez, file, args, {**kwds, "allow_pickle": allow_pickle})


@_dispatched(numpy.savez_compressed)
def savez_compressed(
    file: File, *args: ArrayLike, allow_pickle: bool = True, **kwds: ArrayLike
) -> None:
    """Write several arrays to a compressed .npz file, as `savez` does."""
    _write_archive(numpy.savez_compressed, file, args, {**kwds, "allow_pickle": allow_pickle})


class NpzFile(numpy.lib.npyio.NpzFile):
    """An archive whose members go to the device as they are read."""

    def __getitem__(self, key: str) -> Any:
        return from_host(super().__getitem__(key))


def load(
    file: File,
    mmap_mode: Literal["r+", "r", "w+", "c"] | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: Literal["ASCII", "latin1", "bytes"] = "ASCII",
    *,
    max_header_size: int = 10000,
) -> Any:
    """Read an array from a .npy file, an archive of arrays from a .npz file, or a pickle.

    Arrays of numbers go to the device, and an archive uploads each when it is asked for. A memory
    map stays on the host.
    """
    found = numpy.load(
        file, mmap_mode, allow_pickle, fix_imports, encoding, max_header_size=max_header_size
    )
    if type(found) is numpy.lib.npyio.NpzFile:
        found.__class__ = NpzFile
    return from_host(found)


def _for_printing(a: AnyArray, **options: int | None) -> Any:
    """Return a host array that prints as a device array would, or anything else as it is."""
    return shown(a, **options)[() if is_scalar(a) else ...] if isinstance(a, Array) else a


@implements(numpy.array2string)
def array2string(
    a: AnyArray,
    max_line_width: int | None = None,
    precision: SupportsIndex | None = None,
    suppress_small: bool | None = None,
    separator: str = " ",
    prefix: str = "",
    **options: Any,
) -> str:
    """Return an array's elements as text.

    `options` are `suffix` and the options of `set_printoptions`. Of an array that is summarised,
    only the elements that are shown are read.
    """
    limits = {name: options.get(name) for name in ("threshold", "edgeitems")}
    layout = max_line_width, precision, suppress_small, separator, prefix
    return numpy.array2string(_for_printing(a, **limits), *layout, **options)


@implements(numpy.array_repr)
def array_repr(
    arr: AnyArray,
    max_line_width: int | None = None,
    precision: SupportsIndex | None = None,
    suppress_small: bool | None = None,
) -> str:
    """Return the text that `repr` gives for an array.

    Of an array that is summarised, only the elements that are shown are read.
    """
    return numpy.array_repr(_for_printing(arr), max_line_width, precision, suppress_small)


@implements(numpy.array_str)
def array_str(
    a: AnyArray,
    max_line_width: int | None = None,
    precision: SupportsIndex | None = None,
    suppress_small: bool | None = None,
) -> str:
    """Return the text that `str` gives for an array.

    Of an array that is summarised, only the elements that are shown are read.
    """
    return numpy.array_str(_for_printing(a), max_line_width, precision, suppress_small)
