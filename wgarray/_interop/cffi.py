"""A replacement for cffi's private cache of parsed type names, which makes a device open sooner.

cffi's parser takes 25 ms for each type name, since it reads all of wgpu's declarations again, and
opening a device needs forty names.
"""

import contextlib
import copy
import re
from typing import Any

_PROBE = "WGPUBindGroupEntry[]"  # the name on which the two ways to build a type must agree
_SIMPLE = re.compile(r"(WGPU\w+|char|u?int(?:8|16|32|64|ptr)_t) *(\*|\[(\d*)\])?")


class _TypeCache(dict[object, tuple[object, bool]]):
    """A cache that builds `WGPUName`, `WGPUName *` and `WGPUName[n]` without the parser.

    It does the same for `char` and for the integers of a stated size. For any other name, the
    parser sees only the declarations that the name mentions. As in cffi's cache, an entry is a C
    type and whether that is really a function type.
    """

    def __init__(self, ffi: Any) -> None:
        super().__init__(ffi._parsed_types)
        self._ffi = ffi

    def parse(self, text: str) -> tuple[object, bool]:
        """Return the entry for any name."""
        ffi, parser = self._ffi, copy.copy(self._ffi._parser)
        words = set(re.findall(r"\w+", text))
        with ffi._lock:
            declared = parser._declarations.items()
            parser._declarations = {k: x for k, x in declared if k.split()[-1] in words}
            found = parser.parse_type(text)
            is_function = found.is_raw_function
            kind = ffi._get_cached_btype(found.as_function_pointer() if is_function else found)
        return kind, is_function

    def __missing__(self, text: object) -> tuple[object, bool]:
        ffi, parts = self._ffi, _SIMPLE.fullmatch(str(text))
        if parts is None:
            return self.setdefault(text, self.parse(str(text)))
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
        if cache[_PROBE] == cache.parse(_PROBE) and cache["char"][0] is ffi.BCharA.item:
            ffi._parsed_types = cache
