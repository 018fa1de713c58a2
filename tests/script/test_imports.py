"""Which files get wgarray under `python -m wgarray`, and what their imports give."""

import os
import shutil

import numpy
import pytest
from projects import WHICH, installed, launch, printed, write

import wgarray
from wgarray._script.ownership import choose, ownership

pytestmark = pytest.mark.native_only

SITE = "env/site-packages"
REPORTS = {"app/__init__.py": WHICH, "app/__main__.py": "import app; print(app.which)"}


def test_ownership(tmp_path, monkeypatch):
    write(tmp_path, installed("target", "library", {"library/x.py": ""}))
    shutil.make_archive(tmp_path / "app", "zip", tmp_path / "target")
    monkeypatch.chdir(tmp_path)
    own = ["app.zip/__main__.py", "script.py", str(tmp_path / "package/module.py"), "../x.py"]
    own.append("target/mine.py")
    others = ["", "<string>", f"{SITE}/x.py", "x-1.egg/x.py", "target/library/x.py"]
    others += ["app.zip/library/x.py", os.__file__, wgarray.__file__, numpy.__file__]
    assert list(filter(ownership({}), own + others)) == own


def test_the_nearest_choice_decides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    choices = choose([".", f"{SITE}/app", "vendor/mine.py"], True) | choose(["vendor"], False)
    own = ["x.py", f"{SITE}/app/x.py", "vendor/mine.py"]
    assert list(filter(ownership(choices), [*own, f"{SITE}/x.py", "vendor/x.py"])) == own


def test_a_link_into_or_out_of_an_installation_is_a_library_s(tmp_path):
    write(tmp_path, {"cache/x.py": "", f"{SITE}/y.py": ""})
    (tmp_path / SITE / "x.py").symlink_to(tmp_path / "cache/x.py")
    (tmp_path / "y.py").symlink_to(tmp_path / SITE / "y.py")
    assert not any(ownership({})(str(tmp_path / x)) for x in [f"{SITE}/x.py", "y.py"])


def test_the_user_s_packages_are_reached_wherever_they_lie(tmp_path):
    own = ["src/sibling/__init__.py", "shared/space/inner.py", "checkout/editable.py"]
    write(tmp_path, dict.fromkeys([*own, f"{SITE}/library.py", f"{SITE}/claimed.py"], WHICH))
    write(tmp_path, installed("shared", "targeted", {"targeted.py": WHICH}))
    write(tmp_path, {
        "shared/vendored.py": WHICH,
        f"{SITE}/editable.pth": str(tmp_path / "checkout"),
        "scripts/run.py": f"""
            import site, sys
            sys.path.insert(0, "src")
            site.addsitedir("{SITE}")
            import sibling, space.inner, editable, claimed, library, targeted, vendored
            for x in sibling, space.inner, editable, claimed, library, targeted, vendored:
                print(x.which)
        """,
    })  # fmt: skip
    options = "--library", "vendored", f"--own={SITE}/claimed.py"
    done = launch(tmp_path, *options, "scripts/run.py", path=["shared"])
    assert printed(done) == ["wgarray"] * 4 + ["numpy"] * 3


@pytest.mark.parametrize(
    ("metadata", "words", "expected"),
    [
        ({"direct_url.json": "{}"}, ["-m", "app"], "wgarray"),
        ({}, ["-m", "app"], "numpy"),
        ({"direct_url.json": "{}", "INSTALLER": "conda\n"}, ["-m", "app"], "numpy"),
        ({}, ["--own", "app", "-m", "app"], "wgarray"),
        ({}, [f"{SITE}/app/__main__.py"], "wgarray"),
    ],
    ids=["from a folder", "from an index", "from conda", "claimed", "by its path"],
)
def test_an_installed_program_is_the_user_s_unless_it_is_a_tool(
    tmp_path, metadata, words, expected
):
    write(tmp_path, installed(SITE, "app", REPORTS, **metadata))
    done = launch(tmp_path, *words, path=[SITE])
    assert printed(done) == [expected] and ("--own app" in done.stderr) == (expected == "numpy")


def test_pytest_keeps_numpy_and_the_tests_get_wgarray(tmp_path):
    write(tmp_path, {
        "src/model.py": WHICH,
        "tests/conftest.py": WHICH,
        "tests/test_model.py": """
            import conftest, model, numpy as np, pytest

            def test_which():
                assert model.which == conftest.which == np.__name__ == "wgarray"
                assert np.arange(2.0) == pytest.approx([0, 1])
                np.testing.assert_allclose(np.ones(2), 1)
        """,
    })  # fmt: skip
    done = launch(tmp_path, "-m", "pytest", "-q", path=["src"], PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "passed" in printed(done) and done.stderr == ""


FORMS = """
import importlib, pickle, sys, wgarray
import numpy, numpy.linalg as la, numpy._core.numeric as numeric, numpy.version
from numpy import *
from numpy import _NoValue, ma, version
from numpy.polynomial.legendre import Legendre
from numpy.random import default_rng
from numpy.version import version as text

real = sys.modules["numpy"]
assert numpy.__version__ == __version__ == version.version == text == real.__version__
assert wgarray.__version__ != real.__version__ and numpy.version is real.version
assert la is numpy.linalg is wgarray.linalg and default_rng is wgarray.random.default_rng
assert zeros is vars(numpy)["zeros"] is wgarray.zeros and numpy.nn is wgarray.nn
assert (ma, Legendre, _NoValue) == (real.ma, real.polynomial.Legendre, real._NoValue)
assert numeric is real._core.numeric and not hasattr(numpy, "absent") and "pi" in dir(numpy)

assert importlib.import_module("numpy") is __import__("numpy") is __import__("numpy.fft") is numpy
assert importlib.import_module("numpy.fft") is importlib.import_module(".fft", "numpy") is fft
assert __import__("numpy.fft", fromlist=["fft"]) is wgarray.fft is fft
exec("import numpy", names := {})
assert names["numpy"] is numpy
assert type(pickle.loads(pickle.dumps(real.ones(2)))) is real.ndarray

import library
assert library.by_name() is library.by_exec() is real
try:
    import numpy.absent
except ModuleNotFoundError:
    print("done")
"""


def test_each_form_of_import_and_both_versions(tmp_path):
    library = """
        import importlib

        def by_name():
            return importlib.import_module("numpy")

        def by_exec():
            exec("import numpy", names := {})
            return names["numpy"]
    """
    write(tmp_path, {f"{SITE}/library.py": library})
    assert printed(launch(tmp_path, "-c", FORMS, path=[SITE])) == ["done"]
