"""Running a file in a process of its own, and going on after a test that ends the process."""

import os
import pathlib
import subprocess
import sys
import tempfile

from conformance.numpy_tests.files import short_name
from conformance.numpy_tests.journal import Journal, Outcome

ROOT = pathlib.Path(__file__).resolve().parents[2]

# pytest collects this module, which fills itself from NumPy's file.
STUB = "from {package}.loading import load\n\nload(globals(), {file!r}, control={control})\n"


def run_file(file: str, journal: Journal, names: str, timeout: int, control: bool) -> None:
    """Run those tests of a file that match `names` and have no outcome yet."""
    settings = {
        "WGARRAY_PLACEMENT": os.environ.get("WGARRAY_PLACEMENT") or "device",
        "WGARRAY_FALLBACK": "ignore",  # some tests count warnings, or make them errors
        "NPY_AVAILABLE_MEM": "2 GB",  # tests that declare a greater need skip themselves
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    }
    stub = f"{short_name(file)}.py"
    command = [
        *(sys.executable, "-m", "pytest", stub, "-k", names, "-p", f"{__package__}.plugin"),
        *(f"--journal={journal.path}", f"--seconds={timeout}", "--capture=sys", "--tb=short"),
        *("-qq", "--assert=plain", "--disable-warnings", "-p", "no:faulthandler"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        source = STUB.format(package=__package__, file=file, control=control)
        pathlib.Path(folder, stub).write_text(source)
        pathlib.Path(folder, "pytest.ini").write_text("[pytest]\n")
        journal.forget(x for x in journal.outcomes() if x.state == "started")  # by an earlier run
        while True:
            process = subprocess.run(
                command, cwd=folder, env=os.environ | settings, capture_output=True
            )
            errors = process.stderr.decode(errors="replace")
            unfinished = [x for x in journal.outcomes() if x.state == "started"]
            if not unfinished:
                break
            cause = "Timeout" if "Timeout (" in errors else f"Crash: {errors[-400:]}"
            journal.add(Outcome(unfinished[0].test, "failed", [f"the process => {cause}"]))
    if process.returncode not in (0, 1, 5) or not journal.outcomes():  # 5 means nothing was left
        sys.exit(f"pytest could not run {file}:\n{process.stdout.decode(errors='replace')}{errors}")
