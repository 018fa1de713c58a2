"""The kernels that follow the chain of attempts that a sampler really makes, and pack their items.

Each attempt starts where the last one ended. Nearly all take one slot, so chains from different
starts soon merge, and an invocation finds where the true one enters its run by looking a little
way back. The accepted attempts on the chain are then numbered by a scan.

The chain ends once it has the items that are wanted, or else at its first undecided attempt. A
**tally** is a count of attempts, with the flag `_ENDED` if one of them is undecided.
"""

from wgarray._codegen.direct_step import BufferUse, DirectStep
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._codegen.scalar.value import Expr, count_ones, larger, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier
from wgarray._codegen.step import Block, Step, Word, ceil_div
from wgarray._dtypes import UINT32
from wgarray._kernels.seeded.attempts import ACCEPTED, LONGEST, UNDECIDED
from wgarray._kernels.seeded.twister import KEY_WORDS

RUN = 32  # the slots that one invocation follows, which have a bit each in its mask
TILE = RUN * THREADS
_SPAN = 4 * THREADS  # the slots that one workgroup packs
_ENDED = 1 << 31

# The result starts with a header of the count of items, the slots that they used, and MT19937's key
# after those. The items follow it.
COUNT, USED, KEY = range(3)
HEADER_WORDS = 640


def _add(tally: Expr, other: Expr) -> Expr:
    return tally + (other & _ENDED - 1) | other & _ENDED


def _running_tallies(lane: Expr, tally: Expr) -> Shared[Expr]:
    """Return the sums of the first 0, 1, 2 and so on of a workgroup's tallies."""
    sums = Shared(tally, THREADS + 1)
    with when(lane == 0):
        sums[lane] = u32(0)
    sums[lane + 1] = tally
    with counting(u32(0), THREADS.bit_length() - 1) as level:
        barrier()
        total = _add(sums[lane + 1], sums[lane + 1 - smaller(u32(1) << level, lane + 1)])
        barrier()
        sums[lane + 1] = total
    barrier()
    return sums


def _advanced(starts: Expr, code: Expr) -> Expr:
    """Pass one slot. `starts` has a bit for each coming slot at which an attempt may start."""
    return starts >> 1 | (starts & 1) << (code & LONGEST) - 1


def _follow_kernel(shader: Shader) -> None:
    """Store each run's mask of the attempts that count and the tally before it in its tile."""
    codes, runs, tiles = range(3)
    run, longest = shader.group * THREADS + shader.lane, shader.parameter("longest")
    first, mask, ended = run * RUN, Var(u32(0)), Var(u32(0))
    is_active = first < shader.parameter("slots")
    with when(is_active):
        starts, reach = Var(u32(1)), Var((longest - 1) * 2)
        with loop():
            back = smaller(reach.get(), first)
            starts.set(select(back == first, 1, (u32(1) << longest) - 1))
            with counting(first - back, first) as slot:
                starts.set(_advanced(starts.get(), shader.load_real(codes, slot)))
            leave_if(count_ones(starts.get()) == 1)
            reach.set(back * 2)
        with counting(u32(0), RUN) as k:
            code = shader.load_real(codes, first + k)
            flags = select(ended.get() == 0, code * (starts.get() & 1), 0)
            mask.set(mask.get() | ((flags & (ACCEPTED | UNDECIDED)) != 0).to(UINT32) << k)
            ended.set(select((flags & UNDECIDED) != 0, _ENDED, ended.get()))
            starts.set(_advanced(starts.get(), code))
    sums = _running_tallies(shader.lane, count_ones(mask.get()) | ended.get())
    with when(is_active):
        shader.store(runs, run * 2, mask.get())
        shader.store(runs, run * 2 + 1, sums[shader.lane])
        with when(shader.lane == 0):
            shader.store(tiles, shader.group, sums[u32(THREADS)])


def _pack_kernel(shader: Shader) -> None:
    """Move each item that counts to its place. The workgroup with the last one fills the header."""
    codes, runs, tiles, items, words, result = range(6)
    lane, parameter = shader.lane, shader.parameter
    first = smaller(shader.group * _SPAN, parameter("slots"))
    stop, wanted = smaller(first + _SPAN, parameter("slots")), parameter("wanted")
    tally, key_end = Var(u32(0)), Shared(lane, 1)
    with counting(lane, first / TILE, THREADS) as tile:
        tally.set(_add(tally.get(), shader.load_real(tiles, tile)))
    with when(lane == 0):
        key_end[lane] = u32(0)
    earlier = _running_tallies(lane, tally.get())[u32(THREADS)]
    with counting(first + lane, stop, THREADS) as slot:
        mask, before = (shader.load_real(runs, slot / RUN * 2 + k) for k in range(2))
        bit = u32(1) << (slot & RUN - 1)
        rank = _add(earlier, before) + count_ones(mask & bit - 1)  # it is huge after the end
        with when(((mask & bit) != 0) & (rank < wanted)):
            width, code = parameter("item_words"), shader.load_real(codes, slot)
            with counting(u32(0), width) as k:
                word = shader.load_real(items, slot * width + k)
                shader.store(result, rank * width + k + HEADER_WORDS, word)
            is_undecided = (code & UNDECIDED) != 0
            with when(is_undecided | (rank + 1 == wanted)):
                used = select(is_undecided, slot, slot + (code & LONGEST))
                shader.store(result, u32(COUNT), select(is_undecided, rank, wanted))
                shader.store(result, u32(USED), used)
                end = parameter("first") + (used * parameter("slot_bits") + 31 >> 5)
                key_end[u32(0)] = (larger(end, 1) + (KEY_WORDS - 1)) / KEY_WORDS * KEY_WORDS
    barrier()
    end = key_end[u32(0)]
    with when(end * parameter("is_twister") != 0), counting(lane, KEY_WORDS, THREADS) as k:
        shader.store(result, k + KEY, shader.load_real(words, end - KEY_WORDS + k))


def chain_steps(
    codes: Block, items: Block, words: Block, result: Block, **numbers: int | Word
) -> list[Step]:
    """Return the steps that pack the items of attempts, whose count is a multiple of `RUN`."""
    slots = codes.nbytes // 4
    count = ceil_div(slots, TILE)
    runs, tiles = Block(slots // RUN * 8), Block(count * 4)
    reads = [BufferUse(x, UINT32, "read") for x in (codes, runs, tiles, items, words)]
    following = [reads[0], BufferUse(runs, UINT32), BufferUse(tiles, UINT32)]
    packing = [*reads, BufferUse(result, UINT32)]
    return [
        DirectStep(following, _follow_kernel, (), count, **numbers),
        DirectStep(packing, _pack_kernel, (), ceil_div(slots, _SPAN), **numbers),
    ]
