"""Pooling. Each layer takes (N, C, ...) or (C, ...), and its stride defaults to its kernel_size."""

from typing import Any

from wgarray.nn._functions import pooling
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module

_AVERAGE_DEFAULTS = {"ceil_mode": False, "count_include_pad": True}


class _WindowPool(Module):
    def _set_window(self, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool) -> None:
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode

    def _window(self) -> tuple[Any, Any, Any]:
        return self.kernel_size, self.stride, self.padding


class _MaxPool(_WindowPool):
    _function: Any

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self._set_window(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation
        self.return_indices = return_indices

    def forward(self, input: Any) -> Any:
        options = self.dilation, self.ceil_mode, self.return_indices
        return type(self)._function(input, *self._window(), *options)

    def extra_repr(self) -> str:
        names = "kernel_size stride padding dilation ceil_mode"
        return comma_separated(*format_settings(self, names, return_indices=False))


class MaxPool1d(_MaxPool):
    """The greatest value in each window of (N, C, L)."""

    _function = pooling.max_pool1d


class MaxPool2d(_MaxPool):
    """The greatest value in each window of (N, C, H, W)."""

    _function = pooling.max_pool2d


class AvgPool1d(_WindowPool):
    """The mean of each window of (N, C, L)."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self._set_window(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: Any) -> Any:
        return pooling.avg_pool1d(input, *self._window(), self.ceil_mode, self.count_include_pad)

    def extra_repr(self) -> str:
        return comma_separated(
            *format_settings(self, "kernel_size stride padding", **_AVERAGE_DEFAULTS)
        )


class AvgPool2d(_WindowPool):
    """The mean of each window of (N, C, H, W), or its sum over `divisor_override`."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self._set_window(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Any) -> Any:
        options = self.ceil_mode, self.count_include_pad, self.divisor_override
        return pooling.avg_pool2d(input, *self._window(), *options)

    def extra_repr(self) -> str:
        names = "kernel_size stride padding"
        return comma_separated(
            *format_settings(self, names, **_AVERAGE_DEFAULTS, divisor_override=None)
        )


class _AdaptiveAvgPool(Module):
    _function: Any

    def __init__(self, output_size: Any) -> None:
        self.output_size = output_size

    def forward(self, input: Any) -> Any:
        return type(self)._function(input, self.output_size)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "output_size"))


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """The means of `output_size` windows that cover (N, C, L) evenly."""

    _function = pooling.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """The means of windows that cover (N, C, H, W) evenly. In `output_size`, None keeps a size."""

    _function = pooling.adaptive_avg_pool2d
