"""The kernel that multiplies a matrix of int8 weights by a few float32 vectors.

Memory bandwidth is the limit, so each load reads a chunk of 16 weights. A thread group takes one
vector and ROWS rows of the matrix. Its invocations share out the chunks of those rows, and add up
their sums at the end.
"""

from functools import lru_cache

from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, constant, from_bits, multiply_add, smaller
from wgarray._codegen.shader import QUAD, THREADS, KernelBuffer, Shader, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT32
from wgarray._kernels.thread_groups import ThreadGroup, bind_thread_groups
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

CHUNK = 16  # the weights in one load
ROWS = 8  # the rows of the matrix for one thread group, which share each load of the vector
GROUP_SIZE = 64  # the most invocations in a thread group, once there are enough groups
ENOUGH_THREAD_GROUPS = 1024
MAX_LENGTH = 1 << 20  # the longest row, which bounds the loop count


class QuantizedMatvecStep(Step):
    """Multiplies M vectors by the transpose of an int8 matrix that has a scale per `block_size`.

    The blocks are the vectors (M, K), the matrix (N, K), its scales, and the result (M, N). Each is
    dense. K and `block_size` are multiples of `CHUNK`.
    """

    def __init__(self, blocks: list[Block], m: int, n: int, k: int, block_size: int) -> None:
        self.blocks, self.sizes = blocks, (m, n, k, block_size)

    def reads(self) -> list[Block]:
        return self.blocks[:3]

    def writes(self) -> list[Block]:
        return self.blocks[3:]

    def launch(self, binder: Binder) -> Launch:
        (m, n, k, size), modes = self.sizes, ("read", "read", "read", "write")
        buffers = tuple(map(binder.bind, self.blocks, (QUAD, QUAD, FLOAT32, FLOAT32), modes))
        binder.set(m=m, n=n, chunks=k // CHUNK, per_block=size // CHUNK, blocks=ceil_div(k, size))
        tasks = m * ceil_div(n, ROWS)
        count = bind_thread_groups(
            binder, tasks, k // 4, THREADS if tasks < ENOUGH_THREAD_GROUPS else GROUP_SIZE
        )
        return binder.launch(_source(binder.target, binder.buffers(), buffers), count)


def _weights(word: Expr) -> list[Expr]:
    """Return the four int8 in a word as floats.

    Each byte goes into the fraction of a float whose exponent makes it count in units. That takes
    an XOR and a subtraction, which together are faster than a conversion.
    """
    halves = word, word >> 16
    places = (0x00FF, 0x4B000080, 2.0**23), (0xFF00, 0x47008000, 2.0**15)
    return [
        multiply_add(from_bits(half & mask ^ pattern, FLOAT32), 1, -(base + 128))
        for half in halves
        for mask, pattern, base in places
    ]


@lru_cache(CACHE_SIZE)
def _source(
    target: Target, buffers: tuple[KernelBuffer, ...], numbers: tuple[int, ...]
) -> ShaderSource:
    vectors, matrix, scales, result = numbers

    def kernel(shader: Shader) -> None:
        parameter, threads = shader.parameter, ThreadGroup(shader)
        n, chunks = parameter("n"), parameter("chunks")
        band, vector = unravel(smaller(threads.index, parameter("teams") - 1), [parameter("m")])
        rows = [smaller(band * ROWS + r, n - 1) for r in range(ROWS)]
        starts = [(row * chunks, row * parameter("blocks")) for row in rows]
        totals = [Var(constant(0, FLOAT32)) for _ in rows]
        with counting(threads.rank, chunks, threads.size) as chunk:
            first, block = (vector * chunks + chunk) * 4, chunk / parameter("per_block")
            loaded = [
                (
                    shader.load_quad(matrix, start + chunk),
                    shader.load_real(scales, first_scale + block),
                )
                for start, first_scale in starts
            ]
            xs = [
                from_bits(x, FLOAT32)
                for q in range(4)
                for x in shader.load_quad(vectors, first + q)
            ]
            for (words, scale), total in zip(loaded, totals):
                dot = scale.like(0)
                for weight, x in zip((x for word in words for x in _weights(word)), xs):
                    dot = multiply_add(weight, x, dot)
                total.set(multiply_add(dot, scale, total.get()))
        found = threads.all_reduce(
            [total.get() for total in totals], threads.active, lambda *sums: sums
        )
        with when(threads.active & (threads.rank == 0)):
            for row, x in zip(rows, found):
                shader.store(result, vector * n + row, x)

    return build(target, buffers, kernel)
