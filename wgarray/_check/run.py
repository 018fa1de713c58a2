"""The report of `--check`. A name is written before its work starts, in case a driver crashes."""

import textwrap
import time
from collections.abc import Sequence

from wgarray._check import machine
from wgarray._check.case import PASSED, Case, error_lines, forcing_device, run_case, without_folders
from wgarray._check.cases import CASES
from wgarray._check.speeds import WORKLOADS, Workload, measure
from wgarray._engine.open_devices import stream_of
from wgarray._engine.stream import Stream
from wgarray._runtime.adapters import default_device
from wgarray._runtime.stats import counters

NAME_WIDTH = 26
PAGE_WIDTH = 100


def select(words: Sequence[str]) -> tuple[list[Case], list[Workload]]:
    """Return the cases and workloads that some words name, or all if there are no words.

    A word that is not a whole name stands for every name that contains it.
    """
    names = [x.name for x in CASES] + [x.name for x in WORKLOADS]
    chosen = set() if words else set(names)
    for word in words:
        found = [word] if word in names else [name for name in names if word in name]
        if not found:
            raise ValueError(f"no case is named like {word!r}; the names are {' '.join(names)}")
        chosen.update(found)
    return [x for x in CASES if x.name in chosen], [x for x in WORKLOADS if x.name in chosen]


def _write(text: str = "", end: str = "\n") -> None:
    print(text.encode("ascii", "backslashreplace").decode(), end=end, flush=True)


def _write_rows(rows: machine.Rows) -> None:
    for name, text in rows:
        lines = textwrap.wrap(text, PAGE_WIDTH - 10, break_long_words=False, break_on_hyphens=False)
        _write(f"{name:10}" + f"\n{'':10}".join(lines))


def _write_status(status: str, details: Sequence[str]) -> None:
    _write("\n    ".join([status, *details]))


def _open_device() -> Stream | None:
    """Describe the machine and open its default device. Return None if that fails."""
    _write_rows(machine.software_rows())
    try:
        _write_rows(machine.device_rows(default_device()))
        with forcing_device():
            stream = stream_of()
        _write_rows(machine.arithmetic_rows(stream))
    except Exception as error:
        _write_status("\nFAILED: the device could not be opened.", error_lines(error))
        return None
    return stream


def _passes(work: Case | Workload, stream: Stream) -> bool:
    """Run a case or time a workload, and write its row."""
    _write(f"{work.name:{NAME_WIDTH}}", end="")
    if isinstance(work, Case):
        status, details, shaders, seconds = run_case(work)
        _write_status(f"{status:8}{shaders:8}{seconds:9.2f}", details)
        return status == PASSED
    try:
        _write(measure(work, stream.device))
    except Exception as error:
        _write_status("ERROR", error_lines(error))
        return False
    return True


def report(cases: Sequence[Case], workloads: Sequence[Workload]) -> bool:
    """Run cases and workloads on the default device, print the report, and say if all passed."""
    start, compiles, stream = time.perf_counter(), counters.compiles, _open_device()
    if stream is None:
        return False
    tables: list[tuple[str, Sequence[Case | Workload]]] = [
        (f"{'case':{NAME_WIDTH}}result   shaders  seconds", cases),
        (f"{'speed':{NAME_WIDTH}}       size  wgarray ms    NumPy ms  speed-up", workloads),
    ]
    failed = []
    for heading, rows in tables:
        if rows:
            _write(f"\n{heading}")
        for work in rows:
            if not _passes(work, stream):
                failed.append(work.name)
            if (loss := stream.runtime.loss) is not None:
                ending = f"\nFAILED: the device was lost in {work.name}, so nothing more was run."
                _write_status(ending, [without_folders(loss)])
                return False
    total = len(cases) + len(workloads)
    cost = f"{counters.compiles - compiles} shaders, {time.perf_counter() - start:.0f} s"
    if failed:
        _write(f"\nFAILED: {len(failed)} of {total} ({cost}). To repeat them:")
        _write(f"python -m wgarray --check {' '.join(failed)}")
    else:
        _write(f"\nPASSED: {total} of {total} ({cost}).")
    return not failed
