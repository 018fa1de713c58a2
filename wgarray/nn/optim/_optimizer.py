"""The base class of the optimizers: parameter groups, the step, and state dicts."""

from __future__ import annotations

from collections.abc import (
    Iterator,
    Mapping,
    MutableMapping,
    ValuesView,
)
from typing import Any

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import stream_among, to_device
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import INT32, is_float, is_real_number
from wgarray._engine.apply import share, stream_for
from wgarray._numpy.creation.from_data import asarray
from wgarray._types import ArrayLike
from wgarray.nn.optim import _state_dicts, _validation
from wgarray.nn.optim._groups import MASTER, Group, checked_setting, working_dtype
from wgarray.nn.optim._jit_state import register_created, require_untraced
from wgarray.nn.optim._pairing import Pairing, frozen_in
from wgarray.nn.optim._rules import Rule


def as_tree(given: Any) -> Any:
    """Return an iterator such as `parameters()` as a list, and named pairs as a dict.

    Pairs with a repeated name become a list of their values. Any other tree is returned as it is.
    """
    given = list(given) if isinstance(given, Iterator | ValuesView) else given
    is_named = isinstance(given, list) and all(
        type(x) is tuple and len(x) == 2 and isinstance(x[0], str) for x in given
    )
    if is_named and given:
        return dict(given) if len(dict(given)) == len(given) else [x for _, x in given]
    return given


def _check_parameter(x: object) -> None:
    if type(x) is not ndarray or not is_float(x.dtype):
        raise TypeError(
            "an optimizer writes to floating-point wgarray arrays, but got "
            f"{getattr(x, 'dtype', '')} {type(x).__module__}.{type(x).__name__}"
        )
    core.require_writeable(x, "a parameter")


def _gradient_for(x: ndarray, given: Any) -> ndarray:
    """Return a gradient on the device of `x`, safe from writes to any parameter that it views."""
    if not is_real_number(numpy.result_type(core.promoted_as(given))):
        raise TypeError(f"a gradient must hold real numbers, not {given.dtype}")
    if not isinstance(given, Array):
        return to_device(given, working_dtype(x), stream_among([x]))
    stream_for([x, given])
    return core.wrap(share(given))


