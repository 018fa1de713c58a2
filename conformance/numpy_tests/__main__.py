"""Run test files of the installed NumPy on wgarray, and account for every failure.

Each outcome is appended to a journal in the results folder, and a test that has one is not run
again. All work runs on the device, unless WGARRAY_PLACEMENT is set to `auto`. The exit status is 1
if a test was not run, or has a failure that known_failures.txt does not explain.
"""

import argparse
import pathlib
import sys

from conformance.numpy_tests import known_failures, report
from conformance.numpy_tests.files import FILES
from conformance.numpy_tests.journal import Journal
from conformance.numpy_tests.processes import run_file


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m conformance.numpy_tests", description=__doc__)
    add = parser.add_argument
    add("results", type=pathlib.Path, help="the folder for the journals")
    add("files", nargs="*", default=FILES, help="such as lib/tests/test_arraypad.py")
    add("-k", default="", metavar="NAMES", help="run only these tests, as in pytest")
    add("--again", choices=["failed", "unexplained"], help="run these tests once more")
    add("--timeout", type=int, default=600, help="the seconds that one test may take")
    add("--report", action="store_true", help="run nothing, and report on the journals")
    add("--control", action="store_true", help="test NumPy itself, to check the runner")
    return parser.parse_intermixed_args()


def main() -> int:
    options = parse_arguments()
    rules = known_failures.load()
    options.results.mkdir(parents=True, exist_ok=True)
    journals = {file: Journal.of(options.results.resolve(), file) for file in options.files}
    for file, journal in () if options.report else journals.items():
        if options.again:
            excuses = rules if options.again == "unexplained" else []
            journal.forget(x for x in journal.outcomes() if known_failures.unexplained(x, excuses))
        print(f"Running {file}", file=sys.stderr)
        run_file(file, journal, options.k, options.timeout, options.control)
    return 0 if report.show(journals, rules) else 1


if __name__ == "__main__":
    sys.exit(main())
