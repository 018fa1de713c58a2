"""Recognising foreign arrays, such as a matrix, a Series or a quantity.

They have rules of their own, which NumPy's functions follow. So wgarray leaves them to NumPy.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType

import numpy

from wgarray._array.convert import PLAIN_ARRAYS
from wgarray._array.core import MAX_DIMENSIONS, Array, classes, is_scalar
from wgarray._array.host_call import ATOMS
from wgarray._array.hosted import PLACED_CLASSES, is_followed
from wgarray._core.value import Value
from wgarray._dtypes import is_exact
from wgarray._interop.host_libraries import is_called_by_host_library
from wgarray._interop.pandas import is_pandas_object

_ORDINARY = ATOMS | {*PLAIN_ARRAYS, range, bytes}

# NumPy's functions look for these on their arguments.
_HOOKS = ("__array_function__", "__array_ufunc__", "__array_wrap__", "__array_priority__")
_METHODS = (
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "compress",
    "cumprod", "cumsum", "max", "mean", "min", "nonzero", "prod", "put", "repeat", "reshape",
    "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "transpose", "var",
)  # fmt: skip

# These make plain arrays of their operands, whatever those are.
_NEVER_DEFERRING = {
    "array", "asarray", "ascontiguousarray", "asfortranarray", "asarray_chkfinite", "fromiter",
    "frombuffer",
}  # fmt: skip
# These do so unless an operand is a subclass of NumPy's array, or takes over the whole function.
_CONVERTING = {
    "asanyarray", "require", "copy", "dot", "vdot", "inner", "outer", "tensordot", "einsum",
    "cross", "where", "select", "concatenate", "stack", "vstack", "hstack", "dstack",
    "column_stack", "append", "tile", "pad", "roll", "sort", "partition", "unique",
    "isin", "median", "percentile", "quantile", "average", "cov", "corrcoef", "convolve",
    "correlate", "interp", "gradient", "bincount", "digitize", "histogram", "histogram2d",
    "polyfit", "empty_like", "zeros_like", "ones_like", "full_like", "linalg.norm", "linalg.det",
    "linalg.slogdet", "linalg.eigvalsh", "linalg.multi_dot",
}  # fmt: skip
# These do so for integers, in any argument but the first.
_INDEXING = {"take", "take_along_axis", "repeat", "delete"}
# These do so too, but give their results to an operand's `__array_wrap__`.
_WRAPPING = {
    "linalg.solve", "linalg.inv", "linalg.pinv", "linalg.lstsq", "linalg.cholesky", "linalg.qr",
    "linalg.svd", "linalg.eigh",
}  # fmt: skip


def is_foreign(x: object) -> bool:
    """Return whether NumPy lets an object decide what its functions and operators do."""
    return _is_foreign_class(type(x))  # type: ignore[arg-type]  # classes can be hashed


@functools.lru_cache(256)
def _is_foreign_class(kind: type) -> bool:
    if kind in PLAIN_ARRAYS or kind is classes["flat"] or issubclass(kind, Value | numpy.generic):
        return False
    if any(hasattr(kind, name) for name in _HOOKS):
        return True
    is_function = any("__call__" in vars(base) for base in kind.__mro__)
    return not is_function and any(callable(getattr(kind, name, None)) for name in _METHODS)


def takes_over(x: object) -> bool:
    """Return whether NumPy's functions offer their whole call to an object."""
    return is_foreign(x) and overrides(x, "__array_function__")


def foreign_among(items: Iterable[object], depth: int = 0) -> list[object]:
    """Return the foreign arrays among some arguments, and inside their lists and tuples."""
    found: list[object] = []
    for x in items:
        kind = type(x)
        if kind in PLACED_CLASSES or kind in _ORDINARY:
            continue
        if kind is not list and kind is not tuple and is_foreign(x):
            found.append(x)
        elif isinstance(x, list | tuple) and not _ORDINARY.issuperset(map(type, x)):
            found += foreign_among(x, depth + 1) if depth < MAX_DIMENSIONS else ()
    return found


def overrides(x: object, protocol: str) -> bool:
    """Return whether a foreign array has its own `__array_function__` or `__array_ufunc__`."""
    usual = getattr(numpy.ndarray, protocol)
    return getattr(type(x), protocol, usual) is not usual


def wraps_arrays(x: object, protocol: str) -> bool:
    """Return whether a foreign array takes wgarray's as they are, through one of those protocols.

    Those of xarray, Dask and pint do, and leave them on the device. pandas declines them.
    """
    return overrides(x, protocol) and not (isinstance(x, numpy.ndarray) or is_pandas_object(x))


def ignores_types(name: str, kwargs: Mapping[str, object]) -> bool:
    """Return whether a call makes a plain array of its operand, whatever that is."""
    is_asked = kwargs.get("subok") or is_foreign(kwargs.get("like"))
    return name in _NEVER_DEFERRING and not is_asked


def _is_exact(x: object) -> bool:
    dtype = getattr(x, "dtype", None)
    return isinstance(dtype, numpy.dtype) and is_exact(dtype)


def are_only_data(name: str, foreign: Sequence[object], args: Sequence[object]) -> bool:
    """Return whether a function of NumPy's takes nothing but elements from foreign inputs."""
    are_indices = (
        name in _INDEXING
        and bool(args)
        and not foreign_among(args[:1])
        and all(map(_is_exact, foreign))
    )
    if not (are_indices or name in _CONVERTING or name in _WRAPPING or name.startswith("fft.")):
        return False
    return all(
        hasattr(x, "__array__")
        and not isinstance(x, numpy.ndarray)
        and not takes_over(x)
        and not (name in _WRAPPING and hasattr(x, "__array_wrap__"))
        for x in foreign
    )


def is_for_host_library(operands: Sequence[object]) -> bool:
    """Return whether a library that needs NumPy's arrays is combining one with wgarray's scalars.

    The result must then be NumPy's, as it would be with a Python number.
    """
    ours = [x for x in operands if isinstance(x, Array)]
    return (
        any(type(x) is numpy.ndarray for x in operands)
        and all(is_scalar(x) and not is_followed(x) for x in ours)
        and is_called_by_host_library()
    )


def as_data(x: object) -> object:
    """Return an argument with NumPy's array in place of each foreign one."""
    if is_foreign(x):
        return numpy.asarray(x)
    if isinstance(x, list | tuple) and foreign_among(x):
        return [*map(as_data, x)] if isinstance(x, list) else (*map(as_data, x),)
    return x


def expects_our_functions(x: object) -> bool:
    """Return whether a class's `__array_function__` is in a module whose `np` is wgarray.

    It would compare the function that it is given with wgarray's, which are not NumPy's.
    """
    method = getattr(type(x), "__array_function__", None)
    values = list(getattr(method, "__globals__", {}).values())
    modules = {value.__name__ for value in values if issubclass(type(value), ModuleType)}
    return "wgarray" in modules and "numpy" not in modules and not isinstance(x, numpy.ndarray)
