"""`profile`, which shows the kernels that ran, their times, and the lines that asked for them."""

from __future__ import annotations

import collections
import contextlib
import json
import linecache
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wgarray._core.node import Node
from wgarray._engine.open_devices import open_streams, stream_of
from wgarray._engine.stream import Line, Stream
from wgarray._errors import user_line
from wgarray._names import stable
from wgarray._placement.unsent import send_waiting

MAX_ROWS = 20  # the most rows in a printed table


@stable
class Dispatch(NamedTuple):
    """One run of one kernel. A fused kernel has the name and line of the value that it stores.

    Attributes:
        name: The name of the operation.
        file: The file of the user's code that asked for it.
        line: The line in that file.
        start: When it began, in seconds after the profile's first dispatch on its device.
        seconds: How long it ran.
        device: The name of the device.
        wgsl: The source of the kernel.
    """

    name: str
    file: str
    line: int
    start: float
    seconds: float
    device: str
    wgsl: str


class _ObservedNodes(list[Node]):
    """A stream's `Observer`, which is also its list of pending nodes during a profile.

    It learns the user's line when a node is appended, so ordinary runs pay nothing for profiling.

    Attributes:
        started: The name, source and line of each dispatch so far.
    """

    def __init__(self) -> None:
        self._lines: dict[int, Line] = {}  # by the id of the node
        self.started: list[tuple[str, str, Line]] = []

    def append(self, node: Node) -> None:
        self._lines[id(node)] = user_line()
        super().append(node)

    def lines(self, nodes: Sequence[Node]) -> list[Line]:
        return [self._lines.get(id(node)) or user_line() for node in nodes]

    def starting(self, name: str, wgsl: str, line: Line) -> None:
        self.started.append((name, wgsl, line))


@stable
class Profile:
    """What `profile` measured. Printing it gives a table of the time by kernel and line.

    Attributes:
        dispatches: Every dispatch, device by device. The list is filled when the block ends.
    """

    def __init__(self) -> None:
        self.dispatches: list[Dispatch] = []

    def __str__(self) -> str:
        groups = collections.defaultdict(list)
        for x in self.dispatches:
            groups[x.name, x.file, x.line].append(x.seconds)
        total = sum(x.seconds for x in self.dispatches)
        rows = sorted(groups.items(), key=lambda row: -sum(row[1]))
        lines = [f"{len(self.dispatches):,} dispatches, {1e3 * total:.3f} ms on the device"]
        lines.append(f"{'ms':>10}{'share':>7}{'calls':>8}  {'kernel':18}line")
        for (name, file, line), times in rows[:MAX_ROWS]:
            figures = f"{1e3 * sum(times):10.3f}{sum(times) / (total or 1):7.0%}{len(times):8,}"
            code = linecache.getline(file, line).strip()
            lines.append(f"{figures}  {name:18}{os.path.basename(file)}:{line}  {code}".rstrip())
        return "\n".join(lines + [f"    and {len(rows) - MAX_ROWS} more"] * (len(rows) > MAX_ROWS))

    def wgsl(self) -> str:
        """Return the source of each distinct kernel, headed by the line that first ran it."""
        first = {x.wgsl: x for x in reversed(self.dispatches)}
        ordered = [first[text] for text in dict.fromkeys(x.wgsl for x in self.dispatches)]
        return "\n".join(f"// {x.name}, for {x.file}:{x.line}\n{x.wgsl}" for x in ordered)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace to `path`, for Perfetto or chrome://tracing to open."""
        devices = list(dict.fromkeys(x.device for x in self.dispatches))
        events: list[dict[str, object]] = [
            {"name": "thread_name", "ph": "M", "pid": 0, "tid": number, "args": {"name": name}}
            for number, name in enumerate(devices)
        ]
        for x in self.dispatches:
            times = {"ts": 1e6 * x.start, "dur": 1e6 * x.seconds}
            place = {
                "pid": 0,
                "tid": devices.index(x.device),
                "args": {"line": f"{x.file}:{x.line}"},
            }
            events.append({"name": x.name, "ph": "X", **times, **place})
        with open(path, "w") as file:
            json.dump({"traceEvents": events}, file)


@contextlib.contextmanager
def _observing(stream: Stream, dispatches: list[Dispatch]) -> Iterator[None]:
    """Time the work of one stream in a `with` block, and at its end add that to `dispatches`."""
    observer, times = _ObservedNodes(), list[tuple[float, float]]()
    with stream.lock:
        if isinstance(stream.observer, _ObservedNodes):
            raise RuntimeError("a profile is already running")
        stream.flush()
        nodes, earlier = stream.nodes, stream.observer  # `--report` has an observer too
        stream.nodes = stream.observer = observer
        stream.runtime.record_times(times)
    try:
        yield
    finally:
        with stream.lock:
            try:
                stream.flush()
            finally:
                nodes[:] = observer
                stream.nodes, stream.observer = nodes, earlier
                stream.runtime.record_times(None)
        for (name, wgsl, line), (start, stop) in zip(observer.started, times):
            when = start - times[0][0], max(0.0, stop - start)
            dispatches.append(Dispatch(name, *line, *when, stream.device.name, wgsl))


@contextlib.contextmanager
def profile(
    trace: str | os.PathLike[str] | None = None, *, quiet: bool = False
) -> Iterator[Profile]:
    """Time each kernel that a `with` block runs, and at its end print the times by source line.

    Pending work whose result is still held at the end of the block is run then. The times are the
    device's own if it has timestamp queries, and otherwise the host's wait for each dispatch.
    Small work that ran on the host has no kernel, and so is not shown.

    Args:
        trace: A path to which to write a Chrome trace.
        quiet: Whether to leave the table unprinted.

    Returns:
        A context manager that gives a `Profile`. When the block has ended, that has the list
        `dispatches`, and the methods `wgsl` and `save_trace`.

    Examples:
        >>> import wgarray as np
        >>> x = np.arange(1_000_000, dtype="float32")
        >>> np.synchronize()
        >>> with np.profile(quiet=True) as measured:
        ...     y = x * x + x
        >>> [dispatch.name for dispatch in measured.dispatches]
        ['add']
    """
    found = Profile()
    send_waiting()
    with contextlib.ExitStack() as stack:
        for stream in open_streams() or [stream_of()]:
            stack.enter_context(_observing(stream, found.dispatches))
        yield found
    if trace is not None:
        found.save_trace(trace)
    if not quiet:
        print(found)
