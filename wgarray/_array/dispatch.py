"""The registry behind `__array_function__` and the array methods."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy

from wgarray._array.convert import HostOnly, holds_arrays, to_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.device_choice import away_from_default
from wgarray._array.errstate import Lenient, checked_call
from wgarray._array.fallback import defer, name_of, on_host
from wgarray._array.host_call import Arguments, Keywords
from wgarray._array.host_views import FOR_EACH, VIEW_TESTS, host_views
from wgarray._array.masks.functions import RULES
from wgarray._array.neighbours import (
    are_only_data,
    as_data,
    foreign_among,
    ignores_types,
    takes_over,
)
from wgarray._array.quick_calls import quick_call, small_product
from wgarray._array.result_order import device_code_in_order, host_rule_in_order
from wgarray._core.home import other_homes
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._core.trace import is_traced
from wgarray._help import waits
from wgarray._interop.numpy import errstate_token
from wgarray._names import NonBinding
from wgarray._placement.rules import rule_for
from wgarray._runtime.adapters import preferring

Function = TypeVar("Function", bound=Callable[..., Any])

HOST_SCALARS = (bool, int, float, complex, numpy.generic)

# This maps NumPy's functions and ufuncs to wgarray's. The key of a ufunc method is its name. The
# `_numpy` package fills it, and so lower layers can call its functions without importing them.
registry: dict[object, Any] = {}


def implements(
    *originals: Callable[..., Any], creates: bool = False
) -> Callable[[Function], Function]:
    """Make a decorator that registers a function in place of one or more of NumPy's.

    The function is the device code: a small call runs in NumPy instead, by the placement rule.
    If the function raises HostOnly, which it must do before it writes anything, the first original
    runs on the host instead. A call on host scalars alone that gives a scalar is also left to
    NumPy, unless the function `creates` arrays from them. So is one that has foreign arrays, or
    that gives a view of a NumPy array.
    """
    original = originals[0]

    def decorate(function: Function) -> Function:
        name = name_of(original)
        rule = rule_for(name, original, function, name in waits.ALWAYS)
        rule = host_rule_in_order(name, function, rule)
        device_code = device_code_in_order(name, function)
        reads_all, is_dot = rule is None or rule.touched is None, original is numpy.dot
        is_view = rule is not None and not rule.reads
        takes_like = "like" in (function.__kwdefaults__ or ())
        gives_host_views, is_unary = VIEW_TESTS.get(name), name not in (*FOR_EACH, "einsum")
        deferring, is_where = RULES.get(name), original is numpy.where
        code = inspect.unwrap(function).__code__
        first_name = code.co_varnames[0] if code.co_argcount > 0 == code.co_posonlyargcount else ""
        protocol = "__array_ufunc__" if isinstance(original, numpy.ufunc) else "__array_function__"

        def on_device(*args: object, **kwargs: object) -> object:
            foreign = foreign_among((*args, *kwargs.values()) if kwargs else args)
            if foreign and not ignores_types(name, kwargs):
                return with_foreign(foreign, args, kwargs)
            if other_homes and (device := away_from_default(args, kwargs)):
                with preferring(device):  # what it uploads or creates must join its arrays
                    return on_device(*args, **kwargs)
            try:
                if errstate_token() is Lenient.token:
                    return device_code(*args, **kwargs)
                return checked_call(original, device_code, args, kwargs)
            except HostOnly:
                pass
            return on_host(original, args, kwargs, written=written(args, kwargs))

        def written(args: Arguments, kwargs: Keywords) -> list[object]:
            return rule.written(args, kwargs) if rule else []

        def with_foreign(foreign: list[object], args: Arguments, kwargs: Keywords) -> object:
            """Defer to foreign arrays, or if NumPy would only convert them, do that."""
            is_output = foreign_among([*written(args, kwargs), kwargs.get("like")])
            if is_output or not are_only_data(name, foreign, args):
                return defer(original, args, kwargs, foreign, protocol, ours=registry[original])
            found = call(*map(as_data, args), **{key: as_data(x) for key, x in kwargs.items()})
            is_number = isinstance(found, Array) and is_scalar(found) and not is_traced(found)
            # pandas makes a column of objects from any scalars but NumPy's.
            return (
                to_host(found)
                if is_number and not holds_arrays([*args, *kwargs.values()])
                else found
            )

        @functools.wraps(function)
        def call(*args: Any, **kwargs: object) -> object:
            if kwargs and "like" in kwargs:
                _check_like(kwargs["like"])
                if takes_like and not other_homes and not foreign_among([kwargs["like"]]):
                    del kwargs["like"]  # it could only name the default device
            if gives_host_views and not (args and isinstance(args[0], Array) and is_unary):
                if not args and first_name in kwargs:
                    args = (kwargs.pop(first_name),)
                if args and gives_host_views(args, kwargs) and not any(map(takes_over, args[1:])):
                    return host_views(original, args, kwargs, on_device)
            if args and isinstance(first := args[0], Array):
                if is_dot and len(args) == 2 and not kwargs:
                    found = small_product(numpy.ndarray.dot, first, args[1])
                    if found is not None:
                        return found
                if first._gate.readable is None:
                    if deferring and (
                        first._gate.is_deferred or (is_where and _has_deferred_branch(args))
                    ):
                        found = deferring(original, on_device, args, kwargs)
                        if found is not None:
                            return found
                    if type(storage := first._storage) is Storage:
                        is_large = reads_all and first._layout.size > policy.limit
                        if is_large or (is_view and storage.mirror is None):
                            return on_device(*args, **kwargs)
            elif (
                not creates
                and args
                and all(isinstance(x, HOST_SCALARS) for x in args)
                and not any(isinstance(x, Array) for x in kwargs.values())
            ):
                found = original(*args, **kwargs)
                if isinstance(found, HOST_SCALARS):
                    return found
            if rule is None or "like" in kwargs:
                return on_device(*args, **kwargs)
            return quick_call(rule, on_device, args, kwargs)

        call.__doc__ = function.__doc__ or f"`numpy.{name}` on the device."
        public = NonBinding(call) if isinstance(original, types.BuiltinFunctionType) else call
        registry.update(dict.fromkeys(originals, public))
        return cast(Function, public)

    return decorate


def _has_deferred_branch(args: Arguments) -> bool:
    """Return whether any argument of `where` is a deferred array."""
    for x in args:  # noqa: SIM110  # a generator would be slower
        if isinstance(x, Array) and x._gate.is_deferred:
            return True
    return False


def _check_like(like: object) -> None:
    """Refuse a `like` argument that NumPy would refuse."""
    if like is not None and not hasattr(type(like), "__array_function__"):
        raise TypeError("`like` must be an array that implements `__array_function__`")
