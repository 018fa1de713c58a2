"""The optimizers, with PyTorch's arguments."""

from __future__ import annotations

from wgarray._array.ndarray import ndarray
from wgarray.nn.optim import _rules
from wgarray.nn.optim._optimizer import Optimizer


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum.

        v = momentum * v + (1 - dampening) * gradient
        x -= lr * v

    Each setting is also an attribute, which may be changed between steps.

    Args:
        params: A module, any tree of arrays, or a list of groups. A group is a dict with such a
            tree under "params", and any settings that differ.
        lr: The learning rate. Changing it never retraces a compiled step.
        momentum: The fraction of the velocity `v` that outlasts a step.
        dampening: The fraction of each gradient but the first that is left out of the velocity. It
            applies only with momentum.
        weight_decay: The multiple of a parameter that is added to its gradient.
        nesterov: Whether to move along `gradient + momentum * v` instead of along `v`.
        maximize: Whether to ascend instead of descending.
        foreach, fused: Ignored, since every step is already fused.
        differentiable: Not supported, and must be False.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x = np.asarray([1, 2], "float32")
    >>> optimizer = nn.optim.SGD([x], lr=0.25)
    >>> optimizer.step([2 * x])  # the gradient of sum(x ** 2)
    >>> x.tolist()
    [0.5, 1.0]
    """

    _kind, _rule = "SGD", _rules.Momentum()

    def __init__(
        self,
        params: object,
        lr: float | ndarray = 1e-3,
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
    """An optimizer that divides the gradient's running mean by its running root mean square.

        m = beta1 * m + (1 - beta1) * gradient
        v = beta2 * v + (1 - beta2) * gradient ** 2
        x -= lr * m / (1 - beta1 ** t) / (sqrt(v / (1 - beta2 ** t)) + eps)  # at step t

    Args:
        params: A module, any tree of arrays, or a list of groups; see `SGD`.
        lr: The learning rate. Changing it never retraces a compiled step.
        betas: The decay rates of `m` and of `v`.
        eps: What is added to the root.
        weight_decay: The multiple of a parameter that is added to its gradient.
        amsgrad: Whether to use the largest `v` so far.
        foreach, capturable, fused: Ignored, since every step is fused and works inside `jit`.
        maximize: Whether to ascend instead of descending.
        differentiable: Not supported, and must be False.
        decoupled_weight_decay: Whether to decay as `AdamW` does.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x = np.asarray([1, 2], "float32")
    >>> optimizer = nn.optim.Adam([x], lr=0.25)
    >>> optimizer.step([2 * x])  # the gradient of sum(x ** 2)
    >>> [round(value, 2) for value in x.tolist()]
    [0.75, 1.75]
    """

    _kind, _rule = "Adam", _rules.AdaptiveMoments()

    def __init__(
        self,
        params: object,
        lr: float | ndarray = 1e-3,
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
    """`Adam` with a weight decay that is kept out of the running means.

    Each step multiplies the parameters by 1 - lr * weight_decay, and then moves them as `Adam`
    does. The other arguments are those of `Adam`.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x = np.asarray([1, 2], "float32")
    >>> optimizer = nn.optim.AdamW([x], lr=0.25, weight_decay=0.2)
    >>> optimizer.step([2 * x])  # the gradient of sum(x ** 2)
    >>> [round(value, 2) for value in x.tolist()]
    [0.7, 1.65]
    """

    _kind = "AdamW"

    def __init__(
        self,
        params: object,
        lr: float | ndarray = 1e-3,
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
    """An optimizer that divides the gradient by its running root mean square.

        v = alpha * v + (1 - alpha) * gradient ** 2
        x -= lr * gradient / (sqrt(v) + eps)

    Args:
        params: A module, any tree of arrays, or a list of groups; see `SGD`.
        lr: The learning rate. Changing it never retraces a compiled step.
        alpha: The decay rate of the running means.
        eps: What is added to the root.
        weight_decay: The multiple of a parameter that is added to its gradient.
        momentum: The fraction of each step that is added to the next.
        centered: Whether to use the running variance instead of the mean square `v`.
        capturable, foreach: Ignored, since every step is fused and works inside `jit`.
        maximize: Whether to ascend instead of descending.
        differentiable: Not supported, and must be False.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x = np.asarray([1, 2], "float32")
    >>> optimizer = nn.optim.RMSprop([x], lr=0.01)
    >>> optimizer.step([2 * x])  # the gradient of sum(x ** 2)
    >>> [round(value, 2) for value in x.tolist()]
    [0.9, 1.9]
    """

    _kind, _rule = "RMSprop", _rules.RootMeanSquare()

    def __init__(
        self,
        params: object,
        lr: float | ndarray = 1e-2,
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
