"""`numpy.lib.stride_tricks`."""

from wgarray._numpy.strides import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
