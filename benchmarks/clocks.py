"""The clock of an NVIDIA GPU during a run. Without a CUDA context, it may stay low."""

import contextlib
import shutil
import statistics
import subprocess
from collections.abc import Iterator

_QUERY = ["--id=0", "--query-gpu=clocks.sm", "--format=csv,noheader,nounits", "--loop-ms=50"]


@contextlib.contextmanager
def recording_clock(figures: dict[str, float]) -> Iterator[None]:
    """Put the median megahertz during a `with` block under "MHz", if `nvidia-smi` can tell it."""
    if (program := shutil.which("nvidia-smi")) is None:
        yield
        return
    with subprocess.Popen([program, *_QUERY], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield
        finally:
            process.terminate()
        if readings := [int(x) for x in process.communicate()[0].split() if x.isdigit()]:
            figures["MHz"] = statistics.median(readings)
