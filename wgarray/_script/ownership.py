"""Tells the user's files, which get wgarray, from those of libraries, which keep NumPy."""

import fnmatch
import functools
import importlib.util
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy

# Files and folders that are the user's (True) or a library's (False), wherever they lie.
Choices = Mapping[Path, bool]

COMMAND, STANDARD_INPUT = "<command>", "<stdin>"  # the names of programs that have no file

_SITES = frozenset({"site-packages", "dist-packages"})
_RECORDS = "*.dist-info/RECORD"
_ARCHIVES = (".egg", ".whl")
_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
_NEVER_OWN = (Path(__file__).resolve().parents[1], Path(numpy.__file__).resolve().parent)


def needs_numpy(place: str) -> bool:
    """Return whether a path is part of NumPy, wgarray or the standard library."""
    path = Path(os.path.realpath(place))
    if any(map(path.is_relative_to, _NEVER_OWN)):
        return True
    return path.is_relative_to(_STANDARD_LIBRARY) and _SITES.isdisjoint(path.parts)


def _records(folder: Path) -> list[bytes]:
    """Return the lists of files that installers have left in a folder or a zip file."""
    if not folder.is_file():
        return [path.read_bytes() for path in folder.glob(_RECORDS)]
    import zipfile  # this is slow, and few programs need it

    if not zipfile.is_zipfile(folder):
        return []
    with zipfile.ZipFile(folder) as archive:
        return [archive.read(name) for name in fnmatch.filter(archive.namelist(), _RECORDS)]


@functools.cache
def _installed_in(folder: Path) -> frozenset[str]:
    """Return the files that an installer has put in a folder or zip file, as `--target` does."""
    try:
        rows = b"\n".join(_records(folder)).decode(errors="replace").splitlines()
    except OSError:
        return frozenset()
    return frozenset(row.rsplit(",", 2)[0].strip('"') for row in rows)


def _nearest_answer(path: Path, choices: Choices) -> bool | None:
    """Return what the nearest folder that says so makes of a path: the user's, or a library's."""
    if path in choices:
        return choices[path]
    for folder in path.parents:
        if folder.name in _SITES or folder.name.endswith(_ARCHIVES):
            return False
        if path.relative_to(folder).as_posix() in _installed_in(folder):
            return False
        if folder in choices:
            return choices[folder]
    return None


def _spellings(path: str) -> tuple[Path, Path]:
    """Return a path before and after links are followed. Some installers link each file."""
    return Path(os.path.abspath(path)), Path(os.path.realpath(path))


def ownership(choices: Choices) -> Callable[[str], bool]:
    """Make the test of whether a file is the user's, as all are but those of libraries."""

    @functools.cache
    def is_own(file: str) -> bool:
        if not file or file.startswith("<"):  # as in "<string>", which is no file
            return file in (COMMAND, STANDARD_INPUT)
        if needs_numpy(file):
            return False
        answers = (_nearest_answer(path, choices) for path in _spellings(file))
        return next((x for x in answers if x is not None), True)

    return is_own


def choose(places: list[str], is_own: bool) -> Choices:
    """Return the choices that give some files and folders to the user, or to libraries."""
    return {path: is_own for place in places for path in _spellings(place)}


def places_of(name: str) -> list[str]:
    """Return the folders of a package, or the file of a module, without running it."""
    top, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = list(spec.submodule_search_locations or [])
    if not places:
        return [spec.origin] if spec.origin and spec.has_location and not rest else []
    if not rest:
        return places
    inner = [os.path.join(place, *rest) + ending for place in places for ending in ("", ".py")]
    return list(filter(os.path.exists, inner))


def files_of(name: str) -> list[str]:
    """Return a file for each place of a module or package, by which to ask whose it is."""
    return [os.path.join(x, "__init__.py") if os.path.isdir(x) else x for x in places_of(name)]


def package_of(module: str) -> str:
    """Return the outermost package around a module, but for namespaces, which projects share."""
    words = module.split(".")
    for count in range(1, len(words)):
        name = ".".join(words[:count])
        if any(map(os.path.exists, files_of(name))):
            return name
    return module


def is_from_an_index(package: str) -> bool:
    """Return whether a package was installed by its name, and not from a folder, file or URL."""
    import importlib.metadata  # this is slow, and few programs need it

    names = importlib.metadata.packages_distributions().get(package.partition(".")[0], [])
    return bool(names) and not any(
        # Conda's packages keep the address of the folder in which they were built.
        x.read_text("direct_url.json") and (x.read_text("INSTALLER") or "").strip() != "conda"
        for x in map(importlib.metadata.distribution, names)
    )
