"""Set up a fresh machine, then run the demo or the checks.

    python3 scripts/run.py demo
    python3 scripts/run.py test [pytest's arguments]
    python3 scripts/run.py peers [pytest's arguments]

Each makes a virtual environment: .venv, or .venv-peers for the comparisons with PyTorch and other
large packages. On Linux with no Vulkan driver they also install Mesa's software one, and say so
first.
"""

import hashlib
import os
import pathlib
import shutil
import subprocess
import sys

ROOT = pathlib.Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / (".venv-peers" if sys.argv[1:2] == ["peers"] else ".venv")
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Each package manager's commands, and its packages for Mesa's Vulkan driver and the loader.
MESA = {
    "apt-get": (["update", "-qq"], ["install", "-y", "-qq", "mesa-vulkan-drivers", "libvulkan1"]),
    "dnf": (["install", "-y", "mesa-vulkan-drivers", "vulkan-loader"],),
    "pacman": (["-S", "--noconfirm", "--needed", "vulkan-swrast", "vulkan-icd-loader"],),
}
HAS_VULKAN = "import sys, wgarray; sys.exit(all(d.backend != 'Vulkan' for d in wgarray.devices()))"


def run(*command: object) -> None:
    status = subprocess.run([str(word) for word in command], cwd=ROOT).returncode
    if status:
        sys.exit(status)


def install(extra: str) -> None:
    """Make the environment, unless it is up to date."""
    stamp = ENVIRONMENT / f"{extra}.installed"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing wgarray[{extra}] into {ENVIRONMENT}", flush=True)
    if not PYTHON.exists():
        run(sys.executable, "-m", "venv", ENVIRONMENT)
    run(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
    stamp.write_text(wanted)


def ensure_driver() -> None:
    if sys.platform != "linux" or not subprocess.run([PYTHON, "-c", HAS_VULKAN]).returncode:
        return
    manager = next(filter(shutil.which, MESA), None)
    if manager is None:
        sys.exit("No Vulkan driver was found. Install your GPU's, or Mesa's software one.")
    prefix = [] if os.geteuid() == 0 else ["sudo"]
    commands = [[*prefix, manager, *arguments] for arguments in MESA[manager]]
    print("No Vulkan driver was found, so Mesa's software one will be installed with:")
    print(*("    " + " ".join(command) for command in commands), sep="\n", flush=True)
    for command in commands:
        run(*command)


def main() -> None:
    task, *arguments = sys.argv[1:] or [""]
    if task not in ("demo", "test", "peers"):
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before anything is installed)
        sys.exit("wgarray needs Python 3.11 or later.")
    install(task)
    ensure_driver()
    if task == "demo":
        run(PYTHON, "examples/demo.py", *arguments)
        return
    workers = min(os.cpu_count() or 1, 8)
    pytest = PYTHON, "-m", "pytest", "-q", "-n", workers, "--dist", "worksteal"
    if task == "peers":
        run(*pytest, "tests/peers", *arguments)
        return
    run(PYTHON, "-m", "ruff", "check", ".")
    run(PYTHON, "-m", "ruff", "format", "--check", ".")
    run(PYTHON, "-m", "mypy")
    run(*pytest, *arguments)


if __name__ == "__main__":
    main()