class Optimizer:
    """The base class of the optimizers.

    Each setting, such as `lr`, is also an attribute that stands for that setting of every group. A
    subclass sets `_rule` to its formulas, and `_kind` to its name in state dicts.
    """

    _kind: str
    _rule: Rule

    def __init__(self, params: object, differentiable: bool, **defaults: object) -> None:
        checked_setting("differentiable", differentiable)
        register_created(self)
        self.defaults = {name: checked_setting(name, value) for name, value in defaults.items()}
        self._groups: list[Group] = []
        self._pairing = Pairing()
        given = as_tree(params)
        is_grouped = type(given) in (list, tuple) and any(
            isinstance(x, Mapping) and "params" in x for x in given
        )
        for group in given if is_grouped else [{"params": given}]:
            self._add(group)
        if not self._pairing.params:
            raise ValueError("the optimizer got no parameters")

    @property
    def param_groups(self) -> list[MutableMapping[str, Any]]:
        """A mapping for each group, in which the settings may be changed."""
        return list(self._groups)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("defaults", ()):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        first, *others = (group[name] for group in self._groups)
        if any(isinstance(x, Array) or x != first for x in others):
            raise ValueError(f"each group has its own {name}; read param_groups[i][{name!r}]")
        return first

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self).get("defaults", ()):
            for group in self._groups:
                group[name] = value
        else:
            super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._groups})"

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Add a group: a mapping with a tree of arrays under "params", and any settings."""
        require_untraced("add_param_group")
        self._add(param_group)

    def _add(self, options: Any) -> None:
        if not isinstance(options, Mapping) or "params" not in options:
            raise TypeError('a parameter group must be a dict with the key "params"')
        options = {**self.defaults, **options}
        given = as_tree(options.pop("params"))
        params = list({id(x): x for x in tree.leaves(given)}.values())
        for x in params:
            _check_parameter(x)
        if not set(map(id, params)).isdisjoint(map(id, self._pairing.params)):
            raise ValueError("a parameter is in more than one group")
        if self._groups and "initial_lr" in self._groups[0]._settings:  # a schedule is under way
            options.setdefault("initial_lr", options["lr"])
        group = Group(self._rule, params, options)
        self._pairing.add(given, params)
        self._groups.append(group)
        frozen = frozen_in(self._pairing.holders)
        for index, x in enumerate(params):
            if id(x) not in frozen:
                group._allocate(index)

    def _sync_with_parameters(self) -> None:
        for group in self._groups:
            group._sync_with_parameters()

    def _gradients(self, grads: object) -> dict[int, ndarray]:
        """Return the gradient of each parameter that is to move, by the parameter's id.

        Any error that a step could raise is raised here, before anything is written.
        """
        pairs = self._pairing(as_tree(grads))
        modules = pairs.modules or self._pairing.holders
        frozen, found = frozen_in(modules), {}
        for x in self._pairing.params:
            if pairs.gradients[id(x)] and id(x) not in frozen:
                _check_parameter(x)
                first, *others = (_gradient_for(x, given) for given in pairs.gradients[id(x)])
                found[id(x)] = sum(others, first.astype(working_dtype(x))) if others else first
        self._sync_with_parameters()
        return found

    def _apply(self, gradients: dict[int, ndarray], *scaling: ndarray) -> None:
        for group in self._groups:
            group._step(gradients, scaling)

    @device_only
    def step(self, grads: object) -> None:
        """Update the parameters in place.

        `grads` is the gradient of the model that holds them, or else has the structure in which
        they were given. Anything else raises ValueError and changes nothing, even the gradient of
        a like model. A parameter that is frozen, or whose gradient is None, is left alone.
        """
        self._apply(self._gradients(grads))

    def state_dict(self) -> dict[str, Any]:
        """Return the settings and copies of the state. Parameters are numbered in group order."""
        require_untraced("state_dict")
        self._sync_with_parameters()
        state, groups, start = {}, [], 0
        for group in self._groups:
            for index, steps in enumerate(group._steps.tolist()):
                if group._states[index]:
                    moments = {name: x.copy() for name, x in group._allocate(index).items()}
                    state[start + index] = {"step": steps, **moments}
            groups.append({**group, "params": list(range(start, start + len(group._params)))})
            start += len(group._params)
        return _state_dicts.with_header(self._kind, state=state, param_groups=groups)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the settings and the state in place, so that compiled steps go on working.

        If they do not fit, ValueError lists the faults and nothing is changed.
        """
        _state_dicts.check_header(state_dict, self._kind, ["state", "param_groups"])
        state, saved = state_dict["state"], state_dict["param_groups"]
        ours, theirs = ([len(x.get("params", ())) for x in xs] for xs in (self._groups, saved))
        if ours != theirs:
            _state_dicts.raise_faults(
                self._kind, [f"its groups have {theirs} parameters, but need {ours}"]
            )
        known = {number for options in saved for number in options["params"]}
        faults = [f"there is no parameter {number!r}" for number in state if number not in known]
        for number, (group, options) in enumerate(zip(self._groups, saved)):
            faults += [f"group {number}: {x}" for x in self._faults(group, options, state)]
        _state_dicts.raise_faults(self._kind, faults)
        self._sync_with_parameters()
        # All the moments are converted before any is written, since converting may fail.
        ready = [
            [
                _converted(x, state.get(number, {}))
                for x, number in zip(g._params, options["params"])
            ]
            for g, options in zip(self._groups, saved)
        ]
        for group, options, moments in zip(self._groups, saved, ready):
            group.update({name: x for name, x in options.items() if name != "params"})
            steps = [int(state[n]["step"]) if n in state else 0 for n in options["params"]]
            group._steps[...] = asarray(steps, INT32, device=group._steps.device)
            for index, found in enumerate(moments):
                own = group._allocate(index, list(found)) if found else group._states[index]
                for name, x in own.items():
                    x[...] = found.get(name, 0)

    def _faults(
        self, group: Group, options: Mapping[str, Any], state: Mapping[int, Mapping[str, object]]
    ) -> list[str]:
        """Return what is wrong with the saved settings and state of one group."""
        faults = [f"{name!r} is missing" for name in self.defaults if name not in options]
        for name, value in options.items():
            faults += _state_dicts.faults_of(checked_setting, name, value)
        needed = [] if faults else self._rule.moments(options)
        for x, number in zip(group._params, options["params"]):
            if number in state:
                found = self._entry_faults(x, state[number], needed)
                faults += [f"parameter {number}: {fault}" for fault in found]
        return faults

    def _entry_faults(
        self, x: ndarray, entry: Mapping[str, object], needed: list[str]
    ) -> Iterator[str]:
        """Yield what is wrong with the saved state of the parameter `x`."""
        yield from (f"{name!r} is missing" for name in ("step", *needed) if name not in entry)
        for name, value in entry.items():
            if name == "step":
                yield from _state_dicts.faults_of(_validation.integer, name, value)
            elif name not in (MASTER, *self._rule.names):
                yield f"{name!r} is unexpected"
            elif not isinstance(value, Array | numpy.ndarray) or not is_float(value.dtype):
                yield f"{name!r} is no floating-point array"
            elif value.shape != x.shape:
                yield f"{name!r} has shape {value.shape}, but needs {x.shape}"


def _converted(x: ndarray, entry: Mapping[str, ArrayLike]) -> dict[str, ndarray]:
    """Return copies of a parameter's saved moments, in its working dtype and on its device."""
    unwanted = ("step",) if x.dtype != working_dtype(x) else ("step", MASTER)
    return {
        name: asarray(value, working_dtype(x), device=x.device, copy=True)
        for name, value in entry.items()
        if name not in unwanted
    }
