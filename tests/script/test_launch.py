"""A program starts and ends under `python -m wgarray` as it does under `python`."""

import py_compile
import re
import subprocess
import sys
import zipapp

import pytest
from projects import launch, printed, python, write

pytestmark = pytest.mark.native_only

DESCRIBE = """\
"The docstring."
import atexit, pickle, sys
class Point: pass
loader = getattr(__loader__, "__name__", type(__loader__).__name__)
print(sys.argv, sys.path, loader, __spec__ and __spec__.name, sorted(globals()))
print([globals().get(f"__{x}__") for x in "name doc file cached package builtins".split()])
atexit.register(lambda: print(pickle.loads(pickle.dumps(Point)) is Point))
sys.exit(3)
"""


@pytest.fixture
def project(tmp_path):
    write(tmp_path, {
        "tools/script.py": DESCRIBE,
        "app/__init__.py": "import sys; print(sys.argv)",
        "app/__main__.py": DESCRIBE,
        "space/inner.py": DESCRIBE,
        "fails.py": "def f():\n    import broken\nf()",
        "broken/__init__.py": "import absent",
        "unparsable.py": "x = (",
    })  # fmt: skip
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.pyz")
    py_compile.compile(tmp_path / "tools/script.py", tmp_path / "compiled.pyc")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "./tools/script.py",
        "-m app",
        "-c CODE",
        "app.pyz",
        *(
            pytest.param(x, marks=pytest.mark.thorough)
            for x in ["-mspace.inner", "app", "compiled.pyc", "-- tools/script.py"]
        ),
        *(pytest.param(x, marks=pytest.mark.thorough) for x in ["-P tools/script.py", "-P app"]),
    ],
)
def test_a_program_sees_what_python_shows_it(project, command):
    words = [DESCRIBE if x == "CODE" else x for x in command.split()]
    flags = [words.pop(0)] if words[0] == "-P" else []
    words += ["--", "--report", "-m", "", "-h"]
    ours, theirs = python(project, *flags, "-m", "wgarray", *words), python(project, *flags, *words)
    assert (ours.stdout, ours.stderr, ours.returncode) == (theirs.stdout, "", 3)


def test_a_program_may_come_from_standard_input():
    ours, theirs = (
        subprocess.run(
            [sys.executable, *words, "-", "x"],
            input="import numpy; print(numpy.__name__); del numpy\n" + DESCRIBE.partition("\n")[2],
            capture_output=True,
            text=True,
            timeout=300,
        )
        for words in (["-m", "wgarray"], [])
    )
    assert (ours.stdout, ours.returncode) == (theirs.stdout.replace("numpy", "wgarray", 1), 3)


@pytest.mark.parametrize(
    "words",
    [
        ["fails.py"],
        ["-m", "broken.inner"],
        ["unparsable.py"],
        ["-c", "import sys; sys.excepthook = lambda *x: print(x[2].tb_lineno, x[2].tb_next); 1/0"],
        ["-c", "import sys; sys.tracebacklimit = 0; raise KeyboardInterrupt"],
    ],
    ids=["script", "parent", "syntax", "hook", "interrupt"],
)
def test_an_error_ends_a_program_as_in_python(project, words):
    ours, theirs = launch(project, *words), python(project, *words)
    expected = theirs.stdout, re.sub(r".*<frozen runpy>.*\n", "", theirs.stderr), theirs.returncode
    assert (ours.stdout, ours.stderr, ours.returncode) == expected


def test_a_warning_at_import_blames_the_importing_line(tmp_path):
    source = "import warnings; warnings.warn('old', DeprecationWarning, stacklevel=2)"
    write(tmp_path, {"old.py": source, "script.py": "\nimport old"})
    done = launch(tmp_path, "script.py")
    assert printed(done) == [] and "script.py:2: DeprecationWarning" in done.stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("-m", 2, "-m needs an argument"),
        ("--report", 2, "--report needs a script"),
        ("-m absent.inner", 1, "No module named absent.inner"),
        *(
            pytest.param(*x, marks=pytest.mark.thorough)
            for x in [
                ("-m fails.py", 1, "ModuleNotFoundError: No module named 'absent'"),
                ("-m space", 1, "No module named space.__main__"),
                ("-m .app", 1, "not the full name"),
                ("tools", 1, "'tools' has no __main__.py"),
                ("-u fails.py", 2, "unrecognized arguments: -u"),
                ("--own absent fails.py", 2, "'absent' is neither a package"),
                ("--own numpy fails.py", 2, "'numpy' must keep the real NumPy"),
            ]
        ),
    ],
)
def test_a_bad_command_line_is_explained(project, command, status, message):
    done = launch(project, *command.split())
    assert done.returncode == status and message in done.stderr


@pytest.mark.parametrize(
    ("words", "place"),
    [(["-m", "work"], "src/work.py"), (["-c"], "<command>")],
    ids=["module", "command"],
)
def test_the_report_names_the_lines_of_any_program(tmp_path, words, place):
    source = "import numpy as np\nnp.linalg.eigvals(np.ones((200, 200)))"
    write(tmp_path, {"src/work.py": source})
    done = launch(tmp_path, "--report", *words, source, path=["src"], WGARRAY_FALLBACK="ignore")
    assert printed(done) == [] and f" {place}:2  np.linalg.eigvals(" in done.stderr
