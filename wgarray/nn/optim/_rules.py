"""The optimizers' update rules, as formulas that write nothing themselves."""

from __future__ import annotations

import math
from collections.abc import (
    Iterator,
    Mapping,
)
from typing import Any, TypeAlias

from wgarray._array.ndarray import ndarray
from wgarray._names import stable
from wgarray._numpy.sorting.searching import where
from wgarray._numpy.ufuncs import expm1, maximum, sqrt

Settings: TypeAlias = Mapping[str, Any]
Updates: TypeAlias = Iterator[tuple[ndarray, ndarray]]  # arrays with their next values

MAX_FACTORS = 3  # the most that any rule's `factors` returns


class Rule:
    """How a parameter moves, given its gradient.

    `names` holds the names of all the moments (the arrays of state) that the rule may keep.
    """

    names: tuple[str, ...]

    def moments(self, settings: Settings) -> list[str]:
        """Return the names of the moments that these settings need. Each starts as zeros."""
        raise NotImplementedError

    def factors(self, settings: Settings, rate: ndarray, steps: ndarray) -> list[ndarray]:
        """Return the numbers for `update` that depend on the learning rate and the step counts.

        `steps` is a column with each parameter's count, this step included.
        """
        raise NotImplementedError

    def update(
        self,
        settings: Settings,
        x: ndarray,
        gradient: ndarray,
        state: dict[str, ndarray],
        factors: list[ndarray],
    ) -> Updates:
        """Yield each moment and then `x`, paired with its next value.

        The caller stores one before it asks for the next, so later formulas read the new moments.
        """
        raise NotImplementedError


def _descent_gradient(settings: Settings, x: ndarray, gradient: ndarray, decay: float) -> ndarray:
    """Return the gradient to descend: negated for `maximize`, and with weight decay added."""
    gradient = -gradient if settings["maximize"] else gradient
    return gradient + decay * x if decay else gradient


@stable
class Momentum(Rule):
    """The rule of `SGD`."""

    names = ("momentum_buffer",)

    def moments(self, settings: Settings) -> list[str]:
        return list(self.names) if settings["momentum"] else []

    def factors(self, settings: Settings, rate: ndarray, steps: ndarray) -> list[ndarray]:
        # The first gradient is not damped.
        return [rate, where(steps == 1, steps, 1 - settings["dampening"])]

    def update(
        self,
        settings: Settings,
        x: ndarray,
        gradient: ndarray,
        state: dict[str, ndarray],
        factors: list[ndarray],
    ) -> Updates:
        (rate, share), momentum = factors, settings["momentum"]
        direction = _descent_gradient(settings, x, gradient, settings["weight_decay"])
        if momentum:
            velocity = state["momentum_buffer"]
            yield velocity, momentum * velocity + share * direction
            direction = direction + momentum * velocity if settings["nesterov"] else velocity
        yield x, x - rate * direction


@stable
class AdaptiveMoments(Rule):
    """The rule of `Adam` and `AdamW`."""

    names = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    def moments(self, settings: Settings) -> list[str]:
        return list(self.names[: 2 + settings["amsgrad"]])

    def factors(self, settings: Settings, rate: ndarray, steps: ndarray) -> list[ndarray]:
        # 1 - beta ** steps, without the cancellation that would cost float32 three digits.
        first, second = (
            -expm1(steps * (math.log(beta) if beta else -math.inf)) for beta in settings["betas"]
        )
        return [rate / first, 1 / sqrt(second), 1 - rate * settings["weight_decay"]]

    def update(
        self,
        settings: Settings,
        x: ndarray,
        gradient: ndarray,
        state: dict[str, ndarray],
        factors: list[ndarray],
    ) -> Updates:
        (rate, correction, shrinkage), (beta1, beta2) = factors, settings["betas"]
        is_decoupled = settings["decoupled_weight_decay"]
        gradient = _descent_gradient(
            settings, x, gradient, 0 if is_decoupled else settings["weight_decay"]
        )
        mean, square = state["exp_avg"], state["exp_avg_sq"]
        yield mean, mean + (1 - beta1) * (gradient - mean)
        yield square, beta2 * square + (1 - beta2) * (gradient * gradient)
        if settings["amsgrad"]:
            largest = state["max_exp_avg_sq"]
            yield largest, maximum(largest, square)
            square = largest
        change = rate * (mean / (sqrt(square) * correction + settings["eps"]))
        yield x, (x * shrinkage if is_decoupled else x) - change


@stable
class RootMeanSquare(Rule):
    """The rule of `RMSprop`."""

    names = ("square_avg", "grad_avg", "momentum_buffer")

    def moments(self, settings: Settings) -> list[str]:
        wanted = True, settings["centered"], settings["momentum"]
        return [name for name, is_wanted in zip(self.names, wanted) if is_wanted]

    def factors(self, settings: Settings, rate: ndarray, steps: ndarray) -> list[ndarray]:
        return [rate]

    def update(
        self,
        settings: Settings,
        x: ndarray,
        gradient: ndarray,
        state: dict[str, ndarray],
        factors: list[ndarray],
    ) -> Updates:
        (rate,), alpha = factors, settings["alpha"]
        gradient = _descent_gradient(settings, x, gradient, settings["weight_decay"])
        square = state["square_avg"]
        yield square, alpha * square + (1 - alpha) * (gradient * gradient)
        if settings["centered"]:
            mean = state["grad_avg"]
            yield mean, mean + (1 - alpha) * (gradient - mean)
            square = maximum(square - mean * mean, 0)  # rounding could make it negative
        direction = gradient / (sqrt(square) + settings["eps"])
        if settings["momentum"]:
            velocity = state["momentum_buffer"]
            yield velocity, settings["momentum"] * velocity + direction
            direction = velocity
        yield x, x - rate * direction
