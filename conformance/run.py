"""Run the Array API standard's test suite on wgarray.

    python conformance/run.py PATH [pytest's arguments]

PATH is a checkout of github.com/data-apis/array-api-tests with its submodule, and with its
requirements installed. A host fallback is an error, except in `eig` and `eigvals`. All work runs on
the device, unless WGARRAY_PLACEMENT is set to `auto`.
"""

import os
import pathlib
import subprocess
import sys

HERE = pathlib.Path(__file__).resolve().parent


def main() -> int:
    if len(sys.argv) < 2 or not pathlib.Path(sys.argv[1], "array_api_tests").is_dir():
        sys.exit(__doc__)
    settings = {
        "ARRAY_API_TESTS_MODULE": "wgarray",
        "ARRAY_API_TESTS_VERSION": "2025.12",
        "WGARRAY_FALLBACK": "error",
        "WGARRAY_PLACEMENT": os.environ.get("WGARRAY_PLACEMENT") or "device",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
    }
    command = [
        *(sys.executable, "-m", "pytest", "array_api_tests", "--disable-deadline"),
        *("-p", "declared_fallbacks", f"--xfails-file={HERE / 'expected_failures.txt'}"),
        *sys.argv[2:],
    ]
    return subprocess.run(command, cwd=sys.argv[1], env=os.environ | settings).returncode


if __name__ == "__main__":
    sys.exit(main())
