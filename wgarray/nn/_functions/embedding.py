"""Embeddings and one-hot codes, and the check of the integers that they and the losses take."""

from __future__ import annotations

import operator

from wgarray._array import core
from wgarray._array.convert import all_to_device, download, to_device
from wgarray._array.index_bounds import known_facts
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import INT64, UINT32, UINT64, is_integer
from wgarray._engine.apply import stream_for
from wgarray._numpy.creation.from_shape import zeros_like
from wgarray._numpy.sorting.searching import where
from wgarray._primitives import views
from wgarray._primitives.checks import checked
from wgarray._primitives.elementwise import MathValue, fill, iota
from wgarray._primitives.gather import gather, scatter
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan
from wgarray._primitives.scatter_add import ends_of_runs, sort_keys
from wgarray._transforms.custom_derivatives import custom_vjp
from wgarray._transforms.linear_trace import as_rule_zeros
from wgarray._types import ArrayLike
from wgarray.nn._functions.operands import widened


def valid_labels(labels: ndarray, count: int, problem: str, ignored: int | None = None) -> ndarray:
    """Return labels from 0 to count - 1 as uint32, with `count` in place of the `ignored` one.

    Any other label raises IndexError with the message `problem`: at the call if the host knows the
    labels, or else when the result is read.
    """
    if not is_integer(labels.dtype):
        raise TypeError(f"labels and indices must be integers, not {labels.dtype}")
    if not labels.size:
        return core.wrap(labels.astype(UINT32))
    facts = known_facts(labels)
    is_known = facts is not None and facts.low >= 0 and facts.high < count
    if not is_known and labels._storage.node.host is not None and not is_traced(labels):
        host = download(labels)
        outside = host[((host < 0) | (host >= count)) & (host != ignored)]
        if outside.size:
            raise IndexError(f"{problem}: {outside[0]}")
        is_known = True
    if not count:
        raise IndexError(problem)
    # As unsigned, a negative label is out of range instead of counting from the end.
    unsigned = labels.astype(UINT32 if is_known or labels.itemsize < 8 else UINT64)
    found: Value = unsigned
    counted = None if ignored is None else labels != ignored
    if not is_known:
        found = checked(
            unsigned if counted is None else where(counted, unsigned, 0), count, problem
        )
    return core.wrap(found) if counted is None else where(counted, core.wrap(found), count)


def matches(labels: ndarray, count: int, axis: int) -> ndarray:
    """Return a boolean one-hot code of `count` classes, along an axis where `labels` has size 1."""
    shape = (count,) + (1,) * (labels.ndim - 1 - axis)
    return labels == core.wrap(iota(shape, stream_for([labels])))


@device_only
def one_hot(tensor: ArrayLike, num_classes: int = -1) -> ndarray:
    """Return int64 zeros of shape (..., num_classes), with a 1 at each label in `tensor`.

    If `num_classes` is -1 it is one more than the largest label, which has to be read back.
    """
    labels = to_device(tensor)
    if operator.index(num_classes) == -1 and labels.size:
        num_classes = max(1, int(labels.max()) + 1)
    if num_classes < 1:
        raise ValueError(f"num_classes must be positive, or -1 with some labels, not {num_classes}")
    problem = f"a label is outside the range of {num_classes} classes"
    found = valid_labels(labels, num_classes, problem)[..., None]
    return matches(found, num_classes, labels.ndim).astype(INT64)


def _rows_at(matrix: Value, indices: Value) -> tuple[Value, MathValue]:
    """Return the view and the offsets with which `gather` and `scatter` reach rows of a matrix."""
    step, inner = matrix._layout.strides
    view = views.restride(matrix, (indices.size, matrix.shape[1]), (0, inner))
    return view, MathValue.of(views.unsqueeze(indices, [1])) * (step % 2**32)


def _look_up(
    weight: ndarray, indices: ndarray, count: int, padding: int | None, averaged: bool
) -> ndarray:
    """Return the rows of `weight` at `indices`. The other arguments are for the vjp."""
    return core.wrap(gather(*_rows_at(weight, indices), distinct=False))


def _look_up_vjp(
    count: int, padding: int | None, averaged: bool, indices: ndarray, g: ndarray
) -> tuple[ndarray, None]:
    """Return the weight's cotangent, in which each row is the sum of those of `g` that used it.

    It sorts one key for each row of `g`, where the vjp of `gather` would sort one for each element.
    """
    (keys, origins), stream = sort_keys(indices, count), stream_for([g])
    column, ordered = views.unsqueeze(keys, [1]), gather(*_rows_at(g, origins), distinct=True)
    totals = MathValue.of(scan(SUM, widened(core.wrap(ordered)), 0, None, column))
    if averaged:
        totals /= scan(SUM, fill(column.shape, 1, totals.dtype, stream), 0, None, column)
    is_total = MathValue.of(ends_of_runs(keys))
    if padding is not None:
        is_total = table.logical_and(is_total, table.not_equal(keys, padding))
    (found,) = as_rule_zeros([None], [fill((count, g.shape[1]), 0, g.dtype, stream)])
    view, offsets = _rows_at(found, keys)
    scatter(view, totals, offsets, views.unsqueeze(is_total, [1]))
    return core.wrap(found), None


_LOOK_UP = custom_vjp(_look_up, nondiff_argnums=(2, 3, 4))
_LOOK_UP.defvjp(lambda *given: (_look_up(*given), given[1]), _look_up_vjp)


def checked_padding_idx(padding_idx: int | None, count: int) -> int | None:
    """Return `padding_idx` counted from the start. Raise IndexError if it is out of range."""
    if padding_idx is not None and not -count <= operator.index(padding_idx) < count:
        raise IndexError(f"padding_idx {padding_idx} is outside the range of {count} embeddings")
    return None if padding_idx is None else int(padding_idx) % count


def require_plain_lookup(max_norm: float | None, sparse: bool) -> None:
    """Raise ValueError if either of the unsupported options of an embedding is set."""
    if max_norm is not None:
        raise ValueError("max_norm is not supported; rescale the rows after each optimizer step")
    if sparse:
        raise ValueError("sparse gradients are not supported")


@device_only
def embedding(
    input: ArrayLike,
    weight: ArrayLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> ndarray:
    """Return weight[input], of shape (..., D) for a weight of shape (V, D).

    An index outside 0 to V - 1 raises IndexError: at the call if the host knows it, or else when
    the result is read. The row `padding_idx` gets no gradient. With `scale_grad_by_freq`, each
    row's gradient is divided by the number of its uses. `max_norm` and `sparse` are not supported,
    and `norm_type` is ignored.
    """
    require_plain_lookup(max_norm, sparse)
    matrix, indices = all_to_device([weight, input])
    if matrix.ndim != 2:
        raise ValueError(f"an embedding's weight must be a matrix, not of shape {matrix.shape}")
    count, shape = matrix.shape[0], (*indices.shape, matrix.shape[1])
    padding = checked_padding_idx(padding_idx, count)
    indices = valid_labels(indices, count, f"an index is outside the range of {count} embeddings")
    if 0 in shape:
        return zeros_like(matrix, shape=shape)
    return _LOOK_UP(matrix, indices.reshape(-1), count, padding, scale_grad_by_freq).reshape(shape)
