"""The optimizers, with PyTorch's arguments.

They accept `foreach`, `fused` and `capturable`, since every step is already all three.
"""

from typing import Any

from wgarray.nn.optim import _rules
from wgarray.nn.optim._optimizer import Optimizer


class SGD(Optimizer):
    """Gradient descent: x -= lr * v, where v = momentum * v + (1 - dampening) * gradient.

    Args:
        params: A module, any tree of arrays, or a list of groups. A group is a dict with such a
            tree under "params", and any settings that differ.
        lr: The learning rate. Changing it never retraces a compiled step.
        momentum: The share of the velocity `v` that outlasts a step.
        dampening: The share of each gradient but the first that is left out of the velocity.
        weight_decay: This multiple of a parameter is added to its gradient.
        nesterov: Whether to move along `gradient + momentum * v` instead.
        maximize: Whether to ascend.
    """

    _kind, _rule = "SGD", _rules.Momentum()

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (dampening or not momentum):
            raise ValueError("nesterov needs some momentum and no dampening")
        super().__init__(
            params,
            differentiable,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of its running mean square.

    Args:
        params: A module, any tree of arrays, or a list of groups; see `SGD`.
        lr: The learning rate. Changing it never retraces a compiled step.
        betas: The decay of the mean, and of the mean square.
        eps: Added to the root.
        weight_decay: This multiple of a parameter is added to its gradient.
        amsgrad: Whether to use the largest mean square so far.
        maximize: Whether to ascend.
        decoupled_weight_decay: Whether to decay as `AdamW` does.
    """

    _kind, _rule = "Adam", _rules.AdaptiveMoments()

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            differentiable,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            decoupled_weight_decay=decoupled_weight_decay,
        )


class AdamW(Adam):
    """`Adam`, but each step shrinks the parameters by `lr * weight_decay` of themselves."""

    _kind = "AdamW"

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            differentiable=differentiable,
            decoupled_weight_decay=True,
        )


class RMSprop(Optimizer):
    """Steps by the gradient over the root of its running mean square.

    Args:
        params: A module, any tree of arrays, or a list of groups; see `SGD`.
        lr: The learning rate. Changing it never retraces a compiled step.
        alpha: The decay of the running means.
        eps: Added to the root.
        weight_decay: This multiple of a parameter is added to its gradient.
        momentum: The share of each step that is added to the next.
        centered: Whether to use the running variance instead of the mean square.
        maximize: Whether to ascend.
    """

    _kind, _rule = "RMSprop", _rules.RootMeanSquare()

    def __init__(
        self,
        params: Any,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            differentiable,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )
