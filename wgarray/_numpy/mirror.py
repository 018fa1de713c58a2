"""The names and the submodules that wgarray takes from NumPy."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array.dispatch import registry
from wgarray._array.fallback import host_version
from wgarray._names import Function, declared_as

_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")
_ON_HOST = "This is NumPy's own function. wgarray waits for the device and runs it on the host."


def runs_on_host(original: Any, counted: bool = True) -> Callable[[Function], Function]:
    """Return a decorator that gives a declaration NumPy's own function as its body.

    A function that is not `counted` reads or writes files. It is no fallback, so NumPy dispatches
    to it too, and it is given copies rather than loans.
    """

    def decorate(declared: Function) -> Function:
        function = declared_as(declared, host_version(original, counted, not counted))
        if not counted:
            registry[original] = function
        return function

    return decorate


def _version(original: Any) -> Any:
    """Return what stands for one of NumPy's names: itself, wgarray's version, or a fallback."""
    if isinstance(original, type) or not callable(original) or not hasattr(original, "__name__"):
        return original
    if original in registry:
        return registry[original]
    function: Any = host_version(original)
    function.__doc__ = f"{_ON_HOST}\n\n{inspect.cleandoc(original.__doc__ or '')}"
    if isinstance(original, numpy.ufunc):
        for name in _UFUNC_METHODS:
            setattr(function, name, host_version(getattr(original, name)))
    return function


def mirror(name: str, namespace: dict[str, Any]) -> Callable[[str], object]:
    """Return a module's `__getattr__`, which finds the names of NumPy's module `name`.

    It gives NumPy's types and constants as they are, and its functions as host fallbacks. Those
    names also join the module's `__all__` and `dir`.
    """
    theirs, ours = importlib.import_module(name), namespace["__name__"]

    def find(attribute: str) -> object:
        original = find if attribute.startswith("_") else getattr(theirs, attribute, find)
        if original is find:
            raise AttributeError(f"module {ours!r} has no attribute {attribute!r}")
        if isinstance(original, types.ModuleType):
            with contextlib.suppress(ModuleNotFoundError):
                return importlib.import_module(f"{ours}.{attribute}")
        return namespace.setdefault(attribute, _version(original))

    public = [word for word in theirs.__all__ if not word.startswith("_")]
    # The list in the source is for editors, and has names that some platforms lack, as float128.
    namespace["__all__"] = sorted({*namespace["__all__"]} & {*namespace} | {*public})
    namespace["__dir__"] = lambda: [*{*namespace, *public}]
    return find


class _Borrowed:
    """The import finder that gives NumPy's module for one that wgarray lacks, such as `ma`."""

    @staticmethod
    def _theirs(name: str) -> str:
        return "numpy" + name.removeprefix("wgarray")

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith("wgarray.") or "._" in name:
            return None
        parent = sys.modules[name.rpartition(".")[0]]
        is_ours = parent.__name__.startswith("wgarray")
        if is_ours and importlib.machinery.PathFinder.find_spec(name, path):
            return None
        try:
            importlib.import_module(self._theirs(name))
        except ModuleNotFoundError:
            return None
        return importlib.util.spec_from_loader(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules[self._theirs(module.__name__)]


# The finder goes first, or the modules inside a borrowed package would be loaded a second time.
sys.meta_path.insert(0, _Borrowed())
