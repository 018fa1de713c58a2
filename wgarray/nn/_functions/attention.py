"""Scaled dot-product attention.

Fused kernels compute its value and its gradient, in memory proportional to the number of tokens.
Forward mode, higher derivatives and the gradient of a mask go through `attention_formula`, which
holds a weight for each pair of a query and a key.
"""

from __future__ import annotations

import math
from collections.abc import (
    Callable,
    Sequence,
)
from typing import Any, TypeAlias

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, is_bool, is_float
from wgarray._engine.apply import invoke, stream_for
from wgarray._kernels.products.attention import KEY, QUERY, VALUE
from wgarray._kernels.products.operands import accumulator
from wgarray._layouts import Layout
from wgarray._numpy import ufuncs
from wgarray._numpy.creation.from_shape import zeros
from wgarray._numpy.creation.ranges import arange
from wgarray._numpy.sorting.searching import where
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate
from wgarray._primitives.attention import AttentionSettings, attend, attention_gradients
from wgarray._primitives.elementwise import MathValue, cast, converted, copy, stopped
from wgarray._primitives.matmul import wide_matmul
from wgarray._primitives.reduce import sum_derivative
from wgarray._primitives.scalar import chain_rule
from wgarray._transforms.batch_trace import BatchTrace, broadcast_batch
from wgarray._transforms.jvp_trace import instantiate_zeros, run_jvp
from wgarray._transforms.vjp_trace import linearize
from wgarray._types import ArrayLike
from wgarray.nn import _rng
from wgarray.nn._functions.operands import float_operands, widened

FEW_TOKENS = 4  # with so few queries or keys, as in decoding, the plain formula is faster
MAX_WIDTH = 2048  # the most features of a key or a value, since the kernels' loops must stay short

_Pullback: TypeAlias = Callable[[list[Value | None]], list[Value | None]]


def attention_formula(settings: AttentionSettings, operands: dict[str, Value]) -> Value:
    """Compute attention with ordinary array operations, from operands named as for the kernels."""
    query, key, value = (operands[name] for name in (QUERY, KEY, VALUE))
    scores = core.wrap(wide_matmul(query, views.swap_last(key))) * settings.scale
    if "mask" in operands:
        mask = core.wrap(operands["mask"])
        if is_float(mask.dtype):
            scores, mask = scores + mask, mask != -math.inf
        scores = where(mask, scores, -math.inf)
    if settings.is_causal:
        rows, columns = (arange(n, dtype=UINT32, device=scores.device) for n in scores.shape[-2:])
        scores = where(columns <= rows[:, None], scores, -math.inf)
    peak = core.wrap(stopped(scores)).max(-1, keepdims=True)
    weights = ufuncs.exp(scores - where(peak == -math.inf, 0, peak))
    weights *= 1 / where(peak == -math.inf, 1, weights.sum(-1, keepdims=True))
    if "seeds" in operands:
        kept = core.wrap(settings.kept(operands["seeds"], key.shape[-2]))
        weights = where(kept, weights * (1 / (1 - settings.dropped)), 0)
    return cast(wide_matmul(weights, cast(value, weights.dtype)), query.dtype)


class _AttentionOp(HigherOrderOp):
    """The base of the ops that run the fused attention kernels.

    All inputs have the same leading axes. `names` holds the kernels' name for each input.
    """

    inline = True

    def __init__(self, settings: AttentionSettings, names: Sequence[str]) -> None:
        self.settings, self.names = settings, names

    def named(self, inputs: Sequence[Value]) -> dict[str, Value]:
        return dict(zip(self.names, inputs))

    def formula(self, inputs: list[Value]) -> list[Value]:
        """Return the attention of `inputs` by `attention_formula`, as a list of one result."""
        return [attention_formula(self.settings, self.named(inputs))]

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        found = invoke(
            self, [x if b else broadcast_batch(x, trace.size) for x, b in zip(inputs, batched)]
        )
        return found, [True] * len(found)


