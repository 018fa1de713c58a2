"""The form in which the code generator hands a shader to a runtime. Neither imports the other."""

from typing import NamedTuple


class Binding(NamedTuple):
    """The range of one of a kernel's buffers that one WGSL binding shows."""

    buffer: int  # the position among the kernel's buffers
    offset: int  # in bytes
    max_size: int  # in bytes; the range ends sooner if the buffer does


class ShaderSource(NamedTuple):
    """The WGSL of a compute shader, and all that is needed to compile and dispatch it."""

    text: str
    parameters: tuple[str, ...]  # the name of each uint32 that a dispatch must give
    immediate_size: int  # 0 if the parameters go in the uniform buffer
    writable: tuple[bool, ...]  # one for each binding
    bindings: tuple[Binding, ...]
    in_parts: bool = False  # whether the second parameter is the number of the first workgroup
    trusted: bool = True  # False if it holds a user's WGSL, and so must keep wgpu's bounds checks
    is_steady: bool = True  # False if some data take it far longer, so that its times teach nothing
