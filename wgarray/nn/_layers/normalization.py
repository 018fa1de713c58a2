"""Normalisation. Each weight starts as ones, and each bias as zeros."""

from typing import Any

from wgarray._array.convert import stream_among, to_device
from wgarray._numpy.arguments.common import as_shape
from wgarray._numpy.creation.from_shape import zeros
from wgarray.nn import init
from wgarray.nn._functions.normalization import batch_norm, group_norm, layer_norm, rms_norm
from wgarray.nn._functions.operands import widened
from wgarray.nn._layers.parameters import new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class _Norm(Module):
    def _create_parameters(
        self, shape: Any, affine: bool, bias: bool, device: Any, dtype: Any
    ) -> None:
        self.weight = new_parameter(shape, device, dtype) if affine else None
        self.bias = new_parameter(shape, device, dtype) if affine and bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start the layer afresh, with values as for a new one."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def _format_settings(self, names: str) -> list[str]:
        return [*format_settings(self, names), f"bias={self.bias is not None}"]


def _require_channels(module: Module, input: Any, count: int) -> Any:
    x = to_device(input, None, stream_among(list(vars(module).values())))
    if x.shape[1:2] != (count,):
        raise ValueError(f"{type(module).__name__} needs shape (N, {count}, ...), not {x.shape}")
    return x


class LayerNorm(_Norm):
    """(x - mean) / sqrt(variance + eps) * weight + bias, over last axes of `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._create_parameters(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: Any) -> Any:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return comma_separated(
            self.normalized_shape, *self._format_settings("eps elementwise_affine")
        )


class RMSNorm(_Norm):
    """x / sqrt(mean(x ** 2) + eps) * weight, over last axes of `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._create_parameters(self.normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, x: Any) -> Any:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return comma_separated(
            self.normalized_shape, *format_settings(self, "eps elementwise_affine")
        )


class GroupNorm(_Norm):
    """Normalises (N, C, ...) within each sample's groups of channels; then scales by channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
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

    def forward(self, input: Any) -> Any:
        x = _require_channels(self, input, self.num_channels)
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return comma_separated(
            self.num_groups, self.num_channels, *self._format_settings("eps affine")
        )


class _BatchNorm(_Norm):
    _ranks: tuple[int, ...]
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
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
        """Forget the batches seen so far."""
        if getattr(self, "running_mean", None) is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Start the layer afresh, with values as for a new one."""
        super().reset_parameters()
        self.reset_running_stats()

    def forward(self, input: Any) -> Any:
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
        momentum = 1 / count.astype(widened(mean).dtype) if momentum is None else momentum
        found = batch_norm(x, mean, variance, self.weight, self.bias, True, momentum, self.eps)
        self.num_batches_tracked[...] = count
        return found

    def extra_repr(self) -> str:
        rest = (
            *self._format_settings("eps momentum affine"),
            *format_settings(self, "track_running_stats"),
        )
        return comma_separated(self.num_features, *rest)


class BatchNorm1d(_BatchNorm):
    """(x - mean) / sqrt(variance + eps) * weight + bias, for each channel of (N, C) or (N, C, L).

    In training it uses the batch's statistics, and moves its running ones towards them by
    `momentum`; with None they are the average over all batches. In evaluation it uses the running
    ones, if it tracks any.
    """

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for each channel of (N, C, H, W)."""

    _ranks = (4,)
