"""Loss functions."""

from typing import Any

from wgarray._array.core import wrap as _wrap
from wgarray._array.ranges import known_facts as _known_facts
from wgarray._levels import is_traced as _is_traced
from wgarray._numpy.creation import arange as _arange
from wgarray._numpy.creation import asarray as _asarray
from wgarray._numpy.selection import where as _where
from wgarray._numpy.shapes import moveaxis as _moveaxis
from wgarray._primitives.gather import checked as _checked
from wgarray.nn._functions.activations import log_softmax as _log_softmax

__all__ = ["cross_entropy"]


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """The negative log-likelihood of class labels under softmax(input).

    Args:
        input: Logits of shape (C,), (N, C) or (N, C, ...).
        target: Integer labels, shaped like `input` without its class axis. A label out of range
            raises IndexError: at the call if the host knows the labels, or else at the next read.
        weight: A weight for each class.
        ignore_index: A label that counts for nothing.
        reduction: "mean" (weighted), "sum" or "none".
        label_smoothing: The share of each target that is spread over all classes.
    """
    logits, labels = _asarray(input), _asarray(target)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    if labels.dtype.kind not in "iu":
        raise TypeError(f"target must hold integer class labels, not {labels.dtype}")
    if logits.dtype.kind != "f":
        raise TypeError(f"input must hold floating-point logits, not {logits.dtype}")
    dtype = logits.dtype
    logits = logits.astype("float32") if dtype == "float16" else logits  # sums would overflow
    logits = _moveaxis(logits, 1, -1) if logits.ndim > 2 else logits
    if not logits.ndim or labels.shape != logits.shape[:-1]:
        raise ValueError(
            f"a target of shape {labels.shape} does not fit logits of {_asarray(input).shape}"
        )
    classes = logits.shape[-1]
    counted = labels != ignore_index
    chosen = _valid_labels(labels, counted, classes, ignore_index)[..., None] == _arange(
        classes, dtype="uint32", device=logits.device
    )
    surprise = -_log_softmax(logits)
    shares = counted.astype(logits.dtype)
    if weight is not None:
        weight = _asarray(weight, logits.dtype)
        if weight.shape != (classes,):
            raise ValueError(f"weight must have shape ({classes},), not {weight.shape}")
        surprise = surprise * weight
        shares = shares * _where(chosen, weight, 0).sum(axis=-1)
    losses = _where(chosen, surprise, 0).sum(axis=-1)
    if label_smoothing:
        losses = (1 - label_smoothing) * losses + label_smoothing * surprise.mean(axis=-1)
    losses = _where(counted, losses, 0)[()]
    if reduction != "none":
        losses = losses.sum() if reduction == "sum" else losses.sum() / shares.sum()
    return losses.astype(dtype, copy=False)


def _valid_labels(labels: Any, counted: Any, classes: int, ignore_index: int) -> Any:
    """The labels as uint32, with 0 for the ignored ones."""
    problem = f"a label is outside the range of {classes} classes"
    facts = _known_facts(labels) if labels.size else None
    if facts is not None and facts.low >= 0 and facts.high < classes:
        return labels.astype("uint32")
    if labels.size and labels._storage.node.host is not None and not _is_traced(labels):
        host = labels.__array__()
        if ((host != ignore_index) & ((host < 0) | (host >= classes))).any():
            raise IndexError(problem)
    # As unsigned, a negative label is out of range instead of counting from the end.
    unsigned = _where(counted, labels, 0).astype("uint64" if labels.itemsize == 8 else "uint32")
    return _wrap(_checked(unsigned, classes, problem))
