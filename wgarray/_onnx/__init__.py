"""The translation of a captured graph to ONNX, in which each primitive becomes a few ONNX nodes.

`wgarray.nn._export` traces a model and calls `translate`, which gives expressions (`tensors`).
`protos` then serialises those.
"""
