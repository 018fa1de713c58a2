"""Primitives, the operations that the engine knows, and the rules that each one provides."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from wgarray._codegen.body import Body
from wgarray._codegen.step import Block, Place, Step
from wgarray._codegen.target import Target
from wgarray._core.policy import SMALL_WORK
from wgarray._core.value import Value
from wgarray._dtypes import BOOL
from wgarray._layouts import CACHE_SIZE, Layout, Shape, dense

Params = TypeVar("Params")  # a primitive's static parameters, which must be hashable
Residuals = TypeVar("Residuals")  # what a primitive keeps from the forward pass for its `vjp`
Tangents: TypeAlias = Sequence[Value | None]  # a tangent for each operand, with None for zero

# A stream flushes itself when the weights of its pending operations pass a limit. An operation
# weighs one, and one more for each WEIGHT_BYTES in its largest operand or result.
WEIGHT_BYTES = 1 << 23
MAX_WEIGHT = 16
# It also weighs one for each WEIGHT_PRODUCTS multiply-adds, so that long work starts early.
WEIGHT_PRODUCTS = 1 << 24
MAX_PRODUCT_WEIGHT = 1024


class Read(NamedTuple):
    """How an operation's loop reads one operand."""

    operand: int | None  # the operand's position; None reads the loop's own positions instead
    strides: Shape  # one for each axis of the loop
    shift: int = 0  # added to the operand's offset
    fuse: bool = True  # False makes the engine store the operand, and pass its `Place`


class OpSpec(NamedTuple):
    """What `Primitive.abstract_eval` says about an operation, from its layouts and parameters."""

    result: Layout | None  # None for a write, whose result is the new contents of operand 0
    loop: Shape  # the index space over which `reads` walk
    reads: tuple[Read, ...]
    inline: bool = False  # whether it computes each point by itself, and so fuses into its readers
    cost: int = 1  # roughly the instructions for each point
    products: int = 0  # the multiply-adds, if they are what limits its speed


