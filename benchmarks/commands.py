"""Time the programs of tests/programs as whole commands, from Python's start to its exit.

    python benchmarks/commands.py [--small] [--only PATTERN] [--json FILE]

Each script makes its inputs, runs, and reads its results. It runs once as `python script.py`, and
twice as `python -m wgarray script.py`: with empty shader caches, and then with the driver's cache.
One command runs at a time. `programs.py` checks the answers.
"""

import argparse
import json
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time

from clocks import recording_clock
from programs import CACHES, TESTS

ENDING = "\nfor result in run(*setup(**{size})).values():\n    np.asarray(result).tobytes()\n"
COMMANDS = {"numpy": [], "first": ["-m", "wgarray"], "second": ["-m", "wgarray"]}


def measure(program: pathlib.Path, size: str) -> dict[str, dict[str, float]]:
    """Return the seconds of each command, and the GPU's clock during it."""
    found: dict[str, dict[str, float]] = {name: {} for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        script = pathlib.Path(folder, "script.py")
        script.write_text(program.read_text() + ENDING.format(size=size))
        variables = os.environ | dict.fromkeys(CACHES, folder)
        for name, options in COMMANDS.items():
            command = [sys.executable, "-Wignore", *options, str(script)]
            with recording_clock(found[name]):
                began = time.perf_counter()
                subprocess.run(command, env=variables, check=True)
                found[name]["seconds"] = time.perf_counter() - began
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="use the small sizes")
    parser.add_argument("--only", default="", help="run the programs that match this pattern")
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    paths = [x for x in sorted(TESTS.glob("programs/*.py")) if re.search(options.only, x.stem)]
    if not paths:
        parser.error(f"no program matches {options.only!r}")
    print("Seconds for NumPy, and for wgarray's first and second command; then the GPU's MHz.")
    rows = {}
    for path in paths:
        row = rows[path.stem] = measure(path, "SMALL" if options.small else "LARGE")
        times = "".join(f"{x['seconds']:8.2f}" for x in row.values())
        print(f"{path.stem:20}{times}{row['second'].get('MHz', '-'):>8}", flush=True)
    for name in "first", "second":
        ratios = [x["numpy"]["seconds"] / x[name]["seconds"] for x in rows.values()]
        print(f"The {name} command: {statistics.geometric_mean(ratios):.3g} times as fast as NumPy")
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
