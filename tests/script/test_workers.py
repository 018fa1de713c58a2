"""The workers of a program under `python -m wgarray` get wgarray too."""

import multiprocessing

import numpy
import pytest
from projects import WHICH, launch, printed, write

pytestmark = pytest.mark.native_only

WORK = """
import concurrent.futures, dataclasses, multiprocessing, subprocess, sys
import numpy as np

@dataclasses.dataclass
class Seen:
    words: list
    draw: float

def look(x):
    import helper, library, vendored
    words = [np.__name__, np.__version__, helper.which, library.which, vendored.which]
    return Seen([*words, type(x).__module__], float(np.random.rand()))

def in_a_worker(method, function, *arguments):
    context = multiprocessing.get_context(method)
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()
"""
SEEN = ["wgarray", numpy.__version__, "wgarray", "numpy", "numpy", "wgarray"]


@pytest.fixture
def run(tmp_path):
    def run(main, *words):
        modules = ["src/helper.py", "site-packages/library.py", "src/vendored.py"]
        write(tmp_path, dict.fromkeys(modules, WHICH))
        lines = "".join(f"    {line.strip()}\n" for line in main.splitlines())
        write(tmp_path, {"work.py": f"{WORK}\nif __name__ == '__main__':\n{lines}"})
        path = ["src", "site-packages"]
        return printed(launch(tmp_path, "--library", "vendored", *words, path=path))

    return run


def test_spawned_workers_and_theirs_are_reached_but_no_other_process(run):
    main = """
        print(*in_a_worker("spawn", in_a_worker, "spawn", look, np.ones(2)).words, flush=True)
        subprocess.run([sys.executable, "-c", "import helper; print(helper.which)"])
    """
    assert run(main, "work.py") == [*SEEN, "numpy"]


@pytest.mark.skipif(
    "forkserver" not in multiprocessing.get_all_start_methods(), reason="there is no fork server"
)
def test_a_fork_server_s_workers_are_reached_and_draw_their_own_numbers(run):
    main = """
        multiprocessing.set_forkserver_preload(["__main__", "work", "helper", "library", "absent"])
        first, second = (in_a_worker("forkserver", look, np.ones(2)) for _ in range(2))
        print(*first.words, first.draw != second.draw)
    """
    assert run(main, "-m", "work") == [*SEEN, "True"]


def test_joblib_s_workers_are_reached(run):
    main = """
        import joblib
        print(*joblib.Parallel(2)([joblib.delayed(look)(np.ones(2))])[0].words)
    """
    assert run(main, "work.py") == SEEN
