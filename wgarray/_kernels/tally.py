"""The kernels that add weights into cells by their keys, with integer atomics and no sort.

A sum of integers is the same in any order. A total is therefore kept as an integer of several
32-bit limbs, and whoever makes a limb overflow adds the carry to the next. Floats take two passes.
The first finds the scale of each cell, from the largest exponent among its weights. The second
adds each weight as a fixed-point number at that scale. The total is then rounded, once.

Atomics on one address queue up, so each workgroup keeps some cells in its own memory and adds them
to the table at its end. Those are all the cells if they are few, and otherwise the ones that a
sample of its keys names. Which cells it keeps makes no difference to the result.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

import numpy

from wgarray._codegen.body import (
    Body,
    BodyTemplate,
    PointEvaluator,
    coordinates,
    cost,
    make_template,
)
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import (
    Expr,
    from_bits,
    join_words,
    larger,
    leading_zeros,
    select,
    smaller,
    split_words,
    u32,
)
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, SharedAtomics, barrier, build
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, Word, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT32, FLOAT64, UINT32, UINT64, DType, is_float
from wgarray._kernels.elementwise import UNROLL, UNROLL_COST, ElementwiseStep, Store
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

KEPT_WORDS = 4096  # the workgroup memory for cells and their keys, which core WebGPU promises
ENOUGH_GROUPS = 1024  # the workgroups that fill a large GPU
RUN = UNROLL * THREADS  # a workgroup takes a whole number of runs of this many points
MAX_RUNS = 64  # the most runs for one workgroup, which bounds the passes of its loop

Limbs = list[Expr]  # a two's complement integer as uint32 words, the least significant first


def limb_count(dtype: DType) -> int:
    """Return the words in a total. That of floats has one more above the weights, and one below."""
    return dtype.itemsize // 4 + 2 * is_float(dtype)


def _words(x: Expr) -> Limbs:
    """Return the bits of a number."""
    bits = x if x.dtype in (UINT32, UINT64) else x.bits()
    return list(split_words(bits)) if x.dtype.itemsize == 8 else [bits]


def _shifted_right(limbs: Limbs, count: Expr) -> Limbs:
    """Shift an unsigned integer by any number of bits."""
    count, zero = smaller(count, 32 * len(limbs)), u32(0)
    bits = count & 31
    found = [x >> bits | y << 1 << 31 - bits for x, y in pairwise(limbs)]
    found.append(limbs[-1] >> bits)
    for level in range(len(limbs).bit_length()):
        moves, moved = (count & 32 << level) != 0, found[1 << level :] + [zero] * (1 << level)
        found = [select(moves, x, y) for x, y in zip(moved, found)]
    return found


def _negated_if(condition: Expr, limbs: Limbs) -> Limbs:
    """Return an integer, or its negative if a condition holds."""
    found, is_lowest = [select(condition, 0 - limbs[0], limbs[0])], limbs[0] == 0
    for x in limbs[1:]:
        found.append(select(condition, ~x + is_lowest.to(UINT32), x))
        is_lowest &= x == 0
    return found


def _special_exponent(dtype: DType) -> int:
    """Return the exponent field of infinities and NaN."""
    return (1 << numpy.finfo(dtype).nexp) - 1


def _exponent(x: Expr) -> Expr:
    """Return the exponent field of a float."""
    return _words(x)[-1] >> numpy.finfo(x.dtype).nmant % 32 & _special_exponent(x.dtype)


def _scale(x: Expr) -> Expr:
    """Return the scale that a weight needs. Only -0.0, which changes no sum, needs none.

    It has one bit to spare, as a driver may round a fused weight differently in the second pass.
    """
    (*low, high), exponent = _words(x), _exponent(x)
    scale = select(exponent < _special_exponent(x.dtype) - 1, exponent + 1, exponent)
    return select(reduce(or_, low, high ^ 1 << 31) == 0, 0, scale)


def _fixed_point(x: Expr, scale: Expr) -> Limbs:
    """Return a weight as a term of a total. One of the full scale starts just below the top limb.

    If a cell has a weight that is not finite, its first two limbs count infinities of each sign
    instead. A NaN counts as both.
    """
    words, exponent, spare = _words(x), _exponent(x), numpy.finfo(x.dtype).nexp
    is_negative, special = words[-1] >> 31 != 0, _special_exponent(x.dtype)
    digits = [words[0] << spare, *(y << spare | z >> 32 - spare for z, y in pairwise(words))]
    digits[-1] &= (1 << 31) - 1
    is_nan = reduce(or_, digits) != 0
    digits[-1] |= smaller(exponent, 1) << 31
    limbs = _shifted_right([u32(0), *digits], scale - larger(exponent, 1))
    limbs = _negated_if(is_negative, [*limbs, u32(0)])
    signs = [(exponent == special) & (is_nan | side) for side in (~is_negative, is_negative)]
    counts = [side.to(UINT32) for side in signs] + [u32(0)] * len(words)
    return [select(scale == special, count, limb) for count, limb in zip(counts, limbs)]


def _rounded(dtype: DType, scale: Expr, *total: Expr) -> Expr:
    """Return the float that is nearest to a total of the terms of `_fixed_point`."""
    fraction, special = numpy.finfo(dtype).nmant, _special_exponent(dtype)
    is_negative = total[-1] >> 31 != 0
    limbs, zeros = _negated_if(is_negative, list(total)), u32(32 * len(total))
    for above, x in zip(reversed(range(len(limbs))), limbs):
        zeros = select(x != 0, leading_zeros(x) + 32 * above, zeros)
    is_zero = zeros == 32 * len(limbs)
    zeros = smaller(zeros, scale + 31)  # a subnormal number keeps some
    moved = _shifted_right([u32(0)] * len(limbs) + limbs, 32 * len(limbs) - zeros)
    *rest, low, high = moved[: len(limbs)]
    top = join_words(low | smaller(reduce(or_, rest), 1), high)
    digits, dropped = top >> 63 - fraction, top << fraction + 1
    digits += ((dropped | digits & 1) > 1 << 63).to(UINT64)  # a tie goes to the even neighbour
    # The leading digit, and any carry of the rounding, add to the exponent.
    bits = (smaller(scale + 31 - zeros, special).to(UINT64) << fraction) + digits
    bits = select(is_zero, 0, smaller(bits, special << fraction))
    rises, falls, is_special = total[0] != 0, total[1] != 0, scale == special
    not_finite = (rises & falls).to(UINT64) << fraction - 1 | special << fraction
    is_negative = (is_special & ~rises) | (~is_special & is_negative) | (scale == 0)
    bits = select(is_special, not_finite, bits) | is_negative.to(UINT64) << 8 * dtype.itemsize - 1
    return from_bits(bits if dtype.itemsize == 8 else bits.to(UINT32), dtype)


_ROUNDED = {
    dtype: ScalarEmitter(f"rounded_{dtype}", {"u": partial(_rounded, dtype)}, 100, closed=True)
    for dtype in (FLOAT32, FLOAT64)
}


class _Pass(NamedTuple):
    """What one pass over the points does. Its integers are numbers of instructions and buffers."""

    key: int
    weight: int
    table: int
    scales: int | None  # the buffer of scales to read, for the pass that adds floats
    finds_scales: bool


class _TallyStep(Step):
    """Folds each point's weight into a table: of totals or, if `finds_scales`, of scales."""

    def __init__(
        self,
        body: Body,
        values: Sequence[int],
        cells: int,
        table: Block,
        scales: Block | None = None,
        finds_scales: bool = False,
    ) -> None:
        self.body, self.values, self.cells = body, values, cells
        self.table, self.scales, self.finds_scales = table, scales, finds_scales

    def reads(self) -> list[Block]:
        blocks = [load.detail.block for load in self.body.loads(self.values)]
        return [*blocks, self.table, *filter(None, [self.scales])]

    def writes(self) -> list[Block]:
        return [self.table]

    def launch(self, binder: Binder) -> Launch:
        axes, count = range(len(self.body.shape)), math.prod(self.body.shape)
        template, (key, weight), _ = make_template(self.body, self.values, [], [axes], binder)
        table = binder.bind(self.table, UINT32, "atomic")
        scales = None if self.scales is None else binder.bind(self.scales, UINT32)
        runs = min(MAX_RUNS, ceil_div(count, RUN * ENOUGH_GROUPS))
        binder.set(count=count, runs=runs, cells=self.cells)
        config = _Pass(key, weight, table, scales, self.finds_scales)
        source = _source(binder.target, binder.buffers(), template, config)
        return binder.launch(source, ceil_div(count, RUN * runs))


