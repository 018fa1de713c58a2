"""A step for a kernel that fuses nothing and indexes its blocks itself, as factorisations do."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.shader import KernelBuffer, build
from wgarray._codegen.step import Binder, Block, Launch, Step, Word
from wgarray._codegen.target import Target
from wgarray._dtypes import DType
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource
from wgarray._types import new_tuple


class BufferUse(NamedTuple):
    """A block, with the dtype and the mode in which a `DirectStep` binds it."""

    block: Block
    dtype: DType
    mode: str = "write"


class DirectStep(Step):
    """A step whose shader is traced from `kernel(shader, *options)`.

    The kernel's buffers are the distinct blocks of `uses`, in order, and `numbers` gives the values
    of its parameters. Shaders are cached by `kernel` and `options`, so the kernel should be a
    module-level function.
    """

    def __init__(
        self,
        uses: Sequence[BufferUse],
        kernel: Callable[..., None],
        options: tuple[Hashable, ...],
        workgroups: int,
        **numbers: int | Word,
    ) -> None:
        self.uses = uses
        self.kernel = kernel
        self.options = options
        self.workgroups = workgroups
        self.words = {
            name: x if isinstance(x, Word) else new_tuple(Word, (0, x))
            for name, x in numbers.items()
        }

    def reads(self) -> list[Block]:
        return [use.block for use in self.uses]

    def writes(self) -> list[Block]:
        return [use.block for use in self.uses if use.mode == "write"]

    def launch(self, binder: Binder) -> Launch:
        for use in self.uses:
            binder.bind(*use)
        binder.values.update(self.words)
        source = cached_source(binder.target, binder.buffers(), self.kernel, self.options)
        return binder.launch(source, self.workgroups)


@lru_cache(CACHE_SIZE)
def cached_source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    kernel: Callable[..., None],
    options: tuple[Hashable, ...],
) -> ShaderSource:
    """Return the shader that is traced from `kernel(shader, *options)`."""
    return build(target, buffers, lambda shader: kernel(shader, *options))
