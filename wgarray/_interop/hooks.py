"""Import hooks that load one of wgarray's adapters once another library has been imported."""

import importlib
import sys
import types
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from wgarray._errors import warn

_adapters: dict[str, str] = {}  # the adapter that is still to be imported for each module


def _import_adapter(name: str) -> None:
    """Import the adapter for a module. A failure only warns, so that the library still imports."""
    adapter = _adapters.pop(name, None)
    if adapter is not None:
        try:
            importlib.import_module(adapter)
        except Exception as error:
            warn(f"wgarray cannot work with this version of {name}: {error!r}", RuntimeWarning)


class _HookedLoader:
    """A wrapper of a module's loader, which imports the adapter after the module has run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: types.ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _import_adapter(module.__name__)


class _HookingFinder:
    """A finder that leaves the search to the others, and wraps the loader that they find."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _adapters:
            return None
        for finder in sys.meta_path:
            find = None if finder is self else getattr(finder, "find_spec", None)
            spec = find and find(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _HookedLoader(spec.loader)
                return spec
        return None


sys.meta_path.insert(0, _HookingFinder())


def when_imported(name: str, adapter: str) -> None:
    """Import the module `adapter` once the module `name` is imported, which may be now."""
    _adapters[name] = adapter
    if name in sys.modules:
        _import_adapter(name)
