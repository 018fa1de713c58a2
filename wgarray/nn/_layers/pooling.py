"""Pooling layers, which reduce each window of each channel to one value."""

from __future__ import annotations

from collections.abc import (
    Callable,
    Sequence,
)
from typing import Any, ClassVar

from wgarray._array.ndarray import ndarray
from wgarray.nn._functions import pooling
from wgarray.nn._functions.operands import PerAxis
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module

_AVERAGE_DEFAULTS = {"ceil_mode": False, "count_include_pad": True}


class _WindowPool(Module):
    """The base of the pooling layers that slide a window of a fixed size."""

    def _set_window(
        self, kernel_size: PerAxis, stride: PerAxis | None, padding: PerAxis, ceil_mode: bool
    ) -> None:
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode

    def _window(self) -> tuple[PerAxis, PerAxis, PerAxis]:
        return self.kernel_size, self.stride, self.padding


class _MaxPool(_WindowPool):
    """The base of max pooling. A subclass sets `_function` to the function for its rank."""

    _function: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self._set_window(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation
        self.return_indices = return_indices

    def forward(self, input: ndarray) -> ndarray | Any:  # a pair with `return_indices`
        options = self.dilation, self.ceil_mode, self.return_indices
        return type(self)._function(input, *self._window(), *options)

    def extra_repr(self) -> str:
        names = "kernel_size stride padding dilation ceil_mode"
        return comma_separated(*format_settings(self, names, return_indices=False))


class MaxPool1d(_MaxPool):
    """A layer that takes the greatest value in each window of a signal.

    The arguments are those of `MaxPool2d`, for one axis.

    Shapes:
        input: (N, C, L) or (C, L).
        output: (N, C, L_out) or (C, L_out), with a length as in `MaxPool2d`.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.MaxPool1d(2)(np.ones((2, 3, 4), "float32")).shape
    (2, 3, 2)
    """

    _function = pooling.max_pool1d


class MaxPool2d(_MaxPool):
    """A layer that takes the greatest value in each window of an image.

    Of equal values, the first gets the gradient. Each size is an integer, or a pair for the two
    axes.

    Args:
        kernel_size: The number of pixels in a window.
        stride: The distance between windows, by default `kernel_size`.
        padding: How far windows may reach beyond each edge, up to half of `kernel_size`.
        dilation: The distance between the pixels of a window.
        return_indices: Whether to return a pair, whose second array has the position of each
            maximum within its flattened image.
        ceil_mode: Whether to round the number of windows up, so that the last may be cut short.

    Shapes:
        input: (N, C, H, W) or (C, H, W).
        output: The same, but without `ceil_mode` each of H and W goes from L to (L + 2 * padding -
            dilation * (kernel_size - 1) - 1) // stride + 1.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.MaxPool2d(2)(np.ones((2, 3, 4, 4), "float32")).shape
    (2, 3, 2, 2)
    """

    _function = pooling.max_pool2d


class AvgPool1d(_WindowPool):
    """A layer that takes the mean of each window of a signal.

    The arguments are those of `AvgPool2d`, for one axis.

    Shapes:
        input: (N, C, L) or (C, L).
        output: (N, C, L_out) or (C, L_out), with a length as in `AvgPool2d`.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.AvgPool1d(2)(np.ones((2, 3, 4), "float32")).shape
    (2, 3, 2)
    """

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self._set_window(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: ndarray) -> ndarray:
        return pooling.avg_pool1d(input, *self._window(), self.ceil_mode, self.count_include_pad)

    def extra_repr(self) -> str:
        return comma_separated(
            *format_settings(self, "kernel_size stride padding", **_AVERAGE_DEFAULTS)
        )


class AvgPool2d(_WindowPool):
    """A layer that takes the mean of each window of an image.

    Each size is an integer, or a pair for the two axes.

    Args:
        kernel_size: The number of pixels in a window.
        stride: The distance between windows, by default `kernel_size`.
        padding: The number of zeros beyond each edge, up to half of `kernel_size`.
        ceil_mode: Whether to round the number of windows up, so that the last may be cut short.
        count_include_pad: Whether those zeros count towards the divisor of a mean.
        divisor_override: A number to divide each window's sum by, in place of its count.

    Shapes:
        input: (N, C, H, W) or (C, H, W).
        output: The same, but without `ceil_mode` each of H and W goes from L to (L + 2 * padding -
            kernel_size) // stride + 1.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.AvgPool2d(2)(np.ones((2, 3, 4, 4), "float32")).shape
    (2, 3, 2, 2)
    """

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self._set_window(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: ndarray) -> ndarray:
        options = self.ceil_mode, self.count_include_pad, self.divisor_override
        return pooling.avg_pool2d(input, *self._window(), *options)

    def extra_repr(self) -> str:
        names = "kernel_size stride padding"
        return comma_separated(
            *format_settings(self, names, **_AVERAGE_DEFAULTS, divisor_override=None)
        )


class _AdaptiveAvgPool(Module):
    """The base of adaptive pooling. A subclass sets `_function` to the function for its rank."""

    _function: ClassVar[Callable[..., ndarray]]

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        self.output_size = output_size

    def forward(self, input: ndarray) -> ndarray:
        return type(self)._function(input, self.output_size)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "output_size"))


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """A layer that averages a signal of any length over a fixed number of windows.

    Window i runs from floor(i * L / output_size) up to ceil((i + 1) * L / output_size).

    Args:
        output_size: The number of windows.

    Shapes:
        input: (N, C, L) or (C, L).
        output: (N, C, output_size) or (C, output_size).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.AdaptiveAvgPool1d(1)(np.ones((2, 3, 4), "float32")).shape
    (2, 3, 1)
    """

    _function = pooling.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """A layer that averages an image of any size over a fixed grid of windows.

    Along each axis, the windows are those of `AdaptiveAvgPool1d`.

    Args:
        output_size: The number of windows along both axes, or a pair. None in a pair keeps the
            length of that axis.

    Shapes:
        input: (N, C, H, W) or (C, H, W).
        output: The same, with `output_size` in place of H and W.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.AdaptiveAvgPool2d(1)(np.ones((2, 3, 4, 4), "float32")).shape
    (2, 3, 1, 1)
    """

    _function = pooling.adaptive_avg_pool2d
