"""`numpy.lib.stride_tricks`."""

from wgarray._numpy.indexing.stride_tricks import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
