"""Gradient clipping, by norm and by value."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import (
    Callable,
)
from typing import Any, Literal, TypeVar

from wgarray import tree
from wgarray._array.convert import all_to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import FLOAT32, is_float
from wgarray._numpy.creation.from_shape import zeros
from wgarray._numpy.maths.clip import clip
from wgarray._numpy.sorting.searching import where
from wgarray._numpy.ufuncs import maximum, minimum, sqrt
from wgarray.nn._functions.operands import widened
from wgarray.nn.optim import _validation
from wgarray.nn.optim._groups import working_dtype
from wgarray.nn.optim._optimizer import as_tree

NORM_FLOOR = 1e-6  # added to the norm before dividing by it, as in PyTorch

Tree = TypeVar("Tree")  # a tree of arrays, whose structure a function keeps

# The gradients that a scaler has unscaled, and those that were clipped from them, by id.
unscaled: weakref.WeakValueDictionary[int, ndarray] = weakref.WeakValueDictionary()


def flatten(grads: object) -> tuple[list[ndarray], tree.Structure]:
    """Return the leaves of a tree of gradients, as float arrays on the device, and its treedef."""
    leaves, structure = tree.flatten(as_tree(grads))
    found = all_to_device(leaves)
    if wrong := [x.dtype for x in found if not is_float(x.dtype)]:
        raise TypeError(f"gradients must be real floating-point arrays, not {wrong[0]}")
    return found, structure


def _limited(
    limit: Callable[[ndarray], ndarray], leaves: list[ndarray], structure: tree.Structure
) -> Any:
    """Return the tree with `limit` applied to each leaf. An unscaled leaf stays marked as such."""
    results = [limit(widened(x)).astype(x.dtype, copy=False) for x in leaves]
    unscaled.update({id(new): new for old, new in zip(leaves, results) if id(old) in unscaled})
    return tree.unflatten(structure, results)


def _norm(leaves: list[ndarray], order: float) -> ndarray:
    """Return the norm of some arrays, taken as one vector."""
    if not leaves:
        return zeros((), FLOAT32)[()]
    if order == 1:
        return sum(abs(widened(x)).sum() for x in leaves)  # type: ignore[return-value]
    if order == 2:
        return sqrt(sum((widened(x) ** 2).sum() for x in leaves))
    largest = functools.reduce(maximum, [abs(widened(x)).max() for x in leaves])
    if order == math.inf:
        return largest
    unit = where((largest > 0) & (largest < math.inf), largest, 1)  # keeps high powers finite
    return unit * sum(((abs(widened(x)) / unit) ** order).sum() for x in leaves) ** (1 / order)


@device_only
def clip_grad_norm(
    grads: Tree, max_norm: float | ndarray, norm_type: float | Literal["inf"] = 2.0
) -> tuple[Tree, ndarray]:
    """Scale a tree of gradients down so that their norm, as one vector, is at most `max_norm`.

    Return the new tree, and the norm of the old one in float32 or wider. `norm_type` is the order
    of the norm, and may be infinite. Nothing is read back.
    """
    order = _validation.positive("norm_type", math.inf if norm_type == "inf" else norm_type)
    max_norm = _validation.real_or_array("max_norm", max_norm)
    leaves, structure = flatten(grads)
    norm = _norm([x for x in leaves if x.size], order)
    factor = minimum(max_norm / (norm + NORM_FLOOR), 1)
    factors = {dtype: factor.astype(dtype) for dtype in set(map(working_dtype, leaves))}
    return _limited(lambda x: x * factors[x.dtype], leaves, structure), norm


@device_only
def clip_grad_value(grads: Tree, clip_value: float | ndarray) -> Tree:
    """Return a tree of gradients with each element clipped to within `clip_value` of zero."""
    bound = _validation.real_or_array("clip_value", clip_value)
    return _limited(lambda x: clip(x, -bound, bound), *flatten(grads))
