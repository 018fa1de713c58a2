"""Runs a script with wgarray in place of the NumPy that it imports."""

import builtins
import functools
import os
import pathlib
import runpy
import sys
import types
from collections.abc import Callable, Mapping, Sequence

import numpy

_INSTALLED = {"site-packages", "dist-packages"}
_LIBRARIES = [
    pathlib.Path(path).resolve().parent for path in (__file__, numpy.__file__, os.__file__)
]


def folder_of(script: str) -> pathlib.Path:
    """Return the folder whose modules belong with a script."""
    path = pathlib.Path(script).resolve()
    return path if path.is_dir() else path.parent


def ownership(folder: pathlib.Path) -> Callable[[str], bool]:
    """Make the test of whether a file is the user's: in a folder, and in no installed package."""

    @functools.cache
    def is_own(file: str) -> bool:
        path = pathlib.Path(file).resolve()
        return (
            not file.startswith("<")  # as in "<string>", which is no file
            and path.is_relative_to(folder)
            and not _INSTALLED.intersection(path.relative_to(folder).parts)
            and not any(map(path.is_relative_to, _LIBRARIES))
        )

    return is_own


def _redirect(is_own: Callable[[str], bool]) -> None:
    """Make `import numpy` give wgarray in the user's own modules."""
    ordinary = builtins.__import__

    def redirecting(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> types.ModuleType:
        is_public = name == "numpy" or (name.startswith("numpy.") and "._" not in name)
        # An import from C passes a list, and the globals of whichever frame is running.
        is_statement = not isinstance(fromlist, list)
        if is_public and is_statement and not level:
            file = (globals or {}).get("__file__")
            if isinstance(file, str) and is_own(file):
                name = "wgarray" + name.removeprefix("numpy")
        return ordinary(name, globals, locals, fromlist, level)

    builtins.__import__ = redirecting


def run(script: str, arguments: Sequence[str]) -> dict[str, object]:
    """Run a script as `python` would, with its NumPy redirected, and return its variables."""
    folder = folder_of(script)
    _redirect(ownership(folder))
    sys.argv[:], sys.path[0] = [script, *arguments], str(folder)
    return runpy.run_path(os.path.abspath(script), run_name="__main__")
