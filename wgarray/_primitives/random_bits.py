"""Random bits. Each element is a function of its position, so a draw fuses into its readers."""

import functools
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from wgarray import _layouts
from wgarray._codegen.scalar import casts
from wgarray._codegen.scalar.value import Expr, Scalar
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, UINT64, DType
from wgarray._engine import transfers
from wgarray._engine.apply import apply
from wgarray._engine.stream import Stream
from wgarray._kernels import random_bits as code
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import MathValue, evaluate
from wgarray._primitives.scalar.function import ScalarFunction

PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
PCG_MODULUS = 1 << 128

# A jump is split into a multiple of NEAR steps and a remainder. The table of remainders takes
# 32 KiB, which suits a first-level cache. Neighbouring elements share an entry of the multiples.
NEAR_BITS = 11
NEAR = 1 << NEAR_BITS
MIN_FAR = 512  # the fewest multiples in a table, which are enough for a million numbers


@functools.cache
def _philox_half(which: int, dtype: DType) -> ScalarFunction:
    """Return the scalar function that gives one half of a Philox block.

    A kernel that uses both halves runs the rounds once, since compilers merge equal integer code.
    """

    def half(key: Expr, low: Expr, high: Expr) -> Expr:
        return code.philox(key, code.Uint128(low, high))[which].to(dtype)

    return ScalarFunction(f"philox{which}_{dtype}", {"u": half}, closed=True, cost=80)


@functools.cache
def _integers(dtype: DType) -> ScalarFunction:
    """Return the scalar function that `integers` applies for a dtype."""

    def draw(key: Expr, low: Expr, high: Expr, first: Expr, span: Expr) -> Scalar:
        block = code.philox(key, code.Uint128(low, high))
        return casts.cast(first + code.below(block, span), UINT64, dtype)

    return ScalarFunction(f"integers_{dtype}", {"u": draw}, closed=True, cost=110)


_UNIT = ScalarFunction("unit", {"u": code.unit}, closed=True, cost=3)
_POSITIVE_UNIT = ScalarFunction("positive_unit", {"u": code.positive_unit}, closed=True, cost=3)

_HALF_NUMBER = ScalarFunction("half_number", {"u": lambda position, first: position + first})
_NEXT = ScalarFunction("next", {"u": lambda position: position + 1})
_HALVED = ScalarFunction("halved", {"u": lambda number: number >> 1})
_NEAR_ENTRY = ScalarFunction("near_entry", {"u": lambda steps: (steps & NEAR - 1) * 2})
_FAR_ENTRY = ScalarFunction("far_entry", {"u": lambda steps: (steps >> NEAR_BITS) * 4 + 2 * NEAR})
_PCG64 = ScalarFunction("pcg64", {"u": code.pcg64}, closed=True, cost=80)
_PCG64_HALF = ScalarFunction("pcg64_half", {"u": code.pcg64_half}, closed=True, cost=3)


def philox(
    key: Value | int, low: Value, high: Value | int, half: int, dtype: DType = UINT64
) -> MathValue:
    """Return the low (0) or high (1) half of each Philox4x32-10 block.

    The key, and the `low` and `high` halves of the counter, are uint64.
    """
    return MathValue.of(evaluate(_philox_half(half, dtype), (key, low, high), (UINT64,) * 3, dtype))


def integers(
    block: Sequence[Value | int], low: Value | int, span: Value | int, dtype: DType
) -> Value:
    """Draw one of the `span` integers from `low` on. Both numbers are taken modulo 2 ** 64.

    `block` is the key and the counter, as `philox` takes them. The draw is one operation, so that
    no intermediate value is wider than the result, or too large for the device.
    """
    return evaluate(_integers(dtype), (*block, low, span), (UINT64,) * 5, dtype)


def bits_for(dtype: DType) -> DType:
    """Return the dtype of the random bits from which `unit` makes a float of `dtype`."""
    return UINT64 if dtype.itemsize == 8 else UINT32


def unit(bits: Value, dtype: DType, positive: bool = False) -> MathValue:
    """Turn random bits into a float32 or float64 in [0, 1).

    With `positive` the result is never 0, and a float32 may be 1.
    """
    operation = _POSITIVE_UNIT if positive else _UNIT
    return MathValue.of(evaluate(operation, (bits,), (bits_for(dtype),), dtype))


