"""Finds the compilers, and says how to start each and which targets it takes."""

import argparse
import os
import pathlib
import shutil
import sys
import sysconfig
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

HERE = pathlib.Path(__file__).resolve().parent
_LIBRARIES = pathlib.Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
_DRIVERS = pathlib.Path("/usr/share/vulkan/icd.d")


class MissingError(Exception):
    """A compiler cannot run. The message says what it lacks."""


class Launcher(NamedTuple):
    """The command of a worker, which takes the file of its job as one more word."""

    words: list[str]
    environment: Mapping[str, str] = {}


class Compiler(NamedTuple):
    """One way to compile shaders."""

    targets: tuple[str, ...]
    find: Callable[[argparse.Namespace], Launcher]
    reads: str = "wgsl"  # the suffix of its input
    translates: bool = False  # whether it writes files, so that an earlier result will not do


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say where tools are. Node.js and Wine are found on PATH."""
    group = parser.add_argument_group("tools")
    for name, default, purpose in [
        ("--node-modules", "node_modules", "the folder with the packages webgpu and naga-wasm"),
        ("--windows-python", None, "the python.exe for Wine to run; not needed on Windows"),
        ("--dxc", shutil.which("dxcompiler.dll", os.F_OK), "dxcompiler.dll, if it is not on PATH"),
        ("--shims", _LIBRARIES, "the folder with Mesa's lib*_noop_drm_shim.so"),
        ("--drivers", _DRIVERS, "the folder with the manifests of Vulkan's drivers"),
    ]:
        group.add_argument(name, type=pathlib.Path, default=default, metavar="PATH", help=purpose)


def _program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise MissingError(f"{name} is not on PATH")


def _existing(path: pathlib.Path | None, option: str) -> str:
    if path is None:
        raise MissingError(f"it needs {option}")
    if not path.exists():
        raise MissingError(f"there is no {path}; see {option}")
    return os.path.abspath(path)


def _node(mode: str, package: str, options: argparse.Namespace) -> Launcher:
    folder = _existing(options.node_modules / package, "--node-modules")
    return Launcher([_program("node"), str(HERE / "worker.mjs"), mode, folder])


def _windows(mode: str, options: argparse.Namespace) -> Launcher:
    paths = [_existing(options.dxc, "--dxc")] if mode == "dxc" else []
    if sys.platform == "win32":
        return Launcher([sys.executable, str(HERE / "worker.py"), mode, *paths])
    python = _existing(options.windows_python, "--windows-python")
    # Wine shows the whole file system as the drive Z.
    words = [f"Z:{HERE / 'worker.py'}", mode, *(f"Z:{path}" for path in paths)]
    return Launcher([_program("wine"), python, *words])


def _mesa(
    shim: str, driver: str, settings: Mapping[str, str], options: argparse.Namespace
) -> Launcher:
    """Start a driver of Mesa's on a shim, which stands in for the kernel's side of a GPU."""
    manifests = sorted(options.drivers.glob(f"{driver}_icd*.json"))
    if not manifests:
        raise MissingError(f"there is no {driver}_icd*.json in {options.drivers}; see --drivers")
    environment = {
        "LD_PRELOAD": _existing(options.shims / f"lib{shim}_noop_drm_shim.so", "--shims"),
        "VK_ICD_FILENAMES": os.pathsep.join(map(os.path.abspath, manifests)),
        "MESA_SHADER_CACHE_DISABLE": "true",
    }
    words = [sys.executable, str(HERE / "worker.py"), "vulkan"]
    return Launcher(words, environment | dict(settings))


def _amd(gpu: str) -> Callable[[argparse.Namespace], Launcher]:
    return partial(_mesa, "amdgpu", "radeon", {"AMDGPU_GPU_ID": gpu, "RADV_DEBUG": "shaderstats"})


def _intel(gpu: str) -> Callable[[argparse.Namespace], Launcher]:
    return partial(_mesa, "intel", "intel", {"INTEL_STUB_GPU_PLATFORM": gpu, "INTEL_DEBUG": "cs"})


# One that reads a translation comes after the one that writes it.
COMPILERS = {
    "tint": Compiler(("webgpu", "webgpu-subgroups"), partial(_node, "tint", "webgpu")),
    "naga-msl": Compiler(("metal",), partial(_node, "msl", "naga-wasm"), translates=True),
    "naga-hlsl": Compiler(
        ("dx12", "dx12-int64"), partial(_node, "hlsl", "naga-wasm"), translates=True
    ),
    "dxc": Compiler(("dx12", "dx12-int64"), partial(_windows, "dxc"), reads="hlsl"),
    "fxc": Compiler(("dx12",), partial(_windows, "d3d12")),
    "radv-navi31": Compiler(("amd",), _amd("navi31")),
    "anv-tigerlake": Compiler(("intel",), _intel("tgl")),
    "anv-skylake": Compiler(("intel-float64",), _intel("skl")),
}
