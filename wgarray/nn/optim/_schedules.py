"""Learning rate schedules.

Each formula works on Python's numbers when `step` is called outside traced code, and on device
scalars when it is called inside.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import (
    Callable,
    Iterable,
    Mapping,
    Sequence,
)
from typing import Any, ClassVar, TypeAlias, TypeGuard

from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import INT32
from wgarray._errors import TracingError
from wgarray._numpy.sorting.searching import where
from wgarray._numpy.ufuncs import exp, sin
from wgarray.nn.optim import _state_dicts, _validation
from wgarray.nn.optim._jit_state import Number, persistent_arrays, require_untraced
from wgarray.nn.optim._optimizer import Optimizer

_Scalar: TypeAlias = float | ndarray  # a Python number, or in traced code a device scalar
_RateFunction: TypeAlias = Callable[[Any], _Scalar]  # its epoch is an int or a device scalar


def _is_traced(x: object) -> TypeGuard[ndarray]:
    return isinstance(x, Array)


def _select(condition: bool | ndarray, x: _Scalar, y: _Scalar) -> _Scalar:
    """Return `x` if the condition holds, or else `y`, on the host or on the device."""
    return where(condition, x, y) if _is_traced(condition) else x if condition else y


def _as_real(rate: Any, count: _Scalar) -> _Scalar:
    """Return a count as a real number that does not widen the dtype of `rate`."""
    return count.astype(rate.dtype) if _is_traced(count) else float(count)


def _power(base: float, count: _Scalar) -> _Scalar:
    if not _is_traced(count):
        return base**count
    # Rounding a base near 1 to float32 would cost more with each step than rounding its logarithm.
    return where(count == 0, 1, exp(count * (math.log(base) if base else -math.inf)))


def _fraction(name: str, value: object) -> float:
    return _validation.real(name, value, 0, 1)


def _milestones(name: str, values: Iterable[object]) -> tuple[int, ...]:
    return tuple(_validation.integer(name, x) for x in values)


class Scheduler:
    """The base class of the schedules.

    It sets the rate of each group to `floor + (initial_lr - floor) * factor(epoch)`. A rate that
    something else has changed is scaled by as much as the factor changes, so schedules on one
    optimizer multiply, as PyTorch's do.
    """

    # The check of each setting. A setting is an attribute, and a state dict holds it.
    _checks: ClassVar[dict[str, Callable[[str, Any], object]]] = {}

    def __init__(self, optimizer: Optimizer, last_epoch: int, **settings: object) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule needs an optimizer, not {type(optimizer).__name__}")
        if last_epoch != -1:
            raise NotImplementedError("last_epoch must be -1; resume with load_state_dict")
        require_untraced(type(self).__name__)
        for name, value in settings.items():
            setattr(self, name, value)
        self.optimizer = optimizer
        self._epoch = Number(0, INT32, optimizer._groups[0]._steps.device)
        groups = optimizer._groups
        bases = [group.get("initial_lr", group["lr"]) for group in groups]
        rates = [self._initial_rate(n, bases[n], group["lr"]) for n, group in enumerate(groups)]
        self._set_rates(rates)
        for group, base in zip(groups, bases):
            group["initial_lr"] = base

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(
            name, self._checks[name](name, value) if name in self._checks else value
        )

    def _factor(self, epoch: _Scalar) -> _Scalar:
        """Return the factor of the initial rate at an epoch."""
        raise NotImplementedError

    def _floor(self) -> float:
        """Return the rate for a factor of zero."""
        return 0.0

    def _initial_rate(self, index: int, base: float, rate: float) -> _Scalar:
        """Return the rate at epoch 0 of the group at `index`, whose `initial_lr` is `base`."""
        return rate * self._factor(0.0)

    def _next_rate(self, index: int, base: float, rate: _Scalar, epoch: _Scalar) -> _Scalar:
        """Return the rate at `epoch` of the group at `index`, given its previous `rate`."""
        floor = self._floor()
        before, now = (self._factor(_as_real(rate, count)) for count in (epoch - 1, epoch))
        span, is_spent = base - floor, before == 0
        scaled = floor + (rate - floor) / _select(is_spent, 1, before) * now
        changed = _select(is_spent, rate + span * now, _select(now == before, rate, scaled))
        # The closed form, where it applies, keeps rounding errors from adding up.
        return _select(rate == floor + span * before, floor + span * now, changed)

    def _set_rates(self, rates: Sequence[_Scalar]) -> None:
        rates = [_validation.real_or_array("lr", rate) for rate in rates]
        for group, rate in zip(self.optimizer._groups, rates):
            group["lr"] = rate

    @property
    def last_epoch(self) -> int:
        """The number of times that `step` has been called. In traced code it is a device scalar."""
        return self._epoch.get()

    @property
    def base_lrs(self) -> list[float]:
        """The initial rate of each group."""
        return [group["initial_lr"] for group in self.optimizer._groups]

    def get_last_lr(self) -> list[float]:
        """Return the present rate of each group. In traced code they are device scalars."""
        return [group["lr"] for group in self.optimizer._groups]

    def step(self) -> None:
        """Set the rates for the next epoch, which may be as short as one step of the optimizer."""
        self.optimizer._sync_with_parameters()
        groups = self.optimizer._groups
        with persistent_arrays(self):
            self._epoch.move(INT32, groups[0]._steps.device)
        epoch = self._epoch.get() + 1
        self._set_rates(
            [
                self._next_rate(n, group["initial_lr"], group["lr"], epoch)
                for n, group in enumerate(groups)
            ]
        )
        self._epoch.set(epoch)

    def _saved_settings(self) -> dict[str, Any]:
        return {"kind": type(self).__name__} | {name: getattr(self, name) for name in self._checks}

    def _settings_faults(self, saved: Mapping[str, Any]) -> list[str]:
        """Return what is wrong with the settings in a state dict."""
        if saved.get("kind") != type(self).__name__:
            return [f"it has a {saved.get('kind')} in place of a {type(self).__name__}"]
        checks = self._checks.items()
        return [
            x
            for name, check in checks
            for x in _state_dicts.faults_of(check, name, saved.get(name))
        ]

    def _load_settings(self, saved: Mapping[str, Any]) -> None:
        for name in self._checks:
            setattr(self, name, saved[name])

    def state_dict(self) -> dict[str, Any]:
        """Return the settings, the epoch and the rates, as Python values."""
        require_untraced("state_dict")
        progress: Any = {"base_lrs": self.base_lrs, "last_lr": self.get_last_lr()}
        return _state_dicts.with_header(
            **self._saved_settings(), last_epoch=self.last_epoch, **progress
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the settings and the epoch, and give the optimizer the rates of that time.

        If they do not fit, ValueError lists the faults and nothing is changed.
        """
        kind, groups = type(self).__name__, self.optimizer._groups
        _state_dicts.check_header(state_dict, kind, ["last_epoch", "base_lrs", "last_lr"])
        faults = self._settings_faults(state_dict)
        faults += _state_dicts.faults_of(
            _validation.integer, "last_epoch", state_dict["last_epoch"]
        )
        for name in ("base_lrs", "last_lr"):
            if len(rates := state_dict[name]) != len(groups):
                faults.append(f"{name} has {len(rates)} rates, but needs {len(groups)}")
            faults += [
                x for rate in rates for x in _state_dicts.faults_of(_validation.real, name, rate)
            ]
        _state_dicts.raise_faults(kind, faults)
        self._load_settings(state_dict)
        self._epoch.set(int(state_dict["last_epoch"]))
        for group, base, rate in zip(groups, state_dict["base_lrs"], state_dict["last_lr"]):
            group.update(initial_lr=base, lr=rate)


