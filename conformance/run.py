"""Run the Array API standard's test suite on wgarray.

    python conformance/run.py PATH [pytest's arguments]

PATH is a checkout of github.com/data-apis/array-api-tests with its submodule, and with its
requirements installed. Host fallbacks are errors unless WGARRAY_FALLBACK says otherwise.
"""

import os
import pathlib
import subprocess
import sys

SETTINGS = {
    "ARRAY_API_TESTS_MODULE": "wgarray",
    "ARRAY_API_TESTS_VERSION": "2025.12",
    "WGARRAY_FALLBACK": "error",
}


def main() -> int:
    if len(sys.argv) < 2 or not pathlib.Path(sys.argv[1], "array_api_tests").is_dir():
        sys.exit(__doc__)
    command = [sys.executable, "-m", "pytest", "--disable-deadline", *sys.argv[2:]]
    return subprocess.run(command, cwd=sys.argv[1], env=SETTINGS | os.environ).returncode


if __name__ == "__main__":
    sys.exit(main())
