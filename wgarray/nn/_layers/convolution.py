"""Convolution layers and their transposes."""

from __future__ import annotations

import math
from collections.abc import (
    Callable,
    Sequence,
)
from typing import Any, ClassVar

from wgarray._array.convert import stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import DTypeLike
from wgarray.nn._functions import convolution
from wgarray.nn._functions.manipulation import pad
from wgarray.nn._functions.operands import PerAxis, per_axis
from wgarray.nn._layers.parameters import init_uniform, new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _ConvBase(Module):
    """The base of all convolutions. A subclass sets its number of spatial axes and its function."""

    _rank: int
    _function: ClassVar[Callable[..., ndarray]]
    padding: tuple[int, ...] | str
    output_padding: tuple[int, ...]
    weight: ndarray
    bias: ndarray | Any

    def _set_window(self, kernel_size: PerAxis, stride: PerAxis, dilation: PerAxis) -> None:
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride = per_axis("stride", stride, self._rank)
        self.dilation = per_axis("dilation", dilation, self._rank)
        self.output_padding = (0,) * self._rank

    def _create_parameters(
        self,
        channels: tuple[int, int],
        groups: int,
        bias: bool,
        device: DeviceLike | None,
        dtype: DTypeLike | None,
    ) -> None:
        self.in_channels, self.out_channels = channels
        require_at_least(0, in_channels=self.in_channels, out_channels=self.out_channels)
        require_at_least(1, groups=groups)
        if any(count % groups for count in channels):
            raise ValueError(f"in_channels and out_channels must be multiples of {groups} groups")
        self.groups = groups
        first, second = channels if isinstance(self, _ConvTranspose) else channels[::-1]
        self.weight = new_parameter((first, second // groups, *self.kernel_size), device, dtype)
        self.bias = new_parameter(self.out_channels, device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new initial values for the parameters."""
        init_uniform(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def _checked_input(self, input: ndarray) -> ndarray:
        """Return the input on the device. Raise unless it is one sample or a batch of them."""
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
    """The base of the convolutions that are not transposed."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if padding_mode not in (modes := ("zeros", "reflect", "replicate", "circular")):
            raise ValueError(f"padding_mode must be one of {modes}, not {padding_mode!r}")
        self._set_window(kernel_size, stride, dilation)
        if not isinstance(padding, str):
            padding = per_axis("padding", padding, self._rank, least=0)
        self.padding = padding
        self.padding_mode = padding_mode
        self._pad_widths()  # raises for a name that is unknown, or that the stride rules out
        self._create_parameters((in_channels, out_channels), groups, bias, device, dtype)

    def _pad_widths(self) -> list[int]:
        """Return the padding in the form that `functional.pad` takes, with the last axis first."""
        spans = [(taps - 1) * step for taps, step in zip(self.kernel_size, self.dilation)]
        pairs = convolution.paddings(self.padding, spans, self.stride)
        return [width for pair in reversed(pairs) for width in pair]

    def forward(self, input: ndarray) -> ndarray:
        x = self._checked_input(input)
        padding: PerAxis | str = self.padding
        if self.padding_mode != "zeros":
            x, padding = pad(x, self._pad_widths(), self.padding_mode), 0
        options = self.stride, padding, self.dilation, self.groups
        return type(self)._function(x, self.weight, self.bias, *options)


class Conv1d(_Conv):
    """A layer that slides learned filters along a signal.

    The arguments and the initial values are those of `Conv2d`, for one axis.

    Shapes:
        input: (N, in_channels, L) or (in_channels, L).
        output: The same with `out_channels`, and with a length as in `Conv2d`.
        weight: (out_channels, in_channels / groups, kernel_size).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.Conv1d(3, 5, kernel_size=3)(np.ones((2, 3, 4), "float32")).shape
    (2, 5, 2)
    """

    _rank, _function = 1, convolution.conv1d


class Conv2d(_Conv):
    """A layer that slides learned filters over an image. The filters are not flipped.

    The parameters start uniform within 1 / sqrt(weight[0].size) of zero. Each size is an integer,
    or a pair for the two axes.

    Args:
        in_channels: The number of channels of the input.
        out_channels: The number of filters, and so of channels of the output.
        kernel_size: The number of taps of a filter.
        stride: The distance between the places where a filter is applied.
        padding: The number of pixels to add beyond each edge, or "valid" for none, or "same" to
            keep the image's size. "same" needs a stride of 1.
        dilation: The distance between the taps of a filter.
        groups: The number of equal groups into which the channels are split. A filter sees only its
            own group.
        bias: Whether to add a bias to each channel of the output.
        padding_mode: What fills the padding: "zeros", "reflect", "replicate" or "circular".
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input: (N, in_channels, H, W) or (in_channels, H, W).
        output: The same with `out_channels`, and each of H and W goes from L to (L + 2 * padding -
            dilation * (kernel_size - 1) - 1) // stride + 1.
        weight: (out_channels, in_channels / groups, *kernel_size).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.Conv2d(3, 5, kernel_size=3, padding="same")(np.ones((2, 3, 4, 4), "float32")).shape
    (2, 5, 4, 4)
    """

    _rank, _function = 2, convolution.conv2d


class _ConvTranspose(_ConvBase):
    """The base of the transposed convolutions."""

    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: PerAxis = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError("a transposed convolution takes only integer padding, in mode 'zeros'")
        self._set_window(kernel_size, stride, dilation)
        self.padding = per_axis("padding", padding, self._rank, least=0)
        self.output_padding = per_axis("output_padding", output_padding, self._rank, least=0)
        self.padding_mode = padding_mode
        self._create_parameters((in_channels, out_channels), groups, bias, device, dtype)

    def _output_padding_for(self, x: ndarray, output_size: Sequence[int]) -> list[int]:
        """Return the output padding with which the input `x` gives an output of `output_size`."""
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

    def forward(self, input: ndarray, output_size: Sequence[int] | None = None) -> ndarray:
        x = self._checked_input(input)
        extra = (
            self.output_padding if output_size is None else self._output_padding_for(x, output_size)
        )
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return type(self)._function(x, self.weight, self.bias, *options)


class ConvTranspose1d(_ConvTranspose):
    """The transpose of `Conv1d`, which makes a signal longer if it has a stride.

    The arguments and the initial values are those of `ConvTranspose2d`, for one axis.

    Shapes:
        input: (N, in_channels, L) or (in_channels, L).
        output: The same with `out_channels`, and with a length as in `ConvTranspose2d`.
        weight: (in_channels, out_channels / groups, kernel_size).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.ConvTranspose1d(3, 5, kernel_size=2, stride=2)(np.ones((2, 3, 4), "float32")).shape
    (2, 5, 8)
    """

    _rank, _function = 1, convolution.conv_transpose1d


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`: each pixel adds a scaled copy of the filters to the output.

    The parameters start uniform within 1 / sqrt(weight[0].size) of zero. Each size is an integer,
    or a pair for the two axes.

    Args:
        in_channels: The number of channels of the input.
        out_channels: The number of channels of the output.
        kernel_size: The number of taps of a filter.
        stride: The distance in the output between the copies for neighbouring pixels.
        padding: The number of pixels to cut from each edge of the output.
        output_padding: The number of pixels to add at the far edge. A call may give the wanted
            `output_size` instead.
        groups: The number of equal groups into which the channels are split.
        bias: Whether to add a bias to each channel of the output.
        dilation: The distance between the taps of a filter.
        padding_mode: Must be "zeros".
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input: (N, in_channels, H, W) or (in_channels, H, W).
        output: The same with `out_channels`, and each of H and W goes from L to (L - 1) * stride -
            2 * padding + dilation * (kernel_size - 1) + output_padding + 1.
        weight: (in_channels, out_channels / groups, *kernel_size).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.ConvTranspose2d(3, 5, kernel_size=2, stride=2)(np.ones((2, 3, 4, 4), "float32")).shape
    (2, 5, 8, 8)
    """

    _rank, _function = 2, convolution.conv_transpose2d
