"""Recurrent networks. The steps are one `scan`, so a longer sequence compiles nothing more."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wgarray._numpy.creation.from_shape import zeros_like
from wgarray._numpy.manipulation.joining import concatenate, stack
from wgarray._transforms.control_flow import scan
from wgarray._transforms.custom_derivatives import custom_vjp
from wgarray._transforms.gradients import vjp
from wgarray.nn._functions.activations import sigmoid, tanh
from wgarray.nn._functions.dropout import checked_probability
from wgarray.nn._functions.dropout import dropout as _dropout
from wgarray.nn._functions.linear import linear
from wgarray.nn._functions.operands import float_operands, widened

CellState = tuple[Any, ...]


class _CellWeights(NamedTuple):
    """Of one layer in one direction."""

    weight_ih: Any
    weight_hh: Any
    bias_ih: Any = None
    bias_hh: Any = None
    weight_hr: Any = None


CellStep = Callable[[_CellWeights, CellState, Any], CellState]


def _gates(x: Any, count: int) -> list[Any]:
    size = x.shape[-1] // count
    return [x[:, n * size : (n + 1) * size] for n in range(count)]


def _lstm_step(w: _CellWeights, state: CellState, from_input: Any) -> CellState:
    i, f, g, o = _gates(from_input + linear(state[0], w.weight_hh, w.bias_hh), 4)
    c = sigmoid(f) * state[1] + sigmoid(i) * tanh(g)
    h = sigmoid(o) * tanh(c)
    return h if w.weight_hr is None else linear(h, w.weight_hr), c


def _gru_step(w: _CellWeights, state: CellState, from_input: Any) -> CellState:
    (h,), (r, z, n) = state, _gates(from_input, 3)
    hidden_r, hidden_z, hidden_n = _gates(linear(h, w.weight_hh, w.bias_hh), 3)
    new = tanh(n + sigmoid(r + hidden_r) * hidden_n)
    return (new + sigmoid(z + hidden_z) * (h - new),)


class _CellKind(NamedTuple):
    name: str
    gates: int
    states: int
    step: CellStep

    def widths(self, w: _CellWeights, inputs: int) -> list[int]:
        """Those of the state's parts. Raises unless the weights fit each other and the input."""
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

    def initial_state(self, hx: Any, shapes: list[tuple[int, ...]], like: Any) -> CellState:
        if hx is None:
            return tuple(zeros_like(like, shape=shape) for shape in shapes)
        if self.states > 1 and not (isinstance(hx, Sequence) and len(hx) == self.states):
            raise TypeError(f"the state of {self.name} must be a pair (h, c)")
        parts = float_operands(self.name, like, *(hx if self.states > 1 else [hx]))[1:]
        for part, shape in zip(parts, shapes):
            if part.shape != shape:
                raise ValueError(f"a state of {self.name} needs shape {shape}, not {part.shape}")
        return tuple(part.astype(like.dtype, copy=False) for part in parts)

    def returned_state(self, state: Sequence[Any], dtype: Any) -> Any:
        parts = tuple(x.astype(dtype, copy=False) for x in state)
        return parts if self.states > 1 else parts[0]


_LSTM, _GRU = _CellKind("an LSTM", 4, 2, _lstm_step), _CellKind("a GRU", 3, 1, _gru_step)


def _cell(kind: _CellKind, input: Any, hx: Any, *weights: Any) -> Any:
    given = float_operands(kind.name, input, *weights, needed=3)
    x, *rest = map(widened, given)
    if x.ndim not in (1, 2):
        raise ValueError(f"the input of a cell must have shape (N, I) or (I,), not {x.shape}")
    w = _CellWeights(*rest)
    state = kind.initial_state(hx, [(*x.shape[:-1], n) for n in kind.widths(w, x.shape[-1])], x)
    rows = [y if x.ndim == 2 else y[None] for y in (x, *state)]
    state = kind.step(w, tuple(rows[1:]), linear(rows[0], w.weight_ih, w.bias_ih))
    return kind.returned_state([y if x.ndim == 2 else y[0] for y in state], given[0].dtype)


def lstm_cell(
    input: Any, hx: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None
) -> tuple[Any, Any]:
    """One step of `lstm`, from an input of shape (N, I) or (I,) and (h, c) or None, to (h, c)."""
    return _cell(_LSTM, input, hx, w_ih, w_hh, b_ih, b_hh)


