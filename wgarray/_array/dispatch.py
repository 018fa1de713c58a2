"""The registry behind `__array_function__` and the array methods, and the host fallback."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy

from wgarray import _config, _layouts, _report, tree
from wgarray._array.convert import HOST_CLASSES, HostOnly, download, from_host, home_among
from wgarray._array.core import Array, is_scalar, view
from wgarray._array.device_choice import away_from_default
from wgarray._array.errstate import Lenient, checked_call
from wgarray._array.hosted import home_of_array
from wgarray._array.quick_calls import quick_call, small_product
from wgarray._core.home import other_homes
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._core.trace import hiding_trace, requires_grad
from wgarray._dtypes import ON_DEVICE
from wgarray._errors import HostFallbackError, HostFallbackWarning, warn, with_user_line
from wgarray._help import waits
from wgarray._interop.numpy import errstate_token
from wgarray._placement.rules import rule_for
from wgarray._primitives.views import restride
from wgarray._runtime.adapters import preferring
from wgarray._runtime.stats import counters
from wgarray._types import HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

Function = TypeVar("Function", bound=Callable[..., Any])

HOST_SCALARS = (bool, int, float, complex, numpy.generic)

# This maps NumPy's functions and ufuncs to wgarray's. The key of a ufunc method is its name. The
# `_numpy` package fills it, and so lower layers can call its functions without importing them.
registry: dict[object, Any] = {}

_warned: set[str] = set()  # the functions whose fallback has been warned of


def implements(
    *originals: Callable[..., Any], creates: bool = False
) -> Callable[[Function], Function]:
    """Make a decorator that registers a function in place of one or more of NumPy's.

    The function is the device code: a small call runs in NumPy instead, by the placement rule.
    If the function raises HostOnly, which it must do before it writes anything, the first original
    runs on the host instead. A call on host scalars alone that gives a scalar is also left to
    NumPy, unless the function `creates` arrays from them.
    """
    original = originals[0]

    def decorate(function: Function) -> Function:
        name = name_of(original)
        rule = rule_for(name, original, function, name in waits.ALWAYS)
        reads_all, is_dot = rule is None or rule.touched is None, original is numpy.dot
        is_view = rule is not None and not rule.reads
        takes_like = "like" in (function.__kwdefaults__ or ())

        def on_device(*args: object, **kwargs: object) -> object:
            if other_homes and (device := away_from_default(args, kwargs)):
                with preferring(device):  # what it uploads or creates must join its arrays
                    return on_device(*args, **kwargs)
            try:
                if errstate_token() is Lenient.token:
                    return function(*args, **kwargs)
                return checked_call(original, function, args, kwargs)
            except HostOnly:
                pass
            return on_host(original, args, kwargs)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: object) -> object:
            if kwargs and "like" in kwargs:
                _check_like(kwargs["like"])
                if takes_like and not other_homes:  # it could only name the default device
                    del kwargs["like"]
            if args and isinstance(first := args[0], Array):
                if is_dot and len(args) == 2 and not kwargs:
                    found = small_product(numpy.ndarray.dot, first, args[1])
                    if found is not None:
                        return found
                if first._gate.readable is None and type(storage := first._storage) is Storage:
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
        registry.update(dict.fromkeys(originals, call))
        return cast(Function, call)

    return decorate


def _check_like(like: object) -> None:
    """Refuse a `like` argument that NumPy would refuse."""
    if like is not None and not hasattr(type(like), "__array_function__"):
        raise TypeError("`like` must be an array that implements `__array_function__`")


def name_of(function: Any) -> str:
    """Return a NumPy function's name without "numpy.", such as `linalg.solve` or `add.reduce`."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, numpy.ufunc):
        return f"{owner.__name__}.{function.__name__}"
    module = (getattr(function, "__module__", None) or "numpy").removeprefix("numpy")
    return f"{module}.{getattr(function, '__qualname__', function.__name__)}".lstrip(".")


def _count(name: str) -> None:
    """Count a host fallback, and warn or raise as WGARRAY_FALLBACK asks."""
    policy = _config.fallback()
    if policy == "error":
        raise HostFallbackError(
            f"numpy.{name} has no device code for these arguments, and WGARRAY_FALLBACK=error"
        )
    counters.host_fallbacks += 1
    if policy == "warn" and name not in _warned:
        _warned.add(name)
        warn(
            f"numpy.{name} has no device code for these arguments, so it ran on the host",
            HostFallbackWarning,
        )


