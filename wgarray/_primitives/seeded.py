"""The operations that follow NumPy's random sequences. They read only constants."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.direct_step import BufferUse, DirectStep
from wgarray._codegen.maths.exponential import log_wide
from wgarray._codegen.shader import THREADS
from wgarray._codegen.step import Block, Step, Word, ceil_div
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, DType, word_count
from wgarray._engine import transfers
from wgarray._kernels.seeded import attempts, chain, twister
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._types import HostArray

# The logarithm of a positive finite number. Like the host's, it is nearly always correctly rounded.
nearest_log = ScalarFunction("nearest_log", {"f": lambda x: log_wide(x).high}, cost=120)


def _stored(operands: Sequence[Layout]) -> tuple[Read, ...]:
    return tuple(Read(number, (), fuse=False) for number in range(len(operands)))


class _Twister(Primitive[tuple[int, int], None]):
    """Continues MT19937 from a key, its first operand. A second holds any jumps' polynomials.

    Its parameters are the length of the result, which starts with the key, and that of a segment.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: tuple[int, int]) -> OpSpec:
        return OpSpec(_layouts.dense(params[:1], UINT32), (), _stored(operands), cost=300)

    def lower(self, op: Op[tuple[int, int]], lowering: Lowering, result: Block) -> list[Step]:
        places = lowering.places
        return twister.twister_steps(places[0].block, places[-1].block, op.params[1], result)


class AttemptForm(NamedTuple):
    """How a sampler turns a bit generator's outputs into items.

    Attributes:
        rule: The code of one attempt.
        dtype: The type of the numbers that it gives.
        slot_bits: The bits that it takes at a time.
        longest: The most slots that an attempt takes.
        numbers: The numbers in each item.
    """

    rule: attempts.Rule
    dtype: DType
    slot_bits: int
    longest: int = 1
    numbers: int = 1


_SCALARS = (
    *(f"{name}_{half}" for name in attempts.NUMBERS for half in ("low", "high")),
    *("wanted", "first", "is_twister"),
)
_pack_scalars = struct.Struct("<3Q3I").pack


class _Sample(Primitive[tuple[AttemptForm, int], None]):
    """Makes a sampler's attempts, and gives a header and then the items of the accepted ones.

    Its operands are the generator's words and any table. Its parameters are the form, and the
    slots within which attempts may start. `_SCALARS` names the words of its scalars.
    """

    def abstract_eval(
        self, operands: tuple[Layout, ...], params: tuple[AttemptForm, int]
    ) -> OpSpec:
        form, limit = params
        size = chain.HEADER_WORDS // word_count(form.dtype) + (limit + 1) * form.numbers
        return OpSpec(_layouts.dense((size,), form.dtype), (), _stored(operands), cost=150)

    def describe(self, op: Op[tuple[AttemptForm, int]]) -> str:
        return f"seeded_{op.params[0].rule.__name__}"

    def lower(
        self, op: Op[tuple[AttemptForm, int]], lowering: Lowering, result: Block
    ) -> list[Step]:
        (form, limit), (words, *table) = op.params, lowering.places
        slots, width = limit + chain.RUN, word_count(form.dtype) * form.numbers
        codes, items = Block(4 * slots), Block(4 * width * slots)
        numbers: dict[str, int | Word] = {
            **{name: Word(lowering.scalars + n) for n, name in enumerate(_SCALARS)},
            **{"slots": slots, "limit": limit, "item_words": width},
            **{"slot_bits": form.slot_bits, "longest": form.longest},
        }
        uses = [
            BufferUse(words.block, UINT32, "read"),
            BufferUse(codes, UINT32),
            BufferUse(items, form.dtype),
            *(BufferUse(x.block, form.dtype, "read") for x in table),
        ]
        groups = ceil_div(slots, THREADS)
        return [
            DirectStep(uses, attempts.attempt_kernel, (form.rule,), groups, **numbers),
            *chain.chain_steps(codes, items, words.block, result, **numbers),
        ]


_TWISTER, _SAMPLE = _Twister(), _Sample()


def twister_words(operands: Sequence[Value], count: int, segment: int) -> Value:
    """Return `count` untempered words of MT19937, given its key and then any polynomials."""
    op = _TWISTER.op(tuple(x._layout for x in operands), (count, segment))
    return apply_bounded(op, operands)


class Supply(NamedTuple):
    """A bit generator's coming outputs, which start at `first` among some 32-bit words."""

    words: Value
    first: int
    is_twister: bool


class Yield(NamedTuple):
    """The numbers that a sampler gave, the slots that it used, and MT19937's key after those."""

    numbers: Value
    slots: int
    key: HostArray


def slots_read(limit: int) -> int:
    """Return how many slots `sample` needs in its supply."""
    return limit + chain.RUN + attempts.LONGEST


def sample(
    form: AttemptForm,
    supply: Supply,
    table: Sequence[Value],
    bounds: tuple[int, int, int],
    limit: int,
    wanted: int,
) -> Yield:
    """Draw up to `wanted` items, and wait for the device to say how many slots they took.

    There are fewer if an attempt is undecided, or would start beyond `limit` slots, which is a
    multiple of `chain.RUN`. `bounds` are the values of `attempts.NUMBERS`.
    """
    operands = [supply.words, *table]
    op = _SAMPLE.op(tuple(x._layout for x in operands), (form, limit))
    scalars = _pack_scalars(*bounds, min(wanted, limit + 1), supply.first, supply.is_twister)
    found = apply_bounded(op, operands, scalars)
    length = chain.KEY + twister.KEY_WORDS * supply.is_twister
    header = transfers.read(found._storage, 0, 4 * length).view(UINT32)
    count, start = int(header[chain.COUNT]), chain.HEADER_WORDS // word_count(form.dtype)
    numbers = views.restride(found, (count * form.numbers,), (1,), start)
    return Yield(numbers, int(header[chain.USED]), header[chain.KEY :])
