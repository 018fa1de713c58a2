"""The description of a device that the code generator works from."""

from typing import NamedTuple

from wgarray._dtypes import FLOAT64, DType, component

# An emulated float64 operation is about 100 instructions, but the cost that a scalar function
# claims already counts several instructions for each native operation.
EMULATION_COST = 40


class Target(NamedTuple):
    """What a device can do. Generated code may depend on nothing else about the device.

    A target is plain data and part of every shader's cache key, so a shader can be generated for a
    device that is not present. The defaults describe core WebGPU, which every device has.

    Attributes:
        int64: Whether 64-bit integers are native. If not, they are emulated with pairs of words.
        float64: Whether float64 is native. If not, it is emulated with integers.
        fused_float32: Whether `fma` of float32 rounds only once.
        fused_float64: Whether `fma` of float64 rounds only once.
        converts_halves: Whether WGSL's builtins pack and unpack float16 just as NumPy does.
        subgroups: Whether a kernel may use subgroups. Only a running shader knows their size.
        inlines_parameters: Whether the driver may recompile a shader with its parameters' values.
        avoids: The device's own operations that exact routes replace, by their names in
            WGARRAY_AVOID. The fields above already take account of those that concern them.
        through_fxc: Whether Direct3D's older compiler may get the shaders. It refuses some loops
            around barriers, and its time grows with the square of the code's inlined length.
        few_registers: Whether an invocation has only about 128 registers, as on Intel's GPUs.
        cores: Roughly how many cores (NVIDIA's SMs) a GPU of the device's class has. It is only for
            deciding how finely to divide work.
        in_parts: Whether a dispatch may run just a range of its workgroups. The planner sets this
            for a step that could take too long for one submission.
        immediate_bytes: The room for immediates (push constants). Parameters that do not fit go
            in a uniform buffer.
        workgroup_bytes: The workgroup (shared) memory that one shader may declare.
        max_bindings: The storage bindings that one shader may have.
        binding_bytes: The size of the largest binding.
        window_bytes: The size of each of the bindings that show a larger array, a power of two.
        max_bytes: The size of the largest array that lies in one buffer, as most kernels need.
    """

    int64: bool = False
    float64: bool = False
    fused_float32: bool = False
    fused_float64: bool = False
    converts_halves: bool = False
    subgroups: bool = False
    inlines_parameters: bool = False
    avoids: frozenset[str] = frozenset()
    through_fxc: bool = False
    few_registers: bool = False
    cores: int = 132
    in_parts: bool = False
    immediate_bytes: int = 0
    workgroup_bytes: int = 16 << 10
    max_bindings: int = 8
    binding_bytes: int = 128 << 20
    window_bytes: int = 128 << 20
    max_bytes: int = 256 << 20

    def slowdown(self, dtype: DType) -> int:
        """Return the cost of one operation on a dtype, relative to a native operation."""
        return EMULATION_COST if not self.float64 and component(dtype) == FLOAT64 else 1

    def compiles_slowly(self, dtype: DType) -> bool:
        """Return whether each copy of an operation on a dtype costs the compiler dearly."""
        return self.through_fxc and self.slowdown(dtype) > 1

    def windows(self, nbytes: int) -> int:
        """Return how many bindings an array of this size takes."""
        return 1 if nbytes <= self.binding_bytes else -(-nbytes // self.window_bytes)
