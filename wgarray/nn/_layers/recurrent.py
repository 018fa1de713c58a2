"""Recurrent layers, and the cells that take one step of them."""

from __future__ import annotations

from collections.abc import (
    Sequence,
)
from typing import Any

from wgarray._array.ndarray import ndarray
from wgarray._layouts import Shape
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import DTypeLike
from wgarray.nn._functions.dropout import checked_probability
from wgarray.nn._functions.recurrent import gru, gru_cell, lstm, lstm_cell
from wgarray.nn._layers.parameters import init_uniform, new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _Cell(Module):
    """The base of the cells. `_gates` is the number of gates, whose weights are stacked."""

    _gates: int
    weight_ih: ndarray
    weight_hh: ndarray
    bias_ih: ndarray | Any
    bias_hh: ndarray | Any

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        require_at_least(1, input_size=input_size, hidden_size=hidden_size)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias
        rows = self._gates * hidden_size
        self.weight_ih = new_parameter((rows, input_size), device, dtype)
        self.weight_hh = new_parameter((rows, hidden_size), device, dtype)
        self.bias_ih = new_parameter(rows, device, dtype) if bias else None
        self.bias_hh = new_parameter(rows, device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new initial values for the parameters."""
        init_uniform(self.hidden_size, *self.parameters())

    def extra_repr(self) -> str:
        return comma_separated(self.input_size, self.hidden_size, *format_settings(self, bias=True))


class LSTMCell(_Cell):
    """One step of an `LSTM`: `h, c = cell(x, (h, c))`. The state defaults to zeros.

    The parameters start uniform within 1 / sqrt(hidden_size) of zero.

    Args:
        input_size: The number of features of the input.
        hidden_size: The number of features of h and of c.
        bias: Whether there are the biases `bias_ih` and `bias_hh`.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input: (N, input_size) or (input_size,).
        h, c: (N, hidden_size) or (hidden_size,).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> h, c = nn.LSTMCell(4, 3)(np.ones((2, 4), "float32"))
    >>> h.shape, c.shape
    ((2, 3), (2, 3))
    """

    _gates = 4

    def forward(
        self, input: ndarray, hx: Sequence[ndarray] | None = None
    ) -> tuple[ndarray, ndarray]:
        return lstm_cell(input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class GRUCell(_Cell):
    """One step of a `GRU`: `h = cell(x, h)`. The state defaults to zeros.

    The parameters start uniform within 1 / sqrt(hidden_size) of zero.

    Args:
        input_size: The number of features of the input.
        hidden_size: The number of features of h.
        bias: Whether there are the biases `bias_ih` and `bias_hh`.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input: (N, input_size) or (input_size,).
        h: (N, hidden_size) or (hidden_size,).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.GRUCell(4, 3)(np.ones((2, 4), "float32")).shape
    (2, 3)
    """

    _gates = 3

    def forward(self, input: ndarray, hx: ndarray | None = None) -> ndarray:
        return gru_cell(input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class _Recurrent(Module):
    """The base of LSTM and GRU. `_gates` is the number of gates, whose weights are stacked."""

    _gates: int

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        require_at_least(1, input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        if proj_size and not isinstance(self, LSTM):
            raise ValueError("only an LSTM takes a proj_size")
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"proj_size must be from 0 to hidden_size - 1, not {proj_size}")
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = checked_probability("dropout", dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        for name, shape in self._parameter_shapes().items():
            setattr(self, name, new_parameter(shape, device, dtype))
        self.reset_parameters()

    def _parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the parameters' shapes by name, in the order that `lstm` and `gru` take them."""
        rows, width = self._gates * self.hidden_size, self.proj_size or self.hidden_size
        suffixes, found = ["", "_reverse"] if self.bidirectional else [""], {}
        for layer in range(self.num_layers):
            inputs = width * len(suffixes) if layer else self.input_size
            shapes: dict[str, Shape] = {"weight_ih": (rows, inputs), "weight_hh": (rows, width)}
            if self.bias:
                shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
            if self.proj_size:
                shapes["weight_hr"] = (width, self.hidden_size)
            for suffix in suffixes:
                found.update({f"{name}_l{layer}{suffix}": x for name, x in shapes.items()})
        return found

    def _arguments(self) -> tuple[list[ndarray], bool, int, float, bool, bool, bool]:
        """Return the arguments of `lstm` or `gru` that follow the input and the state."""
        params = [getattr(self, name) for name in self._parameter_shapes()]
        rest = self.dropout, self.training, self.bidirectional, self.batch_first
        return params, self.bias, self.num_layers, *rest

    def reset_parameters(self) -> None:
        """Draw new initial values for the parameters."""
        init_uniform(self.hidden_size, *self.parameters())

    def extra_repr(self) -> str:
        shape = format_settings(self, proj_size=0, num_layers=1, bias=True, batch_first=False)
        rest = format_settings(self, dropout=0, bidirectional=False)
        return comma_separated(self.input_size, self.hidden_size, *shape, *rest)


class LSTM(_Recurrent):
    """A long short-term memory network: `output, (h, c) = layer(x)`.

    Call `layer(x, (h, c))` to continue from a state instead of from zeros. Each step computes:

        i, f, g, o = split(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    The parameters have names like `weight_ih_l0` and `weight_ih_l0_reverse`, and start uniform
    within 1 / sqrt(hidden_size) of zero.

    Args:
        input_size: The number of features of the input.
        hidden_size: The number of features of the state.
        num_layers: The number of layers, each of which reads the output of the one before.
        bias: Whether there are biases.
        batch_first: Whether the input and the output have N as their first axis. The state never
            has.
        dropout: The probability of dropout between layers, in training.
        bidirectional: Whether each layer also runs backwards, with other weights.
        proj_size: If not 0, each step ends with h = weight_hr @ h, which gives h this many
            features.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input: (L, N, input_size) for L steps. Without a batch, no array has the axis N.
        output: (L, N, D * H), the last layer's h at each step. D is the number of directions, and H
            is `proj_size or hidden_size`.
        h: (num_layers * D, N, H), after the last step.
        c: (num_layers * D, N, hidden_size), after the last step.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> output, (h, c) = nn.LSTM(4, 3)(np.ones((1, 2, 4), "float32"))
    >>> output.shape, h.shape
    ((1, 2, 3), (1, 2, 3))
    """

    _gates = 4

    def forward(
        self, input: ndarray, hx: Sequence[ndarray] | None = None
    ) -> tuple[ndarray, tuple[ndarray, ndarray]]:
        output, h, c = lstm(input, hx, *self._arguments())
        return output, (h, c)


class GRU(_Recurrent):
    """A network of gated recurrent units: `output, h = layer(x)`.

    Call `layer(x, h)` to continue from a state instead of from zeros. Each step computes:

        r, z, n = split(weight_ih @ x + bias_ih)
        R, Z, N = split(weight_hh @ h + bias_hh)
        h = (1 - sigmoid(z + Z)) * tanh(n + sigmoid(r + R) * N) + sigmoid(z + Z) * h

    The arguments and the parameters' names are those of `LSTM`, except that `proj_size` must be 0.

    Shapes:
        input: (L, N, input_size) for L steps. Without a batch, no array has the axis N.
        output: (L, N, D * hidden_size), the last layer's h at each step, for D directions.
        h: (num_layers * D, N, hidden_size), after the last step.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> output, h = nn.GRU(4, 3)(np.ones((1, 2, 4), "float32"))
    >>> output.shape, h.shape
    ((1, 2, 3), (1, 2, 3))
    """

    _gates = 3

    def forward(self, input: ndarray, hx: ndarray | None = None) -> tuple[ndarray, ndarray]:
        return gru(input, hx, *self._arguments())
