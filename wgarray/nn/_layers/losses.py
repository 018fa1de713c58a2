"""The functions of `nn.losses`, as modules that hold their options."""

from __future__ import annotations

from collections.abc import (
    Callable,
)
from typing import ClassVar

from wgarray._array.ndarray import ndarray
from wgarray._types import ArrayLike
from wgarray.nn import losses
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _Loss(Module):
    """The base of the losses. A subclass sets `_function`, and calls `_set_options`."""

    _function: ClassVar[Callable[..., ndarray]]

    def _set_options(self, **options: ArrayLike | None) -> None:
        """Store the function's keyword arguments as attributes, and its weights as buffers."""
        self._options = tuple(options)
        for name, value in options.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: ndarray, target: ndarray) -> ndarray:
        options = {name: getattr(self, name) for name in self._options}
        return type(self)._function(input, target, **options)

    def extra_repr(self) -> str:
        return comma_separated(
            *format_settings(self, " ".join(x for x in self._options if x not in self._buffers))
        )


class CrossEntropyLoss(_Loss):
    """The negative log-likelihood of a target under softmax(input), by `losses.cross_entropy`.

    Args:
        weight: A weight for each of the C classes.
        ignore_index: A label that adds nothing to the loss.
        reduction: "mean", "sum", or "none" for the separate losses.
        label_smoothing: The fraction of each target that is spread over all classes.

    Shapes:
        input: Logits of shape (C,), (N, C) or (N, C, ...).
        target: Labels, shaped like the input without C, or probabilities shaped like the input.
        output: A scalar, or with "none" the input's shape without C.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> logits, labels = np.ones((2, 4), "float32"), np.asarray([2, 0], "int32")
    >>> nn.CrossEntropyLoss(reduction="none")(logits, labels).shape
    (2,)
    """

    _function = losses.cross_entropy

    def __init__(
        self,
        weight: ArrayLike | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        self._set_options(
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
        )


class NLLLoss(_Loss):
    """The loss -weight[label] * input[label] for log-probabilities, by `losses.nll_loss`.

    Args:
        weight: A weight for each of the C classes.
        ignore_index: A label that adds nothing to the loss.
        reduction: "mean", "sum", or "none" for the separate losses.

    Shapes:
        input: Log-probabilities of shape (C,), (N, C) or (N, C, ...).
        target: Labels, shaped like the input without C.
        output: A scalar, or with "none" the target's shape.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> log_probs = nn.LogSoftmax()(np.ones((2, 4), "float32"))
    >>> nn.NLLLoss(reduction="none")(log_probs, np.asarray([2, 0], "int32")).shape
    (2,)
    """

    _function = losses.nll_loss

    def __init__(
        self, weight: ArrayLike | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        self._set_options(weight=weight, ignore_index=ignore_index, reduction=reduction)


class MSELoss(_Loss):
    """The squared error (input - target) ** 2, for two arrays of one shape.

    Args:
        reduction: "mean" or "sum" for a scalar, or "none" for the loss of each element.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x, target = np.asarray([1, 3], "float32"), np.asarray([1, 1], "float32")
    >>> nn.MSELoss()(x, target).item()
    2.0
    """

    _function = losses.mse_loss

    def __init__(self, *, reduction: str = "mean") -> None:
        self._set_options(reduction=reduction)


class L1Loss(_Loss):
    """The absolute error |input - target|, for two arrays of one shape.

    Args:
        reduction: "mean" or "sum" for a scalar, or "none" for the loss of each element.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x, target = np.asarray([1, 3], "float32"), np.asarray([1, 1], "float32")
    >>> nn.L1Loss()(x, target).item()
    1.0
    """

    _function = losses.l1_loss

    def __init__(self, *, reduction: str = "mean") -> None:
        self._set_options(reduction=reduction)


class HuberLoss(_Loss):
    """A loss that is quadratic near the target and linear beyond, for two arrays of one shape.

        d = |input - target|
        loss = d ** 2 / 2 if d < delta else delta * (d - delta / 2)

    Args:
        reduction: "mean" or "sum" for a scalar, or "none" for the loss of each element.
        delta: The distance at which the loss turns linear.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x, target = np.asarray([1, 3], "float32"), np.asarray([1, 1], "float32")
    >>> nn.HuberLoss(reduction="none")(x, target).tolist()
    [0.0, 1.5]
    """

    _function = losses.huber_loss

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        self._set_options(reduction=reduction, delta=delta)


class SmoothL1Loss(_Loss):
    """The absolute error, made quadratic near the target, for two arrays of one shape.

        d = |input - target|
        loss = d ** 2 / (2 * beta) if d < beta else d - beta / 2

    Args:
        reduction: "mean" or "sum" for a scalar, or "none" for the loss of each element.
        beta: The distance at which the loss turns linear.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x, target = np.asarray([1, 3], "float32"), np.asarray([1, 1], "float32")
    >>> nn.SmoothL1Loss(reduction="none")(x, target).tolist()
    [0.0, 1.5]
    """

    _function = losses.smooth_l1_loss

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        self._set_options(reduction=reduction, beta=beta)


class BCEWithLogitsLoss(_Loss):
    """The binary cross-entropy of logits against probabilities, for two arrays of one shape.

        p = sigmoid(input)
        loss = -weight * (pos_weight * target * log(p) + (1 - target) * log(1 - p))

    Args:
        weight: A factor for each loss, which broadcasts to the input's shape.
        reduction: "mean" or "sum" for a scalar, or "none" for the loss of each element.
        pos_weight: A factor for the positive term, which broadcasts likewise.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x = np.ones((2, 4), "float32")
    >>> nn.BCEWithLogitsLoss(reduction="none")(x, x).shape
    (2, 4)
    """

    _function = losses.binary_cross_entropy_with_logits

    def __init__(
        self,
        weight: ArrayLike | None = None,
        *,
        reduction: str = "mean",
        pos_weight: ArrayLike | None = None,
    ) -> None:
        self._set_options(weight=weight, reduction=reduction, pos_weight=pos_weight)


class KLDivLoss(_Loss):
    """The Kullback-Leibler divergence, whose terms are target * (log(target) - input).

    The input holds log-probabilities, and the target holds probabilities of the same shape.

    Args:
        reduction: "mean" or "sum" for a scalar, or "none" for each term. "batchmean" divides the
            sum by the length of the first axis, and so gives the mean divergence.
        log_target: Whether the target holds log-probabilities too.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> target = np.full((2, 4), 0.25, "float32")
    >>> nn.KLDivLoss(reduction="batchmean")(np.log(target), target).shape
    ()
    """

    _function = losses.kl_div

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self._set_options(reduction=reduction, log_target=log_target)