class AttentionForward(_AttentionOp):
    """Fused attention. Its results are those of `attend`, and only the first has a derivative."""

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        query, _, value, *_ = inputs
        each = _layouts.dense((*query.shape[:-1], 1), accumulator(query.dtype))
        return [_layouts.dense((*query.shape[:-1], value.shape[-1]), query.dtype), each, each]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        output, *statistics = attend(self.settings, self.named(inputs))
        return [copy(x) for x in (cast(output, inputs[0].dtype), *statistics)]

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        return invoke(self, inputs), [*run_jvp(self.formula, inputs, tangents)[1], None, None]

    def linearize(
        self, inputs: Sequence[Value], wanted: Sequence[bool]
    ) -> tuple[list[Value], _Pullback]:
        results = invoke(self, inputs)
        if any(wanted[3:]):
            _, pullback = linearize(self.formula, inputs, wanted)
            return results, lambda given: pullback(given[:1])
        backward = _AttentionBackward(
            self.settings, [*self.names, "cotangent", "statistics"], wanted
        )

        def pullback_of_kernels(given: list[Value | None]) -> list[Value | None]:
            (output, peak, share), (g,) = results, instantiate_zeros(given[:1], results[:1])
            last, wide = g.ndim - 1, peak.dtype
            terms = chain_rule.by_slope(MathValue.of(converted(g, wide)), cast(output, wide))
            mean = sum_derivative(terms, (last,))
            statistics = concatenate([peak, share, views.unsqueeze(mean, [last])], last, wide)
            found = iter(invoke(backward, [*inputs, converted(g, output.dtype), statistics]))
            return [next(found) if w else None for w in wanted]

        return results, pullback_of_kernels


class _AttentionBackward(_AttentionOp):
    """Fused attention's vjp. It gives the wanted cotangents among those of query, key and value."""

    def __init__(
        self, settings: AttentionSettings, names: Sequence[str], wanted: Sequence[bool]
    ) -> None:
        super().__init__(settings, names)
        self._wanted = wanted

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return [_layouts.dense(x.shape, x.dtype) for x, w in zip(inputs, self._wanted) if w]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        names = [name for name, w in zip(self.names, self._wanted) if w]
        found = attention_gradients(names, self.settings, self.named(inputs))
        return [copy(converted(x, inputs[0].dtype)) for x in found]

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        def gradients(given: list[Value]) -> list[Value]:
            found = linearize(self.formula, given[:-1], self._wanted)[1](given[-1:])
            return [x for x, w in zip(instantiate_zeros(found, given[:-1]), self._wanted) if w]

        # The statistics follow from the other inputs, and the plain formula finds them again.
        return invoke(self, inputs), run_jvp(gradients, inputs[:-1], tangents[:-1])[1]


def _suits_kernels(operands: dict[str, Value]) -> bool:
    """Return whether the fused kernels can take these operands, and are worth using for them."""
    query, value, target = operands[QUERY], operands[VALUE], stream_for([operands[QUERY]]).target
    if target.compiles_slowly(query.dtype):  # FXC would take minutes over each kernel
        return False
    widest, tokens = max(query.shape[-1], value.shape[-1]), (query.shape[-2], value.shape[-2])
    largest = (
        math.prod(query.shape[:-2]) * max(tokens) * (widest + 2) * max(4, query.dtype.itemsize)
    )
    sizes = [x._storage.node.layout.nbytes for x in operands.values()]
    bindings = sum(map(target.windows, [*sizes, largest, largest])) + 1
    is_shaped = min(tokens) > FEW_TOKENS and widest <= MAX_WIDTH and query.size > 0
    is_whole = max(*sizes, largest) <= target.max_bytes
    return is_shaped and is_whole and bindings <= target.max_bindings


