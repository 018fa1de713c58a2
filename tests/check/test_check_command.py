"""The report and the exit status of `python -m wgarray --check`, on sound and faulty devices."""

import re
import sys

import numpy
import pytest
from support import ROOT, run_python, use_own_plans

import wgarray as wg
from wgarray.__main__ import main
from wgarray._check import run
from wgarray._check.case import Case, run_case, without_folders
from wgarray._check.promises import exactly
from wgarray._core.policy import policy

pytestmark = pytest.mark.native_only

# A fault is planted after the device has opened, so that the probes cannot route around it.
FAULTY = """
import os, runpy
from wgarray._check import run
from wgarray._engine.open_devices import stream_of

run_case = run.run_case

def run_with_fault(case):
    if case.name == "chains-float32":
        {fault}
    return run_case(case)

run.run_case = run_with_fault
runpy.run_module("wgarray", run_name="__main__")
"""
THREE = "divide-float32", "chains-float32", "copy-float32"


@pytest.fixture
def check(monkeypatch, capsys):
    """Return a function that runs the command in this process, and gives its status and output."""

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["wgarray", "--check", *words])
        try:
            main()
            status = 0
        except SystemExit as ending:
            status = ending.code
        return status, "".join(capsys.readouterr())

    return command


def results(output):
    return dict(re.findall(r"^(\S+) +(ok|DIFFERS|ERROR)\b", output, re.M))


def test_a_sound_device_passes_whatever_the_placement(check, auto):
    limit = policy.limit
    status, output = check("divide-float32", "speed-sum")
    assert status == 0 and results(output) == {"divide-float32": "ok"}
    assert re.search(r"^speed-sum-float32 +\d+ x \d+( +[\d.e-]+){3}$", output, re.M)
    assert output.splitlines()[-1].startswith("PASSED: 2 of 2") and policy.limit == limit


def test_the_report_describes_the_machine_but_not_its_user(check, monkeypatch, stream):
    monkeypatch.setenv("VK_LAYER_PATH", "/home/ada/layers")
    monkeypatch.setenv("UNRELATED", "ada")
    _, output = check("divide-float32")
    text, device = " ".join(output.split()), stream.device
    facts = wg.__version__, numpy.__version__, device.name, device.driver, device.backend
    assert all(fact in text for fact in facts) and "WGARRAY_PLACEMENT=device" in text
    assert all(f"avoids {word}: " in text for word in stream.target.avoids)
    assert "VK_LAYER_PATH=(a path)" in text and not re.search(r"\bada\b", text)
    assert str(ROOT) not in text


def test_a_wrong_division_is_shown_with_its_inputs(check, monkeypatch):
    monkeypatch.setattr(wg.ndarray, "__truediv__", lambda x, y: x * wg.reciprocal(y))
    status, output = check("divide-float64", "copy-float32")
    assert status == 1 and results(output) == {"divide-float64": "DIFFERS", "copy-float32": "ok"}
    x, y, got, want = map(
        float, re.search(r"at \((.+), (.+)\): got (.+), want (.+)", output).groups()
    )
    assert want == x / y != got
    assert output.splitlines()[-1] == "python -m wgarray --check divide-float64"


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_dropped_dispatch_fails(check, monkeypatch, stream, dropped):
    enqueue, seen = stream.runtime.enqueue, []

    def all_but_one(commands, settle):
        enqueue([x for n, x in enumerate(commands, len(seen)) if n != dropped], settle)
        seen.extend(commands)

    wg.empty_cache()  # an idle buffer may hold the right answer from an earlier run
    monkeypatch.setattr(stream.runtime, "enqueue", all_but_one)
    status, output = check("sum-float32")
    assert status == 1 and results(output) == {"sum-float32": "DIFFERS"}


def test_a_shader_that_does_not_compile_stops_no_other_case(check, monkeypatch, stream):
    compile_shader = stream.runtime.compile

    def spoil_floats(source):
        return compile_shader(source._replace(text=source.text.replace("<f32>", "<f31>")))

    use_own_plans(stream, monkeypatch)
    monkeypatch.setattr(stream.runtime, "compile", spoil_floats)
    status, output = check("divide-float32", "remainder-int32", "speed-sum")
    assert status == 1 and "DeviceError" in output and "FAILED: 2 of 3" in output
    assert list(results(output).values()) == ["ERROR", "ok", "ERROR"]


@pytest.mark.parametrize(
    ("formula", "complaint"),
    [
        (lambda x: {"x": x}, "made no dispatch"),
        (lambda x: {"x": numpy.array(x + x)}, "computed by NumPy"),
        (lambda x: {"x": numpy.linalg.eigvals(x + x)}, "fell back to the host"),
    ],
)
def test_work_that_misses_the_device_fails(formula, complaint, allow_fallback):
    found = run_case(Case("idle", lambda: exactly(formula, numpy.eye(3, dtype="f4"))))
    assert found.status == "ERROR" and complaint in found.details[0]


def test_a_case_that_does_nothing_fails():
    assert run_case(Case("empty", list)).status == "ERROR"


def test_a_lost_device_ends_the_report():
    script = FAULTY.format(fault="stream_of().runtime._gpu.destroy()")
    done = run_python("-c", script, "--check", *THREE, WGARRAY_FEATURES="baseline")
    assert done.returncode == 1 and "emulated  int64 uint64 float64" in done.stdout
    assert results(done.stdout) == {"divide-float32": "ok", "chains-float32": "ERROR"}
    assert "FAILED: the device was lost in chains-float32" in done.stdout


@pytest.mark.thorough
def test_a_crash_leaves_the_name_of_its_case():
    script = FAULTY.format(fault="os._exit(70)")  # this flushes nothing, like a driver's crash
    done = run_python("-c", script, "--check", *THREE, PYTHONUNBUFFERED=None)
    assert done.returncode == 70 and results(done.stdout) == {"divide-float32": "ok"}
    assert done.stdout.splitlines()[-1].strip() == "chains-float32"


@pytest.mark.thorough
def test_a_device_that_is_not_there_is_reported():
    done = run_python("-m", "wgarray", "--check", WGARRAY_DEVICE="abacus")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "WGARRAY_DEVICE=abacus" in done.stdout and "no device matches 'abacus'" in done.stdout


def test_a_whole_name_chooses_one_case_and_a_part_chooses_several():
    def names(*words):
        return [x.name for chosen in run.select(words) for x in chosen]

    assert names("attention") == ["attention"]
    assert names("fft-s", "speed-fft") == [
        "fft-short-complex64", "fft-short-complex128", "speed-fft-complex64",
    ]  # fmt: skip
    assert len(names()) == len(run.CASES) + len(run.WORKLOADS)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["abacus"], "no case is named like 'abacus'"), (["--report"], "no other option")],
)
def test_bad_arguments_are_refused(check, words, complaint):
    status, output = check(*words)
    assert status == 2 and complaint in output


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ('at "/home/ada l/x.py", line 3', 'at "x.py", line 3'),
        (r"C:\Users\Ada L\lib\wgpu.dll: not found", "wgpu.dll: not found"),
        ("cannot load /home/ada/lib/x.so", "cannot load x.so"),
        ("x / y, a/b/c and https://a.org/b/c", "x / y, a/b/c and https://a.org/b/c"),
    ],
)
def test_paths_lose_their_folders(text, cut):
    assert without_folders(text) == cut
