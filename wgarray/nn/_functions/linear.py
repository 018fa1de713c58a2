"""The function behind a fully connected layer."""

from __future__ import annotations

from wgarray._array import core
from wgarray._array.convert import all_to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import FLOAT16
from wgarray._primitives import views
from wgarray._primitives.matmul import wide_matmul
from wgarray._types import ArrayLike


@device_only
def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> ndarray:
    """Return input @ weight.T + bias. In float16 it is summed in float32, and rounded once."""
    arrays = all_to_device([input, weight] + [bias] * (bias is not None))
    x, w = arrays[:2]
    if w.ndim not in (1, 2) or x.shape[-1:] != w.shape[-1:]:
        raise ValueError(f"an input of shape {x.shape} does not fit a weight of shape {w.shape}")
    if bias is None:
        return x @ w.T
    if x.ndim > 1 and w.ndim == 2 and all(a.dtype == FLOAT16 for a in arrays):
        return (core.wrap(wide_matmul(x, views.swap_last(w))) + arrays[2]).astype(FLOAT16)
    return x @ w.T + arrays[2]
