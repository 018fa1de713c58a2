"""Compiles shaders with one compiler:  python worker.py (vulkan | d3d12 | dxc LIBRARY) JOB

JOB is a JSON file with the files to compile and the seconds that each may take. Lines that start
with `@@` are the answers, and any between them are the driver's. A Windows Python runs this for
Direct3D's compilers, and needs wgarray's dependencies for `d3d12`.
"""

import ctypes
import json
import os
import pathlib
import re
import sys
import threading
import time
import uuid
from collections.abc import Callable

Compile = Callable[[str], None]  # it raises if the compiler refuses the text

_POINTER = ctypes.c_void_p
_DXC_CLASS = "73e22d93-e6ce-47f3-b5bf-f0664f39c1b0"
_DXC_COMPILER_3 = "228b4687-5a6a-4730-900c-9702b2203f54"
_DXC_RESULT = "58346cda-dde7-4497-9461-6f87af5e0659"
_DXC_VERSION_INFO = "b04f5b50-2059-4f12-a8ff-a1e0cde1cc7e"
_DXC_OPTIONS = ["-E", "main", "-T", "cs_6_0", "-HV", "2018", "-no-warnings", "-Ges"]  # as wgpu's
_UTF8 = 65001
_WAITS = 20  # how many times slower than its processor time a compile may be on a busy machine


def answer(**fields: object) -> None:
    print(f"\n@@ {json.dumps(fields)}", flush=True)


def through_wgpu(backend: str) -> tuple[str, Compile]:
    """Open a backend's first adapter, and make pipelines on it as wgarray does. None is run."""
    sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2]))
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    from wgarray._runtime.adapters import find_device
    from wgarray._runtime.wgpu_runtime import WgpuRuntime
    from wgarray._shader_source import ShaderSource

    set_instance_extras(backends=["DX12" if backend == "d3d12" else "Vulkan"], dx12_compiler="fxc")
    device = find_device(backend)
    runtime = WgpuRuntime(device)

    def compile_wgsl(text: str) -> None:
        accesses = re.findall(r"var<storage, (\w+)>", text)
        fields = re.search(r"struct Params \{(.*)\}", text)
        size = 4 * fields[1].count(":") if fields and "var<immediate>" in text else 0
        writable = tuple(access == "read_write" for access in accesses)
        runtime.compile(ShaderSource(text, (), size, writable, (), trusted=bool(fields)))

    return f"{device.name}, {device.driver or device.backend}", compile_wgsl


def _call(owner: _POINTER, slot: int, *arguments: object, result: type = ctypes.c_int) -> int:
    """Call the method at a slot of a COM object's table. Arguments are addresses or counts."""
    table = ctypes.cast(owner, ctypes.POINTER(ctypes.POINTER(_POINTER)))[0]
    method = ctypes.CFUNCTYPE(result, *[_POINTER] * (1 + len(arguments)))(table[slot])
    return int(method(owner, *arguments) or 0)


def through_dxc(path: str) -> tuple[str, Compile]:
    """Load dxcompiler.dll, and compile HLSL with it."""
    library, compiler, about = ctypes.CDLL(os.path.abspath(path)), _POINTER(), _POINTER()
    kind, interface = uuid.UUID(_DXC_CLASS).bytes_le, uuid.UUID(_DXC_COMPILER_3).bytes_le
    if library.DxcCreateInstance(kind, interface, ctypes.byref(compiler)):
        raise OSError(f"{path} gave no compiler")
    major, minor = ctypes.c_uint32(), ctypes.c_uint32()
    _call(compiler, 0, uuid.UUID(_DXC_VERSION_INFO).bytes_le, ctypes.byref(about))
    _call(about, 3, ctypes.byref(major), ctypes.byref(minor))
    options = (ctypes.c_wchar_p * len(_DXC_OPTIONS))(*_DXC_OPTIONS)

    def compile_hlsl(text: str) -> None:
        code = ctypes.create_string_buffer(text.encode())
        source = (ctypes.c_uint64 * 3)(ctypes.addressof(code), len(code) - 1, _UTF8)
        outcome, status, log = _POINTER(), ctypes.c_int(), _POINTER()
        wanted = uuid.UUID(_DXC_RESULT).bytes_le
        if _call(compiler, 3, source, options, len(options), None, wanted, ctypes.byref(outcome)):
            raise OSError("DXC could not start")
        _call(outcome, 3, ctypes.byref(status))
        if status.value:
            _call(outcome, 5, ctypes.byref(log))
            start, size = (_call(log, slot, result=ctypes.c_size_t) for slot in (3, 4))
            raise ValueError(ctypes.string_at(start, size).decode(errors="replace"))
        _call(outcome, 2)

    return f"DXC {major.value}.{minor.value}", compile_hlsl


class Watchdog(threading.Thread):
    """Ends the process once one piece of work has had its time on the processor, or has hung."""

    def __init__(self, patience: float) -> None:
        super().__init__(daemon=True)
        self._patience = patience
        self.restart()

    def restart(self) -> None:
        self._since = time.process_time(), time.monotonic()

    def used(self) -> float:
        return time.process_time() - self._since[0]

    def run(self) -> None:
        while max(self.used(), (time.monotonic() - self._since[1]) / _WAITS) < self._patience:
            time.sleep(0.2)
        answer(exhausted=self._patience)
        os._exit(1)


def main() -> None:
    mode, *library, path = sys.argv[1:]
    job = json.loads(pathlib.Path(path).read_text("utf-8"))
    version, compile_text = through_dxc(*library) if mode == "dxc" else through_wgpu(mode)
    answer(version=version)
    watchdog = Watchdog(job["patience"])
    watchdog.start()
    for name in job["files"]:
        watchdog.restart()
        answer(starting=name)
        text, error = pathlib.Path(name).read_text("utf-8"), ""
        try:
            compile_text(text)
        except Exception as refusal:
            error = str(refusal) or repr(refusal)
        answer(finished=name, error=error, seconds=watchdog.used())
    os._exit(0)  # closing a device waits for it, and a shim's never answers


if __name__ == "__main__":
    main()
