"""One pass of a stable merge sort of (key, payload) pairs of uint32."""

from functools import lru_cache

from wgarray._dtypes import UINT32
from wgarray._kernels.code import Target
from wgarray._kernels.scalar.tracing import Var, leave_if, loop, when
from wgarray._kernels.scalar.value import select, smaller
from wgarray._kernels.shader import THREADS, Shader, Slot, Source, build
from wgarray._kernels.step import Binder, Block, Launch, Step, ceil_div
from wgarray._view import CACHE_SIZE


class MergeStep(Step):
    """Merges neighbouring sorted runs of `width` pairs."""

    def __init__(self, source: Block, result: Block, width: int) -> None:
        self.source = source
        self.result = result
        self.width = width

    def reads(self) -> list[Block]:
        return [self.source]

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        count = self.result.nbytes // 8
        binder.slot(self.source, UINT32)
        binder.slot(self.result, UINT32, "write")
        binder.set(count=count, width=self.width)
        return binder.launch(_source(binder.target, binder.slots()), ceil_div(count, THREADS))


@lru_cache(CACHE_SIZE)
def _source(target: Target, slots: tuple[Slot, ...]) -> Source:
    def kernel(shader: Shader) -> None:
        count, width = shader.parameter("count"), shader.parameter("width")
        index = shader.group * THREADS + shader.lane
        with when(index < count):
            # A pair's new place is its rank in its own run plus its rank in the other.
            key = shader.load(0, index * 2)
            own = index & ~(width - 1)
            other = smaller(own ^ width, count)
            bounds = Var((other, smaller(other + width, count)))
            with loop():
                low, high = bounds.get()
                leave_if(low >= high)
                middle = low + ((high - low) >> 1)
                rival = shader.load(0, middle * 2)
                before = select(other < own, rival <= key, rival < key)
                bounds.set(select(before, (middle + 1, high), (low, middle)))
            place = (own & ~width) + (index - own) + (bounds.get()[0] - other)
            shader.store(1, place * 2, key)
            shader.store(1, place * 2 + 1, shader.load(0, index * 2 + 1))

    return build(target, slots, kernel)
