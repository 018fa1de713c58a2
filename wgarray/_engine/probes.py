"""Describes an open device to the code generator, by its limits and by a few tiny shaders."""

import numpy

from wgarray._codegen.target import Target
from wgarray._codegen.writer import wgsl_file
from wgarray._dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, DType
from wgarray._runtime.adapters import Device
from wgarray._runtime.interface import Runtime


def _has_fused_multiply_add(runtime: Runtime, dtype: DType) -> bool:
    """Test whether `fma` rounds once. WGSL allows it to round twice, and Mesa 22 does so."""
    e = 2.0 ** -(numpy.finfo(dtype).nmant - 2)
    numbers = numpy.array([1 + e, 1 + e, -1 - 2 * e], dtype)
    source = wgsl_file("probe").replace("REAL", f"f{8 * dtype.itemsize}")
    return bool(numpy.frombuffer(runtime.probe(source, numbers.tobytes()), dtype)[0] == e * e)


def _converts_halves(runtime: Runtime) -> bool:
    """Test whether `pack2x16float` rounds as NumPy does.

    WGSL allows it to truncate and to flush subnormals, and leaves overflow undefined.
    """
    ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 2.0**-25, 3 * 2.0**-25, 65520]
    others = [1 + 2.0**-11 + 2.0**-23, 2.0**-24, 1e-6, 65519, 1e30, numpy.inf, numpy.nan, 0]
    numbers = numpy.outer([1, -1], ties + others).astype(FLOAT32).ravel()
    found = numpy.frombuffer(runtime.probe(wgsl_file("probe_halves"), numbers.tobytes()), FLOAT32)
    with numpy.errstate(all="ignore"):
        return numpy.array_equal(found, numbers.astype(FLOAT16), equal_nan=True)


def describe_target(device: Device, runtime: Runtime) -> Target:
    """Return the `Target` for which to write the device's shaders."""
    float64 = FLOAT64 in device.native_dtypes
    return Target(
        int64=INT64 in device.native_dtypes,
        float64=float64,
        fused_float32=_has_fused_multiply_add(runtime, FLOAT32),
        fused_float64=float64 and _has_fused_multiply_add(runtime, FLOAT64),
        converts_halves=_converts_halves(runtime),
        inlines_parameters=device.kind == "software",
        immediate_bytes=device.limits["max-immediate-size"],
        workgroup_bytes=device.limits["max-compute-workgroup-storage-size"],
        max_bindings=runtime.limits.max_bindings,
        binding_bytes=runtime.limits.binding_bytes,
        window_bytes=runtime.limits.window_bytes,
        max_bytes=runtime.limits.max_bytes,
    )
