"""The mask of a deferred selection: whether two are the same, and when counting one would pay."""

from __future__ import annotations

import weakref
from typing import NamedTuple

from wgarray._array.convert import download
from wgarray._core.node import Node
from wgarray._core.primitive import LEAF, Op
from wgarray._core.trace import Trace, capturing, hiding_trace, is_traced, under_derivative
from wgarray._core.value import Value
from wgarray._engine.apply import share
from wgarray._engine.capture import CaptureTrace
from wgarray._errors import TracingError, user_line, with_user_line
from wgarray._primitives.assign import EMPTY
from wgarray._primitives.compact import FIXED_SHAPE_REMEDY, UNKNOWN_SHAPE, true_positions
from wgarray._primitives.elementwise import MathValue, snapshot
from wgarray._primitives.reduce import ANY, reduce
from wgarray._primitives.scalar import table

MAX_RECIPE_STEPS = 24  # the operations of a mask's expression that are compared

# Work is counted in bytes of memory traffic, as fusion counts it. A pass of this much takes no
# longer than the dispatches of a gather and a scatter, on each kind of adapter.
FREE_WORK = {"discrete": 64 << 20, "software": 512 << 10}
OTHER_FREE_WORK = 4 << 20
# A mask is counted once the work beyond that has reached this many free passes, for the wait, and
# this many bytes for each of its elements. Both are several times the true cost, since a mask that
# turns out to be dense was counted for nothing.
WAIT_IN_PASSES = 8
COUNTING_WORK = 256
SCATTERED_COST = 8  # of moving a byte by its position, relative to moving it in a pass


class _Derivation(NamedTuple):
    """How a value was computed, as far as is known. It keeps no memory alive."""

    name: object  # equal names stand for one value
    step: object = None  # the operation and its words, or None if they are unknown
    inputs: tuple[_Derivation, ...] = ()

    def matches(self, other: _Derivation) -> bool:
        """Return True only if two derivations give equal values."""
        if self.name == other.name:
            return True
        is_alike = self.step is not None and self.step == other.step
        return is_alike and all(map(_Derivation.matches, self.inputs, other.inputs))


def _is_repeatable(op: object) -> bool:
    """Return whether an operation gives equal results for equal operands."""
    return isinstance(op, Op) and op is not LEAF and op.primitive is not EMPTY


def _derivation_of_node(node: Node, steps: list[object]) -> _Derivation:
    """Return a node's derivation, under its stream's lock. It ends at arrays that have a name."""
    inputs, op = node.inputs, node.op
    is_named = steps and node.owner() is not None and not under_derivative()
    if is_named or len(steps) >= MAX_RECIPE_STEPS or not _is_repeatable(op):
        return _Derivation(weakref.ref(node))
    steps.append(op)
    parts = tuple([_derivation_of_node(x, steps) for x in inputs])
    return _Derivation(weakref.ref(node), (op, node.args), parts)


def _derivation_of_number(capture: CaptureTrace, number: int, steps: list[object]) -> _Derivation:
    """Return the derivation of a captured value."""
    equation = capture.equation_of(number) if len(steps) < MAX_RECIPE_STEPS else None
    if equation is None or not _is_repeatable(equation.action):
        return _Derivation((capture, number))
    steps.append(equation.action)
    step = equation.action, equation.scalars, [x.offset for x in equation.operands]
    parts = tuple([_derivation_of_number(capture, x.number, steps) for x in equation.operands])
    return _Derivation((capture, number), step, parts)


def _batch_of(x: Value) -> tuple[Trace[Value], Value] | None:
    """Return the innermost `vmap` that follows a value within any capture, and its contents."""
    marks, capture = x._storage.marks, capturing()
    batches = [trace for trace in marks or () if trace.open and trace.hides_values]
    if not marks or not batches:
        return None
    trace = max(batches, key=lambda trace: trace.depth)
    return None if capture is not None and capture.depth > trace.depth else (trace, marks[trace])


def _derivation_of(x: Value) -> _Derivation:
    """Return the derivation of a view, which any trace may follow."""
    trace = None
    if x._storage.marks is not None and (batch := _batch_of(x)) is not None:
        trace, source = batch[0], _derivation_of(batch[1])
    elif (capture := capturing()) is not None:
        source = _derivation_of_number(capture, capture.number(x._storage), [])
    else:
        with x._storage.node.stream.lock:
            source = _derivation_of_node(x._storage.node, [])
    view = trace, x._layout, x._offset
    return _Derivation((view, source.name), view, (source,))


