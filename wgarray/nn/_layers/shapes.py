"""Layers that change shapes."""

from typing import Any

from wgarray.nn._functions.interpolation import interpolate
from wgarray.nn._functions.manipulation import flatten
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`, which by default are all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: Any) -> Any:
        return flatten(input, self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return comma_separated(*format_settings(self, "start_dim end_dim"))


class Upsample(Module):
    """Resizes the axes of (N, C, ...) after the first two; see `functional.interpolate`."""

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        self.size = size
        self.scale_factor = scale_factor
        self.mode = mode
        self.align_corners = align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, input: Any) -> Any:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *options)

    def extra_repr(self) -> str:
        names = "scale_factor mode" if self.size is None else "size mode"
        return comma_separated(
            *format_settings(self, names, align_corners=None, recompute_scale_factor=None)
        )
