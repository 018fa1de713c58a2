"""LSTM and GRU as functions. The steps are one `scan`, so a longer sequence compiles no more."""

from __future__ import annotations

from collections.abc import (
    Callable,
    Sequence,
)
from typing import Any, NamedTuple, TypeAlias

from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import DType
from wgarray._numpy.creation.from_shape import zeros_like
from wgarray._numpy.manipulation.joining import concatenate, stack
from wgarray._transforms.control_flow import scan
from wgarray._transforms.custom_derivatives import StructuralRule
from wgarray._transforms.gradients import pulled_back
from wgarray._types import ArrayLike
from wgarray.nn._functions.activations import sigmoid, tanh
from wgarray.nn._functions.dropout import checked_probability
from wgarray.nn._functions.dropout import dropout as _dropout
from wgarray.nn._functions.linear import linear
from wgarray.nn._functions.operands import float_operands, widened

CellState: TypeAlias = tuple[ndarray, ...]  # (h, c) for an LSTM, and (h,) for a GRU


class _CellWeights(NamedTuple):
    """The parameters of one layer in one direction."""

    weight_ih: ndarray | Any  # None inside the loop, whose inputs are projected already
    weight_hh: ndarray
    bias_ih: ndarray | None = None
    bias_hh: ndarray | None = None
    weight_hr: ndarray | None = None


# A function from the weights, a state and a projected input to the next state.
CellStep: TypeAlias = Callable[[_CellWeights, CellState, ndarray], CellState]
_Residuals: TypeAlias = tuple[_CellWeights, CellState, ndarray, CellState]


def _gates(x: ndarray, count: int) -> list[ndarray]:
    """Split the columns of `x` into `count` equal views."""
    size = x.shape[-1] // count
    return [x[:, n * size : (n + 1) * size] for n in range(count)]


def _lstm_step(w: _CellWeights, state: CellState, from_input: ndarray) -> CellState:
    """Return the next (h, c), given the projected input `from_input`."""
    i, f, g, o = _gates(from_input + linear(state[0], w.weight_hh, w.bias_hh), 4)
    c = sigmoid(f) * state[1] + sigmoid(i) * tanh(g)
    h = sigmoid(o) * tanh(c)
    return h if w.weight_hr is None else linear(h, w.weight_hr), c


def _gru_step(w: _CellWeights, state: CellState, from_input: ndarray) -> CellState:
    """Return the next (h,), given the projected input `from_input`."""
    (h,), (r, z, n) = state, _gates(from_input, 3)
    hidden_r, hidden_z, hidden_n = _gates(linear(h, w.weight_hh, w.bias_hh), 3)
    new = tanh(n + sigmoid(r + hidden_r) * hidden_n)
    kept = z + hidden_z  # as 1 - sigmoid(kept), the new state's share would cancel
    return (sigmoid(-kept) * new + sigmoid(kept) * h,)


class _CellKind(NamedTuple):
    """What tells an LSTM from a GRU: its name in errors, its gates, its states and its step."""

    name: str
    gates: int
    states: int
    step: CellStep

    def widths(self, w: _CellWeights, inputs: int) -> list[int]:
        """Return the width of each part of the state. Raise if a weight has a wrong shape."""
        rows, width = w.weight_hh.shape if w.weight_hh.ndim == 2 else (0, 0)
        size = width if w.weight_hr is None else rows // self.gates
        rows = self.gates * size
        wanted = (rows, inputs), (rows, width), (rows,), (rows,), (width, size)
        for name, x, shape in zip(w._fields, w, wanted):
            if x is not None and x.shape != shape:
                raise ValueError(
                    f"for {inputs} input features, {name} of {self.name} must have shape {shape}, "
                    f"not {x.shape}"
                )
        return [width, size][: self.states]

    def initial_state(self, hx: Any, shapes: list[tuple[int, ...]], like: ndarray) -> CellState:
        """Return the user's state `hx`, or zeros for None, with the dtype and device of `like`."""
        if hx is None:
            return tuple(zeros_like(like, shape=shape) for shape in shapes)
        if self.states > 1 and not (isinstance(hx, Sequence) and len(hx) == self.states):
            raise TypeError(f"the state of {self.name} must be a pair (h, c)")
        parts = float_operands(self.name, like, *(hx if self.states > 1 else [hx]))[1:]
        for part, shape in zip(parts, shapes):
            if part.shape != shape:
                raise ValueError(f"a state of {self.name} needs shape {shape}, not {part.shape}")
        return tuple(part.astype(like.dtype, copy=False) for part in parts)

    def returned_state(self, state: Sequence[ndarray], dtype: DType) -> Any:
        """Return a state as users get it: (h, c) for an LSTM, and h alone for a GRU."""
        parts = tuple(x.astype(dtype, copy=False) for x in state)
        return parts if self.states > 1 else parts[0]