class _Usage:
    """What the uses of one mask have cost and found.

    Attributes:
        charged: The work that its uses have done beyond their free passes.
        count: How many of its elements are true, or None if they have not been counted.
        has_any: Whether one of them is known to be true.
        is_sparse: Whether it was counted for large work, and selects few elements.
    """

    def __init__(self, view: object) -> None:
        self.view = view
        self.charged = 0.0
        self.count: int | None = None
        self.has_any = self.is_sparse = False


_usages: weakref.WeakKeyDictionary[Node, _Usage] = weakref.WeakKeyDictionary()


def is_known_sparse(array: Value) -> bool:
    """Return whether earlier uses have shown that deferring a mask's selections gains nothing."""
    usage = _usages.get(array._storage.node)
    return usage is not None and usage.is_sparse and usage.view == (array._layout, array._offset)


class Mask:
    """A snapshot of a boolean array, by which a selection was made.

    Attributes:
        value: The snapshot.
        refusal: For a traced mask, which cannot be counted, the message of the error.
    """

    __slots__ = ("__weakref__", "_derivation", "refusal", "value")

    def __init__(self, array: Value) -> None:
        self._derivation = _derivation_of(array)
        is_whole = array._layout is array._storage.node.layout
        self.value = share(array) if is_whole else snapshot(array)
        self.refusal: str | None = None
        if (trace := hiding_trace(array)) is not None:
            problem = f"{UNKNOWN_SHAPE} inside {trace.name}"
            self.refusal = with_user_line(problem, FIXED_SHAPE_REMEDY, user_line())

    def is_in(self, array: Value) -> bool:
        """Return True only if an array holds this mask, or was computed in the same way."""
        ours = self.value
        if array._layout.shape != ours._layout.shape:
            return False
        is_same_view = array._layout is ours._layout and array._offset == ours._offset
        if is_same_view and array._storage.node is ours._storage.node and not self.refusal:
            return True
        return self._derivation.matches(_derivation_of(array)) or (
            self.refusal is not None and self._is_in_traced(array)
        )

    def _is_in_traced(self, array: Value) -> bool:
        """Do `is_in` where the traces have changed, or a flush has erased a batch's derivation."""
        if _derivation_of(self.value).matches(_derivation_of(array)):
            return True
        return capturing() is None and is_traced(array) and self._has_elements_of(array)

    def equals(self, other: Mask) -> bool:
        """Return True only if two masks are equal.

        If their derivations do not show it, the device is asked. So the answer does not depend on
        whether a flush came between them. A mask that has been counted needs no further wait.
        """
        if self is other or self._derivation.matches(other._derivation):
            return True
        if self.refusal or other.refusal:
            return self.is_in(other.value)
        if self.value.shape != other.value.shape:
            return False
        is_counted = self.usage.count is not None or other.usage.count is not None
        return not is_counted and self._has_elements_of(other.value)

    def _has_elements_of(self, array: Value) -> bool:
        """Wait for the device to compare this mask with another, in every element of any batch."""
        differs: Value = table.not_equal(MathValue.of(self.value), array)
        while (batch := _batch_of(differs)) is not None:
            differs = batch[1]
        return not download(reduce(ANY, differs, tuple(range(differs.ndim))))

    @property
    def usage(self) -> _Usage:
        """The record that all selections by the same elements share."""
        node, view = self.value._storage.node, (self.value._layout, self.value._offset)
        usage = _usages.get(node)
        if usage is None or usage.view != view:
            usage = _usages[node] = _Usage(view)
        return usage

    def count(self) -> int:
        """Return the number of true elements, which may wait for the device."""
        if self.refusal is not None:
            raise TracingError(self.refusal)
        usage = self.usage
        if usage.count is None:
            count = true_positions(self.value).size
            usage.count, usage.has_any = count, count > 0
        return usage.count

    def is_found_sparse(self) -> bool:
        """Count the mask, unless it is traced, and return whether it selects few elements."""
        return self.refusal is None and self.count() * SCATTERED_COST < self.value.size

    def is_better_counted(self, traffic: float, arithmetic: float, is_repeated: bool) -> bool:
        """Charge for work on all elements, and return whether to work on the selected ones instead.

        This is rent, then buy. The choice depends only on sizes, the mask and its earlier uses.
        `is_repeated` says that the same work has been done several times already.
        """
        work = traffic + arithmetic
        free = FREE_WORK.get(self.value._storage.node.stream.device.kind, OTHER_FREE_WORK)
        if work <= free or self.refusal is not None:
            return False
        usage, size = self.usage, self.value.size
        usage.charged += work - free
        if usage.count is None and usage.charged < WAIT_IN_PASSES * free + COUNTING_WORK * size:
            return False
        share = self.count() / size
        usage.is_sparse = share * SCATTERED_COST < 1
        is_worth_keeping = is_repeated and arithmetic > traffic
        return is_worth_keeping or share * (SCATTERED_COST * traffic + arithmetic) < work
