"""The wording of wgpu-py's errors, and the private names through which it reaches its C library.

The private names are used only with the versions of wgpu-py that wgarray was tested with. With any
other, the runtime keeps to the public API.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from wgarray._interop.cffi import replace_type_cache

TESTED_VERSIONS = ((0, 33),)

# Returns the C pointer inside one of wgpu-py's objects, such as a buffer. It is valid while the
# object lives.
pointer_of: Callable[[object], Any] = operator.attrgetter("_internal")


class NativeLibrary(NamedTuple):
    """wgpu-native as wgpu-py has loaded it.

    Attributes:
        ffi: The `cffi.FFI` that knows the library's types.
        functions: The library's functions and constants.
        checked_functions: The same functions, wrapped to raise wgpu's errors as exceptions.
        own_shader_module: Takes a label, a C pointer and the device, and returns wgpu-py's object
            for that shader module, which releases the pointer when it is collected.
        own_bind_group: Does the same for a bind group.
        own_pipeline: Does the same for a compute pipeline.
    """

    ffi: Any
    functions: Any
    checked_functions: Any
    own_shader_module: Callable[[str, object, object], object]
    own_bind_group: Callable[[str, object, object], object]
    own_pipeline: Callable[[str, object, object], object]


def _is_tested_version() -> bool:
    import wgpu

    return tuple(wgpu.version_info[:2]) in TESTED_VERSIONS


def can_call_natively(gpu: object) -> bool:
    """Return whether `native_library` and `pointer_of` may be used with a device of wgpu-py's."""
    return type(gpu).__module__.startswith("wgpu.backends.wgpu_native") and _is_tested_version()


def native_library() -> NativeLibrary:
    """Return wgpu-py's own bindings of wgpu-native."""
    from wgpu.backends.wgpu_native import _api

    owners = _api.GPUShaderModule, _api.GPUBindGroup, _api.GPUComputePipeline
    return NativeLibrary(_api.ffi, _api.lib, _api.libf, *owners)


def shorten_start() -> None:
    """Speed up the parsing of the C types that wgpu-py needs to open a device."""
    if _is_tested_version():
        from wgpu.backends.wgpu_native._ffi import ffi

        replace_type_cache(ffi)


def abandon_objects() -> None:
    """Keep wgpu-py's objects from calling the driver when they are collected."""
    for name in "GPUAdapter", "GPUObjectBase":
        if kind := getattr(sys.modules.get("wgpu"), name, None):
            kind.__del__ = lambda self: None


def is_from_wgpu(error: BaseException) -> bool:
    return isinstance(error, getattr(sys.modules.get("wgpu"), "GPUError", ()))


def is_exhaustion(error: BaseException) -> bool:
    """Return whether an error means no memory. wgpu reports most as validation errors."""
    return is_from_wgpu(error) and (
        "OutOfMemory" in type(error).__name__ or "enough memory" in str(error)
    )


def is_loss(error: BaseException) -> bool:
    """Return whether an error means that the device is gone."""
    return is_from_wgpu(error) and "device is lost" in str(error).lower()


def cause(error: BaseException) -> str:
    """Return the last line of wgpu's message, which is the most specific."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()
