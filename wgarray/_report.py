"""The report of `--report`: what fallbacks and read-backs cost each line of a user's program."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator

from wgarray._errors import user_line

READ_BACK = "read-back"
SHOWN = 10  # a report shows this many lines of each kind


@dataclasses.dataclass
class Cost:
    """The totals for one line and one kind of event."""

    calls: int = 0
    nbytes: int = 0
    seconds: float = 0.0


class Ledger(dict[tuple[str, str, int], Cost]):
    """Costs, keyed by what was done (READ_BACK or the name of a function), file and line."""

    def add(self, what: str, nbytes: int, start: float) -> None:
        cost = self.setdefault((what, *user_line()), Cost())
        cost.calls += 1
        cost.nbytes += nbytes
        cost.seconds += time.perf_counter() - start

    def report(self) -> str:
        """Return a table of the dearest lines."""
        lines = []
        for title, reads in (("Host fallbacks", False), ("Read-backs, with their waits", True)):
            rows = [row for row in self.items() if (row[0][0] == READ_BACK) == reads]
            rows.sort(key=lambda row: -row[1].seconds)
            lines.append(f"{title}:" if rows else f"{title}: none")
            if rows:
                lines.append(f"{'seconds':>10}{'calls':>9}{'bytes':>15}  line")
            for (what, file, line), cost in rows[:SHOWN]:
                figures = f"{cost.seconds:10.3f}{cost.calls:9,}{cost.nbytes:15,}"
                lines.append(f"{figures}  {file}:{line}" + ("" if reads else f"  {what}"))
            if len(rows) > SHOWN:
                lines.append(f"    and {len(rows) - SHOWN} more")
        return "\n".join(lines)


ledgers: list[Ledger] = []


def note(what: str, nbytes: int, start: float) -> None:
    """Charge the user's line for something that began at `start`."""
    for ledger in ledgers:
        ledger.add(what, nbytes, start)


@contextlib.contextmanager
def recording() -> Iterator[Ledger]:
    """Collect the costs of a `with` block in a new ledger."""
    ledgers.append(Ledger())
    try:
        yield ledgers[-1]
    finally:
        ledgers.pop()
