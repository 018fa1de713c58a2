"""Saving and loading of models and checkpoints, as safetensors files.

A nested checkpoint has its arrays under their dotted paths, and under the metadata key "wgarray"
the JSON of {"version": 1, "tree": node}. A node is null, a boolean, a number, a string, a list of
nodes, or one of {"array": name}, {"tuple": nodes}, {"dict": pairs of nodes} and {"float": text}.
"""

from __future__ import annotations

import json
import math
import os
import random
from collections.abc import (
    Mapping,
)
from typing import Any, BinaryIO, TypeGuard

import numpy

from wgarray._array import core
from wgarray._array.convert import PLAIN_ARRAYS, download, stream_named, upload
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._drafts import FilePath, atomic_write
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import HostArray
from wgarray.nn._module import Module

VERSION = 1
STRUCTURE_KEY = "wgarray"  # the metadata key of a nested checkpoint's structure
METADATA_NAME = "__metadata__"  # a key of the header, which no array may have as its name
MAX_HEADER_BYTES = 100_000_000  # safetensors reads no longer header

_DTYPES = {
    "BOOL": numpy.dtype("?"),
    "C64": numpy.dtype("<c8"),
    **{f"F{8 * size}": numpy.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"{kind}{8 * n}": numpy.dtype(f"<{kind.lower()}{n}") for kind in "IU" for n in (1, 2, 4, 8)},
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def _is_array(x: object) -> TypeGuard[AnyArray]:
    return isinstance(x, Array | numpy.ndarray)


def _encode(x: object, path: str, arrays: dict[str, AnyArray]) -> object:
    """Return the JSON node for a part of a checkpoint, and add its arrays to `arrays`."""
    if isinstance(x, Module):
        x = x.state_dict()
    if isinstance(x, numpy.ndarray) and type(x) not in PLAIN_ARRAYS:
        raise TypeError(
            f"cannot save {path or 'the object'}: the file would keep only the elements of a "
            f"{type(x).__name__}; save plain arrays, such as those that asarray gives"
        )
    if _is_array(x):
        while path in arrays or path == METADATA_NAME:
            path += "_"
        arrays[path] = x
        return {"array": path}
    if isinstance(x, numpy.number | numpy.bool) and not isinstance(x, numpy.timedelta64):
        x = x.item()
    if isinstance(x, float) and not math.isfinite(x):
        return {"float": repr(x)}
    if x is None or isinstance(x, int | float | str):
        return x
    prefix = f"{path}." if path else ""
    if isinstance(x, Mapping):
        pairs = [(key, f"{prefix}{key}", value) for key, value in x.items()]
        return {"dict": [[_encode(k, at, arrays), _encode(v, at, arrays)] for k, at, v in pairs]}
    if isinstance(x, list | tuple):
        nodes = [_encode(item, f"{prefix}{n}", arrays) for n, item in enumerate(x)]
        return nodes if isinstance(x, list) else {"tuple": nodes}
    remedy = "; save its state_dict()" if hasattr(x, "state_dict") else ""
    if isinstance(x, numpy.random.Generator | numpy.random.RandomState | random.Random):
        remedy = "; save its state, from nn.get_rng_state(generator)"
    raise TypeError(f"cannot save {path or 'the object'}, of type {type(x).__name__}{remedy}")


def _decode(node: object, arrays: Mapping[str, ndarray]) -> object:
    """Return the part of a checkpoint that a JSON node describes."""
    match node:
        case {"array": name}:
            return arrays[name]
        case {"float": text}:
            return float(text)
        case {"tuple": nodes}:
            return tuple(_decode(x, arrays) for x in nodes)
        case {"dict": pairs}:
            return {_decode(key, arrays): _decode(value, arrays) for key, value in pairs}
        case list():
            return [_decode(x, arrays) for x in node]
        case dict():
            raise ValueError(f"unknown node {list(node)}")
    return node


def _header(arrays: dict[str, AnyArray], metadata: Mapping[str, str]) -> bytes:
    """Return the start of a safetensors file whose arrays follow in the order given."""
    entries: dict[str, object] = {METADATA_NAME: metadata}
    start = 0
    for name, x in arrays.items():
        code = _CODES.get(x.dtype.newbyteorder("<"))
        if code is None:
            raise TypeError(f"cannot save {name!r}: safetensors has no dtype {x.dtype}")
        end = start + x.size * x.dtype.itemsize
        entries[name], start = {"dtype": code, "shape": x.shape, "data_offsets": [start, end]}, end
    text = json.dumps(entries, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # so that the arrays are aligned
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError("the checkpoint has too many Python values; put them in arrays")
    return len(text).to_bytes(8, "little") + text


def _bytes_of(x: AnyArray) -> memoryview:
    """Return the elements of an array as safetensors has them: little-endian, and in C order."""
    host = download(x) if isinstance(x, Array) else x
    return numpy.ascontiguousarray(host, x.dtype.newbyteorder("<")).reshape(-1).view("u1").data


def save(obj: object, path: FilePath, metadata: Mapping[str, str] | None = None) -> None:
    """Write a module, a dict of arrays or a checkpoint as a safetensors file.

    If that fails, any file that was there is left as it was.

    Args:
        obj: A module, or a dict of arrays by name; PyTorch reads these files too. Or a checkpoint:
            nested dicts, lists and tuples of those, numbers, strings and None.
        path: Where to write.
        metadata: Strings by name, for the file's header.

    >>> from wgarray import nn
    >>> nn.save({"model": nn.LayerNorm(4), "epoch": 3}, "run.safetensors")
    >>> checkpoint = nn.load("run.safetensors")
    >>> checkpoint["epoch"], list(checkpoint["model"])
    (3, ['weight', 'bias'])
    """
    header = {"format": "pt", **(metadata or {})}  # Hugging Face's loaders need the format
    if not all(isinstance(x, str) for pair in header.items() for x in pair):
        raise TypeError("the keys and values of metadata must be strings")
    if STRUCTURE_KEY in header:
        raise ValueError(f"the metadata key {STRUCTURE_KEY!r} is reserved")
    obj = obj.state_dict() if isinstance(obj, Module) else obj
    arrays: dict[str, AnyArray] = {}
    node = _encode(obj, "", arrays)
    if not (isinstance(obj, Mapping) and all(arrays.get(k, arrays) is x for k, x in obj.items())):
        header[STRUCTURE_KEY] = json.dumps({"version": VERSION, "tree": node})
    arrays = dict(sorted(arrays.items(), key=lambda item: (-item[1].dtype.itemsize, item[0])))
    start = _header(arrays, header)
    with atomic_write(path) as draft, open(draft, "wb") as file:
        file.write(start)
        for x in arrays.values():  # the host holds one at a time
            file.write(_bytes_of(x))


def _read(file: BinaryIO, start: int, entry: dict[str, Any]) -> HostArray:
    """Read the array that a header entry describes. safetensors' own reader has no bfloat16."""
    is_bfloat = entry["dtype"] == "BF16"
    found = numpy.empty(entry["shape"], "<u2" if is_bfloat else _DTYPES[entry["dtype"]])
    file.seek(start + entry["data_offsets"][0])
    if file.readinto(found.reshape(-1).view("u1")) != found.nbytes:  # type: ignore[attr-defined]
        raise ValueError(f"{file.name!r} was cut short while it was being read")
    if is_bfloat:  # the high half of a float32
        found = found.astype("u4")
        found <<= 16
        return found.view("f4")
    return found


def _structure(text: str, name: str) -> object:
    """Return the root node from the JSON in the metadata of the file `name`."""
    try:
        saved = json.loads(text)
        if saved["version"] <= VERSION:
            return saved["tree"]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the structure in {name!r} is damaged: {error!r}") from None
    raise ValueError(f"{name!r} was saved by a newer wgarray; upgrade to read it")


def load(path: FilePath, device: DeviceLike | None = None) -> Any:
    """Read a safetensors file onto a device, and return a dict of arrays or a saved checkpoint.

    A module comes back as its state dict, for `load_state_dict`. bfloat16 becomes float32, exactly.

    >>> from wgarray import nn
    >>> nn.save(nn.LayerNorm(4), "model.safetensors")
    >>> model = nn.LayerNorm(4)
    >>> model.load_state_dict(nn.load("model.safetensors"))
    IncompatibleKeys(missing_keys=[], unexpected_keys=[])
    """
    from safetensors import SafetensorError, safe_open

    name, stream = os.fspath(path), stream_named(device)
    with open(name, "rb") as file:
        try:
            with safe_open(name, "numpy"):  # checks the header against the file's size
                pass
        except (SafetensorError, OSError) as error:
            raise ValueError(f"{name!r} is not a whole safetensors file: {error}") from None
        length = int.from_bytes(file.read(8), "little")
        entries = json.loads(file.read(length))
        text = (entries.pop(METADATA_NAME, None) or {}).get(STRUCTURE_KEY)
        node = None if text is None else _structure(text, name)
        for key, entry in entries.items():
            if entry["dtype"] not in (*_DTYPES, "BF16"):
                raise TypeError(f"{key!r} in {name!r} has the unsupported dtype {entry['dtype']}")
        arrays = {
            k: core.wrap(upload(_read(file, 8 + length, x), stream)) for k, x in entries.items()
        }
    try:
        return arrays if text is None else _decode(node, arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the structure in {name!r} is damaged: {error!r}") from None
