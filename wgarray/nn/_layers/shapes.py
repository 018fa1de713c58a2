"""Layers that flatten or resize their input."""

from __future__ import annotations

from collections.abc import (
    Sequence,
)

from wgarray._array.ndarray import ndarray
from wgarray.nn._functions.interpolation import interpolate
from wgarray.nn._functions.manipulation import flatten
from wgarray.nn._functions.operands import PerAxis
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class Flatten(Module):
    """A layer that merges a run of axes into one. By default it merges all but the first.

    Args:
        start_dim: The first axis to merge.
        end_dim: The last axis to merge.

    Shapes:
        input: Any shape.
        output: The same, with the product of the merged lengths in their place.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.Flatten()(np.ones((2, 3, 4), "float32")).shape
    (2, 12)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: ndarray) -> ndarray:
        return flatten(input, self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "start_dim end_dim"))


class Upsample(Module):
    """A layer that resizes signals, images or volumes, by `functional.interpolate`.

    Args:
        size: The new length of each axis after the first two, or one length for all.
        scale_factor: What to multiply the lengths by, rounding down. Give either this or `size`.
        mode: "nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic" or "trilinear".
        align_corners: Whether the middles of the first and last pixels line up, rather than their
            outer edges. It applies only to the linear and cubic modes.
        recompute_scale_factor: Whether to sample by the ratio of the rounded lengths, rather than
            by `scale_factor`.

    Shapes:
        input: (N, C, ...).
        output: (N, C, ...), with the new lengths.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.Upsample(scale_factor=2)(np.ones((2, 3, 4, 4), "float32")).shape
    (2, 3, 8, 8)
    """

    def __init__(
        self,
        size: PerAxis | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        self.size = size
        self.scale_factor = scale_factor
        self.mode = mode
        self.align_corners = align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, input: ndarray) -> ndarray:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *options)

    def extra_repr(self) -> str:
        names = "scale_factor mode" if self.size is None else "size mode"
        return comma_separated(
            *format_settings(self, names, align_corners=None, recompute_scale_factor=None)
        )
