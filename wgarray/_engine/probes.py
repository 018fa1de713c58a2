"""Describes an open device to the code generator, by its limits and by probes of its arithmetic.

No driver is trusted. A probe is a shader that computes trials with the code that kernels get. Where
one differs from NumPy, that operation of the device is avoided, and the route that replaces it is
tried in turn. Most devices need two probes, since division depends on what is found about `fma`.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy

from wgarray import _config
from wgarray._codegen.scalar.tracing import counting
from wgarray._codegen.scalar.value import (
    Expr,
    from_bits,
    hidden_zero,
    join_words,
    select,
    split_words,
    u32,
)
from wgarray._codegen.shader import KernelBuffer, Shader, build
from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT64, INT64, UINT32, DType, is_float
from wgarray._engine.probe_cases import PAIRS, Numbers, Trial, operands, trials
from wgarray._errors import DeviceError
from wgarray._runtime.adapters import Device, runs_on_metal
from wgarray._runtime.cores import typical_cores
from wgarray._runtime.interface import Runtime

# What is avoided on Metal whatever a probe might say.
_ON_METAL = {
    "divide-i64": "Metal cannot compile wgpu's 64-bit division",
    # What fast-math does to a comparison depends on the code around it, so no probe can settle it.
    "compare-f32": "Metal's compiler assumes that no float is NaN",
}


class Detour(NamedTuple):
    """One of a device's own operations that is avoided."""

    word: str  # its name in WGARRAY_AVOID
    route: str  # what is done instead
    reason: str

    def __str__(self) -> str:
        return f"{self.word}: {self.route} ({self.reason})"


def _arithmetic_of(device: Device, avoids: Collection[str]) -> Target:
    """Return a target with a device's arithmetic, but with the limits of core WebGPU."""
    float64 = FLOAT64 in device.native_dtypes and "f64" not in avoids
    return Target(
        int64=INT64 in device.native_dtypes,
        float64=float64,
        fused_float32="fma-f32" not in avoids,
        fused_float64=float64 and "fma-f64" not in avoids,
        converts_halves="convert-f16" not in avoids,
        subgroups="subgroup" in device.features and "subgroups" not in avoids,
        inlines_parameters="plain-barrier" in avoids,
        avoids=frozenset(avoids),
    )


def _words(x: Expr) -> Sequence[Expr]:
    if x.type.width < 32:
        return [x.to(UINT32)]
    return split_words(x.bits()) if x.type.width == 64 else [x.bits()]


def _rows(x: Numbers) -> Numbers:
    """Return the words of some numbers as a probe holds them: the low ones, and then the high."""
    return (x.astype(UINT32) if x.itemsize < 4 else x).view(UINT32).reshape(PAIRS, -1).T


