"""Multi-head attention with its projections and masks, as a function."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from wgarray._array.convert import stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import DType, is_bool, is_float
from wgarray._numpy.creation.from_shape import zeros_like
from wgarray._numpy.creation.ranges import arange
from wgarray._numpy.manipulation.joining import concatenate
from wgarray._numpy.manipulation.shapes import broadcast_to, shape
from wgarray._numpy.sorting.searching import where
from wgarray._types import ArrayLike
from wgarray.nn._functions.activations import softmax
from wgarray.nn._functions.attention import scaled_dot_product_attention
from wgarray.nn._functions.dropout import checked_probability, dropout
from wgarray.nn._functions.linear import linear
from wgarray.nn._functions.manipulation import pad
from wgarray.nn._functions.operands import float_operands, widened

_NAME = "multi-head attention"


def head_width(embed_dim: int, num_heads: int) -> int:
    """Return the number of features of each head. Raise if the heads do not divide `embed_dim`."""
    if min(map(operator.index, (embed_dim, num_heads))) < 1 or embed_dim % num_heads:
        raise ValueError(f"embed_dim {embed_dim} cannot be divided among {num_heads} heads")
    return embed_dim // num_heads


def _require_shape(name: str, x: ArrayLike, like: ndarray, *shapes: tuple[int, ...]) -> ndarray:
    """Return the argument `name` on the device of `like`. Raise unless it has one of `shapes`."""
    x = to_device(x, None, stream_among([like]))
    if x.shape not in shapes:
        raise ValueError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {x.shape}")
    return x


def _thirds(x: ndarray) -> list[ndarray]:
    """Split the last axis of `x` into three equal views."""
    size = x.shape[-1] // 3
    return [x[..., n * size : (n + 1) * size] for n in range(3)]


def _projections(
    inputs: list[ndarray], packed: Any, separate: Any, bias: ArrayLike | None
) -> list[ndarray]:
    """Return the projected query, key and value.

    `separate` holds a weight for each, or is False if `packed` holds all three weights.
    """
    query, width = inputs[0], inputs[0].shape[-1]
    bias = None if bias is None else _require_shape("in_proj_bias", bias, query, (3 * width,))
    if any(x is None for x in separate or [packed]):
        raise ValueError("give in_proj_weight, or use_separate_proj_weight and three weights")
    if not separate:
        packed = _require_shape("in_proj_weight", packed, query, (3 * width, width))
        if all(x is query for x in inputs):
            return _thirds(linear(query, packed, bias))
        separate = [x.T for x in _thirds(packed.T)]
    biases = [None] * 3 if bias is None else _thirds(bias)
    return [
        linear(x, _require_shape(f"the {name}'s weight", weight, query, (width, x.shape[-1])), part)
        for name, x, weight, part in zip(("query", "key", "value"), inputs, separate, biases)
    ]


def _additive(mask: ndarray, dtype: DType) -> ndarray:
    """Return a mask as floats to add to the scores, with -inf for a hidden key."""
    return where(mask, dtype.type(-math.inf), 0) if mask.dtype == bool else mask.astype(dtype)


def _mask(
    q: ndarray,
    keys: int,
    is_batched: bool,
    padding: ArrayLike | None,
    pairs: ArrayLike | None,
    is_causal: bool,
) -> ndarray | None:
    """Combine all the masks into one, or return None if there are none.

    True hides a key, and a float is added to its score.
    """
    (count, heads, length, _), masks = q.shape, []
    if padding is not None:
        padding = _require_shape(
            "key_padding_mask", padding, q, (count, keys) if is_batched else (keys,)
        )
        masks.append(padding.reshape(count, 1, 1, keys))
    if pairs is not None:
        pairs = _require_shape("attn_mask", pairs, q, (length, keys), (count * heads, length, keys))
        masks.append(pairs if pairs.ndim == 2 else pairs.reshape(count, heads, length, keys))
    if is_causal:
        rows, columns = (arange(n, dtype="int32", device=q.device) for n in (length, keys))
        masks.append(rows[:, None] < columns)
    if wrong := [x.dtype for x in masks if not (is_bool(x.dtype) or is_float(x.dtype))]:
        raise TypeError(f"a mask must be boolean or floating-point, not {wrong[0]}")
    if all(x.dtype == bool for x in masks):
        return functools.reduce(operator.or_, masks) if masks else None
    return functools.reduce(operator.add, (_additive(x, widened(q).dtype) for x in masks))


def _weights(q: ndarray, k: ndarray, mask: ndarray | None) -> ndarray:
    """Return the attention weights. A query that sees no key gets zeros."""
    scores = (widened(q) @ widened(k).mT) * q.shape[-1] ** -0.5
    if mask is None:
        return softmax(scores)
    scores = where(mask, -math.inf, scores) if mask.dtype == bool else scores + mask
    sees_no_key = (scores == -math.inf).all(-1, keepdims=True)
    return where(sees_no_key, 0, softmax(where(sees_no_key, 0, scores)))


@device_only
def multi_head_attention_forward(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: ArrayLike | None,
    in_proj_bias: ArrayLike | None,
    bias_k: ArrayLike | None,
    bias_v: ArrayLike | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: ArrayLike | None,
    out_proj_bias: ArrayLike | None,
    training: bool = True,
    key_padding_mask: ArrayLike | None = None,
    need_weights: bool = True,
    attn_mask: ArrayLike | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: ArrayLike | None = None,
    k_proj_weight: ArrayLike | None = None,
    v_proj_weight: ArrayLike | None = None,
    static_k: ArrayLike | None = None,
    static_v: ArrayLike | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    batch_first: bool = False,
) -> tuple[ndarray, ndarray | Any]:
    """Compute `nn.MultiheadAttention`, and return the output and the weights or None.

    That class and its `forward` describe the inputs, the masks and the other arguments.

    Args:
        embed_dim_to_check: E, the number of features that the query must have.
        in_proj_weight: The weights that project the query, the key and the value, stacked to shape
            (3 * E, E).
        in_proj_bias: Their biases, of shape (3 * E,).
        bias_k, bias_v: A key and a value of shape (1, 1, E), to append to each sequence.
        out_proj_weight, out_proj_bias: The last projection. If both are None, the joined heads are
            returned as they are.
        use_separate_proj_weight: Whether to use `q_proj_weight`, `k_proj_weight` and
            `v_proj_weight` in place of `in_proj_weight`.
        static_k, static_v: Arrays of shape (N * num_heads, S, E / num_heads), which take the place
            of the projected key and value.
    """
    size, p = head_width(embed_dim_to_check, num_heads), checked_probability("dropout_p", dropout_p)
    inputs = float_operands(_NAME, query, key, value, needed=3)
    inputs = inputs[:1] * 3 if query is key is value else inputs
    shapes, is_batched = [x.shape for x in inputs], inputs[0].ndim == 3
    order = (0, 2, 1, 3) if batch_first and is_batched else (1, 2, 0, 3)
    if (
        set(map(len, shapes)) not in ({2}, {3})
        or shapes[0][-1] != embed_dim_to_check
        or shapes[1][:-1] != shapes[2][:-1]
        or (is_batched and shapes[0][order[0]] != shapes[1][order[0]])
    ):
        raise ValueError(
            f"a query, key and value of shapes {shapes} do not fit each other and embed_dim "
            f"{embed_dim_to_check}, with batch_first={batch_first}"
        )

    def by_heads(x: ndarray) -> ndarray:
        """Return a view of `x` of shape (N, heads, tokens, size)."""
        return x.reshape(len(x), x.shape[1] if is_batched else 1, num_heads, size).transpose(order)

    separate = use_separate_proj_weight and (q_proj_weight, k_proj_weight, v_proj_weight)
    q, *sources = map(by_heads, _projections(inputs, in_proj_weight, separate, in_proj_bias))
    for n, (name, x) in enumerate({"static_k": static_k, "static_v": static_v}.items()):
        if x is not None:
            x = _require_shape(name, x, q, (len(q) * num_heads, *shape(x)[1:2], size))
            sources[n] = x.reshape(len(q), num_heads, *x.shape[1:])
    keys, extra = sources[0].shape[2], (len(q), num_heads, 1, size)
    if (bias_k is None) != (bias_v is None):
        raise ValueError("bias_k and bias_v must be given together")
    for n, (name, x) in enumerate({"bias_k": bias_k, "bias_v": bias_v}.items()):
        more = [zeros_like(q, shape=extra)] if add_zero_attn else []
        if x is not None:
            x = _require_shape(name, x, q, (1, 1, embed_dim_to_check)).reshape(extra[1:])
            more.insert(0, broadcast_to(x, extra))
        sources[n] = concatenate([sources[n], *more], 2) if more else sources[n]
    (k, v), added = sources, sources[0].shape[2] - keys

    # The fused kernel has a causal mode, but it would hide the added keys too.
    is_fused_causal = bool(is_causal) and not need_weights and not added
    is_masked_causal = bool(is_causal) and not is_fused_causal
    mask = _mask(q, keys, is_batched, key_padding_mask, attn_mask, is_masked_causal)
    mask = pad(mask, (0, added)) if added and mask is not None else mask
    if need_weights:
        weights = dropout(_weights(q, k, mask), p, training)
        heads = (weights @ widened(v)).astype(q.dtype, copy=False)
        weights = (weights.mean(1) if average_attn_weights else weights).astype(q.dtype, copy=False)
        weights = weights if is_batched else weights[0]
    else:
        weights, mask = None, ~mask if mask is not None and mask.dtype == bool else mask
        heads = scaled_dot_product_attention(q, k, v, mask, p * training, is_fused_causal)
    joined = heads.transpose([order.index(axis) for axis in range(4)]).reshape(shapes[0])
    if out_proj_weight is None and out_proj_bias is None:
        return joined, weights
    return linear(joined, out_proj_weight, out_proj_bias), weights  # type: ignore[arg-type]
