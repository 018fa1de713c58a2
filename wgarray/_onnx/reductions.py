"""Translation of matrix products, reductions, scans and sorts.

ONNX leaves open what most of its operators do with NaN, so the rules handle it themselves.
"""

import math
from collections.abc import Sequence

from wgarray import _layouts
from wgarray._dtypes import BOOL, FLOAT32, INT64, UINT8, UINT32, DType, is_float
from wgarray._layouts import Shape
from wgarray._onnx import scalars, tensors
from wgarray._onnx.structural import is_structural, marked
from wgarray._onnx.tensors import OnnxNode, Tensor, cast, isnan, reduced, reshape, section, where
from wgarray._primitives.reduce import (
    ALL,
    ANY,
    ARGMAX,
    DERIVATIVE_SUM,
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Reduction,
)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    batch = _layouts.broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    inputs = [tensors.widened(a), tensors.widened(b)]
    return tensors.operate("MatMul", inputs, (*batch, a.shape[-2], b.shape[-1]))


def _as_matmul(x: Tensor, axes: Shape) -> Tensor | None:
    """Return the sum of `x` over `axes` as a MatMul if it is one, or else None.

    A thin matrix product is traced as a sum of products, which a runtime would store in full.
    """
    factors = [tensors.with_rank(factor, x.ndim) for factor in x.parts("Mul")]
    if not factors or any(f.shape[axis] != x.shape[axis] for f in factors for axis in axes):
        return None
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    columns, rows = ([axis for axis in kept if f.shape[axis] < x.shape[axis]] for f in factors)
    if not rows and not columns:
        return None
    batch = [axis for axis in kept if axis not in rows + columns and x.shape[axis] > 1]

    def matrices(factor: Tensor, *sides: Sequence[int]) -> Tensor:
        order = [*batch, *sides[0], *sides[1]]
        order += [axis for axis in range(x.ndim) if axis not in order]
        lengths = [math.prod(x.shape[axis] for axis in side) for side in sides]
        return reshape(tensors.transpose(factor, order), [x.shape[a] for a in batch] + lengths)

    found = matmul(matrices(factors[0], rows, axes), matrices(factors[1], axes, columns))
    order = batch + rows + columns
    found = reshape(found, [x.shape[axis] for axis in order])
    return tensors.transpose(found, [order.index(axis) for axis in sorted(order)])


def any_along(flags: Tensor, axes: Shape) -> Tensor:
    return cast(reduced("ReduceMax", cast(flags, UINT8), axes), BOOL)


def search(operator: str, x: Tensor, last: bool = False) -> Tensor:
    """Apply ArgMax or ArgMin along the last axis, which stays with a length of one.

    Of equal elements the first wins, or with `last` the last.
    """
    shape, x = (*x.shape[:-1], 1), cast(x, UINT8) if x.dtype == BOOL else x
    return tensors.operate(operator, [x], shape, INT64, axis=-1, select_last_index=int(last))


def arg_extreme(operator: str, x: Tensor, last_nan: bool = False) -> Tensor:
    """Apply `search` such that a NaN beats any number. `last_nan` picks the last of several."""
    found = search(operator, scalars.ordered(x))
    if not is_float(x.dtype):
        return found
    flags = isnan(tensors.widened(x))
    return where(any_along(flags, (x.ndim - 1,)), search("ArgMax", flags, last_nan), found)