def tally_steps(body: Body, key: int, weight: int, cells: int, result: Block) -> list[Step]:
    """Return the steps that sum a body's weights by their uint32 keys, which are below `cells`.

    The weights are real, and of 32 or 64 bits. A float total is -0.0 if it has no other term.
    """
    dtype, values = body.instructions[weight].dtype, (key, weight)
    width = limb_count(dtype)
    totals = Block(4 * cells * width) if is_float(dtype) else result
    first, last, scales = Body((cells, width)), Body((cells,)), Block(4 * cells)
    zero = first.scalar(0, UINT32)  # the run-time word 0 is always zero
    clears = [Store(Place(totals, UINT32, (width, 1)), zero)]
    if not is_float(dtype):
        return [ElementwiseStep(first, clears), _TallyStep(body, values, cells, totals)]
    places = [Place(totals, UINT32, (width,), Word(0, limb)) for limb in range(width)]
    words = [last.load(place) for place in (Place(scales, UINT32, (1,)), *places)]
    rounded = Store(Place(result, dtype, (1,)), last.apply(_ROUNDED[dtype], dtype, *words))
    return [
        ElementwiseStep(first, [*clears, Store(Place(scales, UINT32, (1, 0)), zero)]),
        _TallyStep(body, values, cells, scales, finds_scales=True),
        _TallyStep(body, values, cells, totals, scales),
        ElementwiseStep(last, [rounded]),
    ]


