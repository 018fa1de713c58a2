"""Runs a compiler's worker over some shaders, and reads what it says.

A worker that crashes or runs out of time fails the shader that it had, and another takes the rest.
What a compiler has accepted is noted, and is not compiled again by the same version.
"""

import hashlib
import json
import os
import pathlib
import re
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from compilers.tools import Launcher

MOST_ERROR_LINES = 8
# How AMD's and Intel's compilers count spills. Intel's gives a line for each width that it tried.
_AMD_SPILLS = re.compile(r"^Spilled VGPRs: (\d+)", re.M)
_INTEL_SPILLS = re.compile(r"^SIMD\d+ shader: .* (\d+):\d+ spills:fills", re.M)


class Outcome(NamedTuple):
    """What became of one shader in one compiler."""

    error: str = ""
    seconds: float = 0.0  # of the processor, so that a busy machine matters little
    spills: int = 0


class WorkerError(Exception):
    """A worker stopped before it reached a shader."""


def _ending(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-MOST_ERROR_LINES:])


def read_answers(log: str) -> tuple[str, dict[str, Outcome]]:
    """Return the compiler's version, and the outcome of each shader that a worker started."""
    version, outcomes = "", {}
    before, *parts = re.split(r"^@@ (\{.*\})\s*?$", log, flags=re.M)
    for line, after in zip(parts[::2], parts[1::2]):
        fields = json.loads(line)
        if "version" in fields:
            version = fields["version"]
        elif "starting" in fields:
            outcomes[fields["starting"]] = Outcome(f"the compiler crashed\n{_ending(after)}")
        elif "exhausted" in fields:
            outcomes[list(outcomes)[-1]] = Outcome("it took too long", fields["exhausted"])
        else:
            counts = _AMD_SPILLS.findall(before) + _INTEL_SPILLS.findall(before)
            spills = min(map(int, counts), default=0)
            outcomes[fields["finished"]] = Outcome(fields["error"], fields["seconds"], spills)
        before = after
    if not version:
        raise WorkerError(_ending(log) or "it printed nothing")
    return version, outcomes


def _work(
    launcher: Launcher, stem: pathlib.Path, files: Sequence[str], patience: float
) -> tuple[str, dict[str, Outcome]]:
    job, log = stem.with_suffix(".job"), stem.with_suffix(".log")
    job.write_text(json.dumps({"files": files, "patience": patience}), "utf-8")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("WGARRAY_")}
    with log.open("ab") as output:  # a pipe would be held open by the services that Wine starts
        start = output.tell()
        subprocess.run(
            [*launcher.words, job.name],
            cwd=stem.parent,
            env=inherited | dict(launcher.environment),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    return read_answers(log.read_bytes()[start:].decode(errors="replace"))


def compile_all(
    launcher: Launcher, stem: pathlib.Path, files: Sequence[str], patience: float, reuse: bool
) -> tuple[str, dict[str, Outcome]]:
    """Return a compiler's version and its outcomes. Its records are the files named like `stem`."""
    stem.with_suffix(".log").write_bytes(b"")
    version, _ = _work(launcher, stem, [], patience)
    record = stem.with_suffix(".json")
    accepted = json.loads(record.read_text("utf-8")) if record.exists() else {}
    keys = {
        name: hashlib.sha256(version.encode() + (stem.parent / name).read_bytes()).hexdigest()
        for name in files
    }
    outcomes = {x: Outcome(*accepted[keys[x]]) for x in files if reuse and keys[x] in accepted}
    while waiting := [name for name in files if name not in outcomes]:
        _, found = _work(launcher, stem, waiting, patience)
        if not found:
            raise WorkerError("it took no shader")
        outcomes |= found
        accepted |= {keys[name]: outcome for name, outcome in found.items() if not outcome.error}
        record.write_text(json.dumps(accepted), "utf-8")
    return version, outcomes
