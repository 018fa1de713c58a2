"""`python -m wgarray script.py`"""

import os
import sys
import textwrap

import pytest
from support import run_python


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, options=(), **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        return run_python("-m", "wgarray", *options, str(script), *arguments, **environment)

    return run


def test_only_the_script_s_own_imports_are_redirected(run, tmp_path):
    installed = tmp_path / "env/site-packages"
    installed.mkdir(parents=True)
    (installed / "library.py").write_text("import numpy")
    (tmp_path / "helper.py").write_text("from numpy import *\nmade = zeros(2)")
    source = """
        import sys
        import numpy as np, numpy.linalg
        import numpy.typing as npt
        from numpy.lib.stride_tricks import sliding_window_view
        import helper, library, scipy.special

        def total(x: npt.NDArray[np.float64]):
            return sliding_window_view(x, 2).sum()

        print(np.__name__, numpy.linalg.__name__, type(helper.made).__module__)
        print(library.numpy.__name__, type(scipy.special.j0([0])).__module__)
        print(__name__, sys.argv[1:], total(np.arange(3)))
        sys.exit(3)
    """
    path = os.pathsep.join([str(installed), *sys.path])
    done = run(source, "--report", "x", PYTHONPATH=path)
    lines = ["wgarray wgarray.linalg wgarray", "numpy numpy", "__main__ ['--report', 'x'] 4"]
    assert (done.stdout.splitlines(), done.returncode) == (lines, 3), done.stderr
    assert "Read-backs" not in done.stderr


def test_report_names_the_lines_even_after_an_error(run):
    source = """\
        import numpy as np
        np.linalg.eigvals(np.ones((2, 2)))
        for n in range(3):
            float(np.arange(4).sum())
        raise KeyError
    """
    done = run(source, options=["--report"], WGARRAY_FALLBACK="ignore")
    rows = {row[3].rpartition(":")[2]: row for row in rows_of(done.stderr)[::-1]}
    assert rows["2"][4] == "numpy.linalg.eigvals" and rows["4"][1:3] == ["3", "24"]
    assert done.returncode == 1 and "KeyError" in done.stderr


def rows_of(report):
    return [line.split() for line in report.splitlines() if "script.py:" in line]


def test_a_missing_script_is_named():
    done = run_python("-m", "wgarray", "absent.py")
    assert done.returncode == 2 and "absent.py" in done.stderr
