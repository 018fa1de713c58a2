"""The program that a script builds: mutable cells that point at immutable values."""

import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from wgarray._dtypes import DType
from wgarray._kernels.body import Body
from wgarray._kernels.code import Target
from wgarray._kernels.step import Block, Step
from wgarray._view import CACHE_SIZE, Layout, Shape

# An operation weighs one, and one more for each of these bytes that it produces or reads.
WEIGHT_BYTES = 1 << 23
MAX_WEIGHT = 16
# And one for each of these multiply-adds, so that the device starts on long work early.
WEIGHT_PRODUCTS = 1 << 24
MAX_PRODUCT_WEIGHT = 1024


class Read(NamedTuple):
    """How an operation's loop reads one operand."""

    operand: int | None  # None asks for the positions themselves
    strides: Shape
    shift: int = 0  # added to the operand's offset
    fuse: bool = True  # False asks for the operand in memory, as a Place


class Form(NamedTuple):
    """What a primitive's shape rule says about one use of it."""

    result: Layout | None  # None for a write, whose result is the new contents of operand 0
    loop: Shape
    reads: tuple[Read, ...]
    inline: bool = False  # whether it is a function of each point, which fuses into its readers
    cost: int = 1  # rough instructions per point
    products: int = 0  # the multiply-adds of an operation that they limit


