"""A replacement for cffi's private cache of parsed type names, which makes a device open sooner.

cffi's parser takes 25 ms for each type name, since it reads all of wgpu's declarations again, and
opening a device needs forty names.
"""

import contextlib
import re
from typing import Any

_PROBE = "WGPUBindGroupEntry[]"  # the name on which the cache must agree with cffi's parser
_SIMPLE = re.compile(r"(WGPU\w+|char|u?int(?:8|16|32|64|ptr)_t) *(\*|\[(\d*)\])?")


class _TypeCache(dict[object, tuple[object, bool]]):
    """A cache that builds `WGPUName`, `WGPUName *` and `WGPUName[n]` without the parser.

    It does the same for `char` and for the integers of a stated size.
    As in cffi's cache, an entry is a C type and whether that is really a function type.
    """

    def __init__(self, ffi: Any) -> None:
        super().__init__(ffi._parsed_types)
        self._ffi = ffi

    def __missing__(self, text: object) -> tuple[object, bool]:
        ffi, parts = self._ffi, _SIMPLE.fullmatch(str(text))
        if parts is None:
            raise KeyError(text)
        if not parts[1].startswith("WGPU"):
            found = ffi._backend.new_primitive_type(parts[1])
        else:
            with ffi._lock:
                found = ffi._get_cached_btype(ffi._parser._declarations[f"typedef {parts[1]}"][0])
        if parts[2]:
            found = ffi._backend.new_pointer_type(found)
        if parts[3] is not None:
            found = ffi._backend.new_array_type(found, int(parts[3]) if parts[3] else None)
        return self.setdefault(text, (found, False))


def replace_type_cache(ffi: Any) -> None:
    """Give wgpu's `cffi.FFI` the faster cache, unless that fails or disagrees with the parser."""
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        cache = _TypeCache(ffi)
        ffi.typeof(_PROBE)
        if cache[_PROBE] == ffi._parsed_types[_PROBE] and cache["char"][0] is ffi.BCharA.item:
            ffi._parsed_types = cache
