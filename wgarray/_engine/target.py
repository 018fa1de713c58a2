"""Describes an open device to the code generator."""

import numpy

from wgarray._dtypes import FLOAT32, FLOAT64, INT64, DType
from wgarray._kernels.code import Target, wgsl_file
from wgarray._runtime.adapters import Device
from wgarray._runtime.context import Context


def _has_fused_multiply_add(context: Context, dtype: DType) -> bool:
    """WGSL allows `fma` to round twice, and Mesa 22 does."""
    e = 2.0 ** -(numpy.finfo(dtype).nmant - 2)
    numbers = numpy.array([1 + e, 1 + e, -1 - 2 * e], dtype)
    source = wgsl_file("probe").replace("REAL", f"f{8 * dtype.itemsize}")
    return bool(numpy.frombuffer(context.probe(source, numbers.tobytes()), dtype)[0] == e * e)


def describe(device: Device, context: Context) -> Target:
    float64 = FLOAT64 in device.native_dtypes
    return Target(
        int64=INT64 in device.native_dtypes,
        float64=float64,
        fused_float32=_has_fused_multiply_add(context, FLOAT32),
        fused_float64=float64 and _has_fused_multiply_add(context, FLOAT64),
        inlines_parameters=device.kind == "software",
        immediate_bytes=device.limits["max-immediate-size"],
        workgroup_bytes=device.limits["max-compute-workgroup-storage-size"],
        max_bindings=context.max_bindings,
        binding_bytes=context.binding_bytes,
        window_bytes=context.window_bytes,
        max_bytes=context.max_bytes,
    )
