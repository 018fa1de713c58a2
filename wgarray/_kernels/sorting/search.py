"""Binary search of a sorted row.

Every search starts with the same few probes, so a workgroup first copies their keys to workgroup
memory. They lie there as a heap, in which the probes that follow node n are nodes 2n and 2n + 1.
"""

from functools import lru_cache

from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._codegen.scalar.value import Expr, leading_zeros, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build, per_word
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import BOOL, DType, is_inexact, word_count
from wgarray._kernels.reduce import ENOUGH_GROUPS
from wgarray._kernels.sorting.keys import (
    ONES,
    Records,
    SortOrder,
    Words,
    equals,
    key_of,
    load_words,
    precedes,
)
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

MAX_SHARE = 8  # the most values that one invocation seeks
# The heap has a node for every two values of its workgroup, since one more level saves each value a
# scattered load. The largest then fills 16 KiB with the widest keys.
MAX_NODES = MAX_SHARE * THREADS // 2


class SearchStep(Step):
    """Counts the elements of a sorted row that precede each value, or if `right` also equal it.

    If the result's `dtype` is bool, it says instead whether some element equals the value.
    """

    def __init__(
        self,
        row: Records,
        length: int,
        values: Records,
        result: Block,
        dtype: DType,
        order: SortOrder,
        right: bool,
    ) -> None:
        self.row = row
        self.length = length
        self.values = values
        self.result = result
        self.dtype = dtype
        self.order = order
        self.right = right

    def reads(self) -> list[Block]:
        return [self.row.block, self.values.block]

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        count, packed = self.result.nbytes // self.dtype.itemsize, per_word(self.dtype)
        words = min(MAX_SHARE // packed, ceil_div(count, packed * THREADS * ENOUGH_GROUPS))
        # No search ends within the heap, whose last level is full.
        nodes = min(max(2, words * packed) * THREADS // 2, self.length + 1)
        row, values = binder.bind(*self.row.use), binder.bind(*self.values.use)
        result = binder.bind(self.result, self.dtype, "write")
        binder.values.update(row_offset=self.row.offset, offset=self.values.offset)
        binder.set(count=count, length=self.length, right=int(self.right), **self.order.parameters)
        binder.set(levels=nodes.bit_length() - 1, words=words)
        source = _source(binder.target, binder.buffers(), self.order.key_dtype, row, values, result)
        return binder.launch(source, ceil_div(count, words * packed * THREADS))


def _halved(bounds: tuple[Expr, Expr], is_after: Expr) -> tuple[Expr, Expr]:
    """Return the start and the size of the part of a range that is before or after its middle."""
    start, size = bounds
    half = size >> 1
    return select(is_after, start + half + 1, start), select(is_after, size - half - 1, half)


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    dtype: DType,
    row: int,
    values: int,
    result: int,
) -> ShaderSource:
    answer = buffers[result].dtype

    def kernel(shader: Shader) -> None:
        parameter, lane = shader.parameter, shader.lane
        count, levels, words = map(parameter, ("count", "levels", "words"))
        heap, whole = Shared((lane,) * word_count(dtype), MAX_NODES), (u32(0), parameter("length"))

        def middle_key(bounds: tuple[Expr, Expr]) -> Words:
            index = parameter("row_offset") + bounds[0] + (bounds[1] >> 1)
            return key_of(shader, load_words(shader, row, index), dtype)

        def seek(index: Expr) -> Expr:
            sought = key_of(shader, load_words(shader, values, parameter("offset") + index), dtype)
            bounds, node, is_met = Var(whole), Var(u32(1)), Var(lane != lane)

            def probe(key: Words) -> Expr:
                is_after = precedes(key, sought, if_equal=parameter("right") != 0)
                bounds.set(_halved(bounds.get(), is_after))
                if answer == BOOL:
                    is_met.set(is_met.get() | equals(key, sought))
                return is_after

            with counting(u32(0), levels):
                node.set(node.get() * 2 + select(probe(heap[node.get()]), u32(1), 0))
            with loop():
                leave_if(bounds.get()[1] == 0)
                probe(middle_key(bounds.get()))
            if answer != BOOL:
                return bounds.get()[0].to(answer)
            # The two greatest leading words belong to NaN, which equals nothing.
            return is_met.get() & (sought[-1] < ONES - 1) if is_inexact(dtype) else is_met.get()

        with counting(lane + 1, u32(1) << levels, THREADS) as node:
            bounds, depth = Var(whole), 31 - leading_zeros(node)
            with counting(u32(0), depth) as level:
                bounds.set(_halved(bounds.get(), node >> depth - 1 - level & 1 != 0))
            heap[node] = middle_key(bounds.get())
        barrier()
        with counting(u32(0), words) as word:
            first = ((shader.group * words + word) * THREADS + lane) * per_word(answer)
            with when(first < count):
                if answer == BOOL:
                    flags = Var(u32(0))
                    with counting(u32(0), 4) as k:
                        found = seek(smaller(first + k, count - 1))
                        flags.set(flags.get() | select(found, u32(1) << k, 0))
                    shader.store_word(result, first, [flags.get() & 1 << k != 0 for k in range(4)])
                else:
                    shader.store(result, first, seek(first))

    return build(target, buffers, kernel)
