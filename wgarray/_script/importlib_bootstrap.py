"""Makes each form of import give wgarray for NumPy, in the user's own files.

`warnings` passes over the frames of a file with "importlib" and "_bootstrap" in its name. So with
this name, a module that warns as it is imported still blames the line that imported it.
"""

import builtins
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType, ModuleType

import wgarray
from wgarray._script.stand_in import stand_in

redirected: set[str] = set()  # the modules of NumPy's that the user's files have asked for


def _is_numpy(name: object) -> bool:
    return isinstance(name, str) and (name == "numpy" or name.startswith("numpy."))


def _ours(name: str) -> str:
    """Return the name of wgarray's counterpart of a module of NumPy's. Private ones have none."""
    redirected.add(name)
    return name if "._" in name else "wgarray" + name.removeprefix("numpy")


def _as_given(module: ModuleType) -> ModuleType:
    return stand_in() if module is wgarray else module


def _runs_own_code(frame: FrameType | None, is_own: Callable[[str], bool]) -> bool:
    """Return whether a frame is the user's. Text given to `exec` belongs to whoever gave it."""
    while frame is not None:
        names, code = frame.f_globals, frame.f_code
        if isinstance(file := names.get("__file__"), str):
            return is_own(file)
        if names.get("__name__") == "__main__" or is_own(code.co_filename):
            return True
        if code.co_name != "<module>" or not code.co_filename.startswith("<"):
            break
        frame = frame.f_back
    return False


def _leave_traceback(error: BaseException) -> None:
    """Take the frame that has caught an error out of its traceback."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


def redirect_imports(is_own: Callable[[str], bool]) -> None:
    """Replace `__import__`, which import statements call, and `importlib.import_module`."""
    ordinary, ordinary_by_name = builtins.__import__, importlib.import_module

    @functools.wraps(ordinary)
    def statement(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        try:
            # An import from C passes an empty list, and runs under whichever frame called it.
            is_wanted = not level and _is_numpy(name) and (fromlist != [] or globals is None)
            if not is_wanted or not _runs_own_code(sys._getframe().f_back, is_own):
                return ordinary(name, globals, locals, fromlist, level)
            module = ordinary(_ours(name), globals, locals, fromlist, level)
            # `import numpy._core` binds the name `numpy` too.
            return stand_in() if name.startswith("numpy._") and not fromlist else _as_given(module)
        except BaseException as error:
            _leave_traceback(error)
            raise

    @functools.wraps(ordinary_by_name)
    def by_name(name: str, package: str | None = None) -> ModuleType:
        try:
            is_relative = _is_numpy(package) and name.startswith(".")
            whole = importlib.util.resolve_name(name, package) if is_relative else name
            if _is_numpy(whole) and _runs_own_code(sys._getframe().f_back, is_own):
                return _as_given(ordinary_by_name(_ours(whole)))
            return ordinary_by_name(name, package)
        except BaseException as error:
            _leave_traceback(error)
            raise

    builtins.__import__, importlib.import_module = statement, by_name
