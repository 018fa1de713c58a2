"""Views of memory that is not wgarray's, which are left to NumPy so that writes to them arrive."""

from __future__ import annotations

import array
import ctypes
import mmap
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from wgarray import tree
from wgarray._array.convert import from_host, to_host
from wgarray._array.core import Array, classes, is_scalar
from wgarray._array.fallback import name_of
from wgarray._array.host_call import ATOMS
from wgarray._array.hosted import PLACED_CLASSES
from wgarray._array.neighbours import is_foreign, takes_over
from wgarray._placement.rules import by_name
from wgarray._types import HostArray

# These give one result for each argument.
FOR_EACH = ("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "meshgrid")

ViewTest = Callable[[Sequence[Any], Mapping[str, Any]], bool]

_BUFFERS = (bytearray, memoryview, array.array, mmap.mmap, ctypes.Array)


# The arrays that wgarray has made over writable buffers, by their ids. NumPy makes others over
# buffers that nothing else can see, as when it unpickles.
_over_buffers: weakref.WeakValueDictionary[int, HostArray] = weakref.WeakValueDictionary()


class ScriptArray(numpy.ndarray):
    """The base class that a script's subclass of `wgarray.ndarray` gets in its place."""

    __slots__ = ()

    def view(self, *args: Any, **kwargs: Any) -> Any:
        """Return a view. wgarray's class stands for NumPy's."""
        given = [numpy.ndarray if x is classes["array"] else x for x in (*args, *kwargs.values())]
        return super().view(*given[: len(args)], **dict(zip(kwargs, given[len(args) :])))


def note_shared(x: HostArray) -> HostArray:
    """Remember that an array, and so each view of it, is over memory that must not be copied."""
    root = x.base if type(x.base) is numpy.ndarray and x.base.base is not None else x
    _over_buffers[id(root)] = root
    return x


def is_shared_memory(x: object) -> bool:
    """Return whether `x` is a writable buffer, or an array over memory that others can see."""
    if isinstance(x, _BUFFERS):
        return not memoryview(x).readonly
    if not (isinstance(x, numpy.ndarray) and x.flags.writeable):
        return False
    while x is not None:
        if isinstance(x, mmap.mmap | ctypes.Array | ScriptArray) or id(x) in _over_buffers:
            return True
        x = x.obj if isinstance(x, memoryview) else getattr(x, "base", None)
    return False


def has_memory(x: object) -> bool:
    """Return whether NumPy would give a view of `x` that wgarray must not copy."""
    if type(x) in PLACED_CLASSES or type(x) in ATOMS:
        return False
    if is_foreign(x):
        return isinstance(x, numpy.ndarray) or not takes_over(x)
    return isinstance(x, numpy.ndarray) or is_shared_memory(x)


def _of_first(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return has_memory(args[0])


def _of_any(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return any(map(has_memory, args))


def _of_shared(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    is_kept = is_shared_memory(args[0]) and not kwargs.get("copy")
    return is_kept and kwargs.get("device") in (None, "cpu")


def _unless_copied(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return not kwargs.get("copy", True) and _of_any(args, kwargs)


def _of_matrix(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return has_memory(args[0]) and getattr(args[0], "ndim", None) == 2


def _of_one_operand(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Return whether a call of `einsum` gives a view of a NumPy array."""
    operand = args[1] if len(args) == 2 and isinstance(args[0], str) else args[0]
    if len(args) > 3 or not has_memory(operand) or kwargs.get("out") is not None:
        return False
    corner: Any = (..., *[slice(1)] * numpy.ndim(operand))
    small = numpy.asarray(operand)[corner]
    # Subscripts in one of wgarray's arrays would make NumPy hand the call back.
    args = [x.tolist() if type(x) in PLACED_CLASSES else x for x in args]
    return numpy.may_share_memory(
        numpy.einsum(*(small if x is operand else x for x in args)), small
    )


# For each function that may give a view of memory on the host, the test of whether a call does.
VIEW_TESTS: dict[str, ViewTest] = by_name({
    "reshape ravel transpose matrix_transpose swapaxes moveaxis rollaxis expand_dims squeeze flip"
    " flipud fliplr rot90 split array_split vsplit hsplit dsplit unstack diagonal linalg.diagonal"
    " real imag real_if_close trim_zeros broadcast_to lib.stride_tricks.as_strided"
    " lib.stride_tricks.sliding_window_view": _of_first,
    "atleast_1d atleast_2d atleast_3d broadcast_arrays": _of_any,
    "asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite require": _of_shared,
    "array": lambda args, kwargs: not kwargs.get("copy", True) and _of_shared(args, kwargs),
    "astype meshgrid": _unless_copied,
    "diag": _of_matrix,
    "einsum": _of_one_operand,
})  # fmt: skip


def host_views(
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    otherwise: Callable[..., Any],
) -> Any:
    """Call a function that may give views of the host's memory, and leave those views to NumPy.

    With wgarray's arrays beside the host's, as `broadcast_arrays` may have, `otherwise` makes the
    results that correspond to them.
    """
    is_ours = [isinstance(x, Array) and not is_scalar(x) for x in args]
    if name_of(function) in FOR_EACH and any(is_ours):
        blanks = [numpy.broadcast_to(0, getattr(x, "shape", ())) for x in args]
        theirs = function(
            *[y if ours else x for x, y, ours in zip(args, blanks, is_ours)], **kwargs
        )
        results = zip(otherwise(*args, **kwargs), theirs, is_ours)
        return tuple(x if ours else y for x, y, ours in results)
    args, kwargs = tree.map(to_host, (tuple(args), dict(kwargs)))
    found = function(*args, **kwargs)
    if type(found) is numpy.ndarray and found.size:
        sources = [numpy.asarray(x) for x in args if has_memory(x)]
        if not any(numpy.may_share_memory(found, x) for x in sources):
            return from_host(found)
        if is_shared_memory(args[0]):
            note_shared(found)
    return found
