"""Redirects the imports of this process, and of the workers that it starts.

`multiprocessing` and loky, which joblib uses, send a new worker a pickled dict before it imports
any of the user's code. One more entry there redirects the worker as it is unpickled. The
environment is left alone, so other subprocesses know nothing of it.
"""

import functools
import importlib
import multiprocessing.spawn
import pathlib
import sys
from collections.abc import Callable, Iterable
from multiprocessing.process import BaseProcess

from wgarray._script.importlib_bootstrap import redirect_imports
from wgarray._script.ownership import Choices, files_of, ownership

_HOME = str(pathlib.Path(__file__).absolute().parents[2])  # where this wgarray was found


class _CallOnArrival:
    """A call that is made when it is unpickled."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._call


def _reach_workers(choices: Choices) -> None:
    """Make each worker that starts afresh call `redirect`."""
    start = BaseProcess.start

    @functools.cache
    def extend_preparation(package: str) -> None:
        names = vars(importlib.import_module(f"{package}.spawn"))
        ordinary = names["get_preparation_data"]

        def prepared(*args: object, **kwargs: object) -> dict[str, object]:
            data: dict[str, object] = ordinary(*args, **kwargs)
            path = {"sys_path": [*sys.path, _HOME]}  # the worker sets its own path only afterwards
            finding = _CallOnArrival(multiprocessing.spawn.prepare, path)
            return data | {"wgarray": (finding, _CallOnArrival(redirect, choices))}

        names["get_preparation_data"] = prepared

    @functools.wraps(start)
    def starting(self: BaseProcess) -> None:
        for base in type(self).__mro__:  # libraries hold their own copies of loky
            if base.__module__.endswith("loky.backend.process"):
                extend_preparation(base.__module__.removesuffix(".process"))
        start(self)

    extend_preparation("multiprocessing")
    BaseProcess.start = starting  # type: ignore[method-assign]


def _preload_only_libraries(is_own: Callable[[str], bool]) -> None:
    """Leave the user's modules for a fork server's workers to import.

    The server is not redirected, since all its workers would then start from one random state.
    """
    from multiprocessing import forkserver  # Windows has no fork server

    ordinary = forkserver.set_forkserver_preload

    def is_library(name: str) -> bool:
        files = files_of(name)
        return bool(files) and name != "__main__" and not any(map(is_own, files))

    def preload(modules_names: Iterable[str], **options: object) -> None:
        ordinary([x for x in modules_names if not isinstance(x, str) or is_library(x)], **options)

    ordinary([])  # in place of the default, which is the main module
    forkserver.set_forkserver_preload = preload


def redirect(choices: Choices) -> Callable[[str], bool]:
    """Give the user's files wgarray for NumPy, and return the test of which files those are."""
    is_own = ownership(choices)
    _reach_workers(choices)
    if sys.platform != "win32":
        _preload_only_libraries(is_own)
    redirect_imports(is_own)
    return is_own
