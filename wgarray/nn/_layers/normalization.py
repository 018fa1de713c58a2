"""Normalisation layers."""

from __future__ import annotations

from typing import Any

from wgarray._array.convert import stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._numpy.arguments.common import as_shape
from wgarray._numpy.creation.from_shape import zeros
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import DTypeLike, ShapeLike
from wgarray.nn import init
from wgarray.nn._functions.normalization import batch_norm, group_norm, layer_norm, rms_norm
from wgarray.nn._functions.operands import PerAxis, widened
from wgarray.nn._layers.parameters import new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _Norm(Module):
    """The base of the normalisation layers, whose `weight` and `bias` may each be None."""

    weight: ndarray | Any
    bias: ndarray | Any

    def _create_parameters(
        self,
        shape: ShapeLike,
        affine: bool,
        bias: bool,
        device: DeviceLike | None,
        dtype: DTypeLike | None,
    ) -> None:
        self.weight = new_parameter(shape, device, dtype) if affine else None
        self.bias = new_parameter(shape, device, dtype) if affine and bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def _format_settings(self, names: str) -> list[str]:
        return [*format_settings(self, names), f"bias={self.bias is not None}"]


def _require_channels(module: Module, input: ndarray, count: int) -> ndarray:
    """Return the input on the module's device. Raise unless it has `count` channels."""
    x = to_device(input, None, stream_among(list(vars(module).values())))
    if x.shape[1:2] != (count,):
        raise ValueError(f"{type(module).__name__} needs shape (N, {count}, ...), not {x.shape}")
    return x


class LayerNorm(_Norm):
    """A layer that normalises each sample over its last axes.

        y = (x - mean) / sqrt(variance + eps) * weight + bias

    Args:
        normalized_shape: The lengths of those axes, or an integer for just the last.
        eps: What is added to the variance.
        elementwise_affine: Whether there is a weight, which starts as ones.
        bias: Whether there is a bias beside the weight. It starts as zeros.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input, output: (..., *normalized_shape).
        weight, bias: `normalized_shape`.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.LayerNorm(4)(np.ones((2, 3, 4), "float32")).shape
    (2, 3, 4)
    """

    def __init__(
        self,
        normalized_shape: PerAxis,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._create_parameters(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: ndarray) -> ndarray:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return comma_separated(
            self.normalized_shape, *self._format_settings("eps elementwise_affine")
        )


class RMSNorm(_Norm):
    """A layer that divides each sample by its root mean square over its last axes.

        y = x / sqrt(mean(x ** 2) + eps) * weight

    Args:
        normalized_shape: The lengths of those axes, or an integer for just the last.
        eps: What is added to the mean square. It defaults to the machine epsilon of float32, or of
            float64 for such an input.
        elementwise_affine: Whether there is a weight, which starts as ones.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input, output: (..., *normalized_shape).
        weight: `normalized_shape`.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.RMSNorm(4)(np.ones((2, 3, 4), "float32")).shape
    (2, 3, 4)
    """

    def __init__(
        self,
        normalized_shape: PerAxis,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._create_parameters(self.normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, x: ndarray) -> ndarray:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return comma_separated(
            self.normalized_shape, *format_settings(self, "eps elementwise_affine")
        )


class GroupNorm(_Norm):
    """A layer that normalises each group of channels of each sample.

        y = (x - mean) / sqrt(variance + eps) * weight + bias

    Args:
        num_groups: The number of groups, which must divide `num_channels`.
        num_channels: The number of channels, C.
        eps: What is added to the variance.
        affine: Whether there is a weight, which starts as ones.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.
        bias: Whether there is a bias beside the weight. It starts as zeros.

    Shapes:
        input, output: (N, C, ...).
        weight, bias: (C,).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.GroupNorm(num_groups=2, num_channels=4)(np.ones((2, 4, 3), "float32")).shape
    (2, 4, 3)
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        require_at_least(1, num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(f"{num_channels} channels cannot be divided into {num_groups} groups")
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self._create_parameters(num_channels, affine, bias, device, dtype)

    def forward(self, input: ndarray) -> ndarray:
        x = _require_channels(self, input, self.num_channels)
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return comma_separated(
            self.num_groups, self.num_channels, *self._format_settings("eps affine")
        )


class _BatchNorm(_Norm):
    """The base of batch normalisation. `_ranks` holds the ranks that an input may have.

    The three buffers are None if the layer tracks no statistics.
    """

    _ranks: tuple[int, ...]
    running_mean: ndarray | Any
    running_var: ndarray | Any
    num_batches_tracked: ndarray | Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        require_at_least(0, num_features=num_features)
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        self._create_parameters(num_features, affine, bias, device, dtype)
        buffers = {
            "running_mean": new_parameter(num_features, device, dtype),
            "running_var": init.ones_(new_parameter(num_features, device, dtype)),
            "num_batches_tracked": zeros((), "int64", device=device),
        }
        for name, x in buffers.items():
            self.register_buffer(name, x if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Reset the running statistics, as if no batch had been seen."""
        if getattr(self, "running_mean", None) is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros, and reset the running statistics."""
        super().reset_parameters()
        self.reset_running_stats()

    def forward(self, input: ndarray) -> ndarray:
        x = _require_channels(self, input, self.num_features)
        if x.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"{type(self).__name__} needs {ranks} axes, not shape {x.shape}")
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if not self.training and mean is not None:
            return batch_norm(x, mean, variance, self.weight, self.bias, eps=self.eps)
        if mean is None or not self.track_running_stats:
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        count = self.num_batches_tracked + 1
        fraction = 1 / count.astype(widened(mean).dtype) if momentum is None else momentum
        found = batch_norm(x, mean, variance, self.weight, self.bias, True, fraction, self.eps)
        self.num_batches_tracked[...] = count
        return found

    def extra_repr(self) -> str:
        rest = (
            *self._format_settings("eps momentum affine"),
            *format_settings(self, "track_running_stats"),
        )
        return comma_separated(self.num_features, *rest)


class BatchNorm1d(_BatchNorm):
    """A layer that normalises each channel over a batch of vectors or signals.

        y = (x - mean) / sqrt(variance + eps) * weight + bias

    In training it uses the batch's statistics, and moves the buffers `running_mean` and
    `running_var` towards them. In evaluation it uses those buffers.

    Args:
        num_features: The number of channels, C.
        eps: What is added to the variance.
        momentum: The fraction of the way that the running statistics move with each batch. With
            None, they are the average over all batches.
        affine: Whether there is a weight, which starts as ones.
        track_running_stats: Whether to keep running statistics. If not, evaluation uses the batch's
            too.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.
        bias: Whether there is a bias beside the weight. It starts as zeros.

    Shapes:
        input, output: (N, C) or (N, C, L).
        weight, bias: (C,).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.BatchNorm1d(4)(np.ones((2, 4), "float32")).shape
    (2, 4)
    """

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """A layer that normalises each channel over a batch of images.

    The formula, the arguments and the running statistics are those of `BatchNorm1d`.

    Shapes:
        input, output: (N, C, H, W).
        weight, bias: (C,).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.BatchNorm2d(3)(np.ones((2, 3, 4, 4), "float32")).shape
    (2, 3, 4, 4)
    """

    _ranks = (4,)
