"""Calls that NumPy makes in wgarray's place: host fallbacks, and calls with foreign arrays."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from wgarray import _config, _report, tree
from wgarray._array.convert import from_host, home_among, to_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.lending import lend, view_of_lender
from wgarray._array.neighbours import expects_our_functions, foreign_among, is_foreign, wraps_arrays
from wgarray._core.policy import policy
from wgarray._core.trace import hiding_trace, requires_grad
from wgarray._dtypes import ON_DEVICE
from wgarray._errors import HostFallbackError, HostFallbackWarning, warn, with_user_line
from wgarray._placement.loans import Region, cut_loose
from wgarray._runtime.stats import counters

_warned: set[str] = set()  # the functions whose fallback has been warned of
# The function that is being offered to a foreign array, and the id of that array.
_offered: contextvars.ContextVar[object] = contextvars.ContextVar("offered", default=None)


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


def _account_for(name: str, met: Sequence[object], is_counted: bool) -> None:
    """Count a call, by its arguments and results, as small work or as a fallback."""
    arrays: list[Any] = [x for x in met if isinstance(x, Array | numpy.ndarray | numpy.generic)]
    if policy.limit >= 0 and all(x.size <= policy.limit for x in arrays):
        counters.host_operations += 1  # small work belongs on the host, so it is no fallback
    elif is_counted and all(x.dtype in ON_DEVICE and not is_foreign(x) for x in arrays):
        _count(name)
        _report.note(f"numpy.{name}", sum(x.nbytes for x in arrays))


def _require_untransformed(name: str, arrays: Sequence[Array], foreign: Sequence[object]) -> None:
    """Raise unless the host may compute with some arrays."""
    arrays = [x for x in arrays if x._gate.readable is None]
    if foreign:
        subject = f"this call has a {type(foreign[0]).__name__}, and so would run on the host"
        remedy = "convert it with wgarray.asarray first"
    else:
        subject, remedy = f"numpy.{name} would run on the host", ""
    for trace in filter(None, map(hiding_trace, arrays)):
        problem = f"{subject}, which has no values inside {trace.name}"
        raise HostFallbackError(with_user_line(problem, remedy or f"call it outside {trace.name}"))
    if any(map(requires_grad, arrays)):
        remedy = remedy or "pass its arguments through wgarray.stop_gradient if none is wanted"
        problem = f"{subject}, where its derivative would be lost"
        raise HostFallbackError(with_user_line(problem, remedy))


def on_host(
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    counted: bool = True,
    only_reads: bool = False,
    written: Sequence[object] = (),
) -> Any:
    """Call a NumPy function on loans of wgarray's arrays, and make its plain results wgarray's.

    Args:
        function: NumPy's function.
        args: Its arguments.
        kwargs: Its keywords.
        counted: Whether the call counts as a host fallback, provided that its work is not small
            and the device could hold all its arrays.
        only_reads: Whether it neither writes nor keeps its arguments, so that copies will do.
        written: The arguments that it writes, apart from `out`.
    """
    name, given = name_of(function), tree.leaves((args, kwargs))
    arrays = {id(x): x for x in given if isinstance(x, Array)}
    foreign = foreign_among(given)
    _require_untransformed(name, list(arrays.values()), foreign)
    home = home_among(given)
    targets = tree.leaves((written, kwargs.get("out")))
    is_counted = counted and not foreign
    targets = [x for x in targets if isinstance(x, Array | numpy.ndarray)]
    if targets:  # an error must come before any write
        _account_for(name, given, is_counted)
    for x in targets:
        if isinstance(x, Array) and not is_scalar(x) and x._writeable:
            cut_loose(x._storage, Region(x._layout, x._offset))
    borrow = functools.partial(lend, is_lasting=function is numpy.asmatrix)
    hosts = {k: to_host(x) if only_reads or is_scalar(x) else borrow(x) for k, x in arrays.items()}

    def for_host(argument: object) -> object:
        """Swap in NumPy's arrays. A container with none is kept, since NumPy may change it."""
        if not any(id(x) in hosts for x in tree.leaves(argument)):
            return argument
        return tree.map(lambda x: hosts.get(id(x), x), argument)

    returned = function(*map(for_host, args), **{k: for_host(x) for k, x in kwargs.items()})
    found, structure = tree.flatten(returned)
    if not arrays and not any(type(x) is numpy.ndarray for x in found):
        return returned

    if not targets:
        _account_for(name, given + found, is_counted)
    # If NumPy returns an argument, such as `out`, the caller gets the object that it passed.
    originals = {id(hosts[key]): x for key, x in arrays.items()}
    theirs = [x for x in given if isinstance(x, numpy.ndarray)]

    def adopt(x: object) -> object:
        if id(x) in originals:
            return originals[id(x)]
        if type(x) is not numpy.ndarray:
            return from_host(x, home)
        if any(x is other or numpy.may_share_memory(x, other) for other in theirs):
            return x
        for key, parent in arrays.items():
            if not only_reads and numpy.may_share_memory(x, hosts[key]):
                view = view_of_lender(x, parent)
                return x if view is None else view
        may_be_view = foreign and x.base is not None and x.flags.writeable
        return x if may_be_view else from_host(x, home)

    return tree.unflatten(structure, map(adopt, found))


def _offer_as_ours(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Offer a call to the script's own array types in its first argument, as NumPy would."""
    first: list[Any] = foreign_among(args[:1])
    if not first or not all(map(expects_our_functions, first)):
        return NotImplemented
    items = [*(args[0] if isinstance(args[0], list | tuple) else args)]
    kinds = tuple({type(x): None for x in items if hasattr(type(x), "__array_function__")})
    return first[0].__array_function__(function, kinds, tuple(args), dict(kwargs))


def defer(
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    foreign: Sequence[object],
    protocol: str,
    ours: Callable[..., object] | None = None,
) -> Any:
    """Leave a call that has foreign arrays to NumPy, which offers it to them by a protocol.

    The script's own array types are first offered `ours`, which is wgarray's form of the function.
    """
    if ours is not None and protocol == "__array_function__":
        found = _offer_as_ours(ours, args, kwargs)
        if found is not NotImplemented:
            return found
    # NumPy comes straight back if it does not consult the argument that is foreign.
    offer = function, id(foreign[0])
    if all(wraps_arrays(x, protocol) for x in foreign) and _offered.get() != offer:
        token = _offered.set(offer)
        try:
            return function(*args, **kwargs)
        finally:
            _offered.reset(token)
    return on_host(function, args, kwargs)


def host_version(
    function: Callable[..., Any], counted: bool = True, only_reads: bool = False
) -> Callable[..., Any]:
    """Wrap a NumPy function so that it takes and returns device arrays, but runs on the host."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        return on_host(function, args, kwargs, counted, only_reads)

    return call
