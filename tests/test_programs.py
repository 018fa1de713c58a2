"""Ordinary NumPy programs, run with only their import changed."""

import operator
import pathlib
import re

import pytest
from support import assert_program_agrees, counted, run_program, run_python

pytestmark = pytest.mark.native_only

HERE = pathlib.Path(__file__).parent
QUICK = ("heat_2d", "image_pipeline", "mlp_backprop", "nbody")
PROGRAMS = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem not in QUICK))
    for path in sorted(HERE.glob("programs/*.py"))
]


@pytest.mark.parametrize("path", PROGRAMS)
def test_program_matches_numpy(path):
    assert_program_agrees(path, run_program(path, "wgarray"))


@pytest.mark.parametrize("path", PROGRAMS)
def test_program_matches_numpy_when_its_work_is_placed(path, auto):
    assert_program_agrees(path, run_program(path, "wgarray"))


# The dispatches, read-backs and shaders of a run at the small sizes. They are exact on the software
# adapter, and on others they are the most that a run may take.
BUDGETS = {
    "game_of_life": (264, 7, 25),
    "heat_2d": (537, 3, 16),
    "kmeans": (182, 38, 25),
    "mandelbrot": (106, 34, 16),
    "mlp_backprop": (668, 3, 40),
    "nbody": (83, 3, 25),
    "pagerank": (437, 52, 56),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BUDGETS)
def test_program_keeps_to_its_counts_and_makes_nothing_new(name, stream):
    stream.clear_caches()
    with counted() as first:
        run_program(HERE / f"programs/{name}.py", "wgarray")
    with counted() as second:
        run_program(HERE / f"programs/{name}.py", "wgarray")
    plans = stream.plans.made
    with counted() as warm:
        run_program(HERE / f"programs/{name}.py", "wgarray")
    counts = warm["dispatches"], warm["downloads"], first["compiles"]
    fits = operator.eq if stream.device.kind == "software" else operator.le
    assert all(map(fits, counts, BUDGETS[name])), counts
    assert (second["compiles"], warm["compiles"], stream.plans.made) == (0, 0, plans)


@pytest.mark.slow
def test_demo():
    done = run_python(str(HERE.parent / "examples/demo.py"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Adapter: " in done.stdout and "a match" in done.stdout
    assert " 0 host fallbacks" in done.stdout and "epoch" in done.stderr


@pytest.mark.optimised
@pytest.mark.slow
def test_heat_source_example(tmp_path):
    done = run_python(str(HERE.parent / "examples/heat_source.py"), str(tmp_path / "plot.png"))
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"correlation with the truth: (\S+)", done.stdout)[1]) > 0.95
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.optimised
@pytest.mark.slow
def test_convolutional_network_learns_the_digits(tmp_path):
    done = run_python(
        str(HERE.parent / "examples/digits_cnn.py"), "--plot", str(tmp_path / "a.png")
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split("%")[0]) >= 98 and "epoch" in done.stderr
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_transformer_learns_a_text(tmp_path):
    (tmp_path / "text").write_text("one, two, three; " * 20)
    sizes = ["--steps=120", "--batch=4", "--length=24", "--width=32", "--layers=1", "--lr=0.015"]
    script, plot = str(HERE.parent / "examples/train_text.py"), tmp_path / "a.png"
    done = run_python(script, str(tmp_path / "text"), *sizes, f"--plot={plot}")
    assert "one, two, three; one, tw" in done.stdout, done.stdout + done.stderr
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_minimize_example():
    done = run_python(str(HERE.parent / "examples/minimize.py"))
    assert "energy -44.3268" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("script", ["run.py", "transforms.py"])
def test_benchmark_command_checks_its_answers(script):
    done = run_python(str(HERE.parent / "benchmarks" / script), "--shrink", "32", "--once")
    assert done.returncode == 0, done.stderr
    assert "n-body" in done.stdout


@pytest.mark.slow
def test_benchmark_command_times_in_batches():
    """`--once` leaves out the loop that repeats a call, so this runs it on one workload."""
    done = run_python(str(HERE.parent / "benchmarks/run.py"), "--shrink", "32", "--only", "^a . b")
    assert done.returncode == 0, done.stderr
    assert re.search(r"^a \+ b.*\d+\.\d+x +\d+\.\d+x$", done.stdout, re.M), done.stdout


@pytest.mark.slow
def test_benchmark_counts_and_checks_single_calls():
    options = ["--shrink=4096", "--only=np.repeat.v|np.triu", "--kernels", "--without=cupy"]
    done = run_python(str(HERE.parent / "benchmarks/calls.py"), *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^np.triu.* 1 +0 +0\n.* on the device: where", done.stdout, re.M), done.stdout


@pytest.mark.slow
def test_benchmark_times_whole_commands(auto):
    done = run_python(str(HERE.parent / "benchmarks/commands.py"), "--small", "--only", "attention")
    assert re.search(r"^attention( +\d+\.\d+){3} ", done.stdout, re.M), done.stdout + done.stderr
