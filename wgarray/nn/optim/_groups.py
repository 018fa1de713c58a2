"""A parameter group, with its settings, its state on the device and its step."""

from __future__ import annotations

import operator
from collections.abc import (
    Callable,
    Iterator,
    Mapping,
    MutableMapping,
)
from typing import Any

import numpy

from wgarray._array.ndarray import ndarray
from wgarray._core.storage import Storage
from wgarray._dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, DType
from wgarray._names import stable
from wgarray._numpy.creation.from_data import asarray
from wgarray._numpy.creation.from_shape import ones, zeros
from wgarray._numpy.creation.ranges import arange
from wgarray._numpy.sorting.searching import where
from wgarray._numpy.ufuncs import maximum
from wgarray._primitives.assign import overwrite
from wgarray.nn.optim import _validation
from wgarray.nn.optim._jit_state import Number, persistent_arrays, register_created
from wgarray.nn.optim._rules import MAX_FACTORS, Rule

MASTER = "master"  # the key, in a float16 parameter's state, of its value in float32

_storage = operator.attrgetter("_storage")

_COLUMNS = MAX_FACTORS + 2  # the width of a table of factors; a scaler adds two
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    **dict.fromkeys(("initial_lr", "eps", "weight_decay", "momentum"), _validation.real),
    **dict.fromkeys(("alpha", "dampening"), lambda name, x: _validation.real(name, x, 0, 1)),
    **dict.fromkeys(("maximize", "nesterov", "amsgrad", "centered"), _validation.flag),
    "decoupled_weight_decay": _validation.flag,
    "betas": _validation.betas,
    "lr": _validation.real_or_array,
}


def checked_setting(name: str, value: Any) -> Any:
    """Check and return the value for any key of a group other than "params"."""
    if name == "differentiable" and value:
        raise NotImplementedError("differentiable=True is not supported")
    return _CHECKS[name](name, value) if name in _CHECKS else value


def working_dtype(x: ndarray) -> DType:
    """Return the dtype of the state and the update of `x`: float32, unless `x` is float64."""
    return FLOAT64 if x.dtype == FLOAT64 else FLOAT32


