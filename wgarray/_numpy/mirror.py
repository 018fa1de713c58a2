"""The names that a wgarray module takes from its NumPy counterpart."""

import importlib
import types
from collections.abc import Callable
from typing import Any

import numpy

from wgarray._array.dispatch import host_version, registry

_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")


def _version(original: Any) -> Any:
    if isinstance(original, type | types.ModuleType) or not callable(original):
        return original
    if original in registry:
        return registry[original]
    function: Any = host_version(original)
    if isinstance(original, numpy.ufunc):
        for name in _UFUNC_METHODS:
            setattr(function, name, host_version(getattr(original, name)))
    return function


def mirror(name: str, namespace: dict[str, Any]) -> Callable[[str], Any]:
    """A module's `__getattr__`: NumPy's types and constants, and its functions on the host."""

    def find(attribute: str) -> Any:
        if not attribute.startswith("_"):
            original = getattr(importlib.import_module(name), attribute, find)
            if original is not find:
                return namespace.setdefault(attribute, _version(original))
        raise AttributeError(f"module {namespace['__name__']!r} has no attribute {attribute!r}")

    return find
