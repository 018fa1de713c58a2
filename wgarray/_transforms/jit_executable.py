"""One trace of a jitted function: its replay, its guard, and what it left in its surroundings."""

from __future__ import annotations

import contextlib
import copy
import gc
import weakref
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._array.core import Array
from wgarray._array.weak_scalars import weak
from wgarray._core.storage import Storage
from wgarray._core.trace import postponed, run_postponed
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, ON_DEVICE
from wgarray._engine.apply import rebind, whole
from wgarray._engine.capture import CaptureTrace
from wgarray._engine.graph import Reference
from wgarray._engine.replay import Replay
from wgarray._errors import run_to_completion
from wgarray._layouts import Layout
from wgarray._modules.ensembles import with_varying_state
from wgarray._modules.switches import Switches
from wgarray._modules.treedef import origins_in, with_other_origins
from wgarray._primitives.elementwise import fill
from wgarray._transforms.guards.watch import Watch
from wgarray._transforms.jit_arguments import JitArguments
from wgarray._transforms.jit_edits import ArgumentBranches, repeat_edits
from wgarray._transforms.module_arguments import call_on_copies

R = TypeVar("R")

# The function, its keyword arguments, its static arguments, and the treedef of the others.
JitCall: TypeAlias = tuple[
    Callable[..., R], dict[str, object], dict[int | str, object], tree.Structure
]


class _ResultView(NamedTuple):
    """How to rebuild an array that the function returns, as a view of a replay's storage."""

    kind: type[Array]
    storage: int  # a position among the replay's inputs and then its new outputs
    layout: Layout
    offset: int
    writeable: bool


class _Leftovers(NamedTuple):
    """What a trace that changed its surroundings leaves for its one replay to complete.

    Attributes:
        watch: The watch of the trace, which can undo the changes.
        storages: The placeholders that are still held, by their numbers in a `_ResultView`.
        arguments: The arrays left outside that view an argument, each with that argument's number.
    """

    watch: Watch
    storages: dict[int, Storage]
    arguments: list[tuple[Array, int]]