class _Pcg64(Primitive[Layout, None]):
    """Computes a run of PCG64's outputs, each by jumping ahead from one state.

    Its operand is the first entry of the jump table, and its parameter is the layout of the result.
    Its scalars are the state and its stride. Two more serve a result of uint32: the number of the
    first half of an output to give, and the half that an earlier draw left in the buffer.
    """

    is_resizable = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        still = Read(0, (0,) * len(params.shape), fuse=False)
        reads = (still, Read(None, _layouts.moving_strides(params)))
        return OpSpec(params, params.shape, reads, inline=True, cost=100)

    def lower_inline(self, op: Op[Layout], lowering: Lowering) -> int:
        body, word = lowering.body, lowering.scalars
        (table,), (position,) = lowering.places, lowering.fused

        def entry(operation: ScalarFunction, steps: int, length: int) -> list[int]:
            places = [body.apply(operation, UINT32, steps)]
            while len(places) < length:
                places.append(body.apply(_NEXT, UINT32, places[-1]))
            return [body.load(table, place) for place in places]

        def output(steps: int) -> int:
            state = [body.scalar(word + 2 * i, UINT64) for i in range(4)]
            jumps = entry(_NEAR_ENTRY, steps, 2) + entry(_FAR_ENTRY, steps, 4)
            return body.apply(_PCG64, UINT64, *state, *jumps)

        if op.result.dtype == UINT64:
            return output(body.apply(_NEXT, UINT32, position))
        first, buffered = (body.scalar(word + i, UINT32) for i in (8, 9))
        number = body.apply(_HALF_NUMBER, UINT32, position, first)
        whole = output(body.apply(_HALVED, UINT32, number))
        return body.apply(_PCG64_HALF, UINT32, whole, number, buffered)


_PCG64_BITS = _Pcg64()


def pcg64_jump(steps: int) -> int:
    """Return how many strides to add to the state to advance it by `steps`.

    That is 1 + m + ... + m ** (steps - 1), for the multiplier m.
    """
    less = PCG_MULTIPLIER - 1
    return (pow(PCG_MULTIPLIER, steps, less * PCG_MODULUS) - 1) // less


def pcg64_stride(state: int, increment: int) -> int:
    """Return the stride of a state, which is what the next step adds to it."""
    return ((PCG_MULTIPLIER - 1) * state + increment) % PCG_MODULUS


@functools.lru_cache(16)
def _jump_table(stream: Stream, far_count: int) -> Value:
    """Upload the table of jumps, and return a view of its first entry.

    It holds the jump for each number of steps below NEAR. Then, for each of `far_count` multiples
    of NEAR, it holds the jump and that power of the multiplier.
    """
    numbers = [0]
    for _ in range(NEAR - 1):
        numbers.append((numbers[-1] * PCG_MULTIPLIER + 1) % PCG_MODULUS)
    leap, factor = pcg64_jump(NEAR), pow(PCG_MULTIPLIER, NEAR, PCG_MODULUS)
    jump, power = 0, 1
    for _ in range(far_count):
        numbers += jump, power
        jump, power = (jump * factor + leap) % PCG_MODULUS, power * factor % PCG_MODULUS
    data = numpy.frombuffer(b"".join(x.to_bytes(16, "little") for x in numbers), "u1")
    storage = transfers.store(stream, _layouts.dense((2 * len(numbers),), UINT64), data)
    return Value(storage, _layouts.dense((), UINT64))


def pcg64(layout: Layout, state: Mapping[str, Any], stream: Stream) -> Value:
    """Return the outputs that follow a state of NumPy's PCG64 as uint64, or their halves as uint32.

    The halves start with the one that the state has buffered, if there is one.
    """
    start, increment = state["state"]["state"], state["state"]["inc"]
    stream.check_size(layout)
    steps = layout.nbytes // 8 + 1
    table = _jump_table(stream, max(MIN_FAR, 1 << (steps >> NEAR_BITS).bit_length()))
    scalars = b"".join(x.to_bytes(16, "little") for x in (start, pcg64_stride(start, increment)))
    scalars += struct.pack("<2I", *((1, state["uinteger"]) if state["has_uint32"] else (2, 0)))
    return apply(_PCG64_BITS.op((table._layout,), layout), (table,), scalars)
