"""Imports one of wgarray's modules right after another library's, whichever came first."""

import importlib
import sys
import types
from typing import Any

from wgarray._errors import warn

_followers: dict[str, str] = {}


def _follow(name: str) -> None:
    """A library that has changed beyond recognition must still import."""
    follower = _followers.pop(name, None)
    if follower is not None:
        try:
            importlib.import_module(follower)
        except Exception as error:
            warn(f"wgarray cannot work with this version of {name}: {error!r}", RuntimeWarning)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: types.ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _follow(module.__name__)


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _followers:
            return None
        for finder in sys.meta_path:
            find = None if finder is self else getattr(finder, "find_spec", None)
            spec = find and find(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader)
                return spec
        return None


sys.meta_path.insert(0, _Finder())


def when_imported(name: str, follower: str) -> None:
    """Import `follower` once the module `name` has been imported, which may be now."""
    _followers[name] = follower
    if name in sys.modules:
        _follow(name)