class LinearLR(Scheduler):
    """A schedule whose factor goes evenly from `start_factor` to `end_factor`.

    It takes `total_iters` epochs, and then stays. Each rate is the initial one times the factor.
    """

    _checks: ClassVar = {
        "start_factor": lambda name, x: _validation.positive(name, x, 1),
        "end_factor": _fraction,
        "total_iters": _validation.positive,
    }
    start_factor: float
    end_factor: float
    total_iters: float

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        factors = {"start_factor": start_factor, "end_factor": end_factor}
        super().__init__(optimizer, last_epoch, **factors, total_iters=total_iters)

    def _factor(self, epoch: _Scalar) -> _Scalar:
        total = self.total_iters
        between = (self.start_factor * (total - epoch) + self.end_factor * epoch) / total
        return _select(epoch < total, between, self.end_factor)


class ConstantLR(Scheduler):
    """A schedule that multiplies the rate by `factor` for the first `total_iters` epochs."""

    _checks: ClassVar = {"factor": _fraction, "total_iters": _validation.real}
    factor: float
    total_iters: float

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, last_epoch, factor=factor, total_iters=total_iters)

    def _factor(self, epoch: _Scalar) -> _Scalar:
        is_early = _as_real(epoch, epoch < self.total_iters)
        return is_early * self.factor + (1 - is_early)


