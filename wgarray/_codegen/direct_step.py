"""A step whose kernel indexes its blocks by itself, as those of the factorisations do."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from wgarray._codegen.shader import KernelBuffer, build
from wgarray._codegen.step import Binder, Block, Launch, Step, Word
from wgarray._codegen.target import Target
from wgarray._dtypes import DType
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource


class Use(NamedTuple):
    block: Block
    dtype: DType
    mode: str = "write"


class DirectStep(Step):
    """Runs `kernel(shader, *options)`, whose parameters are `numbers`.

    The buffers are the distinct blocks of `uses`, in order.
    """

    def __init__(
        self,
        uses: Sequence[Use],
        kernel: Callable[..., None],
        options: tuple[Hashable, ...],
        groups: int,
        **numbers: int | Word,
    ) -> None:
        self.uses = uses
        self.kernel = kernel
        self.options = options
        self.groups = groups
        self.words = {name: x if isinstance(x, Word) else Word(0, x) for name, x in numbers.items()}

    def reads(self) -> list[Block]:
        return [use.block for use in self.uses]

    def writes(self) -> list[Block]:
        return [use.block for use in self.uses if use.mode == "write"]

    def launch(self, binder: Binder) -> Launch:
        for use in self.uses:
            binder.bind(*use)
        binder.values.update(self.words)
        source = _source(binder.target, binder.buffers(), self.kernel, self.options)
        return binder.launch(source, self.groups)


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    kernel: Callable[..., None],
    options: tuple[Any, ...],
) -> ShaderSource:
    return build(target, buffers, lambda shader: kernel(shader, *options))