def _run(
    runtime: Runtime, target: Target, chosen: Sequence[Trial]
) -> list[tuple[Numbers, Numbers]]:
    """Compute some trials in one shader, and return the device's and NumPy's results for each."""
    dtypes = dict.fromkeys(trial.dtype for trial in chosen)
    with numpy.errstate(all="ignore"):
        wanted = [trial.reference(*operands(trial.dtype)) for trial in chosen]
    inputs = [_rows(x) for dtype in dtypes for x in operands(dtype)]
    table = numpy.concatenate([*inputs, *(~_rows(x) for x in wanted)])  # all wrong until written

    first = sum(map(len, inputs))

    def kernel(shader: Shader) -> None:
        cells = (shader.lane + row * PAIRS for row in range(first))

        def load(dtype: DType) -> Expr:
            words = [shader.load_real(0, next(cells)) for _ in range(dtype.itemsize // 4)]
            return from_bits(join_words(*words) if len(words) == 2 else words[0], dtype)

        loaded = {dtype: (load(dtype), load(dtype)) for dtype in dtypes}
        words = [word for x in chosen for word in _words(x.code(*loaded[x.dtype]))]
        # Mesa takes 2 ms to compile each store, so they share one, in a loop that it cannot unroll.
        with counting(u32(first), hidden_zero() + len(table)) as row:
            found = words[0]
            for number, word in enumerate(words[1:], first + 1):
                found = select(row == number, word, found)
            shader.store(0, shader.lane + row * PAIRS, found)

    source = build(target, [KernelBuffer(UINT32, "write", 1)], kernel, PAIRS)
    found = numpy.frombuffer(runtime.probe(source.text, table.tobytes()), UINT32)
    rows, results = iter(found.reshape(-1, PAIRS)[first:]), []
    for want in wanted:
        words = numpy.stack([next(rows) for _ in _rows(want)], axis=1).ravel()
        results.append((words != 0 if want.itemsize < 4 else words.view(want.dtype), want))
    return results


def _difference(trial: Trial, got: Numbers, want: Numbers) -> str:
    """Describe the first wrong result of a trial, or return "" if there is none."""
    x, y = operands(trial.dtype)
    with numpy.errstate(all="ignore"):
        wrong = got != want
        if is_float(want.dtype):
            wrong |= (numpy.signbit(got) != numpy.signbit(want)) & trial.signed_zeros
            wrong &= ~(numpy.isnan(got) & numpy.isnan(want))
        wrong &= trial.counts(x, y) if trial.counts else True
    if not wrong.any():
        return ""
    i = wrong.argmax()
    return (
        f"in {trial.dtype}, {trial.text} gave {got[i]!s} instead of {want[i]!s} "
        f"for x = {x[i]!s}, y = {y[i]!s}"
    )


def _faults(runtime: Runtime, target: Target, chosen: Sequence[Trial]) -> list[str]:
    """Return what is wrong with each trial, or "". One that does not compile spoils no other."""
    try:
        results = _run(runtime, target, chosen)
    except Exception as error:
        explained = runtime.explain(error)
        if runtime.loss or not isinstance(explained, DeviceError):
            raise explained from None
    else:
        return [_difference(trial, *result) for trial, result in zip(chosen, results)]
    if len(chosen) == 1:
        return [f"in {chosen[0].dtype}, {chosen[0].text} could not be run: {explained}"]
    return [fault for trial in chosen for fault in _faults(runtime, target, [trial])]


def _known(device: Device) -> dict[str, str]:
    """Return what is avoided before any probe has run, with the reasons."""
    found = dict(_ON_METAL) if runs_on_metal(device.backend) else {}
    if device.kind == "software":
        found["plain-barrier"] = "a software driver may compile parameters into a shader"
    if device.backend == "D3D12" and "subgroup" in device.features:
        found["subgroups"] = "the shaders are written for FXC, which has none"
    return found | dict.fromkeys(_config.avoided(), "WGARRAY_AVOID names it")


def _reasons(device: Device, runtime: Runtime) -> dict[str, str]:
    """Probe a device until all trials are right, and return the reason for each thing avoided."""
    reasons, is_first = _known(device), True
    passed: set[tuple[str, DType]] = set()
    while True:
        target = _arithmetic_of(device, reasons)
        waiting = [x for x in trials(target) if (x.text, x.dtype) not in passed]
        if not waiting:
            return reasons
        chosen = [x for x in waiting if not (is_first and x.needs_fma)]
        hopeless = []
        for trial, fault in zip(chosen, _faults(runtime, target, chosen)):
            ways = trial.avoids + ("f64",) * (trial.dtype == FLOAT64 and not is_first)
            untried = [word for word in ways if word not in target.avoids]
            if not fault:
                passed.add((trial.text, trial.dtype))
            elif untried:
                reasons.setdefault(untried[0], fault)
            else:
                hopeless.append(fault)
        if "f64" in reasons and target.float64:  # the routes that were tried for it are not needed
            reasons, passed = _known(device) | {"f64": reasons["f64"]}, set()
            is_first = True
            continue
        # A trial with no route of its own may be mended by another's, so it fails only at the end.
        if hopeless and not is_first and len(reasons) == len(target.avoids):
            if "refusal" in reasons:
                return reasons | {"refusal": hopeless[0]}
            raise DeviceError(
                f"{device.name} ({device.backend}) cannot give NumPy's results: {hopeless[0]}. "
                "Try a newer driver, or another adapter with WGARRAY_DEVICE; to use this one "
                "regardless, set WGARRAY_AVOID=refusal"
            )
        is_first = False


def findings(device: Device, runtime: Runtime) -> list[Detour]:
    """Probe a device, and return the routes that it takes. Raise DeviceError if none is exact.

    If the runtime belongs to a stream, call this through the stream's `run_locked`.
    """
    reasons = _reasons(device, runtime)
    target = _arithmetic_of(device, reasons)
    emulated = ("-f64",) * (not target.float64) + ("-i64",) * (not target.int64)
    return [
        Detour(word, route, reasons[word])
        for word, route in _config.AVOIDABLE.items()
        if word in reasons and not word.endswith(emulated)
    ]


def describe_target(device: Device, runtime: Runtime) -> Target:
    """Return the `Target` for which to write the device's shaders."""
    avoids = [finding.word for finding in findings(device, runtime)]
    return _arithmetic_of(device, avoids)._replace(
        through_fxc=device.backend == "D3D12",
        few_registers="intel" in device.name.lower(),
        cores=typical_cores(device.kind, device.name, device.backend),
        immediate_bytes=device.limits["max-immediate-size"],
        workgroup_bytes=device.limits["max-compute-workgroup-storage-size"],
        max_bindings=runtime.limits.max_bindings,
        binding_bytes=runtime.limits.binding_bytes,
        window_bytes=runtime.limits.window_bytes,
        max_bytes=runtime.limits.max_bytes,
    )
