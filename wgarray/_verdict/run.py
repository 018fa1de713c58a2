"""Runs a script under observation, and prints the verdict when the process ends."""

import atexit
import contextlib
import linecache
import os
import sys
import time
import traceback
import warnings
from collections.abc import Sequence
from types import CodeType

from wgarray import _report, _script
from wgarray._engine.open_devices import open_streams
from wgarray._runtime.stats import counters
from wgarray._verdict.findings import Findings
from wgarray._verdict.plain_arrays import ArrayFinder
from wgarray._verdict.sampler import Sampler
from wgarray._verdict.streams import watching
from wgarray._verdict.text import render
from wgarray._verdict.ticker import Ticker


def _code_of(file: object) -> CodeType | None:
    """Compile a script that has ended, to learn which lines assign its variables."""
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return compile("".join(linecache.getlines(str(file))), str(file), "exec")
    return None


def run_with_report(script: str, arguments: Sequence[str]) -> None:
    """Run a script. The report comes after its threads have ended, and after any traceback."""
    folder, process, output = _script.folder_of(script), os.getpid(), sys.stderr
    is_own = _script.ownership(folder)
    observing, arrays = contextlib.ExitStack(), ArrayFinder(is_own)
    ledger = observing.enter_context(_report.recording(is_own))
    ledger.on_first_upload = arrays.look_along
    sampler, began = Sampler(ledger), time.perf_counter()
    observing.enter_context(watching(ledger, sampler))
    observing.enter_context(Ticker(sampler.sample, arrays.visit, is_own).running())

    @atexit.register
    def finish() -> None:
        if os.getpid() != process:
            return
        observing.close()
        seconds, devices = time.perf_counter() - began, [x.device for x in open_streams()]
        found = list(arrays.found.values())
        text = render(Findings(ledger, seconds, devices, counters.host_operations, found), folder)
        with contextlib.suppress(AttributeError, OSError, ValueError):  # it may be closed
            sys.stdout.flush()
        print(text, file=output)

    try:
        variables = _script.run(script, arguments)
    except BaseException as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            arrays.look_at(frame)
        raise
    arrays.look_in(variables, _code_of(variables.get("__file__")), sys.maxsize)
