"""The description of a device that the code generator works from."""

from typing import NamedTuple

from wgarray._dtypes import FLOAT64, DType, component

# An emulated float64 operation is about 100 instructions, but a native routine's cost already
# counts several for each operation.
EMULATION_COST = 40


class Target(NamedTuple):
    """All that generated code may depend on. The defaults describe core WebGPU."""

    int64: bool = False
    float64: bool = False
    fused_float32: bool = False  # whether `fma` rounds once
    fused_float64: bool = False
    converts_halves: bool = False  # whether it packs and unpacks float16 just as NumPy does
    inlines_parameters: bool = False  # whether the driver may recompile with their values
    in_parts: bool = False  # whether a dispatch may run just a range of the workgroups
    immediate_bytes: int = 0
    workgroup_bytes: int = 16 << 10
    max_bindings: int = 8
    binding_bytes: int = 128 << 20
    window_bytes: int = 128 << 20
    max_bytes: int = 256 << 20

    def slowdown(self, dtype: DType) -> int:
        """What one instruction of a dtype counts for."""
        return EMULATION_COST if component(dtype) == FLOAT64 and not self.float64 else 1

    def windows(self, nbytes: int) -> int:
        """How many bindings an array of this size takes."""
        return 1 if nbytes <= self.binding_bytes else -(-nbytes // self.window_bytes)
