"""What the probes compute, on which numbers, and what NumPy gives for them.

A device may flush subnormals and may make any NaN. So no operand, step or result here is
subnormal, and all NaNs count as one.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy
from numpy.typing import NDArray

from wgarray._codegen.scalar import casts, real
from wgarray._codegen.scalar.value import Expr, join_words, multiply_add, select, smaller, u32
from wgarray._codegen.shader import Shared, barrier
from wgarray._codegen.subgroups import BALLOT_LANES, SUM_CELLS, Subgroup, sum_before
from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType

PAIRS = 256  # of operands, one for each invocation of a workgroup
HARD_ROOTS = 32

Numbers: TypeAlias = NDArray[Any]


class Trial(NamedTuple):
    """One expression of two floats, which a probe computes for each pair of `operands`.

    Attributes:
        text: The expression, as a report shows it.
        dtype: The dtype of x and y.
        avoids: What to avoid if the device gets it wrong, with the mildest first.
        code: Traces it, by the same route as any kernel would.
        reference: Computes it in NumPy.
        counts: Says for which pairs the result matters, if not for all.
        signed_zeros: Whether the sign of a zero result matters.
        is_optional: Whether it asks about an instruction that is never used once it is avoided.
        needs_fma: Whether its code depends on what is found out about `fma`.
    """

    text: str
    dtype: DType
    avoids: tuple[str, ...]
    code: Callable[[Expr, Expr], Expr]
    reference: Callable[[Numbers, Numbers], Numbers]
    counts: Callable[[Numbers, Numbers], Numbers] | None = None
    signed_zeros: bool = True
    is_optional: bool = False
    needs_fma: bool = False


def _hard_quotient(seed: int, digits: int) -> tuple[float, float]:
    """Return two floats whose quotient is as near to a tie as any can be."""
    modulus = 2 << digits
    bottom = seed * 0x9E3779B97F4A7C15 % (1 << digits) | 1 << digits - 1 | 1
    inverse = pow(bottom, -1, modulus)
    tie = max(inverse, modulus - inverse)  # times `bottom`, it is one from a multiple of `modulus`
    top = (tie * bottom + 1) // modulus
    return math.ldexp(top if seed % 3 else -top, seed % 7 - digits), math.ldexp(bottom, -digits)


def _hard_square(number: int, digits: int) -> float:
    """Return a float whose square root is very near to a tie."""
    excess, root = 1 + 8 * (number - HARD_ROOTS // 2), 1
    for bit in range(3, digits + 2):  # make root ** 2 end in the bits of `excess`, one at a time
        root += (root * root - excess & 1 << bit) >> 1
    tie = max(root, (2 << digits) - root)
    return math.ldexp(tie * tie - excess, -2 * digits)


@functools.cache
def operands(dtype: DType) -> tuple[Numbers, Numbers]:
    """Return the x and y of every trial in a dtype: special values, and then hard roundings."""
    info = numpy.finfo(dtype)
    digits, eps = info.nmant + 1, float(info.eps)
    huge = 1e308 if dtype == FLOAT64 else 2e38  # its reciprocal is subnormal
    pairs = [*itertools.product([0.0, -0.0, 49, -4, huge, math.inf, -math.inf, math.nan], repeat=2)]
    pairs += [(3, 10), (1, math.nan), (1, -math.inf), (-0.25, 3), (1 + eps, 1 + eps)]
    pairs += [(1, 1 - eps / 2)]  # Newton's method does not mend a wrong reciprocal of this one
    pairs += [(1, eps / 2), (1 + eps, eps / 2), (1 / eps - 0.5, -1), (0.5 - 1 / eps, 1 / eps + 1)]
    # Ties and near ties: in float16, in float32, and of the bits when they are read as integers.
    ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 1 + 2.0**-11 + 2.0**-23, 2.0**-25, 3 * 2.0**-25, 65520]
    ties += [2.0**-24, 1e-6, 65519, 1e30, 1 + 2.0**-24, 1 + 3 * 2.0**-24, 1 + 2.0**-24 + eps]
    ties += [2 + 2 * eps * last for last in (0x40, 0xC0, 0x200, 0x600)]
    pairs += [(sign * x, 2 + 2 * eps) for x in ties for sign in (1, -1)]
    pairs += [(_hard_square(n, digits), n + 0.1) for n in range(HARD_ROOTS)]
    pairs += [_hard_quotient(seed, digits) for seed in range(len(pairs), PAIRS)]
    x, y = numpy.array(pairs, dtype).T.copy()
    return x, y


def _name(dtype: DType) -> str:
    return f"f{8 * dtype.itemsize}"


def _is_special(x: Numbers) -> Numbers:
    return numpy.asarray(~numpy.isfinite(x) | (x == 0))


def _is_special_quotient(x: Numbers, y: Numbers) -> Numbers:
    """Return where an operand is zero, infinite or NaN, and no reciprocal could be flushed."""
    return (_is_special(x) | _is_special(y)) & (_is_special(y) | (abs(y) < 1e30))


def _arithmetic(dtype: DType) -> list[Trial]:
    """Return the trials of rounding, of signed zeros, and of the barrier between operations."""
    zeros, barrier = (f"zeros-{_name(dtype)}",), ("plain-barrier",)
    whole = 2.0 ** numpy.finfo(dtype).nmant
    single: dict[str, Callable[[Any, Any], Any]] = {
        "x + y": operator.add,
        "x - y": operator.sub,
        "x * y": operator.mul,
        "x + 0": lambda x, y: x + 0,
    }
    chains: dict[str, Callable[[Any, Any], Any]] = {
        "x * y + x": lambda x, y: x * y + x,
        "(x + y) - x": lambda x, y: (x + y) - x,
        "x - x": lambda x, y: x - x,
        "x * 0": lambda x, y: x * 0,
        f"(x + {whole}) - {whole}": lambda x, y: (x + whole) - whole,
    }
    return [
        *(Trial(text, dtype, zeros, f, f) for text, f in single.items()),
        *(Trial(text, dtype, barrier, f, f, signed_zeros=False) for text, f in chains.items()),
    ]


def _comparisons(dtype: DType) -> list[Trial]:
    """Return the trials of comparisons, and of the negations that a compiler may fold into them."""
    forms: dict[str, tuple[Callable[[Expr, Expr], Expr], Callable[[Any, Any], Any]]] = {
        "x < y": (real.less, operator.lt),
        "y <= x": (lambda x, y: real.less_equal(y, x), operator.ge),
        "x == y": (real.equal, operator.eq),
        "not y < x": (lambda x, y: ~real.less(y, x), lambda x, y: ~(y < x)),
        "x != x": (lambda x, y: ~real.equal(x, x), lambda x, y: x != x),
    }
    avoids = (f"compare-{_name(dtype)}",)
    return [Trial(text, dtype, avoids, *functions) for text, functions in forms.items()]


def _from_integer(dtype: DType, source: DType) -> Trial:
    """Return the trial of a conversion from the integer that has the bits of x.

    An integer that is wider than x has those of y for its low word.
    """
    is_wider = source.itemsize > dtype.itemsize

    def code(x: Expr, y: Expr) -> Expr:
        return (join_words(y.bits(), x.bits()) if is_wider else x.bits()).to(source).to(dtype)

    def reference(x: Numbers, y: Numbers) -> Numbers:
        bits = x.view(f"u{dtype.itemsize}").astype(UINT64)
        return (bits << 32 | y.view(UINT32) if is_wider else bits).astype(source).astype(dtype)

    text = f"{dtype}(the bits of x{' and y' * is_wider} as {source})"
    return Trial(text, dtype, (f"convert-{_name(dtype)}",), code, reference)


def _to_integer(dtype: DType, result: DType) -> Trial:
    exponent = 8 * result.itemsize - 1
    return Trial(
        f"{result}(x)",
        dtype,
        (f"convert-{_name(dtype)}",),
        lambda x, y: select(real.is_within(x, exponent), x, 0).to(result),
        lambda x, y: numpy.where(abs(x) < 2.0**exponent, x, 0).astype(result),
    )


def _conversions(dtype: DType, target: Target) -> list[Trial]:
    widths = [INT32] * (dtype == FLOAT32) + [INT64] * target.int64
    found = [make(dtype, other) for other in widths for make in (_from_integer, _to_integer)]
    if dtype == FLOAT64:
        narrowed = Trial(
            "float64(float32(x))",
            dtype,
            ("convert-f64",),
            lambda x, y: x.to(FLOAT32).to(FLOAT64),
            lambda x, y: x.astype(FLOAT32).astype(FLOAT64),
        )
        return [*found, narrowed]
    # WGSL lets `pack2x16float` truncate and flush subnormals, and leaves overflow undefined.
    halved = Trial(
        "float16(x)",
        dtype,
        ("convert-f16",),
        lambda x, y: casts.narrow(x, FLOAT16),
        lambda x, y: x.astype(FLOAT16).astype(FLOAT32),
        is_optional=True,
    )
    return [*found, halved]


def _trials_in(dtype: DType, target: Target) -> list[Trial]:
    name, near_one = _name(dtype), 1 + numpy.finfo(dtype).eps
    fma, floor, divide = f"fma-{name}", f"floor-{name}", f"divide-{name}"
    quotient = Trial("x / y", dtype, (divide, fma), real.divide, operator.truediv)
    root = Trial("sqrt(x)", dtype, (), lambda x, y: real.sqrt(x), lambda x, y: numpy.sqrt(x))
    if dtype == FLOAT64:
        root = root._replace(avoids=("sqrt-f64", fma), needs_fma="sqrt-f64" in target.avoids)
        quotients = [quotient._replace(needs_fma=divide in target.avoids)]
    else:
        estimate = quotient._replace(code=operator.truediv, counts=_is_special_quotient)
        quotients = [
            estimate._replace(text="the estimate of x / y", avoids=(divide,)),
            quotient._replace(needs_fma=True),
        ]
    return [
        *_arithmetic(dtype),
        *_comparisons(dtype),
        *_conversions(dtype, target),
        Trial("floor(x)", dtype, (floor,), lambda x, y: real.floor(x), lambda x, y: numpy.floor(x)),
        # WGSL lets `fma` round twice, and Mesa's software driver does so.
        Trial(
            "fma(x, y, -(x * y))",
            dtype,
            (fma,),
            lambda x, y: multiply_add(x, y, -(x * y)),
            lambda x, y: (x - 1) * (y - 1),
            counts=lambda x, y: (x == near_one) & (y == near_one),
            is_optional=True,
        ),
        *quotients,
        root,
    ]


def _subgroups_agree(x: Expr, y: Expr) -> Expr:
    """Return whether each subgroup operation gives what the invocations' numbers imply."""
    subgroup = Subgroup()
    size, rank, lane = subgroup.size, subgroup.rank, subgroup.lane
    first, other = lane - rank, rank * 5 + 3 & size - 1
    # The pattern of votes differs from word to word of a ballot, and from subgroup to subgroup.
    pattern = ((lane >> 5) + 1) * 0x9E3779B9
    voters = u32(0xFFFFFFFF) >> BALLOT_LANES - smaller(size, BALLOT_LANES)
    cells = Shared(lane, SUM_CELLS)
    answers = [
        (subgroup.ballot(pattern >> (lane & 31) & 1 != 0), pattern >> (first & 31) & voters),
        (subgroup.peers(lane, 2), u32(0x11111111) << (lane & 3) & voters),
        (subgroup.shuffle(lane, other), first + other),
        (subgroup.min(first + other), first),
        (subgroup.max(first + other), first + size - 1),
        (sum_before(subgroup, lane * 2 + 1, cells), lane * lane),
    ]
    barrier()
    cell = smaller(lane, PAIRS - 1)
    cells[cell] = u32("lane")  # no two invocations may have the same number
    barrier()
    answers += [(cells[cell], u32("lane")), (cell, lane)]
    return functools.reduce(operator.and_, (got == want for got, want in answers))


_SUBGROUPS = Trial(
    "the agreement of subgroups",
    FLOAT32,
    ("subgroups",),
    _subgroups_agree,
    lambda x, y: numpy.ones(PAIRS, bool),
    is_optional=True,
)


def trials(target: Target) -> list[Trial]:
    """Return the trials of all that a target's shaders leave to the device, the simplest first."""
    found = _trials_in(FLOAT32, target) + [_SUBGROUPS] * target.subgroups
    if target.float64:
        found += _trials_in(FLOAT64, target)
    return [x for x in found if not (x.is_optional and x.avoids[0] in target.avoids)]
