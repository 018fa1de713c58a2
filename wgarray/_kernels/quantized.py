"""An int8 matrix times a few vectors. Memory is the limit, so it reads four weights at a time."""

from functools import lru_cache

from wgarray._dtypes import COMPLEX64, FLOAT32, UINT32
from wgarray._kernels.code import Target
from wgarray._kernels.scalar.tracing import Var, counting, when
from wgarray._kernels.scalar.value import Val, constant, from_bits, multiply_add, select, smaller
from wgarray._kernels.shader import Shader, Slot, Source, build, unravel
from wgarray._kernels.step import Binder, Block, Launch, Step, ceil_div
from wgarray._kernels.teams import Team, enlist
from wgarray._view import CACHE_SIZE

ROWS = 4  # of the matrix for one team, which share each load of the vector
UNROLL = 4
LANES = 64
MAX_LENGTH = 1 << 20  # of a row; bounds the loop


class VectorsStep(Step):
    """The blocks are the vectors (M, K), the matrix (N, K), its scales, and the result (M, N).

    Each is dense. K and the length of a scale's block are multiples of four.
    """

    def __init__(self, blocks: list[Block], m: int, n: int, k: int, block_size: int) -> None:
        self.blocks, self.sizes = blocks, (m, n, k, block_size)

    def reads(self) -> list[Block]:
        return self.blocks[:3]

    def writes(self) -> list[Block]:
        return self.blocks[3:]

    def launch(self, binder: Binder) -> Launch:
        (m, n, k, size), modes = self.sizes, ("read", "read", "read", "write")
        # As complex numbers, a vector's elements are loaded in pairs.
        slots = tuple(map(binder.slot, self.blocks, (COMPLEX64, UINT32, FLOAT32, FLOAT32), modes))
        binder.set(m=m, n=n, words=k // 4, block_words=size // 4, blocks=ceil_div(k, size))
        count = enlist(binder, m * ceil_div(n, ROWS), k // 4, LANES)
        return binder.launch(_source(binder.target, binder.slots(), slots), count)


def _weights(word: Val) -> list[Val]:
    """Each byte goes into the fraction of a float whose exponent makes it count in units.

    That is an XOR and a subtraction, which together are faster than a conversion.
    """
    halves = word, word >> 16
    places = (0x00FF, 0x4B000080, 2.0**23), (0xFF00, 0x47008000, 2.0**15)
    return [
        from_bits(half & mask ^ pattern, FLOAT32) + -(base + 128)
        for half in halves
        for mask, pattern, base in places
    ]


@lru_cache(CACHE_SIZE)
def _source(target: Target, slots: tuple[Slot, ...], numbers: tuple[int, ...]) -> Source:
    vectors, matrix, scales, result = numbers

    def kernel(shader: Shader) -> None:
        parameter, team = shader.parameter, Team(shader)
        n, words = parameter("n"), parameter("words")
        band, vector = unravel(smaller(team.number, parameter("teams") - 1), [parameter("m")])
        rows = [smaller(band * ROWS + r, n - 1) for r in range(ROWS)]
        starts = [(row * words, row * parameter("blocks")) for row in rows]
        totals = [Var(constant(0, FLOAT32)) for _ in rows]
        with counting(team.member, words, team.lanes * UNROLL) as first:
            for turn in range(UNROLL):
                wanted = first + team.lanes * turn
                word = smaller(wanted, words - 1)
                pair, block = (vector * words + word) * 2, word / parameter("block_words")
                xs = [*shader.load(vectors, pair), *shader.load(vectors, pair + 1)]
                for (start, first_scale), total in zip(starts, totals):
                    weights = _weights(shader.load(matrix, start + word))
                    dot = weights[0] * xs[0]
                    for weight, x in zip(weights[1:], xs[1:]):
                        dot = multiply_add(weight, x, dot)
                    more = multiply_add(dot, shader.load(scales, first_scale + block), total.get())
                    total.set(select(wanted < words, more, total.get()) if turn else more)
        found = team.decide([total.get() for total in totals], team.present, lambda *sums: sums)
        with when(team.present & (team.member == 0)):
            for row, x in zip(rows, found):
                shader.store(result, vector * n + row, x)

    return build(target, slots, kernel)