def _rows(x: Tensor, axes: Shape) -> Tensor:
    """Return `x` with `axes` merged into a single last axis."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [x.shape[axis] for axis in kept]
    return reshape(tensors.transpose(x, [*kept, *axes]), [*shape, x.size // math.prod(shape)])


def _by_halves(kind: Reduction, x: Tensor) -> Tensor:
    """Reduce the last axis by combining its halves repeatedly, which serves any reduction."""
    axis, dtype = x.ndim - 1, x.dtype
    while (length := x.shape[axis]) > 1:
        half = length // 2
        pair = [section(x, axis, range(start, start + half)) for start in (0, half)]
        folded = scalars.applied(kind.combine, pair, dtype)
        x = tensors.concatenate([folded, section(x, axis, range(2 * half, length))], axis)
    return scalars.applied(kind.combine, [tensors.constant(kind.identity(dtype), dtype), x], dtype)


def reduction(kind: Reduction, x: Tensor, axes: Shape) -> Tensor:
    """Return the elements of a reduction's result, in any shape."""
    if kind.search:
        return arg_extreme("ArgMax" if kind is ARGMAX else "ArgMin", _rows(x, axes))
    if kind is ANY or (x.dtype == BOOL and kind in (SUM, MAX)):
        return any_along(cast(x, BOOL), axes)
    if kind is ALL or (x.dtype == BOOL and kind in (PRODUCT, MIN)):
        return ~any_along(~cast(x, BOOL), axes)
    if not is_float(x.dtype):  # onnxruntime's own reductions of int64 are not exact
        if kind is not SUM:
            return _by_halves(kind, _rows(x, axes))
        rows = _rows(x, axes)
        return section(scan(SUM, rows, rows.ndim - 1), rows.ndim - 1, range(rows.shape[-1])[-1:])
    if kind is DERIVATIVE_SUM:
        absent = ~any_along(~is_structural(x), axes)
        return marked(absent, reshape(reduction(SUM, x, axes), absent.shape))
    if kind is SUM:
        return _as_matmul(x, axes) or reduced("ReduceSum", x, axes)
    if kind is PRODUCT:
        return reduced("ReduceProd", x, axes)
    if kind in (MAX, MIN):
        wide = tensors.widened(x)
        found = reduced("ReduceMax" if kind is MAX else "ReduceMin", wide, axes)
        return cast(where(any_along(isnan(wide), axes), math.nan, found), x.dtype)
    return _by_halves(kind, _rows(x, axes))


def scan(kind: Reduction, x: Tensor, axis: int) -> Tensor:
    """Return the running reduction along an axis.

    A sum is CumSum. Any other doubles the reach of each element until it covers all before it.
    """
    if kind is SUM:
        inputs = [tensors.widened(x), tensors.constant(axis)]
        return cast(tensors.operate("CumSum", inputs, x.shape), x.dtype)
    length, reach = x.shape[axis], 1
    while reach < length:
        pair = [section(x, axis, range(length - reach)), section(x, axis, range(reach, length))]
        folded = scalars.applied(kind.combine, pair, x.dtype)
        x, reach = tensors.concatenate([section(x, axis, range(reach)), folded], axis), 2 * reach
    return x


def _stable_order(keys: Tensor, descending: bool) -> Tensor:
    """Return the indices that sort the last axis stably, as the second output of TopK."""
    inputs = [keys, tensors.constant(keys.shape[-1:])]
    return Tensor(keys.shape, INT64, OnnxNode("TopK", inputs, {"largest": int(descending)}, 2), 1)


def sort(x: Tensor, descending: bool, positions: bool, result: DType) -> Tensor:
    """Return the sorted values along the last axis, or with `positions` their indices.

    A second, stable pass moves any NaN to the end.
    """
    keys, last = scalars.ordered(x), x.ndim - 1
    if is_float(x.dtype):
        order = _stable_order(where(isnan(keys), 0, keys), descending)
        flags = tensors.take_along(cast(isnan(keys), FLOAT32), order, last)
        order = tensors.take_along(order, _stable_order(flags, False), last)
    else:
        order = _stable_order(keys, descending)
    return cast(order, result) if positions else tensors.take_along(x, order, last)


def select(x: Tensor, ranks: Tensor, classes: bool) -> Tensor:
    """Return the positions that have some ranks in each row, or with `classes` each element's."""
    positions = tensors.take_along(sort(x, False, True, INT64), cast(ranks, INT64), 1)
    if not classes:
        return cast(positions, UINT32)
    keys = scalars.ordered(x)
    pivots, counts = tensors.take_along(keys, positions, 1), tensors.constant(0)
    for target in range(ranks.shape[1]):
        pivot = section(pivots, 1, range(target, target + 1))
        is_after, is_before = keys > pivot, keys < pivot
        if is_float(x.dtype):
            is_after, is_before = (
                is_after | isnan(keys) & ~isnan(pivot),
                is_before | isnan(pivot) & ~isnan(keys),
            )
        counts += cast(is_after, INT64) + cast(~is_before, INT64)
    return cast(counts, UINT32)
