"""The counterpart of `numpy.lib.stride_tricks`: views of device arrays with any strides."""

from wgarray._numpy.indexing.stride_tricks import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
