"""The trace that turns one run of Python code into a graph."""

import threading
import weakref
from collections.abc import Callable, Container, Sequence
from typing import NoReturn, cast

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.storage import Storage
from wgarray._core.trace import (
    Setting,
    T,
    Trace,
    capturing,
    current_capture,
    device_only_scopes,
    run_postponed,
    under_derivative,
)
from wgarray._core.value import Value
from wgarray._engine.apply import (
    blank,
    clone_storage,
    enqueue,
    placeholder,
    rebind,
    run,
    stream_for,
)
from wgarray._engine.graph import Equation, Graph, Reference
from wgarray._engine.open_devices import stream_of
from wgarray._engine.stream import Stream
from wgarray._errors import TracingError, user_line, with_user_line
from wgarray._layouts import Layout

_BLANK = -1  # the number of a placeholder that an inner trace made
RECENT_EQUATIONS = 256


class _OtherThreads(Trace[bool]):
    """Refuses the work of other threads on a capture's values, which its graph would lack.

    Its mark says whether a value is a constant, which any thread may read. It lies outside every
    other trace, so in the capture's own thread it sees nothing.

    Attributes:
        refusal: The first error that it raised about a value which the traced code had made.
    """

    def __init__(self, name: str, outside: Container[Storage]) -> None:
        super().__init__(name)
        self.depth, self.outside = -1, outside
        self.refusal: TracingError | None = None

    def refuse(self, storages: Sequence[Storage]) -> NoReturn:
        """Raise TracingError for another thread's use of some storages."""
        if storages and all(x in self.outside for x in storages):
            problem = f"an array is used while another thread traces a write to it in {self.name}"
            raise TracingError(with_user_line(problem, "start this thread after that call"))
        problem = f"code inside {self.name} hands work on its arrays to another thread"
        error = TracingError(with_user_line(problem, "do that work in the calling thread"))
        self.refusal = self.refusal or TracingError(*error.args)  # the thread may swallow it
        raise error

    def _require_constants(self, operands: Sequence[Value], is_write: bool) -> None:
        marks = [self.mark_of(x) for x in operands]
        unknown = [x._storage for x, mark in zip(operands, marks) if mark is False]
        if unknown or (is_write and marks[0]):
            self.refuse(unknown or [operands[0]._storage])

    def process_op(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        self._require_constants(operands, op.is_write)
        return run(op, operands, scalars, stream, self.depth)

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        self._require_constants(inputs, False)
        return op.evaluate(inputs)

    def before_overwrite(self, target: Value, source: Value) -> None:
        if capturing() is None:
            self._require_constants([target, source], True)


class CaptureTrace(Trace[None]):
    """Adds every operation of its thread to a graph, and runs only those on constants.

    A storage from outside becomes an input when it is first touched. It has its old contents
    again when the capture ends, and the graph can give the new ones.

    Attributes:
        outside: The storages from outside, in the order in which they were touched.
        streams: The streams of the devices that the code used.
        made: The objects that the code itself made, by id.
        updated: The living storages that began as constants, and were then given traced values.
    """

    hides_values = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.under_derivative = under_derivative()
        self.outside: list[Storage] = []
        outer = current_capture.get()
        self.streams: set[Stream] = outer.streams if outer else set()
        self.made: weakref.WeakValueDictionary[int, object]
        self.made = outer.made if outer else weakref.WeakValueDictionary()
        self.updated: weakref.WeakSet[Storage] = weakref.WeakSet()
        # For each storage from outside, this has its first number and its first contents.
        self._before: dict[Storage, tuple[int, Storage]] = {}
        # The keys are weak, since a constant that has an owner would be computed at the next flush.
        self._numbers: weakref.WeakKeyDictionary[Storage, int] = weakref.WeakKeyDictionary()
        self._layouts: list[Layout] = []
        self._equations: list[Equation] = []
        self._uploads: dict[int, Storage] = {}
        self._inputs: set[int] = set()
        self._constant: set[int] = set()
        self._scalars: list[int] = []
        self._thread = threading.get_ident()
        self._closed_over: set[Storage] = set()  # those of `outside` that are no arguments
        self._others = _OtherThreads(name, self._closed_over)
        self._enclosing: tuple[Trace[bool], ...] = (
            (*outer._enclosing, outer._others) if outer else ()
        )

    def run_inside(self, work: Callable[[], T]) -> T:
        outer = current_capture.get()
        try:
            device_only_scopes.append(self)
            current_capture.set(self)
            self._others.open = True
            found = super().run_inside(work)
            if self._others.refusal is not None:
                raise self._others.refusal
            return found
        finally:
            try:
                self._others.open, self._others.outside = False, ()
                current_capture.set(outer)
                self._restore()
            except BaseException:  # an interrupt could stop `run_to_completion` before it began
                self._restore()
                raise
            run_postponed()

    def _restore(self) -> None:
        """Close the capture, and give the storages from outside the contents that they had."""
        if self in device_only_scopes:
            device_only_scopes.remove(self)
        for storage, (_, old) in self._before.items():
            if self.is_written(storage):
                rebind(storage, old)
                storage.marks = old.marks
        self._before = {storage: (n, storage) for storage, (n, _) in self._before.items()}

    def _new(self, storage: Storage) -> int:
        """Give a storage's present contents a new number, and return it."""
        number = self._numbers[storage] = len(self._layouts)
        self._layouts.append(storage.node.layout)
        return number

    def number(self, storage: Storage) -> int:
        """Return the number of a storage's contents. An unknown storage becomes an input."""
        number = self._numbers.get(storage)
        if threading.get_ident() != self._thread:  # it runs in a copy of this thread's context
            self._others.refuse([])
        if number is None:
            for trace, is_constant in (storage.marks or {}).items():
                is_foreign = type(trace) is _OtherThreads and trace not in self._enclosing
                if is_foreign and trace.open and not is_constant:
                    cast(_OtherThreads, trace).refuse([storage])
            number = self._new(storage)
            self._before[storage] = number, clone_storage(storage)
            self.outside.append(storage)
            self._closed_over.add(storage)
            self._inputs.add(number)
        return number

    def _claim(self, storage: Storage) -> None:
        """Keep other threads from a storage whose contents the traced code has just set."""
        self._others.mark(storage, self.is_constant(storage))

    def take_argument(self, layout: Layout, stream: Stream) -> Storage:
        """Return a placeholder that is the next input, and that stands for an argument."""
        storage = placeholder(layout, stream)._storage
        del self._numbers[storage]
        self.number(storage)
        self._claim(storage)
        self._closed_over.discard(storage)
        return storage

    def refer(self, x: Value) -> Reference:
        """Return the reference by which an equation reads a value."""
        number = self.number(x._storage)
        if number == _BLANK:
            raise TracingError(
                with_user_line(
                    "an array has outlived the vmap that made it", "return it from the function"
                )
            )
        return Reference(number, x._layout, x._offset)

    def equation_of(self, number: int) -> Equation | None:
        """Return the equation that defines a value, if it is recent and alike in each replay."""
        if number not in self._scalars:
            for equation in self._equations[: -RECENT_EQUATIONS - 1 : -1]:
                if number in equation.results:
                    return equation
        return None

    def is_constant(self, storage: Storage) -> bool:
        """Return whether a storage's contents depend on no input, and so can be read."""
        return self._numbers.get(storage) in self._constant

    def is_outside(self, storage: Storage) -> bool:
        """Return whether a storage holds an input, or has not been touched yet."""
        number = self._numbers.get(storage)
        return number is None or number in self._inputs

    def has_made(self, storage: Storage) -> bool:
        """Return whether the traced code itself made a storage."""
        return storage in self._numbers and storage not in self._before

    def _updating(self, storage: Storage) -> None:
        """Note that a storage is about to be given a value that depends on inputs."""
        if self.is_constant(storage) and storage not in self._before:
            self.updated.add(storage)

    def copied(self, source: Storage, target: Storage) -> None:
        """Note that `target` now has the contents of `source`."""
        number = self.number(source)
        if number not in self._constant:
            self._updating(target)
        self._numbers[target] = number
        self._claim(target)

    def uploaded(self, storage: Storage) -> None:
        """Note that a storage was uploaded by the traced code, which makes it a constant."""
        number = self._new(storage)
        self._constant.add(number)
        self._uploads[number] = clone_storage(storage)
        self._claim(storage)

    def blanked(self, storage: Storage) -> None:
        """Note that a storage has become a placeholder."""
        self._numbers[storage] = _BLANK

    def make_variable(self, fill: Value) -> Value:
        """Turn the latest equation, a fill, into one whose scalar each replay supplies.

        Return a placeholder for its result.
        """
        number = self._numbers[fill._storage]
        self._constant.remove(number)
        self._scalars.append(number)
        found = placeholder(fill._layout, stream_for([fill]))
        self._numbers[found._storage] = number
        self._claim(found._storage)
        return found

    def process_op(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        references = tuple([self.refer(x) for x in operands])
        self.streams.add(stream)
        constant = all(x.number in self._constant for x in references)
        if constant:  # the stream drops the result unless it is read or escapes
            result = enqueue(op, operands, scalars, stream)
        elif op.is_write:
            result = operands[0]
            self._updating(result._storage)
            blank(result._storage)
        else:
            result = placeholder(op.result, stream)
        number = self._new(result._storage)
        if constant:
            self._constant.add(number)
        self._claim(result._storage)
        self._equations.append(Equation(op, references, (number,), scalars, stream, user_line()))
        return result

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        if op.inline and not self.under_derivative:
            return op.evaluate(inputs)
        references = tuple(map(self.refer, inputs))
        stream = stream_for(inputs) if inputs else stream_of()
        self.streams.update((stream, stream := op.destination or stream))
        results = [placeholder(layout, stream) for layout in op.abstract_eval(inputs)]
        numbers = tuple(self._new(x._storage) for x in results)
        for x in results:
            self._claim(x._storage)
        self._equations.append(Equation(op, references, numbers, b"", stream, user_line()))
        return results

    def is_written(self, storage: Storage) -> bool:
        """Return whether the traced code wrote to a storage from outside."""
        return storage in self._before and self._numbers[storage] != self._before[storage][0]

    def has_written_closure(self) -> bool:
        """Return whether the traced code wrote to a storage that it closes over."""
        return any(map(self.is_written, self._closed_over))

    def written_elsewhere(self) -> bool:
        """Return whether another thread has written a storage that the traced code only read."""
        return any(
            not self.is_written(storage) and storage.node is not old.node
            for storage, (_, old) in self._before.items()
        )

    def living(self) -> list[Storage]:
        """Return the storages that the traced code made, and that something still holds."""
        numbered = list(self._numbers.items())
        return [x for x, number in numbered if number != _BLANK and x not in self._before]

    def graph(
        self, inputs: Sequence[Storage], outputs: Sequence[Reference], written: Sequence[Storage]
    ) -> Graph:
        """Return the graph of a capture that has ended.

        Its outputs are the final contents of `written`, and then `outputs`. The inputs must include
        all of `outside`; the graph ignores any others.
        """
        for storage in inputs:
            if storage not in self._before:
                self._before[storage] = self._new(storage), storage
        final = [Reference(self._numbers[x], x.node.layout) for x in written]
        numbers = [self._before[storage][0] for storage in inputs]
        return Graph(
            numbers,
            self._equations,
            [*final, *outputs],
            self._layouts,
            self._uploads,
            self._scalars,
        )


def uncaptured() -> "Setting[CaptureTrace | None]":
    """Return a context in which no capture is open, so new arrays count as from outside."""
    return Setting(current_capture, None)