def on_host(
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    counted: bool = True,
) -> Any:
    """Call a NumPy function on host copies, and move its results and its writes to the device.

    The call counts as a host fallback if `counted` is true, its work is not small, and the device
    could hold all its arrays.
    """
    name = name_of(function)
    given = tree.leaves((args, kwargs))
    arrays = {id(x): x for x in given if isinstance(x, Array)}
    for trace in filter(None, map(hiding_trace, arrays.values())):
        problem = f"numpy.{name} would run on the host, which has no values inside {trace.name}"
        raise HostFallbackError(with_user_line(problem, f"call it outside {trace.name}"))
    if any(map(requires_grad, arrays.values())):
        problem = f"numpy.{name} would run on the host, where its derivative would be lost"
        remedy = "pass its arguments through wgarray.stop_gradient if none is wanted"
        raise HostFallbackError(with_user_line(problem, remedy))
    home = home_among(given)
    before = {key: download(x) for key, x in arrays.items()}
    copies = {
        key: host[()] if is_scalar(arrays[key]) else host.copy() for key, host in before.items()
    }
    for key, x in arrays.items():
        if not x._writeable:
            copies[key].flags.writeable = False

    def for_host(argument: object) -> object:
        """Swap in the host copies. A container with none is kept, since NumPy may change it."""
        if not any(id(x) in copies for x in tree.leaves(argument)):
            return argument
        return tree.map(lambda x: copies.get(id(x), x), argument)

    returned = function(*map(for_host, args), **{k: for_host(x) for k, x in kwargs.items()})
    found, structure = tree.flatten(returned)

    hosts = [x for x in given + found if isinstance(x, numpy.ndarray | numpy.generic)]
    numeric = all(x.dtype in ON_DEVICE and not isinstance(x, HOST_CLASSES) for x in hosts)
    if not arrays and not any(type(x) is numpy.ndarray for x in found):
        return returned
    if policy.limit >= 0 and all(x.size <= policy.limit for x in (*hosts, *before.values())):
        counters.host_operations += 1  # small work belongs on the host, so it is no fallback
    elif counted and numeric:
        _count(name)
        _report.note(f"numpy.{name}", sum(x.nbytes for x in (*hosts, *before.values())))
    for key, x in arrays.items():
        if copies[key].tobytes() != before[key].tobytes():
            x[...] = copies[key]  # type: ignore[index]
    # If NumPy returns an argument, such as `out`, the caller gets the object that it passed.
    originals: dict[int, object] = {id(copies[key]): x for key, x in arrays.items()}
    originals |= {id(x): x for x in given if isinstance(x, numpy.ndarray)}

    def move(x: object) -> object:
        if id(x) in originals:
            return originals[id(x)]
        for key, parent in arrays.items():
            if type(x) is numpy.ndarray and numpy.may_share_memory(x, copies[key]):
                return _same_view(x, copies[key], parent)
        return from_host(x, home)

    return tree.unflatten(structure, map(move, found))


def _same_view(host: HostArray, copy: HostArray, parent: Array) -> ndarray:
    """Return the view of `parent` that corresponds to `host`, a view of its host `copy`.

    If no strides can express that view, return a copy. It is read-only, since a write to it would
    not reach `parent`.
    """
    width = copy.itemsize
    start = host.__array_interface__["data"][0] - copy.__array_interface__["data"][0]
    if host.dtype == copy.dtype and not any(n % width for n in (start, *host.strides)):
        steps = tuple(stride // width for stride in host.strides)
        seen = _layouts.compose(
            host.shape, steps, start // width, copy.shape, parent._layout.strides
        )
        if seen is not None:
            writeable = host.flags.writeable and _layouts.is_injective(host.shape, seen[0])
            return view(parent, restride(parent, host.shape, *seen), writeable)
    found = from_host(host, home_of_array(parent))
    found.flags.writeable = False
    return found


def host_version(function: Callable[..., Any], counted: bool = True) -> Callable[..., Any]:
    """Wrap a NumPy function so that it takes and returns device arrays, but runs on the host."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        return on_host(function, args, kwargs, counted)

    return call
