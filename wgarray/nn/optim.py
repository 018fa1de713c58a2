"""Optimizers. Each writes its parameters in place, one fused kernel to a parameter."""

import math as _math
from collections.abc import Iterator
from typing import Any

from wgarray import tree as _tree
from wgarray._array.ndarray import ndarray as _ndarray
from wgarray._levels import capturing as _capturing
from wgarray._numpy import ufuncs as _ufuncs
from wgarray._numpy.creation import arange as _arange
from wgarray._numpy.creation import asarray as _asarray
from wgarray._numpy.creation import zeros_like as _zeros_like
from wgarray._numpy.selection import where as _where

__all__ = ["AdamW"]


def _parameters(params: Any) -> Any:
    params = list(params) if isinstance(params, Iterator) else params
    leaves = _tree.leaves(params)
    if not leaves:
        raise ValueError("the optimizer got no parameters")
    for x in leaves:
        if not isinstance(x, _ndarray) or x.dtype.kind != "f":
            raise TypeError(
                "an optimizer writes to floating-point wgarray arrays, but got "
                f"{getattr(x, 'dtype', '')} {type(x).__module__}.{type(x).__name__}"
            )
    return params


def _pairs(params: Any, grads: Any) -> list[tuple[Any, Any]]:
    """Each parameter with its gradient. Raises before anything is written if they do not match."""
    pairs: dict[int, tuple[Any, Any]] = {}

    def note(x: Any, gradient: Any) -> None:
        gradient = _asarray(gradient)
        if x.shape != gradient.shape:
            raise ValueError(f"a parameter of shape {x.shape} got a gradient of {gradient.shape}")
        # An array that is in the tree twice gets both shares of its gradient, and one step.
        pairs[id(x)] = (x, pairs[id(x)][1] + gradient if id(x) in pairs else gradient)

    if type(params) is list and not isinstance(grads, list):  # as from `model.parameters()`
        grads = _tree.leaves(grads)
    _tree.map(note, params, grads)
    return list(pairs.values())


class AdamW:
    """Adam with decoupled weight decay, with PyTorch's formula and defaults.

    Args:
        params: A module, or any tree of arrays.
        lr: The learning rate. The attribute may be changed between steps.
        betas: The decay of the running mean, and of the running mean square, of the gradient.
        eps: Added to the root of the mean square.
        weight_decay: Each step shrinks the parameters by `lr * weight_decay` of themselves.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        if min(lr, eps, weight_decay) < 0:
            raise ValueError("lr, eps and weight_decay must not be negative")
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be at least 0 and below 1, not {betas}")
        self.betas = betas
        self.eps = eps
        self.weight_decay = weight_decay
        self._params = _parameters(params)
        leaves = list({id(x): x for x in _tree.leaves(self._params)}.values())
        wide = ["float64" if x.itemsize == 8 else "float32" for x in leaves]
        self._moments = [(_zeros_like(x, d), _zeros_like(x, d)) for x, d in zip(leaves, wide)]
        self._steps = _zeros_like(leaves[0], max(wide), shape=())
        self._rate = _zeros_like(self._steps)
        self.lr = lr

    @property
    def lr(self) -> float:
        """The learning rate. It is on the device, so a compiled step sees each change."""
        return float(self._rate) if self._given is None else self._given

    @lr.setter
    def lr(self, rate: Any) -> None:
        self._rate[...] = rate
        self._given = float(rate) if isinstance(rate, int | float) else None  # not rounded

    def _settings(self) -> tuple[float, ...]:
        return *self.betas, self.eps, self.weight_decay

    def step(self, grads: Any) -> None:
        """Update the parameters from a tree of gradients, such as `wgarray.grad` gives."""
        pairs, (beta1, beta2) = _pairs(self._params, grads), self.betas
        if (capture := _capturing()) is not None:
            settings = self._settings()
            capture.conditions[id(self)] = lambda: self._settings() == settings
        self._steps += 1
        # 1 - beta ** steps for both betas. As one array they take one of a kernel's bindings.
        logs = [_math.log(beta) if beta else -_math.inf for beta in self.betas]
        places = _arange(3, dtype="int32", device=self._steps.device)
        first = places == 0
        exponents = _where(first, self._steps * logs[0], self._steps * logs[1])
        warmed = -_ufuncs.expm1(exponents)
        factors = _where(first, self._rate / warmed, 1 / _ufuncs.sqrt(warmed))
        factors = _where(places < 2, factors, 1 - self._rate * self.weight_decay)
        for (x, gradient), (mean, square) in zip(pairs, self._moments):
            gradient = gradient.astype(mean.dtype, copy=False)
            mean += (1 - beta1) * (gradient - mean)
            square[...] = beta2 * square + (1 - beta2) * (gradient * gradient)
            rate, correction, decay = factors.astype(mean.dtype, copy=False)
            change = rate * (mean / (_ufuncs.sqrt(square) * correction + self.eps))
            x[...] = x.astype(mean.dtype, copy=False) * decay - change
