"""Set up a fresh machine, then run the demo or the checks.

    python3 scripts/run.py demo
    python3 scripts/run.py test [pytest's arguments]      # ruff, mypy and the quick tests
    python3 scripts/run.py pytest [pytest's arguments]    # the tests alone
    python3 scripts/run.py peers [pytest's arguments]     # tests/peers

Each makes a virtual environment: .venv, or .venv-peers for the comparisons with PyTorch and other
large packages. On Linux with no Vulkan driver they also install Mesa's software one, and say so
first.
"""

import contextlib
import hashlib
import os
import pathlib
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

ROOT = pathlib.Path(__file__).resolve().parent.parent
# The extra of pyproject.toml that each task installs.
EXTRAS = {"demo": "demo", "test": "test", "pytest": "test", "peers": "peers"}
ENVIRONMENT = ROOT / (".venv-peers" if sys.argv[1:2] == ["peers"] else ".venv")
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Each package manager's commands, and its packages for Mesa's Vulkan driver and the loader.
MESA = {
    "apt-get": (["update", "-qq"], ["install", "-y", "-qq", "mesa-vulkan-drivers", "libvulkan1"]),
    "dnf": (["install", "-y", "mesa-vulkan-drivers", "vulkan-loader"],),
    "pacman": (["-S", "--noconfirm", "--needed", "vulkan-swrast", "vulkan-icd-loader"],),
}
QUICK = "not (thorough or slow or optimised or download)"  # pyproject.toml explains the markers
SETTINGS = ("WGARRAY_FEATURES", "GALLIVM_PERF")  # the variables that tell CI's stages apart
COLD_MEGABYTES = 1  # a stage that adds more to Mesa's cache, about 100 shaders, found it cold
HAS_VULKAN = "import sys, wgarray; sys.exit(all(d.backend != 'Vulkan' for d in wgarray.devices()))"


def run(*command: object) -> None:
    status = subprocess.run([str(word) for word in command], cwd=ROOT).returncode
    if status:
        sys.exit(status)


def shader_cache_megabytes() -> float:
    """Return the size of Mesa's cache of compiled shaders."""
    home = os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache"
    folder = pathlib.Path(os.environ.get("MESA_SHADER_CACHE_DIR") or home)
    total = 0
    for path in folder.glob("mesa_shader_cache*/**/*"):
        with contextlib.suppress(OSError):  # another process may be moving the file
            total += path.stat().st_size * path.is_file()
    return total / 1e6


@contextlib.contextmanager
def stage(name: str, compiles: bool = False) -> Iterator[None]:
    """Print how long a block took and, if it compiles shaders, whether Mesa had them already."""
    start, cached = time.monotonic(), shader_cache_megabytes() if compiles else 0
    try:
        yield
    finally:
        line = f"== {name}: {time.monotonic() - start:.0f} s"
        if compiles and (size := shader_cache_megabytes()):
            state = "cold" if size - cached > COLD_MEGABYTES else "warm"
            line += f", shader cache {state} (it grew from {cached:.0f} to {size:.0f} MB)"
        print(line, flush=True)


def install(extra: str) -> None:
    """Make the environment, unless it is up to date."""
    stamp = ENVIRONMENT / f"{extra}.installed"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing wgarray[{extra}] into {ENVIRONMENT}", flush=True)
    with stage(f"install wgarray[{extra}]"):
        if not PYTHON.exists():
            run(sys.executable, "-m", "venv", ENVIRONMENT)
        run(PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", "--editable", f".[{extra}]")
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
    with stage("install Mesa"):
        for command in commands:
            run(*command)


def run_tests(*arguments: str) -> None:
    settings = [f"{name}={os.environ[name]}" for name in SETTINGS if name in os.environ]
    with stage(" ".join([*settings, shlex.join(["pytest", *arguments])]), compiles=True):
        workers = min(os.cpu_count() or 1, 8)
        run(PYTHON, "-m", "pytest", "-q", "-n", workers, "--dist", "worksteal", *arguments)


def check_types() -> subprocess.CompletedProcess[str]:
    start = time.monotonic()
    done = subprocess.run(
        [PYTHON, "-m", "mypy"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    done.stdout += f"== mypy, beside the tests: {time.monotonic() - start:.0f} s"
    return done


def check_everything(arguments: list[str]) -> None:
    with stage("ruff"):
        run(PYTHON, "-m", "ruff", "check", ".")
        run(PYTHON, "-m", "ruff", "format", "--check", ".")
    with ThreadPoolExecutor() as pool:
        types = pool.submit(check_types)
        try:
            ensure_driver()
            run_tests("-m", QUICK, *arguments)  # a later -m takes this one's place
        finally:
            print(types.result().stdout)
    sys.exit(types.result().returncode)


def main() -> None:
    task, *arguments = sys.argv[1:] or [""]
    if task not in EXTRAS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before anything is installed)
        sys.exit("wgarray needs Python 3.11 or later.")
    # Nothing is compiled at installation, and many tests start a Python, so bytecode must be kept.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    install(EXTRAS[task])
    if task == "test":
        check_everything(arguments)
    elif task == "demo":
        ensure_driver()
        run(PYTHON, "examples/demo.py", *arguments)
    else:
        ensure_driver()
        is_chosen = any(word.startswith("tests/") for word in arguments)
        run_tests(*arguments, *["tests/peers"] * (task == "peers" and not is_chosen))


if __name__ == "__main__":
    main()
