"""Callables that wrap a part of a module: bound methods, partials and transformed modules."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

from wgarray._modules.base import ModuleBase
from wgarray._names import stable

Transform = TypeVar("Transform", bound=Callable[..., Any])


@stable
class Transformed:
    """What a transform makes of a module or of its method. Unlike a closure, it can be copied.

    It has the attributes of what it wraps. Pickles hold the names of its own.

    Attributes:
        __wrapped__: The module, or another wrapper of one.
        _call: The transform, and its other positional and keyword arguments.
        _function: The transform's result, or None until a copy is first called.
    """

    __wrapped__: Any
    _function: Callable[..., object] | None = None

    def __init__(
        self,
        fun: object,
        call: tuple[Any, tuple[object, ...], dict[str, object]],
        function: Callable[..., object] | None = None,
    ) -> None:
        vars(self).update(__wrapped__=fun, _call=call, _function=function)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if (function := self._function) is None:
            transform, others, keywords = self._call
            function = transform.__wrapped__(self.__wrapped__, *others, **keywords)
            vars(self)["_function"] = function
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__name__", "__qualname__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(self.__wrapped__, ModuleBase | Transformed) and not name.startswith("__"):
            setattr(self.__wrapped__, name, value)
        else:
            vars(self)[name] = value

    def __getitem__(self, key: object) -> Any:
        return self.__wrapped__[key]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_function": None}

    def __repr__(self) -> str:
        return f"{self._call[0].__name__}({self.__wrapped__!r})"


WRAPPERS = (types.MethodType, functools.partial, Transformed)


def wrapped_items(x: Any) -> list[tuple[str, object]]:
    """Return all that one of `WRAPPERS` holds, by name. What it calls has an empty name."""
    if type(x) is functools.partial:
        return [("", x.func), *((str(n), y) for n, y in enumerate(x.args)), *x.keywords.items()]
    return [("", x.__wrapped__ if type(x) is Transformed else x.__self__)]


def is_part(x: object) -> bool:
    """Return whether `x` is a module, or wraps one."""
    if type(x) in WRAPPERS:
        return any(is_part(item) for _, item in wrapped_items(x))
    return isinstance(x, ModuleBase)


def keeps_parts(transform: Transform) -> Transform:
    """Decorate a transform, so that a module that it wraps can still be a part of another."""

    @functools.wraps(transform)
    def apply(*args: object, **kwargs: object) -> object:
        function = transform(*args, **kwargs)
        fun = args[0] if args else kwargs.pop("fun", None)
        return Transformed(fun, (apply, args[1:], kwargs), function) if is_part(fun) else function

    return cast(Transform, apply)
