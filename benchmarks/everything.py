"""Reproduce every figure of docs/performance.md, and write them as JSON.

    python benchmarks/everything.py FILE [--npbench CHECKOUT] [--only PATTERN] [--chart FILE]

Each part is one of the scripts beside this. The file is written after each, and one that fails
does not stop the others. NPBench is a part only if the path of a checkout is given.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import pathlib
import platform
import re
import subprocess
import sys
import tempfile
from typing import Any

import wgarray

HERE = pathlib.Path(__file__).parent
PACKAGES = re.compile(r"(numpy|wgpu|jax|torch|transformers|scikit-learn|cupy.*)")
# The script, its arguments, and any features that it is held to.
PARTS = {
    "programs": ("programs.py", [], None),
    "commands": ("commands.py", [], None),
    "npbench": ("npbench.py", [], None),
    "kernels": ("run.py", [], None),
    "calls": ("calls.py", [], None),
    "grid": ("grid.py", [], None),
    "host": ("host.py", [], None),
    "networks": ("networks.py", [], None),
    "transforms": ("transforms.py", [], None),
    "estimators": ("estimators.py", [], None),
    "emulated": ("run.py", ["--alone", "--only=stencil|haversine|matmul, float64"], "baseline"),
}
# NVIDIA holds its clocks up while any process has a CUDA context. These parts come first, and time
# wgarray without one, as a user runs it. The others time single kernels, and have one throughout.
WITHOUT_CUDA = ("programs", "commands", "npbench")


def machine() -> dict[str, Any]:
    device, installed = wgarray.zeros(1).device, importlib.metadata.distributions()
    versions = {x.name: x.version for x in installed if PACKAGES.fullmatch(x.name)}
    return {
        "device": f"{device.name} ({device.backend}, {device.driver})",
        "system": f"{platform.platform()}, {os.cpu_count()} cores",
        "versions": {"python": platform.python_version(), "wgarray": wgarray.__version__}
        | versions,
    }


def part(script: str, arguments: list[str], features: str | None) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "figures.json")
        variables = os.environ | ({"WGARRAY_FEATURES": features} if features else {})
        command = [sys.executable, str(HERE / script), *arguments, f"--json={path}"]
        failed = subprocess.run(command, env=variables).returncode
        return None if failed else json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=pathlib.Path)
    parser.add_argument("--npbench", metavar="CHECKOUT", help="the path of a spcl/npbench checkout")
    parser.add_argument("--only", default="", help=f"run some of: {', '.join(PARTS)}")
    parser.add_argument("--chart", help="also draw the programs' speeds in this image")
    options = parser.parse_args()
    parts = PARTS | {"npbench": ("npbench.py", [options.npbench], None)}
    if not options.npbench:
        del parts["npbench"]
    figures = machine()
    for name in filter(re.compile(options.only).search, parts):
        print(f"\n{name}", flush=True)
        if name not in WITHOUT_CUDA and importlib.util.find_spec("cupy"):
            importlib.import_module("cupy").zeros(1)
        figures[name] = part(*parts[name])
        options.file.write_text(json.dumps(figures, indent=1))
    if options.chart and figures.get("programs"):
        from chart import draw

        draw(figures, options.chart)
    if failed := [name for name, found in figures.items() if found is None]:
        sys.exit(f"These parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