_LSTM, _GRU = _CellKind("an LSTM", 4, 2, _lstm_step), _CellKind("a GRU", 3, 1, _gru_step)


def _cell(kind: _CellKind, input: ArrayLike, hx: Any, *weights: ArrayLike | None) -> Any:
    """Check the arguments of a cell, and return its next state."""
    given = float_operands(kind.name, input, *weights, needed=3)
    x, *rest = map(widened, given)
    if x.ndim not in (1, 2):
        raise ValueError(f"the input of a cell must have shape (N, I) or (I,), not {x.shape}")
    w = _CellWeights(*rest)
    state = kind.initial_state(hx, [(*x.shape[:-1], n) for n in kind.widths(w, x.shape[-1])], x)
    rows = [y if x.ndim == 2 else y[None] for y in (x, *state)]
    state = kind.step(w, tuple(rows[1:]), linear(rows[0], w.weight_ih, w.bias_ih))
    return kind.returned_state([y if x.ndim == 2 else y[0] for y in state], given[0].dtype)


@device_only
def lstm_cell(
    input: ArrayLike,
    hx: Sequence[ArrayLike] | None,
    w_ih: ArrayLike,
    w_hh: ArrayLike,
    b_ih: ArrayLike | None = None,
    b_hh: ArrayLike | None = None,
) -> tuple[ndarray, ndarray]:
    """Return the (h, c) that follows one step of an LSTM.

    The input has shape (N, I) or (I,), and `hx` is (h, c), or None for zeros. `w_ih` and `b_ih`
    project the input, and `w_hh` and `b_hh` project h. `nn.LSTM` gives the formula.
    """
    return _cell(_LSTM, input, hx, w_ih, w_hh, b_ih, b_hh)


@device_only
def gru_cell(
    input: ArrayLike,
    hx: ArrayLike | None,
    w_ih: ArrayLike,
    w_hh: ArrayLike,
    b_ih: ArrayLike | None = None,
    b_hh: ArrayLike | None = None,
) -> ndarray:
    """Return the h that follows one step of a GRU.

    The input has shape (N, I) or (I,), and `hx` is h, or None for zeros. `w_ih` and `b_ih` project
    the input, and `w_hh` and `b_hh` project h. `nn.GRU` gives the formula.
    """
    return _cell(_GRU, input, hx, w_ih, w_hh, b_ih, b_hh)


def _steps(
    step: CellStep, reverse: bool, kept: int, w: _CellWeights, first: CellState, rows: ndarray
) -> tuple[CellState, CellState]:
    """Run all steps. Return the last state, and the history of its first `kept` parts."""

    def advance(state: CellState, from_input: ndarray) -> tuple[CellState, CellState]:
        state = step(w, state, from_input)
        return state, state[:kept]

    return scan(advance, first, rows, reverse=reverse)


def _forward(
    step: CellStep, reverse: bool, w: _CellWeights, first: CellState, rows: ndarray
) -> tuple[tuple[CellState, CellState], _Residuals]:
    """Return the last state with the history of h, and the residuals for `_backward`."""
    last, stacks = _steps(step, reverse, len(first), w, first, rows)
    return (last, stacks[:1]), (w, first, rows, stacks)


def _merged(x: ndarray) -> ndarray:
    """Return an array of shape (L, N, features) as a matrix of L * N rows."""
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])


def _backward(
    step: CellStep, reverse: bool, residuals: _Residuals, cotangents: tuple[CellState, CellState]
) -> tuple[_CellWeights, CellState, ndarray]:
    """Return the cotangents of the weights, the first state and the projected inputs.

    Only those of the states need a loop. The others then come from all the steps at once. The
    derivative of `scan` would stack a dozen arrays, and take twice the dispatches.
    """
    (w, first, rows, stacks), (d_last, (d_outputs,)) = residuals, cotangents
    before = tuple(
        concatenate([later[1:], start[None]] if reverse else [start[None], later[:-1]])
        for start, later in zip(first, stacks)
    )

    def step_back(
        d_state: CellState, given: tuple[CellState, ndarray, ndarray]
    ) -> tuple[CellState, CellState]:
        state, from_input, d_output = given
        d_state = (d_state[0] + d_output, *d_state[1:])
        return pulled_back(lambda state: step(w, state, from_input), [state], d_state)[0], d_state

    d_first, d_states = scan(step_back, d_last, (before, rows, d_outputs), reverse=not reverse)
    d_w, d_rows = pulled_back(
        lambda w, x: step(w, tuple(map(_merged, before)), _merged(x)),
        [w, rows],
        tuple(map(_merged, d_states)),
    )
    return d_w, d_first, d_rows


