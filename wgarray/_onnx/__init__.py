"""Export to ONNX. A capture gives a graph of primitives, and each becomes a few ONNX nodes."""

from wgarray._onnx.export import export_onnx

__all__ = ["export_onnx"]
