"""Ordinary NumPy programs, run with only their import changed."""

import pathlib
import warnings

import numpy
import pytest
from support import run_python

import wgarray as wg
from wgarray._array import dispatch

HERE = pathlib.Path(__file__).parent
# Helpers that have no device code. All arithmetic, reductions and products must have it.
MAY_FALL_BACK = {"nbody": {"triu_indices"}}


def run(path, library):
    program = {}
    source = path.read_text().replace("import numpy as np\n", f"import {library} as np\n", 1)
    exec(compile(source, str(path), "exec"), program)
    results = program["run"](*program["setup"](**program["SMALL"]))
    return {name: numpy.asarray(value) for name, value in results.items()}, program["RTOL"]


@pytest.mark.parametrize("path", sorted(HERE.glob("programs/*.py")), ids=lambda path: path.stem)
def test_program_matches_numpy(path, monkeypatch):
    monkeypatch.setenv("WGARRAY_FALLBACK", "warn")
    monkeypatch.setattr(dispatch, "_warned", set())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wg.HostFallbackWarning)
        got, rtol = run(path, "wgarray")
    assert dispatch._warned <= MAY_FALL_BACK.get(path.stem, set())
    for name, want in run(path, "numpy")[0].items():
        numpy.testing.assert_allclose(
            got[name], want, 0, rtol * abs(want).max(), err_msg=name, strict=True
        )


@pytest.mark.slow
def test_demo():
    done = run_python(str(HERE.parent / "examples/demo.py"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Adapter: " in done.stdout and "a match" in done.stdout
    assert " 0 host fallbacks" in done.stdout and "epoch" in done.stderr


@pytest.mark.slow
def test_benchmark_command_checks_its_answers():
    done = run_python(str(HERE.parent / "benchmarks/run.py"), "--shrink", "32")
    assert done.returncode == 0, done.stderr
    assert "n-body" in done.stdout