class Executable(Generic[R]):
    """A function, traced and planned for one signature.

    Its inputs are the arguments' storages and then `closed_over`.

    Attributes:
        closed_over: The storages of the closure constants.
        written: The positions of the inputs that the function writes.
        guard: What must still hold for this to stand for the function.
        unrepeatable: What the function did that no replay can, if anything. The executable then
            serves only the call that traced it.
        origins: Which modules the arguments were, if the function returns modules or may have
            stepped an optimizer. Other modules of the same structure then need `for_origins`.
    """

    def __init__(self, call: JitCall[R], arguments: JitArguments) -> None:
        watch = Watch()
        try:
            self._build(call, arguments, watch)
        except BaseException:
            run_to_completion(watch.undo)
            raise

    def _build(self, call: JitCall[R], arguments: JitArguments, watch: Watch) -> None:
        capture = CaptureTrace("jit")
        references, returned = capture.run_inside(
            lambda: self._trace(call, arguments, capture, watch)
        )
        if capture.updated:
            gc.collect()  # an array that only a reference cycle holds has not been kept
        self.unrepeatable = watch.unrepeatable(self._results)
        if capture.updated and self.unrepeatable is None:
            self.unrepeatable = "keeps an array that it made and updated"
        inputs, count = capture.outside, len(arguments.storages)
        self._leftovers = None
        if self.unrepeatable is not None:
            kept = {}
            for storage in capture.living():
                if storage in returned or not capture.is_constant(storage):
                    if storage not in returned:
                        returned[storage] = len(references)
                        references.append(capture.refer(whole(storage)))
                    kept[len(inputs) + returned[storage]] = storage
            own = {storage: n for n, storage in enumerate(inputs[:count])}
            views = [(x, own[x._storage]) for x in watch.stored_arrays() if x._storage in own]
            self._leftovers = _Leftovers(watch, kept, views)
        self.guard = watch.guard()
        self.closed_over = inputs[count:]
        self.written = [n for n, storage in enumerate(inputs) if capture.is_written(storage)]
        self.origins = origins_in(call[3]) if self.written or self._returns_modules else ()
        self._outside_origins = watch.outside_origins()
        self._streams = sorted(capture.streams, key=id)  # the order in which all threads lock them
        graph = capture.graph(inputs, references, [inputs[n] for n in self.written])
        self._replay = Replay(graph, self.written)
        if not self._replay.is_atomic:  # an error midway must not leave the inputs half overwritten
            self._replay = Replay(graph)

    def _trace(
        self, call: JitCall[R], arguments: JitArguments, capture: CaptureTrace, watch: Watch
    ) -> tuple[list[Reference], weakref.WeakKeyDictionary[Storage, int]]:
        """Call the function on placeholders, and keep the form of its result.

        Return the references to the result's new storages, and the position of each among them.
        """
        fun, kwargs, static, treedef = call
        own = [capture.take_argument(x.node.layout, x.node.stream) for x in arguments.storages]
        rebuilt = tree._unflatten_whole(treedef, iter(_traced_leaves(capture, arguments, own)))
        dynamic, named = rebuilt if kwargs.keys() - static.keys() else (rebuilt, {})
        dynamic = [static.get(n, x) for n, x in enumerate(dynamic)]
        others = [x for n, x in enumerate(arguments.leaves) if n not in arguments.views]
        before, switches = ArgumentBranches(rebuilt), Switches()

        def run() -> R:
            return watch.run(fun, dynamic, kwargs | named, [*static.values(), *others], treedef)

        output = call_on_copies(
            "jit", lambda x: switches.record(run, x), arguments.given, rebuilt, is_replayed=True
        )
        self._edits, stored = before.edits()
        results, out_treedef = tree.flatten((output, stored) if self._edits else output)
        self._results, self._out_treedef = with_varying_state(  # each call makes its own buffers
            results, out_treedef, lambda x: capture.has_made(x._storage)
        )
        self._returns_modules = bool(tree._module_nodes(out_treedef))
        self._returns_buffers = self._out_treedef is not out_treedef
        switches.take_back(watch.is_outside)
        self._switches = switches or None
        watch.finish(capture)
        arrays = {n: x for n, x in enumerate(self._results) if isinstance(x, Array)}
        outputs = {x._storage: capture.refer(whole(x._storage)) for x in arrays.values()}
        numbers = {storage: number for number, storage in enumerate(capture.outside)}
        new = {x: n for n, x in enumerate(x for x in outputs if x not in numbers)}
        numbers |= {x: len(numbers) + n for x, n in new.items()}
        for position, x in arrays.items():
            kind = core.result_class(x._layout) if core.is_scalar(x) else type(x)
            self._results[position] = _ResultView(
                kind, numbers[x._storage], x._layout, x._offset, x._writeable
            )
        return [outputs[x] for x in new], weakref.WeakKeyDictionary(new)

    def revised(self, arguments: JitArguments) -> Executable[R] | None:
        """Return a copy whose guard holds, if the surroundings have changed only harmlessly."""
        revision = self.guard.revised()
        if revision is None:
            return None
        found = copy.copy(self)
        found.guard, swaps = revision
        found.closed_over = [swaps.get(x, x) for x in self.closed_over]
        is_distinct = len(set(found.closed_over)) == len(found.closed_over)
        return found if is_distinct and not (swaps and arguments.keeps_aliasing) else None

    def for_origins(self, origins: tuple[int, ...]) -> Executable[R] | None:
        """Return a copy for arguments that are other modules, if it does not matter which they are.

        It does if the function also found them outside, as it does through their optimizer.
        """
        numbers = dict(zip(self.origins, origins))
        is_paired = len(set(zip(self.origins, origins))) == len(numbers) == len(set(origins))
        is_outside = not self._outside_origins.isdisjoint(self.origins + origins)
        if is_outside or self._returns_buffers or not is_paired:
            return None
        found = copy.copy(self)
        found._out_treedef = with_other_origins(self._out_treedef, numbers)
        return found

    def abandon(self) -> None:
        """Undo what tracing changed outside, since this will not be replayed after all."""
        if self._leftovers is not None:
            self._leftovers.watch.undo()

    def _locked(self) -> contextlib.AbstractContextManager[object]:
        """Return a context manager that holds the lock of every stream that a replay uses."""
        if len(self._streams) == 1:
            return self._streams[0].lock
        locks = contextlib.ExitStack()
        for stream in self._streams:
            locks.enter_context(stream.lock)
        return locks

    def __call__(self, arguments: JitArguments) -> R:
        """Replay the function on some arguments, and return its result."""
        inputs = arguments.storages + self.closed_over
        written = list(map(inputs.__getitem__, self.written))
        try:
            if written:
                arguments.require_unaliased_host_arrays(written)
            with self._locked():  # no other thread may see some of the writes without the others
                outputs = self._replay(inputs, arguments.scalars, written)
                for stream in self._streams:
                    stream.submit()
        except BaseException:
            self.abandon()
            raise
        if written:
            arguments.write_back(written)
            if postponed:
                run_postponed()
        inputs += outputs[len(written) :]
        if self._leftovers is not None:
            _complete(self._leftovers, inputs, arguments)
        if self._switches is not None:
            self._switches.repeat(arguments.given)
        results = list(self._results)
        for position, x in enumerate(results):
            if type(x) is _ResultView:
                value = Value(inputs[x.storage], x.layout, x.offset)
                if x.storage < len(arguments.storages):
                    value = arguments.view_of_original(value)
                results[position] = core.make(x.kind, value._storage, value._layout, value._offset)
                results[position]._writeable = x.writeable
            elif isinstance(x, numpy.ndarray):
                results[position] = x.copy("K")
        if self._out_treedef.kind is None:
            return results[0]
        output = tree.unflatten(self._out_treedef, results)
        if self._edits:
            output, stored = output
            repeat_edits(self._edits, arguments.given, stored)
        return output


def _complete(leftovers: _Leftovers, values: list[Storage], arguments: JitArguments) -> None:
    """Give the arrays that a trace left outside the values that its replay has computed."""
    for number, storage in leftovers.storages.items():
        rebind(storage, values[number])
        storage.marks, values[number] = None, storage
    for x, number in leftovers.arguments:
        x._point_at(arguments.view_of_original(Value(values[number], x._layout, x._offset)))


def _traced_leaves(capture: CaptureTrace, arguments: JitArguments, own: list[Storage]) -> list[Any]:
    """Return the leaves to trace with: arrays that view `own`, and variables for scalars."""
    leaves, stream = list(arguments.leaves), stream_among(arguments.leaves)
    clones = dict(zip(arguments.storages, own))
    for n, (position, x) in enumerate(arguments.views.items()):
        storage = clones.get(x._storage, x._storage) if arguments.keeps_aliasing else own[n]
        given = leaves[position]
        kind = type(given if isinstance(given, Array) else x)
        leaf = leaves[position] = core.make(kind, storage, x._layout, x._offset)
        leaf._writeable = core.is_scalar(leaf) or given.flags.writeable
    for position, x in enumerate(leaves):
        if type(x) is float or (isinstance(x, numpy.generic) and x.dtype in ON_DEVICE):
            value = capture.make_variable(fill((), 0, getattr(x, "dtype", FLOAT64), stream))
            leaves[position] = weak(value) if type(x) is float else core.result(value)
    return leaves
