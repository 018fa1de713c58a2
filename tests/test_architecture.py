"""The map in docs/architecture.md is true, and complete."""

import pathlib
import re

import pytest
from support import ROOT

import wgarray as wg

PACKAGE = pathlib.Path(wg.__file__).parent
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")
PATHS = set(re.findall(r"`([\w/]+(?:\.py|/))`", PAGE))
RELATIVE_TO = "", "_primitives", "_kernels", "_numpy"  # the folders that tables name in a heading


def test_each_path_exists():
    folders = [ROOT, *(PACKAGE / name for name in RELATIVE_TO)]
    assert len(PATHS) > 150
    assert [path for path in PATHS if not any((x / path).exists() for x in folders)] == []


@pytest.mark.parametrize("folder", RELATIVE_TO[1:])
def test_each_file_of_rules_kernels_and_functions_is_on_the_map(folder):
    files = {
        x.relative_to(PACKAGE / folder).as_posix() for x in (PACKAGE / folder).rglob("[!_]*.py")
    }
    unnamed = {name for name in files if not {name, f"{folder}/{name}"} & PATHS}
    assert {name for name in unnamed if not name.startswith("arguments/")} == set()


def test_each_function_is_in_the_file_that_the_map_gives():
    table = PAGE[PAGE.index("### NumPy's functions") : PAGE.index("## Glossary")]
    entries = re.findall(r"`([\w/]+\.py)` \(([^)]*)\)", table)
    assert len(entries) > 30
    for path, text in entries:
        source = (PACKAGE / "_numpy" / path).read_text("utf-8")
        for name in set(re.findall(r"`(\w+)`", text)) - {"nan"}:
            assert re.search(rf"^(def |class |){name}\b", source, re.M), (path, name)
