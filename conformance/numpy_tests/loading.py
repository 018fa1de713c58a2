"""Running one of NumPy's test files so that its imports of `numpy` give wgarray."""

import builtins
import functools
import importlib
import pathlib
import types
from collections.abc import Mapping, Sequence

import numpy

import wgarray
from conformance.numpy_tests import checks

# The public modules that wgarray has its own versions of.
COUNTERPARTS = ("", ".fft", ".linalg", ".random", ".testing", ".lib.stride_tricks")
# The private modules from which tests import public functions.
HOMES = ("numpy._core", "numpy.lib", "numpy.linalg", "numpy.fft")


def load(namespace: dict[str, object], file: str, control: bool) -> None:
    """Run a test file in a module's namespace. In a `control` run its imports are left alone."""
    path = pathlib.Path(numpy.__file__).parent / file
    namespace["__check__"] = checks.Check
    if not control:
        namespace["__builtins__"] = vars(builtins) | {"__import__": _import}
    exec(checks.compile_with_checks(path.read_text("utf-8"), str(path)), namespace)


def _import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> object:
    return _translate(builtins.__import__(name, globals, locals, fromlist, level))


@functools.cache
def _versions() -> dict[int, object]:
    """Map the `id` of each public function and class of NumPy's to wgarray's version."""
    found: dict[int, object] = {}
    for suffix in COUNTERPARTS:
        theirs, ours = (importlib.import_module(x + suffix) for x in ("numpy", "wgarray"))
        names = [x for x, value in vars(theirs).items() if callable(value) and x[0] != "_"]
        found |= {id(getattr(theirs, x)): getattr(ours, x) for x in names if hasattr(ours, x)}
    return found


def _translate(value: object) -> object:
    """Return what a test gets in place of a module, function or constant of NumPy's."""
    if not isinstance(value, types.ModuleType):
        return _versions().get(id(value), value)
    name = value.__name__
    if name in [f"numpy{suffix}" for suffix in COUNTERPARTS] or name.startswith(HOMES):
        return _stand_in(name)
    return value


@functools.cache
def _stand_in(name: str) -> types.ModuleType:
    """Return a module with wgarray's public names, and NumPy's own private ones."""
    theirs, module = importlib.import_module(name), types.ModuleType(name)
    suffix = name.removeprefix("numpy")
    ours = importlib.import_module(wgarray.__name__ + suffix) if suffix in COUNTERPARTS else None

    def find(attribute: str) -> object:
        original = getattr(theirs, attribute)
        if attribute.startswith("_") or isinstance(original, types.ModuleType):
            return _translate(original)
        return getattr(ours, attribute) if hasattr(ours, attribute) else _translate(original)

    # Tests list the ufuncs by reading a module's dictionary.
    names = [x for x, value in vars(theirs).items() if callable(value)]
    vars(module).update({x: find(x) for x in names})
    vars(module)["__getattr__"] = find
    return module
