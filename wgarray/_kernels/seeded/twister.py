"""The kernels that continue MT19937, the Mersenne twister, from its key of 624 words.

One workgroup extends the sequence by 623 words between barriers. A long sequence is cut into
segments, one for each workgroup. The key of a far segment is the XOR of the shifts of an earlier
one that a polynomial picks, and each round of such jumps doubles the number of known keys.
"""

import operator
from typing import TypeVar

from wgarray._codegen.direct_step import BufferUse, DirectStep
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier
from wgarray._codegen.step import Block, Step, ceil_div
from wgarray._dtypes import UINT32
from wgarray._kernels.thread_groups import ThreadGroup, thread_group_step
from wgarray._types import HostArray

Words = TypeVar("Words", Expr, HostArray)

# Matsumoto and Nishimura's parameters.
KEY_WORDS = 624
MIDDLE = 397
TWIST = 0x9908B0DF

JUMP_WORDS = 33 * KEY_WORDS  # a jump reads a key's worth of words after each bit of its polynomial
_LAG = KEY_WORDS - MIDDLE  # a word depends on no nearer one than this
_RING = 2048  # the latest words, of which a pass reads 624 and writes 623


def tempered(word: Words) -> Words:
    """Return the output that MT19937 makes of a word of its sequence."""
    word = word ^ word >> 11
    word = word ^ word << 7 & 0x9D2C5680
    word = word ^ word << 15 & 0xEFC60000
    return word ^ word >> 18


def _extend_kernel(shader: Shader) -> None:
    """Continue the sequence from the key at the start of each segment."""
    key, words, lane, parameter = 0, 1, shader.lane, shader.parameter
    ring, count = Shared(lane, _RING), parameter("segments")
    start = shader.group * parameter("stride")
    length = select(shader.group + 1 == count, parameter("last_length"), parameter("length"))
    length = select(shader.group < count, length, 0)
    with when(shader.group < count), counting(lane, KEY_WORDS, THREADS) as n:
        with when(shader.group == 0):
            ring[n] = word = shader.load_real(key, n)
            shader.store(words, n, word)
        with otherwise():
            ring[n] = shader.load_real(words, start + n)
    with counting(u32(KEY_WORDS), length, KEY_WORDS - 1) as base:
        barrier()
        with when(lane < _LAG):
            # Each of these words needs only the one before it, and those of earlier passes.
            places = [base + lane + _LAG * k for k in range(3)]
            stop = smaller(base + (KEY_WORDS - 1), length)
            found = [ring[places[0] - _LAG & _RING - 1]]
            for place in places:
                oldest = smaller(place, stop - 1) - KEY_WORDS
                upper, lower = ring[oldest & _RING - 1], ring[oldest + 1 & _RING - 1]
                joined = upper & 0x80000000 | lower & 0x7FFFFFFF
                found.append(found[-1] ^ joined >> 1 ^ (lower & 1) * TWIST)
            for place, word in zip(places, found[1:]):
                with when(place < stop):
                    ring[place & _RING - 1] = word
                    shader.store(words, start + place, word)


def _jump_kernel(shader: Shader) -> None:
    """Compute one word of a far key in each workgroup."""
    polynomials, words, team = 0, 1, ThreadGroup(shader)
    segment, stride = team.index / KEY_WORDS, shader.parameter("stride")
    first, total = segment * stride + team.index - segment * KEY_WORDS, Var(u32(0))
    with when(team.active), counting(team.rank, 32 * KEY_WORDS, THREADS) as power:
        bits = shader.load_real(polynomials, shader.parameter("row") + (power >> 5))
        is_term = bits >> (power & 31) & 1
        total.set(total.get() ^ shader.load_real(words, first + power) * is_term)

    def finish(word: Expr) -> list[Expr]:
        shader.store(words, first + (stride >> 1), word)
        return []

    team.all_reduce([total.get()], team.active, finish, operator.xor)


def jump_rounds(count: int, segment: int) -> int:
    """Return how many polynomials `twister_steps` needs for `count` words."""
    return (max(1, count // segment) - 1).bit_length()


def twister_steps(key: Block, polynomials: Block, segment: int, result: Block) -> list[Step]:
    """Return the steps that fill a block with a key and the words that follow it.

    Row k of the polynomials jumps by `segment << k` words, and has `KEY_WORDS` words of bits. A
    segment has at least `JUMP_WORDS`.
    """
    count = result.nbytes // 4
    segments, written = max(1, count // segment), BufferUse(result, UINT32)

    def extend(number: int, stride: int, length: int, last_length: int) -> Step:
        uses = [BufferUse(key, UINT32, "read"), written]
        sizes = {"stride": stride, "length": length, "last_length": last_length}
        return DirectStep(uses, _extend_kernel, (), number, segments=number, **sizes)

    steps = []
    for k in reversed(range(jump_rounds(count, segment))):
        sources, stride = ceil_div(segments - (1 << k), 2 << k), segment * 2 << k
        uses, keys = [BufferUse(polynomials, UINT32, "read"), written], sources * KEY_WORDS
        steps += [
            extend(sources, stride, JUMP_WORDS, JUMP_WORDS),
            thread_group_step(
                uses, _jump_kernel, (), keys, THREADS, stride=stride, row=k * KEY_WORDS
            ),
        ]
    return [*steps, extend(segments, segment, segment, count - (segments - 1) * segment)]