@stable
class Group(MutableMapping[str, Any]):
    """An entry of `param_groups`: a mapping that holds "params" and their settings.

    A compiled step sees each change to a setting. Pickles hold the attributes' names.

    Attributes:
        _settings: All the settings that a trace depends on.
        _states: For each parameter, its moments by name. They are made when first needed.
        _rate: The learning rate, which is on the device so that changing it needs no new trace.
        _steps: For each parameter, how many gradients its moments have taken.
        _tables: For each working dtype, a row of the rule's factors for each parameter.
        _followed: The parameters' storages when the state was last matched to them.
    """

    def __init__(self, rule: Rule, params: list[ndarray], options: Mapping[str, Any]) -> None:
        register_created(self)
        self._rule, self._params = rule, tuple(params)
        self._settings: dict[str, Any] = {}
        self._notes: dict[str, Any] = {}  # the user's own keys
        self._states: list[dict[str, ndarray]] = [{} for _ in params]
        self._rate = Number(0.0, FLOAT32, params[0].device if params else None)
        self._steps = zeros(len(params), INT32, device=self._rate.array.device)
        self._tables: dict[DType, ndarray] = {}
        self._followed: list[Storage] = []
        self._sync_with_parameters()
        self.update(options)

    def __getitem__(self, name: str) -> Any:
        if name == "params":
            return self._params
        if name == "lr":
            return self._rate.get()
        return self._settings[name] if name in self._settings else self._notes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name == "params":
            raise TypeError("a group's parameters are fixed; use add_param_group")
        value = checked_setting(name, value)
        if name == "lr":
            self._sync_with_parameters()
            self._rate.set(value)
        elif name in _CHECKS:
            self._settings[name] = value
        else:
            self._notes[name] = value

    def __delitem__(self, name: str) -> None:
        if name in ("params", "lr", *self._settings):
            raise TypeError(f"a group cannot do without {name!r}")
        del self._notes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(("params", "lr", *self._settings, *self._notes))

    def __len__(self) -> int:
        return 2 + len(self._settings) + len(self._notes)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __repr__(self) -> str:
        return repr({**self, "params": [x.shape for x in self._params]})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_followed": []}

    def _storages(self) -> list[Storage]:
        """Return the parameters' storages. They change only when a module is moved or cast."""
        return list(map(_storage, self._params))

    def _sync_with_parameters(self) -> None:
        """Bring the state to the parameters' dtypes and device, which `Module.to` may change."""
        if self._storages() == self._followed:
            return
        device, dtypes = self._params[0].device, set(map(working_dtype, self._params))
        if any(x.device is not device for x in self._params):
            raise ValueError("the parameters of a group must all be on one device")
        with persistent_arrays(self):
            self._rate.move(max(dtypes), device)
            if self._tables.keys() != dtypes or self._steps.device is not device:
                self._steps = asarray(self._steps, device=device)
                shape = len(self._params), _COLUMNS
                self._tables = {dtype: zeros(shape, dtype, device=device) for dtype in dtypes}
            for x, state in zip(self._params, self._states):
                if x.dtype != FLOAT16:
                    state.pop(MASTER, None)
                for name, moment in state.items():
                    if moment.dtype != working_dtype(x) or moment.device is not device:
                        state[name] = asarray(moment, working_dtype(x), device=device)
        self._followed = self._storages()

    def _allocate(self, index: int, names: list[str] | None = None) -> dict[str, ndarray]:
        """Return a parameter's state, after creating the moments that are named or else needed."""
        x, state = self._params[index], self._states[index]
        names = self._rule.moments(self._settings) if names is None else names
        for name in names + [MASTER] * (x.dtype == FLOAT16):
            if name not in state:
                with persistent_arrays(self):
                    state[name] = zeros(x.shape, working_dtype(x), device=x.device)
        return state

    def _step(self, gradients: dict[int, ndarray], scaling: tuple[ndarray, ...]) -> None:
        """Update the parameters that have an entry in `gradients`, whose keys are their ids.

        `scaling` is empty, or holds whether to step at all and a multiplier for the gradients.
        """
        chosen = [id(x) in gradients for x in self._params]
        if not any(chosen):
            return
        if self._rule.moments(self._settings):
            advance = 1 if all(chosen) else asarray(chosen, INT32, device=self._steps.device)
            self._steps += advance * scaling[0].astype(INT32) if scaling else advance
        if not scaling and any(x.dtype == FLOAT16 for x in self._params):
            scaling = (ones((), FLOAT32, device=self._steps.device),) * 2  # see `_step_one`
        counts = [self._tabulate(table, scaling) for table in self._tables.values()]
        for index in numpy.flatnonzero(chosen).tolist():
            x = self._params[index]
            table = self._tables[working_dtype(x)]
            row = [table[index, column, ...] for column in range(counts[0])]
            self._step_one(x, gradients[id(x)], self._allocate(index), row, bool(scaling))

    def _tabulate(self, table: ndarray, scaling: tuple[ndarray, ...]) -> int:
        """Write each parameter's factors to its row of `table`, and return how many there are.

        In one table, all the factors take one kernel to compute, and one binding of each kernel
        that reads them.
        """
        rate, steps = self._rate.array.astype(table.dtype), maximum(self._steps[:, None], 1)
        columns = [*self._rule.factors(self._settings, rate, steps.astype(table.dtype)), *scaling]
        numbers, found = arange(_COLUMNS, dtype=INT32, device=table.device), columns[0]
        for number, column in enumerate(columns[1:], 1):
            found = where(numbers == number, column.astype(table.dtype), found)
        table[...] = found
        return len(columns)

    def _step_one(
        self,
        x: ndarray,
        gradient: ndarray,
        state: dict[str, ndarray],
        row: list[ndarray],
        is_scaled: bool,
    ) -> None:
        """Update one parameter and its state.

        The writes fuse into one kernel only if they share an operand. For float16 that is `row`,
        which is why such a step is always scaled.
        """
        wide = state.get(MASTER, x)
        gradient = gradient.astype(wide.dtype, copy=False)
        if is_scaled:
            *row, is_wanted, multiplier = row
            gradient = gradient * multiplier

        def store(target: ndarray, value: ndarray) -> None:
            overwrite(target, where(is_wanted, value, target) if is_scaled else value)

        if wide is not x:  # if the two disagree, something else has written the parameter
            store(wide, where(wide.astype(x.dtype) == x, wide, x))
        for target, value in self._rule.update(self._settings, wide, gradient, state, row):
            store(target, value)
        if wide is not x:
            store(x, wide.astype(x.dtype))
