"""Dynamic loss scaling, for training in float16."""

from __future__ import annotations

import functools
import math
import operator
import weakref
from collections import Counter
from collections.abc import (
    Callable,
    Iterable,
    Mapping,
)
from typing import Any

import numpy

from wgarray import tree
from wgarray._array.convert import stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.node import Node
from wgarray._dtypes import FLOAT16, FLOAT32, INT32
from wgarray._layouts import Shape
from wgarray._names import stable
from wgarray._numpy.creation.from_shape import zeros
from wgarray._numpy.sorting.searching import where
from wgarray._numpy.ufuncs import isfinite, maximum
from wgarray._runtime.adapters import DeviceLike
from wgarray.nn._functions.operands import widened
from wgarray.nn.optim import _state_dicts, _validation
from wgarray.nn.optim._clipping import Tree, flatten, unscaled
from wgarray.nn.optim._jit_state import Number, require_untraced
from wgarray.nn.optim._optimizer import Optimizer, as_tree

# The event bits, which record what has happened since the last update. They are on the device,
# since each call may be in a compiled function of its own.
UNSCALED, UNSCALING_OVERFLOWED, STEP_SKIPPED = 1, 2, 4

SMALLEST_SCALE = 2.0**-126  # from zero, a scale could never grow again
LARGEST_SCALE = float(numpy.finfo(FLOAT32).max)


def _scale(name: str, value: object) -> float:
    return _validation.real(name, value, SMALLEST_SCALE, LARGEST_SCALE)


_CHECKS: dict[str, Callable[[str, object], float]] = {
    "growth_factor": lambda name, x: _validation.real(name, x, math.nextafter(1, 2)),
    "backoff_factor": lambda name, x: _validation.positive(name, x, math.nextafter(1, 0)),
    "growth_interval": lambda name, x: _validation.integer(name, x, 1),
}


@stable
class _Round:
    """What the host has seen of a scaler's calls since its last update, for catching misuse.

    Attributes:
        node: The node of the scaler's event bits when this record was last up to date.
        scaled: The arrays that were given to `unscale`, by id.
        shapes: The shapes of the arrays that `unscale` returned, less those that a step has taken.
        taken: The arrays that a step has taken as unscaled, by id.
        has_unscaled: Whether `unscale` has been called.
        optimizers: The ids of the optimizers that have been stepped.
    """

    def __init__(self) -> None:
        self.node: Node | None = None
        self.scaled: weakref.WeakValueDictionary[int, ndarray] = weakref.WeakValueDictionary()
        self.shapes: Counter[Shape] = Counter()
        self.taken: weakref.WeakValueDictionary[int, ndarray] = weakref.WeakValueDictionary()
        self.has_unscaled = False
        self.optimizers: set[int] = set()

    def take(self, leaves: list[ndarray]) -> None:
        """Record that a step takes these gradients. Raise unless `unscale` could have made them."""
        fresh = [x for x in leaves if id(x) not in self.taken]
        shapes = Counter(x.shape for x in fresh)
        if any(x.dtype == FLOAT16 or id(x) in self.scaled for x in fresh) or shapes - self.shapes:
            raise RuntimeError(
                "unscale() has been called, but these gradients did not come from it; it returns "
                "new gradients, so pass those on, and unscale those of every optimizer or of none"
            )
        self.shapes -= shapes
        self.taken.update({id(x): x for x in fresh})

    def __reduce__(self) -> tuple[object, ...]:
        return _Round, ()