class ExponentialLR(Scheduler):
    """A schedule that multiplies the rate by `gamma` at each epoch."""

    _checks: ClassVar = {"gamma": _validation.real}
    gamma: float

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch, gamma=gamma)

    def _factor(self, epoch: _Scalar) -> _Scalar:
        return _power(self.gamma, epoch)


class StepLR(Scheduler):
    """A schedule that multiplies the rate by `gamma` once in every `step_size` epochs.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> optimizer = nn.optim.SGD([np.asarray([1, 2], "float32")], lr=1.0)
    >>> schedule = nn.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    >>> for _ in range(3):
    ...     schedule.step()
    ...     print(optimizer.lr)
    1.0
    0.5
    0.5
    """

    _checks: ClassVar = {"step_size": _validation.positive, "gamma": _validation.real}
    step_size: float
    gamma: float

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, step_size=step_size, gamma=gamma)

    def _factor(self, epoch: _Scalar) -> _Scalar:
        return _power(self.gamma, epoch // self.step_size)


class MultiStepLR(Scheduler):
    """A schedule that multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    _checks: ClassVar = {"milestones": _milestones, "gamma": _validation.real}
    milestones: tuple[int, ...]
    gamma: float

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, last_epoch, milestones=milestones, gamma=gamma)

    def _factor(self, epoch: _Scalar) -> _Scalar:
        passed = sum((_as_real(epoch, epoch >= x) for x in self.milestones), 0 * epoch)
        return _power(self.gamma, passed)


class CosineAnnealingLR(Scheduler):
    """A schedule that lowers the rate to `eta_min` along half a cosine, in `T_max` epochs.

    After that the cosine goes on, so the rate rises again.
    """

    _checks: ClassVar = {"T_max": _validation.positive, "eta_min": _validation.real}
    T_max: float
    eta_min: float

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, T_max=T_max, eta_min=eta_min)

    def _floor(self) -> float:
        return self.eta_min

    def _factor(self, epoch: _Scalar) -> _Scalar:
        # (1 + cos) / 2 as a square, which keeps its digits near the bottom and is 0 there.
        period = 2 * self.T_max
        return sin((self.T_max - epoch % period) / period * math.pi) ** 2


class LambdaLR(Scheduler):
    """A schedule that sets the rate to the initial one times `lr_lambda(epoch)`.

    `lr_lambda` may be a list with a function for each group. Outside traced code the epoch is an
    int. Inside, it is a floating-point device scalar, so the function must use `wgarray.where`,
    `wgarray.minimum` and the like. A state dict does not hold the functions.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: _RateFunction | Sequence[_RateFunction],
        last_epoch: int = -1,
    ) -> None:
        self._functions: Any = (
            tuple(lr_lambda) if isinstance(lr_lambda, list | tuple) else lr_lambda
        )
        super().__init__(optimizer, last_epoch)

    def _function(self, index: int) -> _RateFunction:
        functions, count = self._functions, len(self.optimizer._groups)
        if type(functions) is tuple and len(functions) != count:
            raise ValueError(f"lr_lambda has {len(functions)} functions for {count} groups")
        return functions[index] if type(functions) is tuple else functions

    def _initial_rate(self, index: int, base: float, rate: float) -> _Scalar:
        return base * self._function(index)(0)

    def _next_rate(self, index: int, base: float, rate: _Scalar, epoch: _Scalar) -> _Scalar:
        if not _is_traced(epoch):
            return base * self._function(index)(epoch)
        try:
            factor = self._function(index)(_as_real(rate, epoch))
        except TracingError as error:
            error.add_note("lr_lambda may read its epoch if scheduler.step() is called outside")
            raise
        assert _is_traced(rate)
        return base * (factor.astype(rate.dtype) if _is_traced(factor) else float(factor))


