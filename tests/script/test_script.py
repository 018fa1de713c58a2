"""`python -m wgarray script.py`"""

import os
import re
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
    assert "on the device" not in done.stderr


def test_report_names_the_lines_even_after_an_error(run):
    source = """\
        import numpy as np
        np.linalg.eigvals(np.ones((2, 2)))
        for n in range(30):
            float(np.arange(4).sum())
        raise KeyError
    """
    done = run(source, options=["--report"], WGARRAY_FALLBACK="ignore")
    rows = dict(re.findall(r"script.py:(\d+)  .*\n(.*)", done.stderr))
    assert "1 host fallback of numpy.linalg.eigvals" in rows["2"]
    assert "30 read-backs (240 B)" in rows["4"]
    assert done.returncode == 1 and "KeyError" in done.stderr


def test_a_missing_script_is_named():
    done = run_python("-m", "wgarray", "absent.py")
    assert done.returncode == 2 and "absent.py" in done.stderr
