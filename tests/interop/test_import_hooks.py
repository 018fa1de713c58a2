"""An adapter is imported with its library, whichever of that and wgarray came first."""

import importlib
import sys

import pytest

from wgarray._interop.hooks import when_imported


@pytest.fixture
def adapter(tmp_path, monkeypatch):
    """The file of the module `some_adapter`. The module `some_library` lies beside it."""
    for name in ("some_library", "some_adapter"):
        (tmp_path / f"{name}.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "some_adapter.py"
    for name in ("some_library", "some_adapter"):
        sys.modules.pop(name, None)


def test_a_library_that_is_imported_later(adapter):
    when_imported("some_library", "some_adapter")
    assert "some_adapter" not in sys.modules
    library = importlib.import_module("some_library")
    assert "some_adapter" in sys.modules
    assert type(library.__loader__) is importlib.machinery.SourceFileLoader


def test_a_library_that_was_imported_first(adapter):
    importlib.import_module("some_library")
    when_imported("some_library", "some_adapter")
    assert "some_adapter" in sys.modules


def test_an_adapter_that_fails_only_warns(adapter):
    adapter.write_text("from some_library import gone")
    when_imported("some_library", "some_adapter")
    with pytest.warns(RuntimeWarning, match="cannot work with this version of some_library"):
        importlib.import_module("some_library")
