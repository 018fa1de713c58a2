"""Arrays whose length is the count of a mask, and is not yet known.

Such an array has no storage. Its gate is an expression over snapshots, which has two readings:

- `spread` computes it at every place of the mask, true or not. A write or a reduction through the
  same mask then drops the other places, and nothing waits for the device.
- `realise` counts the mask, and computes it for the selected elements alone. Whatever asks for the
  array's storage or layout does this, so no other code needs to know of deferral.

With the mask's axes taken as one, both readings have the same axes. So a step of the expression is
an ordinary call of device code, which serves for either.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy

from wgarray._array import indexing
from wgarray._array.core import Array, Deferral, classes, new_object, wrap
from wgarray._array.errstate import strict_kinds
from wgarray._array.masks.mask import Mask
from wgarray._core.node import Node
from wgarray._core.storage import Owners, Storage, nobody
from wgarray._core.trace import Trace, capturing
from wgarray._core.value import Value
from wgarray._dtypes import DType
from wgarray._engine.apply import share
from wgarray._engine.capture import uncaptured
from wgarray._engine.fusion import INSTRUCTION_BYTES
from wgarray._engine.late_errors import Failure, has_failed, settled
from wgarray._layouts import Shape
from wgarray._primitives import views

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

Step = Callable[..., Any]

MAX_DEPTH = 256  # of an expression, beyond which it is made real
MAX_SPREADS = 4  # of one expression, beyond which its result may be worth keeping
MAX_UNCOUNTED_SPREADS = 8  # of one selection, beyond which its mask is counted whatever the work
# Broadcasting may make a step too large to compute at every place, though few are selected. So
# beyond a harmless number of elements, a step may be only this many times as large as a source.
MAX_GROWTH, HARMLESS_SIZE = 4, 1 << 22

# A deferred array keeps its sources alive, so it is made real once its thread has made some more
# selections: as many as would hold HELD_BYTES, within these bounds. That does not depend on when
# arrays are collected, which could otherwise change the order of a sum.
MIN_LIFETIME, MAX_LIFETIME = 8, 64
HELD_BYTES = 256 << 20
NEW_MASK_TICKS = 4  # a selection by another mask counts as this many, since it starts other work

_serials = itertools.count()
_SERIAL = operator.attrgetter("serial")


class Selected(Deferral):
    """One step of an expression over the selections by a mask. Its elements never change.

    Attributes:
        mask: The mask.
        shape: The shape that it would have if all of the mask were true.
        axis: The axis whose length is unknown.
        step: The function that computes it from its operands, or None for a selection itself.
        operands: Other steps, and snapshots that broadcast along `axis`. A selection has just its
            source, which has the mask's axes from `axis` on.
        cost: Roughly the instructions for each element.
        parent: For a view, the deferred array that it views.
        is_flat: Whether it and all its steps have one axis, so that the mask may keep its own.
        traces: The transforms that follow its sources.
        capture: The capture that was open when it was made, or None.
        expiry: The time of its thread's clock at which it is made real.
        array: Returns the array that has it as a gate, or None.
        real: Its selected elements, if they were computed on the way to another step's.
        spreads: How often it has been spread.
        origin: For a selection itself, returns the storage that its source is a snapshot of.
        views: The deferred views of its array, or None if it has had none.
    """

    __slots__ = (
        "array", "axis", "capture", "cost", "depth", "expiry", "is_flat", "mask", "operands",
        "origin", "parent", "real", "serial", "shape", "spreads", "step", "traces", "views",
    )  # fmt: skip

    array: Callable[[], Array | None]
    depth: int
    expiry: int
    is_flat: bool
    origin: Callable[[], Storage | None]
    traces: frozenset[Trace[Any]]

    def __init__(
        self,
        mask: Mask,
        shape: Shape,
        axis: int,
        dtype: DType,
        step: Step | None,
        operands: Sequence[Any],
        cost: float = 0,
    ) -> None:
        self.readable, self.writable, self.is_watched = None, False, False
        self.mask, self.shape, self.axis = mask, shape, axis
        self.dtype, self.ndim = dtype, len(shape)
        self.step, self.operands, self.cost = step, operands, cost
        self.parent: ndarray | None = None
        self.real: Value | None = None
        self.views: weakref.WeakValueDictionary[int, Array] | None = None
        self.origin = nobody
        self.serial, self.spreads, self.capture = next(_serials), 0, capturing()
        depth, expiry, is_flat = 0, _recent.clock + MAX_LIFETIME, len(shape) == 1
        traces = _NO_TRACES
        for x in operands:
            if type(x) is Selected:
                depth, expiry = max(depth, x.depth + 1), min(expiry, x.expiry)
                is_flat, traces = is_flat and x.is_flat, traces | x.traces if x.traces else traces
            elif isinstance(x, Array) and x._gate.readable is None and x._storage.marks:
                traces |= {trace for trace in x._storage.marks if trace.open}
        self.depth, self.expiry, self.is_flat, self.traces = depth, expiry, is_flat, traces

    @property
    def trailing(self) -> int:
        """The number of axes after the unknown one."""
        return self.ndim - self.axis - 1

    def attach(self, x: Array) -> None:
        """Make this the gate of an array, and see to it that the array is made real in time."""
        self.array = reference = weakref.ref(x)
        if self.mask.refusal is None:
            _recent.add(reference, self.expiry)
            for trace in self.traces:  # afterwards, they would not see its operations
                trace.before_closing.append(lambda: make_real(reference()))
        x._gate = self

    def new_array(self) -> ndarray:
        """Return a deferred array of these elements."""
        x, parent = new_object(classes["array"]), self.parent
        x._gate, x._host_view = self, None
        x._base = parent if parent is None or parent._base is None else parent._base
        x._writeable = parent is None or parent._writeable
        self.attach(x)
        if parent is not None:
            viewed = self.operands[0]
            if viewed.views is None:
                viewed.views = weakref.WeakValueDictionary()
            viewed.views[self.serial] = x
        return x

    def realise(self, x: Array) -> None:
        if self.mask.refusal is None and capturing() is not None:
            with uncaptured():
                return self.realise(x)
        self.mask.count()
        if self.real is not None and self.parent is None:
            found = share(self.real)
        elif self.step is None:
            found = self._selected()
        else:
            # Errors were ignored when the steps were called for.
            with numpy.errstate(all="ignore") if strict_kinds() else contextlib.nullcontext():
                if self.parent is None:
                    found = share(self._evaluate(self._steps(), Selected._selected))
                else:
                    make_real(self.parent)
                    found = self.step(self.parent)
        with self.mask.value._storage.node.stream.lock:
            if x._gate is self:  # or another thread has updated it
                x._point_at(found)
        if self.views:  # now, since the array's shape or dtype may be about to change
            for reference in self.views.valuerefs():  # a list, as other threads may add views
                make_real(reference())
        return None

    def abandoned_sources(self) -> Iterator[Node]:
        """Yield the sources whose arrays have been dropped or written since they were selected."""
        for x in self._steps():
            if x.step is None:
                node, origin = x.operands[0]._storage.node, x.origin()
                if origin is None or not _points_at(origin, node):
                    yield node

    def spread(self, traffic: int = 0, may_keep_axes: bool = False) -> ndarray | None:
        """Return the elements at all places of the mask, or None if it is better to count those.

        `traffic` is the bytes that the caller moves. With `may_keep_axes`, a flat expression has
        the shape of the mask, which spares a copy of any source that is not contiguous.
        """
        steps, arithmetic, is_repeated = self._steps(), 0.0, False
        slowdown = self.mask.value._storage.node.stream.target.slowdown
        source_size = step_size = most_spreads = 0
        for x in steps:
            size, width = math.prod(x.shape), x.dtype.itemsize
            x.spreads += 1
            most_spreads = max(most_spreads, x.spreads)
            if x.step is None:
                traffic += size * width
                source_size = max(source_size, size)
            else:
                step_size = max(step_size, size)
                arithmetic += size * x.cost * slowdown(x.dtype) * max(1, width // 4)
                is_repeated = is_repeated or x.spreads > MAX_SPREADS
        if step_size > max(MAX_GROWTH * source_size, HARMLESS_SIZE) and self.mask.refusal is None:
            return None
        if most_spreads > MAX_UNCOUNTED_SPREADS and self.mask.is_found_sparse():
            return None
        if self.mask.is_better_counted(traffic, arithmetic * INSTRUCTION_BYTES, is_repeated):
            return None
        keeps_axes = may_keep_axes and self.is_flat
        return self._evaluate(steps, Selected._source if keeps_axes else Selected._flattened)

    def _source(self) -> ndarray:
        return self.operands[0]

    def _flattened(self) -> ndarray:
        return wrap(views.reshape(self.operands[0], self.shape))

    def _selected(self) -> ndarray:
        mask = wrap(self.mask.value)
        key = (*[slice(None)] * self.axis, mask) if self.axis else mask
        return indexing.get(self.operands[0], key)

    def _steps(self) -> dict[Selected, int]:
        """Return all the steps of the expression, each with the number of times that it is read."""
        reads, pending = {self: 1}, [self]
        while pending:
            for x in pending.pop().operands:
                if type(x) is Selected:
                    if x not in reads:
                        pending.append(x)
                    reads[x] = reads.get(x, 0) + 1
        return reads

    def _evaluate(self, reads: dict[Selected, int], leaf: Callable[[Selected], ndarray]) -> ndarray:
        """Run the steps in order. Each result is dropped after its last read, so that it fuses."""
        if self.step is None:
            return leaf(self)
        results: dict[Selected, ndarray] = {}
        is_real = leaf is Selected._selected

        def read(x: Selected) -> ndarray:
            reads[x] -= 1
            return results[x] if reads[x] else results.pop(x)

        for x in sorted(reads, key=_SERIAL):
            if is_real and x.real is not None:
                for operand in x.operands:
                    if type(operand) is Selected:
                        read(operand)
                results[x] = wrap(x.real)
                continue
            if x.step is None:
                results[x] = leaf(x)
            else:
                results[x] = x.step(*[read(y) if type(y) is Selected else y for y in x.operands])
            holder = x.array() if is_real and x is not self else None
            if holder is not None and holder._gate is x:  # it may be wanted again
                x.real = share(results[x])
        return results[self]


_NO_TRACES: frozenset[Trace[Any]] = frozenset()


def _points_at(storage: Storage, node: Node) -> bool:
    """Return whether a storage owns a node. Unlike asking for its node, this uploads nothing."""
    with node.stream.lock:
        owner = node.owner
        return id(storage) in owner if isinstance(owner, Owners) else owner() is storage


def make_real(x: object) -> None:
    """Give an array its elements now, if it is deferred."""
    if isinstance(x, Array) and x._gate.is_deferred:
        x._storage  # noqa: B018  # asking for it makes the array real


def expire(x: Array, gate: Selected) -> None:
    """Make an array real that nothing has asked for. Its errors are left for its next use."""
    node = gate.mask.value._storage.node
    if has_failed(node):
        return
    try:
        make_real(x)
    except Exception as error:
        if type(failure := settled(node.doubt)) is Failure:
            failure.was_raised = False
        elif not isinstance(error, MemoryError) and not isinstance(node.data, BaseException):
            raise


_arrays_by_thread: dict[threading.Thread, list[weakref.ref[Array]]] = {}
_inherited: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def _inherit() -> None:
    """Take over the deferred arrays of the threads that have ended, whose clocks have stopped."""
    for thread in list(_arrays_by_thread):
        if not thread.is_alive():
            for reference in _arrays_by_thread.pop(thread, ()):
                if (x := reference()) is not None and x._gate.is_deferred:
                    _inherited[id(x)] = x


class _Recent(threading.local):
    """The deferred arrays that one thread has made.

    Attributes:
        clock: The time by which they expire. Each selection advances it.
        mask: Returns the mask of the latest selection, if that is still in use.
        arrays: Weak references to them, oldest first.
        next_expiry: A time before which none of them expires.
    """

    def __init__(self) -> None:
        self.clock = 0
        self.mask: Callable[[], Mask | None] = lambda: None
        self.arrays: list[weakref.ref[Array]] = []
        self.next_expiry = math.inf
        self.prune_at = 64
        _inherit()
        _arrays_by_thread[threading.current_thread()] = self.arrays

    def add(self, reference: weakref.ref[Array], expiry: int) -> None:
        self.arrays.append(reference)
        if expiry < self.next_expiry:
            self.next_expiry = expiry
        if len(self.arrays) > self.prune_at:
            self.realise(-math.inf)

    def realise(self, time: float) -> None:
        """Make the arrays real that expire by some time, and forget those that are real or gone."""
        kept, expiry = {}, math.inf
        for reference in tuple(self.arrays):
            if (x := reference()) is not None and type(gate := x._gate) is Selected:
                if gate.expiry <= time:
                    expire(x, gate)
                else:
                    kept[id(x)], expiry = reference, min(expiry, gate.expiry)
        self.next_expiry = expiry
        self.arrays[:], self.prune_at = list(kept.values()), 2 * len(kept) + 64


_recent = _Recent()


def waiting_arrays() -> list[Array]:
    """Return the deferred arrays of this thread, and of those that have ended."""
    _inherit()
    found = []
    for reference in (*_inherited.valuerefs(), *_recent.arrays):
        if (x := reference()) is not None:
            if x._gate.is_deferred:
                found.append(x)
            else:
                _inherited.pop(id(x), None)
    return found


def realise_all() -> None:
    """Make the waiting arrays real, so that they hold no sources and leave no work."""
    for x in waiting_arrays():
        if type(gate := x._gate) is Selected:
            expire(x, gate)


def full_shape(source: Value, axis: int, mask: Value) -> Shape:
    """Return the shape that a selection would have if all of its mask were true."""
    shape, layout = source._layout.shape, mask._layout
    return (*shape[:axis], layout.size, *shape[axis + len(layout.shape) :])


def selection(source: ndarray, origin: Storage, axis: int, array: Value) -> ndarray:
    """Return the deferred selection from a snapshot of `origin`, by a mask from `axis` on."""
    mask, ticks = _recent.mask(), 1
    if mask is None or mask.refusal or capturing() is not None or not mask.is_in(array):
        mask, ticks = Mask(array), NEW_MASK_TICKS
        _recent.mask = weakref.ref(mask)
    shape = full_shape(source, axis, array)
    gate = Selected(mask, shape, axis, source._layout.dtype, None, (source,))
    if mask.refusal is None:
        gate.origin = weakref.ref(origin)
        lifetime = HELD_BYTES // (source._storage.node.layout.nbytes + shape[axis])
        clock = _recent.clock = _recent.clock + ticks
        gate.expiry = clock + min(max(lifetime, MIN_LIFETIME), MAX_LIFETIME)
        if clock >= _recent.next_expiry:
            _recent.realise(clock)
    return gate.new_array()


def expression_of(x: object) -> Selected | None:
    """Return the expression of a deferred array, if more may be built on it here and now."""
    gate = x._gate if isinstance(x, Array) else None
    if type(gate) is not Selected or gate.real is not None:
        return None
    if gate.parent is not None and expression_of(gate.parent) is not gate.operands[0]:
        return None  # the array that it views may have been written
    if gate.mask.refusal is None and (
        capturing() is not None or gate.depth >= MAX_DEPTH or strict_kinds()
    ):
        return None
    return gate


def is_deferred(x: object) -> bool:
    """Return whether `x` is an array whose length is not yet known."""
    return isinstance(x, Array) and x._gate.is_deferred


def share_a_mask(expressions: Iterable[Selected]) -> bool:
    """Return True only if some expressions have equal masks, on axes that broadcast together."""
    first, *others = expressions
    return all(x.trailing == first.trailing and first.mask.equals(x.mask) for x in others)
