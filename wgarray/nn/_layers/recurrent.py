"""Recurrent layers. All their parameters start uniform within 1 / sqrt(hidden_size)."""

from typing import Any

from wgarray.nn._functions.dropout import checked_probability
from wgarray.nn._functions.recurrent import gru, gru_cell, lstm, lstm_cell
from wgarray.nn._layers.parameters import init_uniform, new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _Cell(Module):
    _gates: int

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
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
        """Start the layer afresh, with values as for a new one."""
        init_uniform(self.hidden_size, *self.parameters())

    def extra_repr(self) -> str:
        return comma_separated(self.input_size, self.hidden_size, *format_settings(self, bias=True))


class LSTMCell(_Cell):
    """A step of `LSTM`: from x of shape (N, input_size) or (input_size,) and (h, c), to (h, c)."""

    _gates = 4

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        return lstm_cell(input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class GRUCell(_Cell):
    """A step of `GRU`: from x of shape (N, input_size) or (input_size,) and h, to h."""

    _gates = 3

    def forward(self, input: Any, hx: Any = None) -> Any:
        return gru_cell(input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class _Recurrent(Module):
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
        device: Any = None,
        dtype: Any = None,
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
        """Of the parameters, in the order in which the functional forms take them."""
        rows, width = self._gates * self.hidden_size, self.proj_size or self.hidden_size
        suffixes, found = ["", "_reverse"] if self.bidirectional else [""], {}
        for layer in range(self.num_layers):
            inputs = width * len(suffixes) if layer else self.input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, inputs), "weight_hh": (rows, width)}
            if self.bias:
                shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
            if self.proj_size:
                shapes["weight_hr"] = (width, self.hidden_size)
            for suffix in suffixes:
                found.update({f"{name}_l{layer}{suffix}": x for name, x in shapes.items()})
        return found

    def _arguments(self) -> tuple[Any, ...]:
        params = [getattr(self, name) for name in self._parameter_shapes()]
        rest = self.dropout, self.training, self.bidirectional, self.batch_first
        return params, self.bias, self.num_layers, *rest

    def reset_parameters(self) -> None:
        """Start the layer afresh, with values as for a new one."""
        init_uniform(self.hidden_size, *self.parameters())

    def extra_repr(self) -> str:
        shape = format_settings(self, proj_size=0, num_layers=1, bias=True, batch_first=False)
        rest = format_settings(self, dropout=0, bidirectional=False)
        return comma_separated(self.input_size, self.hidden_size, *shape, *rest)


class LSTM(_Recurrent):
    """Long short-term memory: `output, (h, c) = layer(x)`, or `layer(x, (h, c))` to continue.

        i, f, g, o = split(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c), and then with a proj_size, weight_hr @ h

    x has shape (L, N, input_size), or (N, L, input_size) with `batch_first`, or no N. The output is
    the last layer's h at each step, with the two directions side by side. h and c have shape
    (num_layers * directions, N, size). In training, `dropout` acts between the layers.
    """

    _gates = 4

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, tuple[Any, Any]]:
        output, h, c = lstm(input, hx, *self._arguments())
        return output, (h, c)


class GRU(_Recurrent):
    """Gated recurrent units: `output, h = layer(x)`, or `layer(x, h)`. Shapes are as in `LSTM`.

    r, z, n = split(weight_ih @ x + bias_ih)
    R, Z, N = split(weight_hh @ h + bias_hh)
    h = (1 - sigmoid(z + Z)) * tanh(n + sigmoid(r + R) * N) + sigmoid(z + Z) * h
    """

    _gates = 3

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        return gru(input, hx, *self._arguments())