_STEPS = StructuralRule(lambda step, reverse, *rest: _steps(step, reverse, 1, *rest), (0, 1))
_STEPS.defvjp(_forward, _backward)


def _run_direction(
    step: CellStep, w: _CellWeights, x: ndarray, state: CellState, reverse: bool
) -> tuple[CellState, ndarray]:
    """Return the last state and the h of each step, for an input `x` of shape (L, N, I)."""
    if not len(x) or not state[0].size:
        return state, zeros_like(x, shape=(len(x), *state[0].shape))
    rows = linear(_merged(x), w.weight_ih, w.bias_ih)
    if len(x) == 1:  # for one step, as in decoding, tracing a loop would cost more than the step
        state = step(w, state, rows)
        return state, state[0][None].copy()
    w = w._replace(weight_ih=None, bias_ih=None)
    state, (outputs,) = _STEPS(step, reverse, w, state, rows.reshape(*x.shape[:2], -1))
    return state, outputs


def _grouped(
    kind: _CellKind, params: list[ndarray], has_biases: bool, count: int
) -> list[_CellWeights]:
    """Split a flat list of parameters among `count` layers and directions."""
    names = _CellWeights._fields[: 4 if has_biases else 2]
    if kind is _LSTM and len(params) == count * (len(names) + 1):
        names += ("weight_hr",)
    if count < 1 or len(params) != count * len(names):
        raise ValueError(
            f"params must hold {', '.join(names)} for each of {count} layers and directions, but "
            f"has {len(params)} arrays"
        )
    supply = iter(params)
    return [_CellWeights(**dict(zip(names, supply))) for _ in range(count)]


def _network(
    kind: _CellKind,
    input: ArrayLike,
    hx: Any,
    params: Sequence[ArrayLike],
    has_biases: bool,
    num_layers: int,
    p: float,
    directions: int,
    batch_first: bool,
) -> tuple[ndarray, Any]:
    """Check the arguments of `lstm` or `gru`, and return the output and the last state."""
    given = float_operands(kind.name, input, *params, needed=3)
    x, *rest = map(widened, given)
    if x.ndim not in (2, 3):
        raise ValueError(f"the input of {kind.name} must have 2 or 3 axes, not shape {x.shape}")
    is_batched, weights = x.ndim == 3, _grouped(kind, rest, has_biases, num_layers * directions)
    x = x[:, None] if not is_batched else x.swapaxes(0, 1) if batch_first else x
    widths, leading = kind.widths(weights[0], x.shape[2]), (len(weights), x.shape[1])
    first = kind.initial_state(hx, [(*leading[: 1 + is_batched], n) for n in widths], x)
    first, last = tuple(y if is_batched else y[:, None] for y in first), []
    for start in range(0, len(weights), directions):
        x, outputs = _dropout(x, p) if start else x, []
        for n in range(start, start + directions):
            if kind.widths(weights[n], x.shape[2]) != widths:
                raise ValueError(f"all the layers of {kind.name} must have one hidden size")
            state = tuple(y[n] for y in first)
            state, output = _run_direction(kind.step, weights[n], x, state, reverse=n > start)
            last.append(state)
            outputs.append(output)
        x = concatenate(outputs, -1) if directions > 1 else outputs[0]
    x = x[:, 0] if not is_batched else x.swapaxes(0, 1) if batch_first else x
    states = [stack(parts) if is_batched else concatenate(parts) for parts in zip(*last)]
    return x.astype(given[0].dtype, copy=False), kind.returned_state(states, given[0].dtype)


@device_only
def lstm(
    input: ArrayLike,
    hx: Sequence[ArrayLike] | None,
    params: Sequence[ArrayLike],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[ndarray, ndarray, ndarray]:
    """Run an LSTM over a sequence, and return (output, h, c) as `torch.lstm` does.

    `hx` is (h, c), or None for zeros. For each layer and direction in turn, `params` holds
    weight_ih and weight_hh, then bias_ih and bias_hh if `has_biases`, and then weight_hr if h is
    projected. `dropout` applies only if `train`. `nn.LSTM` describes the shapes and the other
    arguments.
    """
    p, directions = checked_probability("dropout", dropout) * train, 2 if bidirectional else 1
    found = _network(_LSTM, input, hx, params, has_biases, num_layers, p, directions, batch_first)
    output, (h, c) = found
    return output, h, c


@device_only
def gru(
    input: ArrayLike,
    hx: ArrayLike | None,
    params: Sequence[ArrayLike],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[ndarray, ndarray]:
    """Run a GRU over a sequence, and return (output, h).

    `hx` is h, or None for zeros. The other arguments are those of `lstm`, without weight_hr.
    """
    p, directions = checked_probability("dropout", dropout) * train, 2 if bidirectional else 1
    return _network(_GRU, input, hx, params, has_biases, num_layers, p, directions, batch_first)
