"""What `_interop/wgpu.py` assumes of wgpu-py's private names and of its messages."""

import gc

import pytest
import wgpu

from wgarray._interop.wgpu import (
    TESTED_VERSIONS,
    can_call_natively,
    is_exhaustion,
    is_from_wgpu,
    is_loss,
    native_library,
    pointer_of,
)
from wgarray._runtime.native import NativeDriver

SHADER = "@compute @workgroup_size(1) fn main() {}"


@pytest.fixture
def driver(stream):
    return stream.runtime.queue.driver


def test_the_installed_version_gets_the_native_driver(driver):
    assert tuple(wgpu.version_info[:2]) in TESTED_VERSIONS
    assert can_call_natively(driver.gpu)
    assert isinstance(driver, NativeDriver)


def test_another_backend_does_not():
    assert not can_call_natively(object())


def test_objects_hold_pointers_of_the_types_that_the_c_functions_take(driver):
    ffi, gpu = native_library().ffi, driver.gpu
    buffer = gpu.create_buffer(size=12, usage="STORAGE")
    layout = gpu.create_bind_group_layout(entries=[])
    stage = {"module": gpu.create_shader_module(code=SHADER), "entry_point": "main"}
    objects = {
        "WGPUDevice": gpu,
        "WGPUQueue": gpu.queue,
        "WGPUBuffer": buffer,
        "WGPUBindGroupLayout": layout,
        "WGPUBindGroup": gpu.create_bind_group(layout=layout, entries=[]),
        "WGPUComputePipeline": gpu.create_compute_pipeline(layout="auto", compute=stage),
    }
    for name, x in objects.items():
        assert ffi.typeof(pointer_of(x)) is ffi.typeof(name), name
    assert native_library().functions.wgpuBufferGetSize(pointer_of(buffer)) == 12


def test_checked_functions_raise_wgpu_s_errors(driver):
    with pytest.raises(wgpu.GPUError) as caught:
        driver.shader_module("this is not WGSL", trusted=True)
    assert is_from_wgpu(caught.value)


@pytest.mark.parametrize("kind", [wgpu.GPUShaderModule, wgpu.GPUBindGroup])
def test_an_owner_releases_its_pointer_when_it_is_collected(kind, driver, monkeypatch):
    if kind is wgpu.GPUShaderModule:
        owner = driver.shader_module(SHADER, trusted=True)
    else:
        owner = driver.bind_group(driver.gpu.create_bind_group_layout(entries=[]), [])
    assert isinstance(owner, kind)
    pointer, release, released = pointer_of(owner), type(owner)._release_function, []

    def recording(x):
        released.append(x)
        release(x)

    monkeypatch.setattr(type(owner), "_release_function", staticmethod(recording))
    del owner
    gc.collect()
    assert pointer in released


def test_wgpu_native_still_has_the_messages_that_the_runtime_looks_for():
    """Neither error can be caused at will on every adapter."""
    from wgpu.backends.wgpu_native import lib_path

    with open(lib_path, "rb") as file:
        library = file.read()
    for message in ("Not enough memory left", "Parent device is lost"):
        assert library.count(message.encode()), message
    assert is_exhaustion(wgpu.GPUValidationError("Not enough memory left"))
    assert is_exhaustion(wgpu.GPUOutOfMemoryError(""))
    assert is_loss(wgpu.GPUValidationError("Parent device is lost"))
