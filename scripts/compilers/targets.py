"""The targets of common devices, with the limits that their drivers report."""

from wgarray._codegen.target import Target

_GIB = 1 << 30

_DESKTOP = Target(
    int64=True,
    fused_float32=True,
    converts_halves=True,
    subgroups=True,
    immediate_bytes=256,
    workgroup_bytes=64 << 10,
    max_bindings=1 << 16,
    binding_bytes=2 * _GIB - 16,
    window_bytes=_GIB,
    max_bytes=2 * _GIB - 16,
)
_FLOAT64 = _DESKTOP._replace(float64=True, fused_float64=True)
# Mesa computes these two from an estimate, which it does not correct.
_MESA_FLOAT64 = _FLOAT64._replace(avoids=frozenset({"divide-f64", "sqrt-f64"}))
_DX12 = _DESKTOP._replace(
    int64=False,
    fused_float32=False,
    converts_halves=False,
    subgroups=False,
    avoids=frozenset({"fma-f32", "convert-f16"}),
    through_fxc=True,
    immediate_bytes=128,
    workgroup_bytes=32 << 10,
)

TARGETS = {
    "webgpu": Target(),
    "webgpu-subgroups": Target(subgroups=True),
    "dx12": _DX12,
    "dx12-int64": _DX12._replace(int64=True),  # wgpu offers int64 only where it finds DXC
    "metal": _DESKTOP._replace(
        avoids=frozenset({"divide-i64", "compare-f32"}),
        immediate_bytes=4096,
        workgroup_bytes=32 << 10,
        max_bindings=29,
    ),
    # RADV's `pack2x16float` truncates.
    "amd": _MESA_FLOAT64._replace(
        converts_halves=False, avoids=_MESA_FLOAT64.avoids | {"convert-f16"}
    ),
    "intel": _DESKTOP._replace(few_registers=True),
    "intel-float64": _MESA_FLOAT64._replace(few_registers=True),
    "nvidia": _FLOAT64._replace(workgroup_bytes=48 << 10),
}
