"""Runs a script under observation, and prints the verdict when the process ends."""

import atexit
import contextlib
import os
import sys
import time
import traceback
from collections.abc import Callable

from wgarray import _report
from wgarray._engine.open_devices import open_streams
from wgarray._runtime.stats import counters
from wgarray._script.launch import EntryPoint
from wgarray._verdict.findings import Findings
from wgarray._verdict.plain_arrays import ArrayFinder
from wgarray._verdict.sampler import Sampler
from wgarray._verdict.streams import watching
from wgarray._verdict.text import render
from wgarray._verdict.ticker import Ticker


def run_with_report(entry: EntryPoint, is_own: Callable[[str], bool]) -> None:
    """Run a program. The report comes after its threads have ended, and after any traceback."""
    folder, process, output = entry.folder, os.getpid(), sys.stderr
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
        variables, code = entry.run(keeps_source=True)
    except BaseException as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            arrays.look_at(frame)
        raise
    arrays.look_in(variables, code, sys.maxsize)
