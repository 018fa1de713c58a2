"""Runs a script, a module or a command as `python` would."""

import builtins
import importlib.machinery
import importlib.util
import io
import linecache
import os
import pathlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType, TracebackType
from typing import NoReturn

from wgarray._script import ownership
from wgarray._script.ownership import COMMAND, STANDARD_INPUT, Choices

# The ways to name a program. The first three are what `python` puts in `sys.argv[0]` for them.
MODULE, CODE, PIPED, PATH = "-m", "-c", "-", "path"

_LAUNCHING = (__name__, "importlib", "importlib._bootstrap", "importlib._bootstrap_external")


def _refuse(problem: str) -> NoReturn:
    sys.exit(f"python -m wgarray: {problem}")


def _find_module(name: str) -> ModuleSpec:
    """Find what `-m` runs, which for a package is its `__main__`. This imports its parents."""
    if not all(name.split(".")):
        _refuse(f"{name!r} is not the full name of a module")
    parent = name.rpartition(".")[0]
    try:
        is_in_package = not parent or hasattr(importlib.import_module(parent), "__path__")
    except ModuleNotFoundError as error:
        if not f"{parent}.".startswith(f"{error.name}."):  # the package's own import has failed
            raise
        is_in_package = False
    spec = importlib.util.find_spec(name) if is_in_package and name != "__main__" else None
    if spec is None:
        _refuse(f"No module named {name}" + "; leave out -m to run a file" * name.endswith(".py"))
    return spec if spec.submodule_search_locations is None else _find_module(f"{name}.__main__")


def _load(spec: ModuleSpec, main: ModuleType) -> CodeType:
    """Return a module's code, and describe the module in `main`."""
    get_code = getattr(spec.loader, "get_code", None)
    code = get_code and get_code(spec.name)
    if not isinstance(code, CodeType):
        _refuse(f"{spec.name} has no Python code to run")
    main.__spec__, main.__loader__, main.__package__ = spec, spec.loader, spec.parent
    vars(main).update(__file__=spec.origin, __cached__=spec.cached)
    return code


def _new_main() -> ModuleType:
    """Replace `__main__` for good, since threads and exit handlers may still pickle its names."""
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=importlib.machinery.BuiltinImporter)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main  # the second is its name in workers
    return main


def _hide_launcher(error: BaseException) -> None:
    """Have Python show an error that ends the program from the program's own first frame."""
    hook, first = sys.excepthook, error.__traceback__
    while first is not None and first.tb_frame.f_globals.get("__name__") in _LAUNCHING:
        first = first.tb_next

    def show(kind: type[BaseException], shown: BaseException, whole: TracebackType | None) -> None:
        sys.excepthook = hook
        traceback = first if shown is error else whole
        hook(kind, shown.with_traceback(traceback), traceback)

    sys.excepthook = show


class EntryPoint:
    """A program that the command line names. Making one sets `sys.argv` and `sys.path` for it.

    Attributes:
        kind: MODULE, CODE, PIPED or PATH.
        target: The module's name, the code, or the path.
        folder: The folder of a script, the program itself if it is a folder or a zip file, and
            otherwise the working folder.
        tool: The package that `-m` names, if that is a library which runs the user's code.
        choices: The files and folders that are the user's because they are the program.
    """

    def __init__(self, kind: str, target: str, arguments: Sequence[str]) -> None:
        self.kind, self.target, self.folder = kind, target, pathlib.Path.cwd()
        self._path = os.path.join(self.folder, "" if target == "." else target).rstrip(os.sep)
        self._finder = pkgutil.get_importer(self._path) if kind == PATH else None
        if kind == PATH:
            path = pathlib.Path(target).resolve()
            self.folder = path if self._finder else path.parent
        sys.argv[:] = [target if kind == PATH else kind, *arguments]
        if self._finder:
            sys.path[: 0 if sys.flags.safe_path else 1] = [self._path]
        elif not sys.flags.safe_path:
            sys.path[0] = str(self.folder) if kind in (PATH, MODULE) else ""
        self.tool = ""
        self.choices = self._claim()

    def _claim(self) -> Choices:
        """Make the program the user's even if it is installed, unless it is a tool like pytest."""
        is_own = ownership.ownership({})
        if self.kind == PATH and not is_own(self._path):
            return ownership.choose([self._path, str(self.folder)], True)
        package = ownership.package_of(self.target) if self.kind == MODULE else ""
        if all(is_own(x) or ownership.needs_numpy(x) for x in ownership.files_of(package)):
            return {}
        if ownership.is_from_an_index(package):
            self.tool = package
            return {}
        return ownership.choose(ownership.places_of(package), True)

    def _script(self, main: ModuleType) -> CodeType:
        path = self._path
        vars(main).update(__file__=path, __cached__=None)
        if path.endswith(".pyc"):
            main.__loader__ = compiled = importlib.machinery.SourcelessFileLoader("__main__", path)
            return compiled.get_code("__main__") or _refuse(f"{path!r} has no Python code to run")
        main.__loader__ = importlib.machinery.SourceFileLoader("__main__", path)
        with io.open_code(path) as file:
            return compile(file.read(), path, "exec")

    def _text(self, main: ModuleType, keeps_source: bool) -> CodeType:
        if self.kind == PIPED:
            name, source = STANDARD_INPUT, importlib.util.decode_source(sys.stdin.buffer.read())
            vars(main).update(__file__=name, __cached__=None)
        else:  # Python's name for a command is also that of all generated code
            name, source = COMMAND if keeps_source else "<string>", self.target
        if keeps_source:
            linecache.cache[name] = len(source), None, io.StringIO(source + "\n").readlines(), name
        return compile(source, name, "exec")

    def _code(self, main: ModuleType, keeps_source: bool) -> CodeType:
        if self.kind == MODULE:
            spec = _find_module(self.target)
            sys.argv[0] = spec.origin or sys.argv[0]
            return _load(spec, main)
        if self._finder:
            inner = self._finder.find_spec("__main__")
            return _load(inner or _refuse(f"{self.target!r} has no __main__.py"), main)
        return self._script(main) if self.kind == PATH else self._text(main, keeps_source)

    def run(self, keeps_source: bool = False) -> tuple[dict[str, object], CodeType]:
        """Run the program, and return its variables and its code.

        With `keeps_source`, `linecache` has the lines of a program that has no file.
        """
        main = _new_main()
        try:
            code = self._code(main, keeps_source)
            exec(code, vars(main))
        except SystemExit:
            raise
        except BaseException as error:
            _hide_launcher(error)
            raise
        return vars(main), code
