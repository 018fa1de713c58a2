"""Whose code is followed while `jit` traces, which is all but wgarray's and what that stands on."""

import functools
import os
import sys
from types import FunctionType, ModuleType

_PACKAGES = frozenset({"wgarray", "numpy", "wgpu", "cffi", "_cffi_backend"})
_IMMUTABLE = 1 << 8  # the flag of a class whose attributes cannot be set
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# What these do is no part of a function's result, so nothing that they call is followed.
_MUTED = ("importlib", "_frozen_importlib", "logging", "warnings", "_py_warnings", "wgpu", "pdb")

_WITH_SETTINGS = (
    "numpy.",
    *(f"wgarray.{x}." for x in ("nn", "_modules", "random", "_random", "_transforms", "_pickles")),
)


@functools.lru_cache(maxsize=4096)
def _is_followed(name: str, file: str | None) -> bool:
    package = name.partition(".")[0]
    if package in _PACKAGES or (name.startswith("namedtuple_") and file is None):
        return False
    is_standard = package in sys.stdlib_module_names or package in sys.builtin_module_names
    # A script may have a module of its own with the name of a standard one.
    return not is_standard or not (file is None or file.startswith(_STANDARD_LIBRARY))


def follows_namespace(namespace: dict[str, object]) -> bool:
    """Return whether the code that has these globals is followed."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    return type(name) is not str or _is_followed(name, file if type(file) is str else None)


def mutes_namespace(namespace: dict[str, object]) -> bool:
    """Return whether nothing is followed beneath the code that has these globals."""
    name = str(namespace.get("__name__"))
    return name.partition(".")[0] in _MUTED and not follows_namespace(namespace)


def follows_function(x: object) -> bool:
    """Return whether `x` is a Python function whose code is followed."""
    return type(x) is FunctionType and follows_namespace(x.__globals__)


def follows_class(kind: type) -> bool:
    """Return whether a class comes from a module whose code is followed."""
    name = str(kind.__module__)
    module = sys.modules.get(name)
    if name in ("builtins", "types", "abc") and not kind.__flags__ & _IMMUTABLE:
        return getattr(module, kind.__name__, None) is not kind  # as `exec` and `type` name them
    if isinstance(module, ModuleType):
        return follows_namespace(vars(module))
    return _is_followed(name, None)


def has_settings(kind: type) -> bool:
    """Return whether a class is a library's whose attributes decide what its methods compute.

    The other classes of wgarray, such as that of ufuncs, hold only caches and the engine's state.
    """
    return any(f"{base.__module__}.".startswith(_WITH_SETTINGS) for base in kind.__mro__)
