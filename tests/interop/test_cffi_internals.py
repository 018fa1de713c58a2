"""What `_interop/cffi.py` assumes of cffi. The product falls back silently, but these fail."""

import cffi
import pytest

from wgarray._interop.cffi import _TypeCache, replace_type_cache
from wgarray._interop.wgpu import native_library

DECLARATIONS = """
typedef struct WGPUBindGroupEntry { int binding; } WGPUBindGroupEntry;
typedef struct WGPUBufferImpl *WGPUBuffer;
typedef unsigned long long WGPUIndex;
"""


@pytest.fixture
def ffi():
    found = cffi.FFI()
    found.cdef(DECLARATIONS)
    replace_type_cache(found)
    return found


def parsed(ffi, name):
    """Return the entry that cffi's own parser makes for a name."""
    with ffi._lock:
        return ffi._typeof_locked(f" {name}")


def test_wgpu_s_own_ffi_has_the_cache_once_a_device_is_open(stream):
    assert type(native_library().ffi._parsed_types) is _TypeCache


@pytest.mark.parametrize("suffix", ["", " *", "*", "[]", "[3]"])
@pytest.mark.parametrize(
    "name", ["WGPUBindGroupEntry", "WGPUBuffer", "WGPUIndex", "char", "uintptr_t"]
)
def test_the_cache_gives_the_parser_s_type_without_the_parser(name, suffix, ffi, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ffi._parser, "parse_type", lambda text: pytest.fail(f"{text} was parsed"))
        found = ffi.typeof(name + suffix)
    assert found is parsed(ffi, name + suffix)[0]


@pytest.mark.parametrize("name", ["void(WGPUBuffer, void *)", "struct WGPUBindGroupEntry **"])
def test_a_parser_with_few_declarations_agrees_with_the_whole_one(name, ffi):
    assert ffi._parsed_types[name] == parsed(ffi, name)


def test_other_names_still_reach_the_parser(ffi):
    assert ffi.sizeof("short[5]") == 10
    with pytest.raises(cffi.CDefError):
        ffi.typeof("WGPUMissing *")


def test_an_ffi_that_has_changed_is_left_alone():
    class Changed:
        pass

    changed = Changed()
    replace_type_cache(changed)
    assert vars(changed) == {}
