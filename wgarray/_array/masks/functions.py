"""The table of NumPy's functions that can take a deferred array as it is."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy

from wgarray._array.convert import device_dtype
from wgarray._array.host_call import ATOMS
from wgarray._array.masks import elementwise, reductions
from wgarray._array.masks.deferred import Step, expression_of, is_deferred
from wgarray._dtypes import is_complex

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

# A rule takes NumPy's function, its device code and a call's arguments. It returns None for a call
# that it does not serve.
DeferringRule = Callable[[Step, Step, Sequence[Any], dict[str, Any]], "ndarray | None"]


def _are_plain(options: Sequence[object], kwargs: dict[str, Any], names: Sequence[str]) -> bool:
    """Return whether some options hold no arrays, and their keywords are among `names`."""
    is_named = all(name in names for name in kwargs)
    return is_named and ATOMS.issuperset(map(type, (*options, *kwargs.values())))


def _elementwise(count: int, *names: str, most: int = 0) -> DeferringRule:
    """Make the rule of a function of `count` arrays, and `most` more positional options."""

    def rule(original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arrays, options = args[:count], args[count:]
        if not count <= len(args) <= count + most or not _are_plain(options, kwargs, names):
            return None
        return elementwise.apply_function(original, on_device, arrays, options, kwargs)

    return rule


_clip = _elementwise(3)


def _clipped(original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if len(args) == 1 and kwargs.keys() <= {"a_min", "a_max"} and len(kwargs) == 2:
        args, kwargs = (args[0], kwargs["a_min"], kwargs["a_max"]), {}
    elif len(args) == 1 and kwargs.keys() <= {"min", "max"}:
        args, kwargs = (args[0], kwargs.get("min"), kwargs.get("max")), {}
    elif len(args) == 4 and args[3] is None:  # the method passes its `out`
        args = args[:3]
    return _clip(original, on_device, args, kwargs)


def _converting(copies: bool) -> DeferringRule:
    """Make the rule of a function like `array` or, if it makes no needless copy, `asarray`."""

    def rule(original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        gate, options = expression_of(args[0]), args[1:]
        if gate is None or options[1:] or not _are_plain(options, kwargs, _CONVERSION_OPTIONS):
            return None
        given = options[0] if options else kwargs.get("dtype")
        try:
            dtype = gate.dtype if given is None else device_dtype(given)
        except (TypeError, ValueError):
            return None
        copy = kwargs.get("copy", copies or None)
        if copy is False or (is_complex(gate.dtype) and not is_complex(dtype)):
            return None  # these raise or warn
        if not copy and dtype == gate.dtype:
            is_same = kwargs.get("order") in (None, "K") and not (options and "dtype" in kwargs)
            return args[0] if is_same else None
        return elementwise.apply_function(original, on_device, args[:1], options, kwargs)

    return rule


_CONVERSION_OPTIONS = ("dtype", "copy", "order")


def _real(original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if len(args) == 1 and not kwargs and is_deferred(args[0]) and not is_complex(args[0].dtype):
        return args[0]
    return _part(original, on_device, args, kwargs)


def _part(original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return None if kwargs or args[1:] else elementwise.complex_part(args[0], on_device)


def _product(original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return None if kwargs or len(args) != 2 else reductions.apply_to_vectors(on_device, *args)


def _average(original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if len(args) == 1 and kwargs.keys() == {"weights"}:
        weights = kwargs["weights"]
        return reductions.apply_to_vectors(lambda x, w: on_device(x, weights=w), args[0], weights)
    return args[0].mean() if len(args) == 1 and not kwargs else None


def _range(original: Step, on_device: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    is_plain = len(args) == 1 and kwargs.keys() <= {"axis", "keepdims"}
    return numpy.subtract(args[0].max(**kwargs), args[0].min(**kwargs)) if is_plain else None


RULES: dict[str, DeferringRule] = {
    **{name: functools.partial(reductions.apply_reduction, name) for name in reductions.SKIPPING},
    **dict.fromkeys(("dot", "vdot", "inner", "matmul"), _product),
    **dict.fromkeys(("array", "astype"), _converting(copies=True)),
    **dict.fromkeys(("asarray", "asanyarray"), _converting(copies=False)),
    **dict.fromkeys(("zeros_like", "ones_like"), _elementwise(1, "dtype", most=1)),
    **dict.fromkeys(("round", "around"), _elementwise(1, "decimals", most=1)),
    **dict.fromkeys(("sinc", "i0", "isposinf", "isneginf"), _elementwise(1)),
    "full_like": _elementwise(1, "fill_value", "dtype", most=2),
    "cross": _elementwise(2),
    "ptp": _range,
    "copy": _elementwise(1, "order", most=1),
    "angle": _elementwise(1, "deg", most=1),
    "nan_to_num": _elementwise(1, "nan", "posinf", "neginf"),
    "isclose": _elementwise(2, "rtol", "atol", "equal_nan", most=3),
    "where": _elementwise(3),
    "clip": _clipped,
    "real": _real,
    "imag": _part,
    "average": _average,
}
