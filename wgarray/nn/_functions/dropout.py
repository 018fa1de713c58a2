"""Dropout, and the check of a probability."""

from __future__ import annotations

from wgarray._array import core
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._numpy.sorting.searching import where
from wgarray._types import ArrayLike
from wgarray.nn._functions.activations import write_back
from wgarray.nn._functions.operands import float_operands, widened
from wgarray.nn._rng import global_state


def checked_probability(name: str, p: float) -> float:
    """Return the argument `name` as a float. Raise ValueError unless it is from 0 to 1."""
    if not 0 <= p <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {p}")
    return float(p)


@device_only
def dropout(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> ndarray:
    """Return the input with each element zeroed with probability p, or else divided by 1 - p.

    Unless `training`, the input is returned unchanged. With `inplace`, the result is written to the
    input. The mask is new at each call of a `jit` function, and for each element of a `vmap`.
    """
    (x,), p = float_operands("dropout", input), checked_probability("p", p)
    if not training or not p:
        return x
    bits = core.wrap(global_state.next_blocks(x.shape, stream_for([x])).half(0, UINT32))
    scaled = (widened(x) * (1 / (1 - p) if p < 1 else 0)).astype(x.dtype, copy=False)
    return write_back(input, where(bits > int(p * (2**32 - 1)), scaled, 0), inplace)