def _grouped(query: ndarray, key: ndarray, value: ndarray, mask: ndarray | None) -> list[Any]:
    """Return the operands with an axis for the query heads that share one key and value.

    The key and the value broadcast along that axis, so they are never repeated in memory.
    """
    if min(x.ndim for x in (query, key, value)) < 3:
        raise ValueError("enable_gqa needs arrays of shape (..., heads, tokens, features)")
    heads, groups = query.shape[-3], key.shape[-3]
    if not groups or heads % groups or value.shape[-3] != groups:
        shared = f"{groups} of the key and {value.shape[-3]} of the value"
        raise ValueError(f"{heads} heads of the query cannot share {shared}")

    def split(x: ndarray | None) -> ndarray | None:
        if x is None or x.ndim < 3:
            return x
        if x.shape[-3] not in (1, heads):
            raise ValueError(f"a mask of shape {x.shape} does not fit {heads} heads")
        parts = (groups, heads // groups) if x.shape[-3] == heads else (1, 1)
        return x.reshape(*x.shape[:-3], *parts, *x.shape[-2:])

    return [split(query), key[..., None, :, :], value[..., None, :, :], split(mask)]


def _attention(
    settings: AttentionSettings, query: ndarray, key: ndarray, value: ndarray, mask: ndarray | None
) -> ndarray:
    """Broadcast the operands, and compute attention by the kernels or by the formula."""
    batch = _layouts.broadcast_shapes([x.shape[:-2] for x in (query, key, value)])
    stream, pairs = stream_for([query, key, value]), (*batch, query.shape[-2], key.shape[-2])
    given = {QUERY: query, KEY: key, VALUE: value}
    operands = {name: views.broadcast(x, (*batch, *x.shape[-2:])) for name, x in given.items()}
    if mask is not None:
        if _layouts.broadcast(mask._layout, pairs) is None:
            raise ValueError(f"a mask of shape {mask.shape} does not fit scores of shape {pairs}")
        operands["mask"] = views.broadcast(mask, pairs)
    if not math.prod(pairs) * value.shape[-1] or settings.dropped == 1:
        return zeros((*pairs[:-1], value.shape[-1]), query.dtype, device=query.device)
    if settings.dropped:
        operands["seeds"] = _rng.global_state.next_blocks((*pairs[:-1], 1), stream).half(0, UINT32)
    if not _suits_kernels(operands):
        return core.wrap(attention_formula(settings, operands))
    return core.wrap(invoke(AttentionForward(settings, list(operands)), list(operands.values()))[0])


@device_only
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | ndarray | None = None,
    enable_gqa: bool = False,
) -> ndarray:
    """Return softmax(query @ key.mT * scale + mask) @ value, of shape (..., L, E).

    A query that sees no key gives zeros.

    Args:
        query: An array of shape (..., L, D).
        key: An array of shape (..., S, D).
        value: An array of shape (..., S, E).
        attn_mask: A mask that broadcasts to (..., L, S). True lets a query see a key, and a float
            is added to their score.
        dropout_p: The probability of dropping each weight. It applies in evaluation too.
        is_causal: Whether query i sees only the keys up to i. It may be combined with a mask.
        scale: The factor of the scores, by default 1 / sqrt(D).
        enable_gqa: Whether neighbouring heads of the query, on axis -3, share a key and a value.
    """
    query, key, value = float_operands("scaled_dot_product_attention", query, key, value, needed=3)
    shapes = [x.shape for x in (query, key, value)]
    if min(map(len, shapes)) < 2 or (query.shape[-1], value.shape[-2]) != key.shape[:-3:-1]:
        raise ValueError(f"attention needs (..., L, D), (..., S, D) and (..., S, E), not {shapes}")
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be between 0 and 1, not {dropout_p}")
    mask = None if attn_mask is None else to_device(attn_mask, None, stream_for([query]))
    if mask is not None and not (is_bool(mask.dtype) or is_float(mask.dtype)):
        raise TypeError(f"attn_mask must be boolean or floating-point, not {mask.dtype}")
    if mask is not None and mask.dtype.itemsize > max(4, query.itemsize):
        mask = to_device(mask, accumulator(query.dtype))
    if isinstance(scale, Value):
        scaled = (widened(query) * scale).astype(accumulator(query.dtype))
        found = scaled_dot_product_attention(
            scaled, key, value, mask, dropout_p, is_causal, 1, enable_gqa
        )
        return found.astype(query.dtype)
    scale = max(1, query.shape[-1]) ** -0.5 if scale is None else float(scale)
    settings = AttentionSettings(scale, bool(is_causal), float(dropout_p))
    if not enable_gqa:
        return _attention(settings, query, key, value, mask)
    found = _attention(settings, *_grouped(query, key, value, mask))
    return found.reshape(*found.shape[:-4], query.shape[-3], *found.shape[-2:])