class Op:
    """A primitive with its parameters and its operands' layouts. Compared by identity."""

    __slots__ = (
        *("primitive", "params", "operands", "result", "loop"),
        *("reads", "inline", "cost", "products", "weight", "salt"),
    )

    _serials = itertools.count(1)

    def __init__(self, primitive: "Primitive", operands: tuple[Layout, ...], params: Any) -> None:
        self.primitive = primitive
        self.params = params
        self.operands = operands
        form = primitive.form(operands, params)
        self.result: Any = form.result
        self.loop, self.reads, self.inline, self.cost, self.products = form[1:]
        nbytes = max(layout.nbytes for layout in (*operands, form.result) if layout is not None)
        self.weight = min(MAX_WEIGHT, 1 + nbytes // WEIGHT_BYTES)
        self.weight += min(MAX_PRODUCT_WEIGHT, form.products // WEIGHT_PRODUCTS)
        self.salt = next(self._serials) * 0x9E3779B97F4A7C15 % 2**64


class Lowering(NamedTuple):
    """What a primitive is given to write its part of a kernel."""

    body: Body
    arguments: list[Any]  # for each Read: an instruction's number, or a Place
    scalars: int  # the number of the first run-time word of the operation's scalars
    target: Target


class Primitive:
    """One family of operations, with its shape, lowering, derivative and batching rules."""

    reports = False  # whether it must run in full even if its result is not used
    computes = False  # whether it does arithmetic, rather than moving or converting values

    differentiable = True  # if not, its result is a constant to every derivative

    def __init__(self) -> None:
        # op(layouts, params), interned
        self.op: Callable[[tuple[Layout, ...], Hashable], Op] = lru_cache(CACHE_SIZE)(
            lambda operands, params: Op(self, operands, params)
        )

    def form(self, operands: tuple[Layout, ...], params: Any) -> Form:
        raise NotImplementedError

    def describe(self, op: Op) -> str:
        """A name for a profile."""
        return type(self).__name__.strip("_").lower()

    def products(self, op: Op) -> int:
        """Roughly the multiply-adds that an operation does beyond its loop. See `pacing`."""
        return op.products

    def express(self, op: Op, lowering: Lowering) -> int:
        """Add the value of an inline operation to the body."""
        raise NotImplementedError

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        """The steps of any other operation."""
        raise NotImplementedError

    def save(
        self, op: Op, operands: Sequence["Value"], result: "Value", wanted: Sequence[bool]
    ) -> Any:
        """Snapshots of just the values that `pull_back` needs for the wanted operands."""
        return None

    def pull_back(self, call: "Call", cotangent: "Value") -> Sequence[Any]:
        """The cotangent of each wanted operand; it may be broadcast, and of a wider dtype.

        A write is given a live view of the cotangent of what it wrote. It must zero the part that
        it overwrote, and the rest then belongs to the old contents.
        """
        raise NotImplementedError

    def push_forward(
        self, op: Op, operands: Sequence["Value"], scalars: bytes, result: "Value", tangents: Any
    ) -> "Value | None":
        """The result's tangent, given one or None for each operand; it may be broadcast, and wider.

        A write needs no rule, since it is linear in its first two operands.
        """
        raise NotImplementedError

    def batch(self, op: Op, operands: Sequence["Value"], scalars: bytes) -> "Value":
        """The operation with one more axis in front of each operand, and of the result.

        An operand that is the same for the whole batch has a stride of zero there.
        """
        raise NotImplementedError


class Node:
    """An immutable C-order value: pending on a tape while it has an `op`, then in `data`.

    `args` holds the operands' offsets and then the scalars, as 32-bit words. `owner()` gives a
    Storage that points here, or None if only other nodes do.
    """

    __slots__ = (
        *("args", "data", "facts", "host", "inputs", "layout"),
        *("memo", "op", "owner", "tape", "token"),
    )

    token: str  # a name that no other value has; unset until one is asked for

    def __init__(
        self,
        op: Op | None,
        inputs: tuple["Node", ...],
        args: bytes,
        layout: Layout,
        tape: Any,
        owner: Callable[[], "Storage | None"],
    ) -> None:
        self.op: Any = op
        self.inputs = inputs
        self.args = args
        self.layout = layout
        self.tape = tape
        self.owner = owner
        self.data: Any = None  # a Lease, or the exception that kept it from being computed
        self.host: Any = None  # the bytes of a small value, once the host has seen them
        self.facts: IndexFacts | None = None
        self.memo: Memo | None = None  # see `remembered`


class IndexFacts(NamedTuple):
    """What is known of an integer value without reading it."""

    low: int
    high: int
    distinct: bool
    tight: bool = False  # whether both bounds are among the values

    def is_within(self, size: int) -> bool:
        return -size <= self.low and self.high < size


class Storage:
    """A mutable cell. `trace` holds the mark of each transform that follows it."""

    __slots__ = ("__weakref__", "node", "trace")

    node: Node
    trace: dict[Any, Any] | None


def nobody() -> None:
    """The owner of a node that has none."""


class Owners(list[Callable[[], Storage | None]]):
    """The owner of a node that several storages share until one of them is written."""

    crowded = 8  # the length at which the dead are next forgotten

    def __call__(self) -> Storage | None:
        while self:
            storage = self[-1]()
            if storage is not None:
                return storage
            self.pop()
        return None


def attach(storage: Storage, node: Node) -> None:
    """Point a storage at a node that may have other owners."""
    reference, owner = weakref.ref(storage), node.owner
    if owner() is None:
        node.owner = reference
    elif isinstance(owner, Owners):
        if len(owner) >= owner.crowded:
            owner[:] = [other for other in owner if other() is not None]
            owner.crowded = 2 * len(owner) + 8
        owner.append(reference)
    else:
        node.owner = Owners([owner, reference])
    storage.node = node


def move(storage: Storage, node: Node) -> None:
    """Point a storage elsewhere. An interrupt can leave a node an owner too many, never too few."""
    old = storage.node
    attach(storage, node)
    if isinstance(old.owner, Owners):
        old.owner[:] = [other for other in old.owner if other() is not storage]
    else:
        old.owner = nobody


class Memo:
    """Values that were worked out from a node, and the key of the question that they answer."""

    __slots__ = ("__weakref__", "key", "values")

    _holding: ClassVar["weakref.WeakSet[Memo]"] = weakref.WeakSet()
    _lock = threading.RLock()

    def __init__(self, key: Hashable, values: Sequence["Value"] | None) -> None:
        self.key, self.values = key, values
        if values is not None:
            with self._lock:
                self._holding.add(self)

    @classmethod
    def forget_all(cls) -> None:
        with cls._lock:
            for memo in list(cls._holding):
                memo.values = None


class Value:
    """A strided view of a storage. Holding one keeps its contents alive across flushes."""

    __slots__ = ("_layout", "_offset", "_storage")

    def __init__(self, storage: Storage, layout: Layout, offset: int = 0) -> None:
        self._storage = storage
        self._layout = layout
        self._offset = offset

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size


class Source(NamedTuple):
    """A followed operand of a recorded call: which value it views, and how."""

    number: int
    whole: Layout
    layout: Layout
    offset: int


class Call(NamedTuple):
    op: Op
    sources: list[Source | None]
    result: Source
    scalars: bytes
    saved: Any
