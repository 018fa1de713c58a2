"""The kernel library: the steps that primitives lower to. Nothing here touches a device.

A kernel's module typically has a `Step`, whose `launch` chooses the launch geometry and sets the
parameters, and a cached `_source`, which traces the shader. `wgarray._codegen` explains the classes
that they are written with. `sorting/search.py` is a short example.
"""
