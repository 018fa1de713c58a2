"""Ordinary NumPy programs, run with only their import changed."""

import pathlib
import re

import numpy
import pytest
from support import run_python

HERE = pathlib.Path(__file__).parent
QUICK = ("groupby_sales", "heat_2d", "image_pipeline", "mlp_backprop", "nbody")
PROGRAMS = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem not in QUICK))
    for path in sorted(HERE.glob("programs/*.py"))
]


def run(path, library):
    program = {}
    source = re.sub(r"^(import|from) numpy\b", rf"\1 {library}", path.read_text(), flags=re.M)
    exec(compile(source, str(path), "exec"), program)
    results = program["run"](*program["setup"](**program["SMALL"]))
    return {name: numpy.asarray(value) for name, value in results.items()}, program["RTOL"]


@pytest.mark.parametrize("path", PROGRAMS)
def test_program_matches_numpy(path):
    got, rtol = run(path, "wgarray")
    for name, want in run(path, "numpy")[0].items():
        if want.dtype.kind in "fc":
            atol = rtol * abs(want[numpy.isfinite(want)]).max(initial=0)
            numpy.testing.assert_allclose(got[name], want, 0, atol, err_msg=name, strict=True)
        else:
            numpy.testing.assert_array_equal(got[name], want, err_msg=name, strict=True)


@pytest.mark.slow
def test_demo():
    done = run_python(str(HERE.parent / "examples/demo.py"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Adapter: " in done.stdout and "a match" in done.stdout
    assert " 0 host fallbacks" in done.stdout and "epoch" in done.stderr


@pytest.mark.slow
def test_heat_source_example(tmp_path):
    done = run_python(str(HERE.parent / "examples/heat_source.py"), str(tmp_path / "plot.png"))
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"correlation with the truth: (\S+)", done.stdout)[1]) > 0.95
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_minimize_example():
    done = run_python(str(HERE.parent / "examples/minimize.py"))
    assert "energy -44.3268" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("script", ["run.py", "transforms.py"])
def test_benchmark_command_checks_its_answers(script):
    done = run_python(str(HERE.parent / "benchmarks" / script), "--shrink", "32")
    assert done.returncode == 0, done.stderr
    assert "n-body" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/transforms.md"])
def test_the_code_in_the_docs_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (HERE.parent / page).read_text(), re.S)
    done = run_python("-c", "\n".join(blocks))
    assert blocks and done.returncode == 0, done.stderr
