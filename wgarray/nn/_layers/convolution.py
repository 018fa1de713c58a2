"""Convolutions. Weights and biases start uniform within 1 / sqrt(the size of weight[0])."""

import math
from collections.abc import Sequence
from typing import Any

from wgarray._array.convert import stream_among, to_device
from wgarray.nn._functions import convolution
from wgarray.nn._functions.manipulation import pad
from wgarray.nn._functions.operands import per_axis
from wgarray.nn._layers.parameters import init_uniform, new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _ConvBase(Module):
    _rank: int
    _function: Any
    padding: Any
    output_padding: tuple[int, ...]

    def _set_window(self, kernel_size: Any, stride: Any, dilation: Any) -> None:
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride = per_axis("stride", stride, self._rank)
        self.dilation = per_axis("dilation", dilation, self._rank)
        self.output_padding = (0,) * self._rank

    def _create_parameters(
        self, channels: tuple[int, int], groups: int, bias: bool, *place: Any
    ) -> None:
        self.in_channels, self.out_channels = channels
        require_at_least(0, in_channels=self.in_channels, out_channels=self.out_channels)
        require_at_least(1, groups=groups)
        if any(count % groups for count in channels):
            raise ValueError(f"in_channels and out_channels must be multiples of {groups} groups")
        self.groups = groups
        first, second = channels if isinstance(self, _ConvTranspose) else channels[::-1]
        self.weight = new_parameter((first, second // groups, *self.kernel_size), *place)
        self.bias = new_parameter(self.out_channels, *place) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start the layer afresh, with values as for a new one."""
        init_uniform(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def _checked_input(self, input: Any) -> Any:
        x = to_device(input, None, stream_among([self.weight]))
        if x.ndim - self._rank not in (1, 2):
            ranks = f"{self._rank + 1} or {self._rank + 2}"
            raise ValueError(f"{type(self).__name__} needs {ranks} axes, not shape {x.shape}")
        return x

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        defaults = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        parts = format_settings(self, "kernel_size stride", **defaults) + ["bias=False"] * (
            self.bias is None
        )
        parts += format_settings(self, padding_mode="zeros")
        return comma_separated(self.in_channels, self.out_channels, *parts)


class _Conv(_ConvBase):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode not in (modes := ("zeros", "reflect", "replicate", "circular")):
            raise ValueError(f"padding_mode must be one of {modes}, not {padding_mode!r}")
        self._set_window(kernel_size, stride, dilation)
        is_named = isinstance(padding, str)
        self.padding = padding if is_named else per_axis("padding", padding, self._rank, least=0)
        self.padding_mode = padding_mode
        self._pad_widths()  # raises for a name that is unknown, or that the stride rules out
        self._create_parameters((in_channels, out_channels), groups, bias, device, dtype)

    def _pad_widths(self) -> list[int]:
        spans = [(taps - 1) * step for taps, step in zip(self.kernel_size, self.dilation)]
        pairs = convolution.paddings(self.padding, spans, self.stride)
        return [width for pair in reversed(pairs) for width in pair]

    def forward(self, input: Any) -> Any:
        x, padding = self._checked_input(input), self.padding
        if self.padding_mode != "zeros":
            x, padding = pad(x, self._pad_widths(), self.padding_mode), 0
        options = self.stride, padding, self.dilation, self.groups
        return type(self)._function(x, self.weight, self.bias, *options)


class Conv1d(_Conv):
    """`Conv2d` for (N, C, L) or (C, L), with weight of shape (out, in / groups, kernel_size)."""

    _rank, _function = 1, convolution.conv1d


class Conv2d(_Conv):
    """Correlates (N, C, H, W) or (C, H, W) with weight of shape (out, in / groups, *kernel_size).

    A length L becomes (L + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1. `padding`
    may be "same" or "valid", and `padding_mode` "zeros", "reflect", "replicate" or "circular".
    """

    _rank, _function = 2, convolution.conv2d


class _ConvTranspose(_ConvBase):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError("a transposed convolution takes only integer padding, in mode 'zeros'")
        self._set_window(kernel_size, stride, dilation)
        self.padding = per_axis("padding", padding, self._rank, least=0)
        self.output_padding = per_axis("output_padding", output_padding, self._rank, least=0)
        self.padding_mode = padding_mode
        self._create_parameters((in_channels, out_channels), groups, bias, device, dtype)

    def _output_padding_for(self, x: Any, output_size: Sequence[int]) -> list[int]:
        if len(output_size) not in (self._rank, x.ndim):
            raise ValueError(f"output_size needs {self._rank} or {x.ndim} lengths: {output_size}")
        found = []
        for axis in range(-self._rank, 0):
            step, span = self.stride[axis], self.dilation[axis] * (self.kernel_size[axis] - 1)
            least = (x.shape[axis] - 1) * step - 2 * self.padding[axis] + span + 1
            if not least <= output_size[axis] < least + step:
                raise ValueError(
                    f"a length of {x.shape[axis]} can become {least} to {least + step - 1}, but "
                    f"output_size asks for {output_size[axis]}"
                )
            found.append(output_size[axis] - least)
        return found

    def forward(self, input: Any, output_size: Sequence[int] | None = None) -> Any:
        x = self._checked_input(input)
        extra = (
            self.output_padding if output_size is None else self._output_padding_for(x, output_size)
        )
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return type(self)._function(x, self.weight, self.bias, *options)


class ConvTranspose1d(_ConvTranspose):
    """`ConvTranspose2d` for (N, C, L) or (C, L)."""

    _rank, _function = 1, convolution.conv_transpose1d


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`, with weight of shape (in, out / groups, *kernel_size).

    A length L becomes (L - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + 1, plus
    `output_padding`. A call may give the `output_size` in place of that.
    """

    _rank, _function = 2, convolution.conv_transpose2d
