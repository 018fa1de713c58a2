"""`python -m wgarray --report`: which line each cost is charged to, and what is said of it."""

import collections
import os
import pathlib
import re
import sys
import textwrap
import weakref

import numpy
import pytest
from support import run_python

from wgarray._report import COMPILING, DEVICE, READ_BACK, UPLOAD, Cost, Ledger
from wgarray._verdict import advice, sampler
from wgarray._verdict.findings import Findings
from wgarray._verdict.plain_arrays import ArrayFinder, PlainArray
from wgarray._verdict.text import render

pytestmark = pytest.mark.native_only

# Prints the ledger too, so that tests need not depend on which lines happened to be dearest.
DUMP = """
import atexit, wgarray._report
@atexit.register
def dump():
    for (what, (file, line)), x in list(wgarray._report._ledgers[-1].items()):
        print("cost", what, file, line, x.calls, x.nbytes, x.repeats, x.seconds, sep="|")
"""


@pytest.fixture
def report(tmp_path, auto):
    """Run a script. The result's `costs` are keyed by their kind and their line's source."""

    def run(source, **environment):
        (tmp_path / "dump.py").write_text(DUMP)
        script = tmp_path / "script.py"
        script.write_text("import dump, numpy as np\n" + textwrap.dedent(source))
        done = run_python("-m", "wgarray", "--report", str(script), cwd=tmp_path, **environment)
        done.costs, done.printed = collections.defaultdict(Cost), []
        for row in done.stdout.splitlines():
            if not row.startswith("cost|"):
                done.printed.append(row)
                continue
            _, what, file, line, calls, nbytes, repeats, seconds = row.split("|")
            assert not file or pathlib.Path(file).parent == tmp_path
            text = file and pathlib.Path(file).read_text().splitlines()[int(line) - 1].strip()
            done.costs[what, text] = Cost(int(calls), int(nbytes), float(seconds), int(repeats))
        done.text = " ".join(done.stderr.split())
        return done

    return run


def dearest(costs, kind):
    return max((x for x in costs if x[0] == kind), key=lambda x: costs[x].seconds)[1]


def test_small_work_is_told_so_and_opens_no_device(report):
    done = report("""
        import atexit, sys, threading, time
        atexit.register(lambda: print("wgpu" in sys.modules, threading.active_count()))
        a, end = np.ones(8), time.process_time() + 0.3
        while time.process_time() < end:
            for _ in range(200): b = a * a + a
            time.sleep(0)  # a thread that waited for the GIL would see only this line
    """)
    assert done.printed == ["False 1"]
    assert "All of this script's array work is small" in done.text
    line = "for _ in range(200): b = a * a + a"
    assert dearest(done.costs, sampler.SMALL_STEPS) == line
    assert f"script.py:7 {line} small steps" in done.text


def test_work_belongs_to_the_line_that_asked_and_transfers_are_counted(report):
    done = report(
        """
        import scipy.special, wgarray
        plain = scipy.special.j0(list(range(300_000)))
        x = np.arange(300_000.0)
        wgarray.synchronize()  # or its kernel would be joined to the first of the loop's
        for _ in range(25):
            y = np.sin(x)
            z = x + plain
            float(y[5])
        with wgarray.profile(quiet=True) as found:
            y = np.cos(x)
        print([x.name for x in found.dispatches])
        y = np.tan(x)
        float(y[6])
        np.linalg.eigvals(np.eye(200))
        """,
        WGARRAY_FALLBACK="ignore",
    )
    costs = done.costs
    assert done.printed == ["['cos']"]
    asking = "y = np.sin(x)", "z = x + plain", "y = np.cos(x)", "y = np.tan(x)"
    assert [costs[DEVICE, line].calls for line in asking[2:]] == [1, 1]
    assert sum(costs[DEVICE, line].calls for line in asking[:2]) >= 25
    upload = costs[UPLOAD, "z = x + plain"]
    assert (upload.calls, upload.nbytes, upload.repeats) == (25, 25 * 2_400_000, 24)
    assert costs[READ_BACK, "float(y[5])"].calls == 25
    for expected in (
        "25 uploads (60 MB)",
        "> the same data is uploaded again",
        "25 read-backs",
        "> each read-back waits",
        "1 host fallback of numpy.linalg.eigvals",
        "2.4 MB plain: (300000,) float64, at script.py:4",
    ):
        assert expected in done.text


def test_a_long_loop_keeps_its_lines_although_most_flushes_go_unwatched(report):
    source = """
        x = np.arange(8.0)
        float(x.sum())
        for _ in range(600):
            y = x * 2
            z = y[::-1].cumsum()
            float(z.sum())
        y = x + 1
        float(y.sum())
        y = x - 1
        float(y.max())
    """
    costs = report(source, WGARRAY_PLACEMENT="device").costs
    assert [costs[DEVICE, line].calls for line in ("y = x * 2", "y = x - 1")] == [600, 1]
    assert costs[READ_BACK, "float(z.sum())"].calls == 600


def test_a_library_s_work_belongs_to_the_line_that_called_it_in_any_thread(report, tmp_path):
    installed = tmp_path / "env/site-packages"
    installed.mkdir(parents=True)
    (installed / "library.py").write_text(
        "import time\n"
        "def total(x): return float(x.sum())\n"
        "def spin(end):\n"
        "    while time.process_time() < end: pass\n"
    )
    source = """
        import threading, time, library
        def work():
            threading.main_thread().join()
            exec("library.total(np.arange(1e6))")
            library.spin(time.process_time() + 0.3)
        threading.Thread(target=work).start()
    """
    done = report(source, PYTHONPATH=os.pathsep.join([str(installed), *sys.path]))
    assert done.costs[READ_BACK, 'exec("library.total(np.arange(1e6))")'].calls == 1
    assert dearest(done.costs, "in library") == "library.spin(time.process_time() + 0.3)"
    assert "library.py" not in done.text


