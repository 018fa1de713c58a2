"""Binary search of a sorted row, with an invocation for each value sought."""

from functools import lru_cache

from wgarray._codegen.scalar.tracing import Var, leave_if, loop, when
from wgarray._codegen.scalar.value import select, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import UINT32, DType
from wgarray._kernels.sorting.keys import Records, SortOrder, load_key, precedes
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource


class SearchStep(Step):
    """Counts the elements of a sorted row that precede each value, or if `right` also equal it."""

    def __init__(
        self,
        row: Records,
        length: int,
        values: Records,
        result: Block,
        order: SortOrder,
        right: bool,
    ) -> None:
        self.row = row
        self.length = length
        self.values = values
        self.result = result
        self.order = order
        self.right = right

    def reads(self) -> list[Block]:
        return [self.row.block, self.values.block]

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        count = self.result.nbytes // 4
        row, values = self.row.bind(binder, "row"), self.values.bind(binder, "values")
        result = binder.bind(self.result, UINT32, "write")
        binder.set(count=count, length=self.length, right=int(self.right))
        dtype = self.order.bind(binder)
        source = _source(binder.target, binder.buffers(), dtype, row, values, result)
        return binder.launch(source, ceil_div(count, THREADS))


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    dtype: DType,
    row: int,
    values: int,
    result: int,
) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        index = shader.group * THREADS + shader.lane
        with when(index < shader.parameter("count")):
            # `right` is the least significant word of the key, and so breaks ties.
            sought = (shader.parameter("right"), *load_key(shader, values, "values", index, dtype))
            bounds = Var((u32(0), shader.parameter("length")))
            with loop():
                low, high = bounds.get()
                leave_if(low >= high)
                middle = low + ((high - low) >> 1)
                element = (u32(0), *load_key(shader, row, "row", middle, dtype))
                bounds.set(select(precedes(element, sought), (middle + 1, high), (low, middle)))
            shader.store(result, index, bounds.get()[0])

    return build(target, buffers, kernel)