class Op(Generic[Params]):
    """A primitive with its parameters and its operands' layouts, but no offsets or scalars.

    `Primitive.op` interns ops, so they compare by identity. An op has the fields of its `OpSpec`,
    except that a write has `is_write` set, and the layout of operand 0 as its `result`. With
    `is_large`, an operand or the result has more elements than small work touches. Its `form` is
    None, and its `sizes` are unset, until `form_of` has parted the two.
    """

    __slots__ = (
        "cost", "fingerprint", "form", "inline", "is_large", "is_write", "loop", "operands",
        "params", "primitive", "products", "reads", "result", "sizes", "weight",
    )  # fmt: skip

    sizes: tuple[int, ...]

    def __init__(
        self,
        primitive: Primitive[Params, Any],
        operands: tuple[Layout, ...],
        params: Params,
        is_queued: bool = True,
    ) -> None:
        """Make an op. Unless it `is_queued`, it is only for planning, and has no weight."""
        self.primitive = primitive
        self.params = params
        self.operands = operands
        spec = primitive.abstract_eval(operands, params)
        self.is_write = spec.result is None
        self.result = spec.result or operands[0]
        self.loop, self.reads, self.inline, self.cost, self.products = spec[1:]
        self.fingerprint = 0  # until `compute_fingerprint` is called
        self.form: object = None
        if not is_queued:
            return
        size, nbytes = self.result.size, self.result.nbytes
        for layout in operands:
            size, nbytes = max(size, layout.size), max(nbytes, layout.nbytes)
        self.is_large = size > SMALL_WORK
        self.weight = min(MAX_WEIGHT, 1 + nbytes // WEIGHT_BYTES)
        self.weight += min(MAX_PRODUCT_WEIGHT, spec.products // WEIGHT_PRODUCTS)

    def compute_fingerprint(self) -> int:
        """Hash the op's name and layouts into 64 bits that are the same in every process."""
        name = zlib.crc32(self.primitive.describe(self).encode())
        layouts = [(x.shape, x.strides, x.dtype.num) for x in (*self.operands, self.result)]
        self.fingerprint = hash((name, *layouts)) % 2**64  # Python salts no hash of integers
        return self.fingerprint


class Lowering(NamedTuple):
    """What a primitive is given when it writes its part of a kernel."""

    body: Body
    arguments: list[int | Place]  # one for each Read; rules use `fused` and `places`
    scalars: int  # the number of the run-time word at which the operation's scalars start
    target: Target

    @property
    def fused(self) -> list[int]:
        """For each `Read` that fuses, the number of the instruction of `body` with its value."""
        return [x for x in self.arguments if isinstance(x, int)]

    @property
    def places(self) -> list[Place]:
        """For each `Read` that does not fuse, where its operand is stored."""
        return [x for x in self.arguments if isinstance(x, Place)]


class VjpOperand(NamedTuple):
    """A differentiated operand or result of a recorded call: which value it views, and how."""

    number: int  # the value's number in its `VjpTrace`
    whole: Layout  # the layout of the whole value
    layout: Layout
    offset: int
    is_final: bool = False  # whether its cotangent goes to the user, and needs no structural zeros


class VjpCall(NamedTuple, Generic[Params, Residuals]):
    """One operation as reverse mode recorded it, for `Primitive.vjp`."""

    op: Op[Params]
    sources: list[VjpOperand | None]  # None for each operand that needs no cotangent
    result: VjpOperand
    scalars: bytes
    residuals: Residuals  # what `Primitive.residuals` returned


class Scattered(NamedTuple):
    """A sparse cotangent, such as a gather gives its source: `values` to be added at `offsets`."""

    values: Value
    offsets: Value
    distinct: bool  # whether no two values are added to the same element


class Primitive(Generic[Params, Residuals]):
    """One family of operations, with its shape, lowering, derivative and batching rules.

    A subclass names the type of its parameters and that of its residuals. Either may be None.
    Parameters are part of an op's identity. Numbers that may change from run to run without a new
    plan are passed as scalars instead, which are bytes that hold whole 32-bit words.

    Attributes:
        op: Returns the interned `Op` for some operands' layouts and some parameters.
        has_effect: Whether an operation must run in full even if nothing uses its result, as a
            check of indices must.
        overwrites: Whether it is a write that leaves nothing of the old elements of its view.
        computes: Whether it does arithmetic, rather than moving or converting values.
        differentiable: Whether derivatives pass through it. If not, its result is a constant.
        is_linear: Whether it is linear in its first operand, whatever its parameters.
        finishes_cotangents: Whether `vjp` gives only ordinary zeros to an operand that `is_final`.
        spans_buffers: Whether its steps are loops or one reduction, which the planner can cut up
            for arrays that lie in several buffers, as it can every inline operation. Other
            primitives are applied by `apply_bounded`.
        is_resizable: Whether `abstract_eval` and the lowering may be given a `Size` for each size
            and stride, so that one formula plans it for many. They must then put no size in a
            shader's key, nor look one up among constants other than 0 and 1. Its parameters hold
            no size, unless they are just a layout.
    """

    has_effect = False
    overwrites = False
    computes = False
    differentiable = True
    is_linear = False
    finishes_cotangents = False
    spans_buffers = False
    is_resizable = False

    def __init__(self) -> None:
        self.op: Callable[[tuple[Layout, ...], Params], Op[Params]] = lru_cache(CACHE_SIZE)(
            lambda operands, params: Op(self, operands, params)
        )

    def abstract_eval(self, operands: tuple[Layout, ...], params: Params) -> OpSpec:
        """Return the layout of the result, and how the operation reads its operands."""
        raise NotImplementedError

    def describe(self, op: Op[Params]) -> str:
        """Return the name under which a profile shows the operation."""
        return type(self).__name__.strip("_").lower()

    def products(self, op: Op[Params]) -> int:
        """Return roughly how many multiply-adds the operation does, to pace submissions."""
        return op.products

    def lower_inline(self, op: Op[Params], lowering: Lowering) -> int:
        """Add an inline operation to the body, and return the number of its instruction."""
        raise NotImplementedError

    def lower(self, op: Op[Params], lowering: Lowering, result: Block) -> list[Step]:
        """Return the steps that write the result of an operation that is not inline."""
        raise NotImplementedError

    def residuals(
        self, op: Op[Params], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Residuals | None:
        """Return snapshots of just the values that `vjp` needs for the wanted operands."""
        return None

    def vjp(
        self, call: VjpCall[Params, Residuals], cotangent: Value
    ) -> Sequence[Value | Scattered | None]:
        """Return the cotangent of each wanted operand. It may be broadcast, and of a wider dtype.

        Cotangents and tangents hold each structural zero as -0.0, and rules must keep it so; see
        `scalar/chain_rule.py` and `mixing.py` among the primitives.

        A write is given a live view of the cotangent of what it wrote. It must zero the part that
        it overwrote, and the rest then belongs to the old contents.
        """
        raise NotImplementedError

    def jvp(
        self,
        op: Op[Params],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        """Return the result's tangent, which may be broadcast, and of a wider dtype.

        None stands for zero, in `tangents` and as the answer. A write needs no rule, since it is
        linear in its first two operands.
        """
        raise NotImplementedError

    def batch(self, op: Op[Params], operands: Sequence[Value], scalars: bytes) -> Value:
        """Do the operation with a batch axis in front of each operand, and of the result.

        An operand that is the same for the whole batch has a stride of zero on that axis.
        """
        raise NotImplementedError


class Leaf(Primitive[None, None]):
    """The primitive of `LEAF`. It is never run or transformed, so it needs no other rules."""

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        return OpSpec(dense((), BOOL), (), ())


# The `op` of every node that is not pending: one that was computed, was uploaded or has failed.
LEAF = Op(Leaf(), (), None)
