"""Draws that NumPy's generators make on the host."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy

from wgarray._array.convert import from_host, home_among
from wgarray._array.core import Array, is_scalar
from wgarray._core.trace import innermost_hiding_trace, is_traced
from wgarray._dtypes import is_float
from wgarray._errors import TracingError, with_user_line

T = TypeVar("T")

# The position of `out` among the arguments of the methods that take it positionally.
_PLACE_OF_OUT = {"random": 2, "standard_normal": 2, "standard_exponential": 3, "standard_gamma": 3}


def _require_untraced() -> None:
    if (trace := innermost_hiding_trace()) is not None:
        problem = f"a random draw on the host would be made just once inside {trace.name}"
        remedy = (
            "use wgarray.random.device_rng(seed) and a distribution that the device draws, "
            "or draw outside"
        )
        raise TracingError(with_user_line(problem, remedy))


def draw(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Call a function that changes a generator's state on the host, unless values are being traced.

    Every such change must pass through here, since a replay of device work would not repeat it.
    """
    _require_untraced()
    return function(*args, **kwargs)


def stand_in(x: object) -> Any:
    """Return a host copy of a device array, and anything else as it is.

    The copy is contiguous and writeable just as the array is, since NumPy checks both for an `out`.
    """
    if not isinstance(x, Array):
        return x
    host = numpy.array(x)
    if is_scalar(x):
        return host[()]
    flags = x.flags  # type: ignore[attr-defined]
    if flags.fnc:
        host = numpy.asfortranarray(host)
    elif not flags.c_contiguous:
        host = numpy.stack([host, host], -1)[..., 0]
    host.flags.writeable = flags.writeable
    return host


def _expendable(x: object) -> object:
    """Return a host copy of a draw's argument, with any traced elements made up."""
    if isinstance(x, Array) and is_traced(x):
        element = 1 / max(x.size, 1) if is_float(x.dtype) else 1  # they may be probabilities
        return numpy.full(x.shape, element, x.dtype)[() if is_scalar(x) else ...]
    if type(x) in (list, tuple):
        return type(x)(map(_expendable, x))  # type: ignore[call-arg, call-overload]
    return x.copy("K") if isinstance(x, numpy.ndarray) else stand_in(x)


def rehearse(generator: object, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Raise any error that NumPy has for the arguments of a draw, and change nothing."""
    is_legacy = isinstance(generator, numpy.random.RandomState)
    spare = numpy.random.RandomState(0) if is_legacy else numpy.random.default_rng(0)
    if name != "shuffle":  # it could change a sequence of any type
        options = {key: _expendable(x) for key, x in kwargs.items()}
        _call(getattr(spare, name), list(map(_expendable, args)), options)


def sample(method: Callable[..., object], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a method of NumPy's generator. An array that it makes or fills goes to the device."""
    _require_untraced()
    return _call(method, args, kwargs)


def _call(method: Callable[..., object], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    place = _PLACE_OF_OUT.get(method.__name__, len(args))
    out = args[place] if place < len(args) else kwargs.get("out")
    is_array = not is_scalar(out) if isinstance(out, Array) else isinstance(out, numpy.ndarray)
    if out is not None and not is_array:  # NumPy would crash
        raise ValueError("out must be an array")
    given = (*args, *kwargs.values())
    copies = [stand_in(x) for x in given]
    found = method(*copies[: len(args)], **dict(zip(kwargs, copies[len(args) :])))
    if not isinstance(found, numpy.ndarray):
        return found
    for x, used in zip(given, copies):
        if found is used:
            if x is not used:
                x[...] = found
            return x
    return from_host(found, home_among(given))
