"""What a case is, and the running of one."""

import contextlib
import os
import re
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy

from wgarray._check.comparison import Comparison
from wgarray._core.home import home_of
from wgarray._core.policy import FORCED, policy
from wgarray._dtypes import DType
from wgarray._errors import HostFallbackWarning, PerformanceWarning
from wgarray._runtime.stats import counters

PASSED, DIFFERS, ERROR = "ok", "DIFFERS", "ERROR"
MOST_ERROR_LINES = 12  # a driver's complaint may quote a whole shader
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# The folders of an absolute path. A quoted one may have spaces in it, and so may any on Windows.
_FOLDERS = re.compile(
    r"""(?<=["'])/[^"'\n]*/|\b[A-Za-z]:[\\/](?:[^"'\n:]*[\\/])?|(?<![\w./])/(?:[^\s/]+/)+"""
)


class Case(NamedTuple):
    """A named piece of work on the default device, which yields its results beside NumPy's."""

    name: str
    comparisons: Callable[[], Iterable[Comparison]]


class Finding(NamedTuple):
    """How a case went.

    Attributes:
        status: `PASSED`, `DIFFERS` or `ERROR`.
        details: Lines that say what went wrong.
        shaders: The number that it compiled.
        seconds: Its time, NumPy's share included.
    """

    status: str
    details: list[str]
    shaders: int
    seconds: float


class NotOnDeviceError(RuntimeError):
    """Work that should have tested the device did not."""


def for_dtypes(name: str, run: Callable[[DType], Iterable[Comparison]], dtypes: str) -> list[Case]:
    """Return a case for each of some dtypes, whose names are separated by spaces."""
    return [Case(f"{name}-{x}", partial(run, numpy.dtype(x))) for x in dtypes.split()]


@contextlib.contextmanager
def forcing_device() -> Iterator[None]:
    """Send all work to the device, and silence the warnings that special values and speed give."""
    home_of()  # the first call reads WGARRAY_PLACEMENT
    before, policy.limit = policy.limit, FORCED
    try:
        with warnings.catch_warnings(), numpy.errstate(all="ignore"):
            warnings.simplefilter("ignore", PerformanceWarning)
            warnings.simplefilter("ignore", HostFallbackWarning)
            yield
    finally:
        policy.limit = before


@contextlib.contextmanager
def proving_device() -> Iterator[None]:
    """Raise NotOnDeviceError unless a `with` block dispatches work, and gives the host none."""
    dispatches, on_host = counters.dispatches, counters.host_fallbacks + counters.host_operations
    yield
    if counters.host_fallbacks + counters.host_operations > on_host:
        raise NotOnDeviceError("some of the work fell back to the host")
    if counters.dispatches == dispatches:
        raise NotOnDeviceError("the work made no dispatch")


def without_folders(text: str) -> str:
    """Cut each absolute path in a text down to its last part, since folders may name the user."""
    return _FOLDERS.sub("", text)


def error_lines(error: Exception) -> list[str]:
    """Describe an error, and the line of the package that it came from."""
    text = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
    lines = [x.rstrip() for x in without_folders(text).splitlines() if x.strip()]
    ours = [x for x in traceback.extract_tb(error.__traceback__) if x.filename.startswith(_PACKAGE)]
    places = [f"  in {x.filename.removeprefix(_PACKAGE)}, line {x.lineno}" for x in ours[-1:]]
    return lines[:MOST_ERROR_LINES] + places


def run_case(case: Case) -> Finding:
    """Run a case on the default device, whatever the placement. An error is a finding too."""
    details: list[str] = []
    compiles, start = counters.compiles, time.perf_counter()
    try:
        with forcing_device(), proving_device():
            for comparison in case.comparisons():
                details += comparison.difference()
        status = DIFFERS if details else PASSED
    except Exception as error:
        status, details = ERROR, details + error_lines(error)
    return Finding(status, details, counters.compiles - compiles, time.perf_counter() - start)
