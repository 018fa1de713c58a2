"""The code generator, which turns traced Python into WGSL. Nothing here touches a device.

A kernel is a Python function that takes a `Shader` (in `shader`) and computes with `Expr`s (in
`scalar`). Each operator on an `Expr` writes a line of WGSL. Read the modules in this order:

- `step`: what a primitive lowers to (`Step`), and the memory and parameters that it uses.
- `shader`: what a kernel is written with, and `build`, which traces it.
- `body`: the fused expression that elementwise kernels, reductions and scans evaluate.
- `direct_step`: the short way to make a step of a kernel that fuses nothing.
- `target` and `writer`: what the device can do, and the text being written for it.
- `scalar` and `maths`: arithmetic and special functions, for every dtype on every device.
"""