def gru_cell(input: Any, hx: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> Any:
    """One step of `gru`, from an input of shape (N, I) or (I,) and h or None, to h."""
    return _cell(_GRU, input, hx, w_ih, w_hh, b_ih, b_hh)


def _steps(
    step: CellStep, reverse: bool, kept: int, w: _CellWeights, first: CellState, rows: Any
) -> Any:
    """The last state, and a stack for each of its first `kept` parts."""

    def advance(state: CellState, from_input: Any) -> tuple[CellState, CellState]:
        state = step(w, state, from_input)
        return state, state[:kept]

    return scan(advance, first, rows, reverse=reverse)


def _forward(step: CellStep, reverse: bool, w: _CellWeights, first: CellState, rows: Any) -> Any:
    last, stacks = _steps(step, reverse, len(first), w, first, rows)
    return (last, stacks[:1]), (w, first, rows, stacks)


def _merged(x: Any) -> Any:
    """(L, N, features) as a matrix."""
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])


def _backward(step: CellStep, reverse: bool, residuals: Any, cotangents: Any) -> Any:
    """Only the states' gradients need a loop; the others then come from all the steps at once.

    The derivative of `scan` would stack a dozen arrays, and take twice the dispatches.
    """
    (w, first, rows, stacks), (d_last, (d_outputs,)) = residuals, cotangents
    before = tuple(
        concatenate([later[1:], start[None]] if reverse else [start[None], later[:-1]])
        for start, later in zip(first, stacks)
    )

    def step_back(d_state: CellState, given: Any) -> tuple[CellState, CellState]:
        state, from_input, d_output = given
        d_state = (d_state[0] + d_output, *d_state[1:])
        return vjp(lambda state: step(w, state, from_input), state)[1](d_state)[0], d_state

    d_first, d_states = scan(step_back, d_last, (before, rows, d_outputs), reverse=not reverse)
    _, pullback = vjp(lambda w, x: step(w, tuple(map(_merged, before)), _merged(x)), w, rows)
    d_w, d_rows = pullback(tuple(map(_merged, d_states)))
    return d_w, d_first, d_rows


_STEPS = custom_vjp(lambda step, reverse, *rest: _steps(step, reverse, 1, *rest), (0, 1))
_STEPS.defvjp(_forward, _backward)


def _run_direction(
    step: CellStep, w: _CellWeights, x: Any, state: CellState, reverse: bool
) -> tuple[CellState, Any]:
    """The last state, and each step's h, for x of shape (L, N, I)."""
    if not len(x) or not state[0].size:
        return state, zeros_like(x, shape=(len(x), *state[0].shape))
    rows = linear(_merged(x), w.weight_ih, w.bias_ih)
    if len(x) == 1:  # as in decoding, where tracing a loop would cost more than the step
        state = step(w, state, rows)
        return state, state[0][None].copy()
    w = w._replace(weight_ih=None, bias_ih=None)
    state, (outputs,) = _STEPS(step, reverse, w, state, rows.reshape(*x.shape[:2], -1))
    return state, outputs


def _grouped(
    kind: _CellKind, params: list[Any], has_biases: bool, count: int
) -> list[_CellWeights]:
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
    input: Any,
    hx: Any,
    params: Sequence[Any],
    has_biases: bool,
    num_layers: int,
    p: float,
    directions: int,
    batch_first: bool,
) -> tuple[Any, Any]:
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


def lstm(
    input: Any,
    hx: Any,
    params: Sequence[Any],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[Any, Any, Any]:
    """`nn.LSTM` as a function, which returns (output, h, c) as `torch.lstm` does.

    `hx` is (h, c) or None. For each layer and direction, `params` holds weight_ih, weight_hh, any
    bias_ih and bias_hh, and any weight_hr.
    """
    p, directions = checked_probability("dropout", dropout) * train, 2 if bidirectional else 1
    found = _network(_LSTM, input, hx, params, has_biases, num_layers, p, directions, batch_first)
    return found[0], *found[1]


def gru(
    input: Any,
    hx: Any,
    params: Sequence[Any],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[Any, Any]:
    """`nn.GRU` as a function, which returns (output, h). The arguments are like those of `lstm`."""
    p, directions = checked_probability("dropout", dropout) * train, 2 if bidirectional else 1
    return _network(_GRU, input, hx, params, has_biases, num_layers, p, directions, batch_first)
