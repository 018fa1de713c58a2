"""The kernel that sums, by emulated arithmetic, the elements that `combine` could not certify.

The thread groups of a workgroup take its patch's marked elements in turn. So its time is in
proportion to their number, however they are scattered, and each one's order of summation is fixed.
"""

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.structural import computed
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import (
    Expr,
    constant,
    count_ones,
    larger,
    multiply_add,
    select,
    smaller,
    u32,
)
from wgarray._codegen.shader import THREADS, Shader
from wgarray._dtypes import FLOAT64, UINT32
from wgarray._kernels.products.absent_terms import Derivatives, Lines, any_of
from wgarray._kernels.products.operands import FactorAccess, MatrixAccessor
from wgarray._kernels.products.sliced.patches import MASK_WORDS, PatchElement
from wgarray._kernels.products.sliced.split import INFINITE, OFFSET, PRECISION, exponent_field
from wgarray._kernels.thread_groups import ThreadGroup


def _set_bit(words: list[Expr], skipped: Expr) -> Expr:
    """Return the position of the set bit that has `skipped` others before it."""
    word, position = words[0], u32(0)
    for following in words[1:]:
        count = count_ones(word)
        moved = following, position + 32, skipped - count
        word, position, skipped = select(skipped >= count, moved, (word, position, skipped))
    for width in 16, 8, 4, 2, 1:
        count = count_ones(word & 2**width - 1)
        moved = word >> width, position + width, skipped - count
        word, position, skipped = select(skipped >= count, moved, (word, position, skipped))
    return position


def _partial_sum(rows: Lines, columns: Lines, start: Expr, stop: Expr, step: Expr) -> Expr:
    """Sum some of an element's terms, but skip those that are zero or too small to change it."""
    starts, total = (rows.starts(), columns.starts()), Var(constant(0, FLOAT64))
    with counting(start, stop, step) as k:
        (x, no_x), (y, no_y) = (z.load(first, k)[0] for z, first in zip((rows, columns), starts))
        so_far, fields = total.get(), (exponent_field(x), exponent_field(y))
        is_small = fields[0] + fields[1] + PRECISION + 2 <= exponent_field(so_far) + OFFSET
        is_idle = (larger(*fields) < INFINITE) & (is_small | real.is_zero(x) | real.is_zero(y))
        with when(~any_of([is_idle, *no_x, *no_y])):
            total.set(multiply_add(x, y, so_far))
    return total.get()


def recompute_kernel(
    shader: Shader,
    accesses: tuple[FactorAccess, ...],
    buffers: tuple[int],
    derivatives: Derivatives,
) -> None:
    """Compute the marked elements of one patch in each workgroup."""
    patches, bits = shader.parameter("count"), shader.parameter("team_bits")
    first = smaller(shader.group, patches - 1) * MASK_WORDS
    words = [shader.load_real(buffers[0], first + word) for word in range(MASK_WORDS)]
    count = sum(map(count_ones, words), u32(0)) * (shader.group < patches).to(UINT32)
    threads = ThreadGroup(shader)
    with counting(u32(0), count, u32(THREADS) >> bits) as done:
        turn = done + (shader.lane >> bits)
        element = PatchElement(shader, accesses[2], _set_bit(words, smaller(turn, count - 1)))
        rows, columns = (
            Lines(MatrixAccessor(shader, access, element.matrix), [line], is_derivative)
            for access, line, is_derivative in zip(accesses, element.lines, derivatives)
        )
        stop = select(turn < count, element.stop, 0)
        total = _partial_sum(rows, columns, element.start + threads.rank, stop, threads.size)
        (total,) = threads.all_reduce([total], turn < count, lambda x: [x])
        with when((turn < count) & (threads.rank == 0)):
            element.store(element.before(), computed(total))
