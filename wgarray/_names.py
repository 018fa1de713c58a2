"""How public functions and classes present themselves: to editors, to `help` and in pickles."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

from wgarray._help import class_source

Function = TypeVar("Function", bound=Callable[..., Any])

stable_names: dict[str, object] = {}  # filled by `stable`


class NonBinding(staticmethod):
    """A function that does not become a method in a class, as NumPy's compiled functions do not."""

    def __get__(self, instance: object, owner: type | None = None) -> "NonBinding":
        return self

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


def declared_as(declared: Function, body: Any) -> Function:
    """Return `body` under the name, signature and docstring of a function that has no body."""
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(body, name, getattr(declared, name))
    body.__wrapped__ = declared  # `typing` and `inspect` then find its names and its source
    body.__signature__ = inspect.signature(declared)
    return cast(Function, body)


def _is_private(module: str) -> bool:
    return module.startswith("wgarray.") and "._" in module


def _set_module(x: Callable[..., object], module: str) -> None:
    if not isinstance(x, type):
        x.__module__ = module
        return
    class_source.set_module(x, module)
    for name in dir(x):
        method = None if name.startswith("_") else getattr(x, name, None)
        if isinstance(method, types.FunctionType) and _is_private(method.__module__):
            method.__module__, method.__qualname__ = module, f"{x.__name__}.{name}"


def publish(*modules: str) -> None:
    """Make the functions, classes and methods of public modules say that they are defined there.

    Their pickles then name no private module, so those stay free to move. A name that is in several
    of the modules belongs to the first.
    """
    for module in modules:
        for name, x in vars(sys.modules[module]).items():
            if name.startswith("_") or not isinstance(x, type | types.FunctionType | NonBinding):
                continue
            if _is_private(x.__module__):
                _set_module(x, module)
                if vars(sys.modules[module]).get(x.__name__) is not x:
                    x.__name__ = x.__qualname__ = name


def migrate_pickles(old_module: str, **classes: type) -> None:
    """Let pickles of version 0.1.0 find a method by the private class that then defined it.

    Each keyword is the name of such a class, and gives a public class that has its methods.
    """
    vars(sys.modules.setdefault(old_module, types.ModuleType(old_module))).update(classes)


def stable(thing: Function) -> Function:
    """Make pickles find a private function or class in `wgarray._pickles`, wherever it is defined.

    Users' files then hold its name, so the name can never change.
    """
    if stable_names.setdefault(thing.__name__, thing) is not thing:
        raise ValueError(f"pickles already know another {thing.__name__}")
    thing.__module__ = "wgarray._pickles"
    return thing