class GradScaler:
    """A loss scaler, which keeps small float16 gradients from rounding to zero.

    It multiplies the loss by as much as the gradients can bear, and skips any step in which they
    overflow. Nothing is read back. A training step goes:

        grads = wgarray.grad(lambda m: scaler.scale(loss(m, x, y)))(model)
        grads, norm = clip_grad_norm(scaler.unscale(grads), 1.0)  # optional
        scaler.step(optimizer, grads)
        scaler.update()

    The first few steps are usually skipped, while the scale comes down. A float16 loss always
    overflows its own gradient at a scale of 65536, so compute the loss in float32 to go higher.

    Args:
        device: The device of the model. PyTorch's "cuda" stands for the default device.
        init_scale: The first scale.
        growth_factor: What the scale is multiplied by after `growth_interval` finite steps in a
            row.
        backoff_factor: What the scale is multiplied by after a step that is not finite.
        growth_interval: The number of finite steps in a row after which the scale grows.
        enabled: Whether to scale at all. If not, no step is skipped either.
    """

    _unguarded = ("_round",)  # `jit` need not trace again when this changes

    def __init__(
        self,
        device: DeviceLike | None = None,
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        device = None if device == "cuda" else device
        given = zip(_CHECKS.items(), (growth_factor, backoff_factor, growth_interval))
        self._settings = {name: check(name, x) for (name, check), x in given}
        self._enabled = _validation.flag("enabled", enabled)
        self._scale = Number(_scale("init_scale", init_scale), FLOAT32, device)
        self._streak = zeros((), INT32, device=device)
        self._events = zeros((), INT32, device=device)
        self._round = _Round()

    def _current_round(self) -> _Round:
        """Return the host's record of the calls since the last update, renewed if it is stale."""
        if self._round.node is not self._events._storage.node:  # compiled code has run since
            self._round = _Round()
        return self._round

    def _record_events(self, events: ndarray) -> None:
        """Set some of the event bits on the device."""
        self._events |= events
        self._round.node = self._events._storage.node

    def _all_finite(self, gradients: Iterable[ndarray]) -> ndarray:
        each = (isfinite(x).all() for x in gradients if x.size)
        return functools.reduce(operator.and_, each, self._scale.array > 0)

    @device_only
    def scale(self, outputs: Tree) -> Tree:
        """Return a loss, or a tree of them, times the scale. The result is in float32 or wider."""
        if not self._enabled:
            return outputs
        scale = self._scale.array
        return tree.map(
            lambda x: widened(to_device(x, None, stream_among([scale]))) * scale, outputs
        )

    @device_only
    def unscale(self, grads: Tree) -> Tree:
        """Return a new tree with the true gradients, in float32 or wider, to clip or to inspect.

        Until `update`, `step` then expects gradients that came from here.
        """
        if not self._enabled:
            return grads
        (leaves, structure), seen = flatten(grads), self._current_round()
        if any(id(x) in unscaled or id(x) in seen.taken for x in leaves):
            raise RuntimeError("these gradients have been unscaled already")
        multiplier = 1 / self._scale.array
        results = [widened(x) * multiplier for x in leaves]
        overflowed = ~self._all_finite(results)  # noted now, since clipping could hide it
        self._record_events(UNSCALED + UNSCALING_OVERFLOWED * overflowed.astype(INT32))
        unscaled.update({id(x): x for x in results})
        seen.scaled.update({id(x): x for x in leaves})
        seen.shapes.update(x.shape for x in leaves)
        seen.has_unscaled = True
        return tree.unflatten(structure, results)

    @device_only
    def step(self, optimizer: Optimizer, grads: object) -> None:
        """Step an optimizer, or leave it and its parameters unchanged if a gradient is not finite.

        The gradients are unscaled on the way, unless `unscale` was called since the last `update`.
        """
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"step needs an optimizer, not {type(optimizer).__name__}")
        if not self._enabled:
            optimizer.step(grads)
            return
        grads, seen = as_tree(grads), self._current_round()
        if id(optimizer) in seen.optimizers:
            raise RuntimeError("this optimizer has been stepped already; call update() first")
        gradients, (leaves, _) = optimizer._gradients(grads), flatten(grads)
        if seen.has_unscaled:
            seen.take(leaves)
        elif any(id(x) in unscaled for x in leaves):
            raise RuntimeError("these gradients were unscaled before the last update()")
        multiplier = where(self._events & UNSCALED, 1, 1 / self._scale.array)
        is_finite = self._all_finite(widened(x) * multiplier for x in gradients.values())
        is_finite &= self._events & UNSCALING_OVERFLOWED == 0
        optimizer._apply(gradients, is_finite, multiplier)
        self._record_events(STEP_SKIPPED * (~is_finite).astype(INT32))
        seen.optimizers.add(id(optimizer))

    @device_only
    def update(self, new_scale: float | ndarray | None = None) -> None:
        """End a training step, and adjust the scale, or set it to `new_scale`.

        The scale falls after an overflow, and grows after enough finite steps in a row.
        """
        if not self._enabled:
            return
        if new_scale is not None:
            new_scale = _validation.real_or_array("new_scale", new_scale)
            self._scale.set(
                _scale("new_scale", new_scale) if type(new_scale) is float else new_scale
            )
        else:
            scale, settings = self._scale.array, self._settings
            overflowed = self._events & (UNSCALING_OVERFLOWED | STEP_SKIPPED) != 0
            streak = where(overflowed, 0, self._streak + 1)
            is_due = streak >= settings["growth_interval"]
            with numpy.errstate(over="ignore"):
                grown = scale * settings["growth_factor"]
            lowered = maximum(scale * settings["backoff_factor"], SMALLEST_SCALE)
            self._scale.set(
                where(overflowed, lowered, where(is_due & isfinite(grown), grown, scale))
            )
            self._streak[...] = where(is_due, 0, streak)
        self._events[...] = 0

    def get_scale(self) -> float:
        """Return the scale, which may wait for the device. In traced code it is a device scalar."""
        return self._scale.get() if self._enabled else 1.0

    def is_enabled(self) -> bool:
        """Return whether the scaler scales at all."""
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        """Return the scale, the settings and the count of finite steps, as Python values."""
        require_untraced("state_dict")
        progress = {"scale": self._scale.get(), "growth_tracker": self._streak.item()}
        return _state_dicts.with_header("GradScaler", **progress, **self._settings)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the scale, the settings and the count of finite steps.

        If they do not fit, ValueError lists the faults and nothing is changed.
        """
        checks = _CHECKS | {"scale": _scale, "growth_tracker": _validation.integer}
        _state_dicts.check_header(state_dict, "GradScaler", checks)
        faults = [
            _state_dicts.faults_of(check, name, state_dict[name]) for name, check in checks.items()
        ]
        _state_dicts.raise_faults("GradScaler", [x for found in faults for x in found])
        found = {name: check(name, state_dict[name]) for name, check in checks.items()}
        self._scale.set(found.pop("scale"))
        self._streak[...] = found.pop("growth_tracker")
        self._events[...] = 0
        self._settings.update(found)  # in place, so that equal settings need no new trace
