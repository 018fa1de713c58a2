"""Writes the shaders of `python -m wgarray --check` for other targets, one to a file.

The cases run once, on the default device. Each program that they flush is also planned for every
target, so the device needs none of those targets' features. Long attention is only planned, since
its case leaves it out on a device that has no room for its tiles.
"""

import collections
import contextlib
import pathlib
import types
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import cast

import wgarray
from wgarray._check.case import ERROR, Case, forcing_device, run_case
from wgarray._codegen.target import Target
from wgarray._engine import open_devices, probes
from wgarray._engine.apply import stream_for
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.plan import make_plan
from wgarray._engine.plan_cache import PlanCache
from wgarray._engine.probe_cases import trials
from wgarray._engine.program import Options, Program
from wgarray._engine.stream import Stream
from wgarray._kernels.products.attention_tiling import LONG_PAIRS, LONG_TOKENS
from wgarray._runtime.adapters import Device
from wgarray._runtime.interface import Runtime
from wgarray._runtime.pacing import METAL_SUBMISSION_SECONDS, OTHER_RATE
from wgarray._runtime.wgpu_runtime import WgpuRuntime
from wgarray.nn.functional import scaled_dot_product_attention

# The least effort that any GPU runs in parts, so that those variants are written too.
MAX_EFFORT = METAL_SUBMISSION_SECONDS * OTHER_RATE


def planned(program: Program, target: Target) -> Iterator[tuple[str, str]]:
    """Yield the name and the WGSL of each of a program's dispatches. Nothing is compiled."""
    for dispatch in make_plan(program, target, Options(), MAX_EFFORT).dispatches:
        yield dispatch.name, dispatch.source.text


def probe_shader(target: Target) -> str:
    """Return a shader that has all the trials of a target's arithmetic."""
    texts = []

    def keep(text: str, data: bytes) -> bytes:
        texts.append(text)
        return data

    probes._run(cast(Runtime, types.SimpleNamespace(probe=keep)), target, trials(target))
    return texts[0]


@contextlib.contextmanager
def long_attention(features: int) -> Iterator[Program]:
    """Lend the program of a long causal attention and its gradients, which is never run."""
    with forcing_device():
        head = wgarray.array([[1.0] * features] * LONG_TOKENS, "float32")
        x = wgarray.broadcast_to(head, (LONG_PAIRS // LONG_TOKENS**2, *head.shape))
        wgarray.synchronize()
        stream = stream_for([x])
        output, pull_back = wgarray.vjp(
            partial(scaled_dot_product_attention, is_causal=True), x, x, x
        )
        _kept = output, pull_back(x)
        yield Program(stream.nodes, ())


class _Writer:
    """Keeps a folder for each target, in which a shader is named for the first case to need it."""

    def __init__(self, folder: pathlib.Path, targets: Mapping[str, Target]) -> None:
        self.case = "probes"
        self._folder, self._targets = folder, targets
        self._seen: set[tuple[str, str]] = set()
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()
        for name, target in targets.items():
            for stale in (folder / name).glob("*.*.*.*sl"):  # WGSL, and its translations
                stale.unlink()
            (folder / name).mkdir(parents=True, exist_ok=True)
            self._write(name, "trials", probe_shader(target))

    def add(self, program: Program) -> None:
        for name, target in self._targets.items():
            for kernel, text in planned(program, target):
                self._write(name, kernel, text)

    def add_unplanned(self, texts: Sequence[str]) -> None:
        """Write those of a device's shaders that have no parameters, and so suit every target."""
        for name in self._targets:
            for text in texts:
                if "struct Params" not in text:
                    self._write(name, "whole", text)

    def _write(self, target: str, kernel: str, text: str) -> None:
        if (target, text) not in self._seen:
            self._seen.add((target, text))
            self._counts[target, self.case] += 1
            kernel = "".join(x if x.isalnum() else "_" for x in kernel)
            name = f"{self.case}.{self._counts[target, self.case]}.{kernel}.wgsl"
            (self._folder / target / name).write_text(text, "utf-8")


class _WatchedPlans(PlanCache):
    def __init__(self, target: Target, runtime: Runtime, writer: _Writer) -> None:
        super().__init__(target, runtime)
        self._writer = writer

    def make(self, program: Program) -> LoadedPlan:
        self._writer.add(program)
        return super().make(program)


def write_shaders(
    folder: pathlib.Path, targets: Mapping[str, Target], cases: Sequence[Case]
) -> list[str]:
    """Run some cases, in a process that has opened no device, and describe those that raised."""
    writer, failures = _Writer(folder, targets), []

    def watched_stream(device: Device, runtime: Runtime) -> Stream:
        stream = Stream(device, runtime)
        stream.plans = _WatchedPlans(stream.target, runtime, writer)
        return stream

    open_devices.stream_makers.append(watched_stream)
    for case in cases:
        writer.case = case.name
        finding = run_case(case)
        for features in (64, 128) if case.name == "attention" else ():
            with long_attention(features) as program:
                writer.add(program)
        for stream in open_devices.open_streams():
            writer.add_unplanned(cast(WgpuRuntime, stream.runtime).compiled_shaders())
        if finding.status == ERROR:
            failures.append("\n    ".join([f"{case.name} could not be written", *finding.details]))
    return failures