def _fold(exchange: Callable[[int, Expr], Expr], limbs: Limbs) -> None:
    """Fold an integer into a total. `exchange` folds a word into a limb, and gives the old one."""
    carry = Var(u32(0))
    for number, limb in enumerate(limbs):
        word, is_last = limb + carry.get() if number else limb, number == len(limbs) - 1
        if number and not is_last:
            carry.set((word < limb).to(UINT32))
        with when(word != 0):
            old = exchange(number, word)
            if not is_last:
                carry.set((old + word < word).to(UINT32))


@lru_cache(CACHE_SIZE)
def _source(
    target: Target, buffers: tuple[KernelBuffer, ...], body: BodyTemplate, config: _Pass
) -> ShaderSource:
    width = 1 if config.finds_scales else limb_count(body.instructions[config.weight].dtype)
    bits = (KEPT_WORDS // (width + 1)).bit_length() - 1
    slots, operation = 1 << bits, "Max" if config.finds_scales else "Add"
    unroll = UNROLL if width == 1 and cost(body.instructions, target) <= UNROLL_COST else 1

    def kernel(shader: Shader) -> None:
        lane, count, runs = shader.lane, shader.parameter("count"), shader.parameter("runs")
        start = smaller(shader.group * runs * RUN, count)
        stop = smaller(start + runs * RUN, count)
        owners, kept = SharedAtomics(slots), SharedAtomics(slots * width)

        def point(index: Expr) -> tuple[Expr, Expr]:
            where = coordinates(shader, body, 0, smaller(index, count - 1))
            values = PointEvaluator(shader, body, where, index < stop)
            return values.real(config.key), values.real(config.weight)

        def slot_of(key: Expr) -> Expr:
            return key + (key >> bits) & slots - 1

        def term(key: Expr, weight: Expr) -> Limbs:
            if config.scales is not None:
                return _fixed_point(weight, shader.load_real(config.scales, key))
            return [_scale(weight)] if config.finds_scales else _words(weight)

        def into_table(key: Expr, limb: int, word: Expr) -> Expr:
            return shader.exchange(operation, config.table, key * width + limb, word)

        def into_slot(slot: Expr, limb: int, word: Expr) -> Expr:
            return kept.exchange(operation, slot + limb * slots, word)

        with counting(lane, slots, THREADS) as slot:
            owners.apply("Store", slot, slot)
            for limb in range(width):
                kept.apply("Store", slot + limb * slots, 0)
        barrier()
        with when(shader.parameter("cells") > slots):
            key, _ = point(start + lane * runs * UNROLL)
            owners.apply("Store", slot_of(key), key)  # any key that wants a slot may get it
        barrier()
        with counting(start + lane, stop, unroll * THREADS) as first:
            indices = [first + turn * THREADS for turn in range(unroll)]
            for index, (key, weight) in zip(indices, list(map(point, indices))):
                with when(index < stop):
                    limbs, slot = term(key, weight), slot_of(key)
                    with when(owners[slot] == key):
                        _fold(partial(into_slot, slot), limbs)
                    with otherwise():
                        _fold(partial(into_table, key), limbs)
        barrier()
        with counting(lane, slots, THREADS) as slot:
            limbs = [kept[slot + limb * slots] for limb in range(width)]
            _fold(partial(into_table, owners[slot]), limbs)

    return build(target, buffers, kernel)
