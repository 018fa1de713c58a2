"""The record of one file's outcomes, which outlives the process that runs the tests."""

from __future__ import annotations

import dataclasses
import json
import pathlib
from collections.abc import Iterable
from typing import Literal

from conformance.numpy_tests.files import short_name


@dataclasses.dataclass
class Outcome:
    """What became of one test.

    Attributes:
        test: Its name, such as `core_einsum::TestEinsum::test_einsum_views`.
        state: How far it got. It is `started` only while it runs, or if it ended its process.
        problems: Each thing that went wrong, as `statement => exception: message`.
        used_device: Whether it ran a shader.
        seconds: How long it took.
    """

    test: str
    state: Literal["waiting", "started", "passed", "failed", "skipped"]
    problems: list[str] = dataclasses.field(default_factory=list)
    used_device: bool = False
    seconds: float = 0


@dataclasses.dataclass
class Journal:
    """A file with a line of JSON for each outcome. The last line about a test is what counts."""

    path: pathlib.Path

    @classmethod
    def of(cls, folder: pathlib.Path, file: str) -> Journal:
        return cls(folder / f"{short_name(file)}.jsonl")

    def add(self, *outcomes: Outcome) -> None:
        with self.path.open("a", encoding="utf-8") as stream:
            stream.write("".join(json.dumps(vars(x)) + "\n" for x in outcomes))

    def outcomes(self) -> list[Outcome]:
        lines = self.path.read_text("utf-8").splitlines() if self.path.exists() else []
        rows = {row["test"]: row for row in map(json.loads, lines)}
        return [Outcome(**row) for row in rows.values()]

    def forget(self, outcomes: Iterable[Outcome]) -> None:
        """Mark some tests as waiting, so that they run again."""
        self.add(*(Outcome(x.test, "waiting") for x in outcomes))
