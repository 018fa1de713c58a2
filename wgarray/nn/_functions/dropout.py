"""Dropout."""

from typing import Any

from wgarray._array import core
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._numpy.sorting.searching import where
from wgarray.nn._functions.activations import write_back
from wgarray.nn._functions.operands import float_operands, widened
from wgarray.nn._rng import global_state


def checked_probability(name: str, p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {p}")
    return float(p)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """In `training`, zero each element with probability p, and divide the others by 1 - p.

    The mask is new at each call of a `jit` function, and for each element of a `vmap`.
    """
    (x,), p = float_operands("dropout", input), checked_probability("p", p)
    if not training or not p:
        return x
    bits = core.wrap(global_state.next_blocks(x.shape, stream_for([x])).half(0, UINT32))
    scaled = (widened(x) * (1 / (1 - p) if p < 1 else 0)).astype(x.dtype, copy=False)
    return write_back(input, where(bits > int(p * (2**32 - 1)), scaled, 0), inplace)