@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit(3)", 3), ("1 / 0", 1), ("signal.raise_signal(signal.SIGINT)", None)],
)
def test_the_report_comes_last_however_the_script_ends(report, ending, status):
    done = report(f"""
        import signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def main():
            table = {{"a": sys.modules["numpy"].ones((500, 500))}}
            {ending}
        main()
    """)
    assert done.returncode == status if status else "KeyboardInterrupt" in done.text
    assert done.text.endswith("2 MB table['a']: (500, 500) float64, at script.py:6")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no timer, fork or true exec")
def test_children_and_successors_are_left_alone(report):
    done = report("""
        import os, sys
        if not os.fork():
            sys.exit()
        os.wait()
        os.execl(sys.executable, "python", "-c", "print(sum(range(10**7)))")
    """)
    assert (done.returncode, done.printed) == (0, ["49999995000000"])
    assert "wgarray:" not in done.text


def test_the_report_changes_no_count_and_no_result(report, tmp_path):
    done = report("""
        import wgarray
        def main():
            u, v = np.arange(300_000.0), np.ones(3)
            for i in range(200):
                w = u * 0.5
                u = w + v[i % 3]
                v[i % 3] += u[i] / 7
            return u.sum().item().hex(), v.tolist()
        print(main(), wgarray.stats())
    """)
    (tmp_path / "dump.py").write_text("")
    plain = run_python("-m", "wgarray", str(tmp_path / "script.py"))
    assert len(done.printed) == 1 and done.printed == plain.stdout.splitlines()


def test_looking_for_arrays_keeps_none_alive_and_leaves_locals_alone():
    finder = ArrayFinder(lambda file: file == __file__)

    def holder():
        large = numpy.zeros(1 << 18)
        ignored = numpy.zeros(8), numpy.zeros(1 << 18, object), large
        finder.look_at(sys._getframe())
        reference = weakref.ref(large)
        del large, ignored
        return reference()

    def reader():
        first = locals()
        later = 1
        finder.look_at(sys._getframe())
        return later, sorted(first)

    assert holder() is None and reader() == (1, ["finder"])
    (found,) = finder.found.values()
    assert (found.name, found.line()) == ("large", (__file__, holder.__code__.co_firstlineno + 1))


def test_a_wait_is_shared_by_the_estimates():
    ledger = Ledger(lambda file: True)
    ledger.queued.update({("a", 1): 3.0, ("a", 2): 1.0})
    ledger.unshared[DEVICE] = 8.0
    ledger.settle()
    ledger.settle()
    assert [ledger[DEVICE, ("a", line)].seconds for line in (1, 2)] == [6.0, 2.0]


def findings(costs, arrays=()):
    ledger = Ledger(lambda file: True)
    ledger.update(costs)
    return Findings(ledger, sum(x.seconds for x in costs.values()), [], 1, arrays)


@pytest.mark.parametrize(
    ("costs", "expected"),
    [
        ({DEVICE: Cost(100, 0, 1.0), READ_BACK: Cost(1, 8, 0.1)}, None),
        ({DEVICE: Cost(100_000, 0, 1.0)}, "np.jit"),
        ({COMPILING: Cost(0, 0, 1.0)}, "first-run"),
        ({UPLOAD: Cost(50, 10**6, 1.0)}, "in one piece"),
        ({UPLOAD: Cost(50, 10**6, 1.0), READ_BACK: Cost(50, 10**6, 1.0)}, "to the host and back"),
        ({sampler.DRAWS: Cost(0, 0, 1.0), UPLOAD: Cost(1, 10**8, 0.1)}, "device_rng"),
        ({sampler.PYTHON: Cost(0, 0, 1.0)}, "do numpy = np.asarray(numpy)"),
        ({"in scipy": Cost(0, 0, 1.0)}, None),
    ],
)
def test_remedies(costs, expected):
    line = __file__, pathlib.Path(__file__).read_text().splitlines().index("import numpy") + 1
    array = PlainArray("numpy", "numpy", (10**6,), numpy.dtype(float), 8 * 10**6, None, 0)
    found = findings({(what, line): cost for what, cost in costs.items()}, [array])
    remedy = advice.remedy(found.lines[0], found)
    assert remedy is None if expected is None else expected in remedy
    assert "..." not in render(found, pathlib.Path(__file__).parent)


def test_it_fits_on_a_screen_and_prints_source_as_text(tmp_path):
    script = tmp_path / "odd\N{RIGHT-TO-LEFT OVERRIDE}.py"
    script.write_text(f"x = '\x1b[2J{{0}}%s' + {'y + ' * 50}z\n" * 40)
    costs = {(READ_BACK, (str(script), n)): Cost(30, 240, 1.0) for n in range(1, 41)}
    array = PlainArray("x", "x", (10**6,), numpy.dtype(float), 8 * 10**6, None, 0)
    rows = render(findings(costs, [array] * 9), tmp_path.resolve()).split("\n")
    assert len(rows) <= 32 and all(len(row) <= 100 and row.isprintable() for row in rows)
    assert sum(bool(re.search(r"odd\\u202e.py:\d  x = '\\x1b\[2J\{0}%s", x)) for x in rows) == 5
