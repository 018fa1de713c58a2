"""The functions of `nn.losses` as modules, which hold their settings. Weights are buffers."""

from typing import Any

from wgarray.nn import losses
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _Loss(Module):
    _function: Any

    def _set_options(self, **options: Any) -> None:
        self._options = tuple(options)
        for name, value in options.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: Any, target: Any) -> Any:
        options = {name: getattr(self, name) for name in self._options}
        return type(self)._function(input, target, **options)

    def extra_repr(self) -> str:
        return comma_separated(
            *format_settings(self, " ".join(x for x in self._options if x not in self._buffers))
        )


class CrossEntropyLoss(_Loss):
    """The negative log-likelihood under softmax(input); see `losses.cross_entropy`."""

    _function = losses.cross_entropy

    def __init__(
        self,
        weight: Any = None,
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
    """-weight[label] * input[label]; see `losses.nll_loss`."""

    _function = losses.nll_loss

    def __init__(
        self, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        self._set_options(weight=weight, ignore_index=ignore_index, reduction=reduction)


class MSELoss(_Loss):
    """(input - target) ** 2"""

    _function = losses.mse_loss

    def __init__(self, *, reduction: str = "mean") -> None:
        self._set_options(reduction=reduction)


class L1Loss(_Loss):
    """|input - target|"""

    _function = losses.l1_loss

    def __init__(self, *, reduction: str = "mean") -> None:
        self._set_options(reduction=reduction)


class HuberLoss(_Loss):
    """Quadratic within `delta` of the target, and linear beyond; see `losses.huber_loss`."""

    _function = losses.huber_loss

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        self._set_options(reduction=reduction, delta=delta)


class SmoothL1Loss(_Loss):
    """`HuberLoss` with delta = beta, divided by beta."""

    _function = losses.smooth_l1_loss

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        self._set_options(reduction=reduction, beta=beta)


class BCEWithLogitsLoss(_Loss):
    """The cross-entropy of sigmoid(input); see `losses.binary_cross_entropy_with_logits`."""

    _function = losses.binary_cross_entropy_with_logits

    def __init__(
        self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
    ) -> None:
        self._set_options(weight=weight, reduction=reduction, pos_weight=pos_weight)


class KLDivLoss(_Loss):
    """target * (log(target) - input); see `losses.kl_div`."""

    _function = losses.kl_div

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self._set_options(reduction=reduction, log_target=log_target)