class SequentialLR(Scheduler):
    """A schedule that follows each of `schedulers` in turn.

    At each epoch in `milestones`, the next one starts from its own epoch 0.
    """

    _checks: ClassVar = {"milestones": _milestones}
    milestones: tuple[int, ...]

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[Scheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._schedulers = tuple(schedulers)
        if not all(isinstance(x, Scheduler) and x.optimizer is optimizer for x in self._schedulers):
            raise ValueError("each of the schedulers must be a schedule for the same optimizer")
        self._check_order(milestones)
        super().__init__(optimizer, last_epoch, milestones=milestones)

    def _check_order(self, milestones: Sequence[int]) -> None:
        if len(milestones) != len(self._schedulers) - 1 or list(milestones) != sorted(milestones):
            raise ValueError(
                f"milestones must be in order, with one between each two of the "
                f"{len(self._schedulers)} schedulers, but are {list(milestones)}"
            )

    def _initial_rate(self, index: int, base: float, rate: float) -> _Scalar:
        return self._schedulers[self.milestones.count(0)]._initial_rate(index, base, base)

    def _next_rate(self, index: int, base: float, rate: _Scalar, epoch: _Scalar) -> _Scalar:
        stages = list(zip((0, *self.milestones), self._schedulers))
        if not _is_traced(epoch):
            start, stage = stages[bisect.bisect_right(self.milestones, epoch)]
            if epoch == start:
                return stage._initial_rate(index, base, base)
            return stage._next_rate(index, base, rate, epoch - start)
        assert _is_traced(rate)
        found = rate
        for start, stage in stages:
            found = where(epoch > start, stage._next_rate(index, base, rate, epoch - start), found)
            first = _validation.real_or_array("lr", stage._initial_rate(index, base, base))
            found = where(epoch == start, first, found).astype(rate.dtype)
        return found

    def _saved_settings(self) -> dict[str, Any]:
        inner = [x._saved_settings() for x in self._schedulers]
        return super()._saved_settings() | {"schedulers": inner}

    def _settings_faults(self, saved: Mapping[str, Any]) -> list[str]:
        if faults := super()._settings_faults(saved):
            return faults
        if len(inner := saved.get("schedulers", ())) != len(self._schedulers):
            return [f"it has {len(inner)} schedulers, but needs {len(self._schedulers)}"]
        faults = _state_dicts.faults_of(self._check_order, saved["milestones"])
        return faults + [
            x for own, y in zip(self._schedulers, inner) for x in own._settings_faults(y)
        ]

    def _load_settings(self, saved: Mapping[str, Any]) -> None:
        super()._load_settings(saved)
        for own, inner in zip(self._schedulers, saved["schedulers"]):
            own._load_settings(inner)
