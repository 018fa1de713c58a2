"""`jit`: trace a function once for each signature, and replay its dispatches."""

import contextlib
import functools
import gc
import inspect
import operator
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy

from wgarray import _config, tree
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._array.core import Array
from wgarray._array.weak_scalars import weak
from wgarray._core.storage import Storage
from wgarray._core.trace import in_progress, innermost
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, ON_DEVICE
from wgarray._engine.apply import clone_storage, whole
from wgarray._engine.capture import CaptureTrace, StorageGuard
from wgarray._engine.graph import Reference
from wgarray._engine.replay import Replay
from wgarray._errors import PerformanceWarning, warn
from wgarray._layouts import Layout
from wgarray._lru import LruCache
from wgarray._names import stable
from wgarray._primitives.elementwise import fill
from wgarray._runtime.adapters import preferred_device
from wgarray._transforms.signatures import Arguments, static_key

MAX_TRACES = 64  # kept for one function
MAX_VARIANTS = 4  # of one signature, for different states of the modules that it closes over
# A function keeps retracing if this many of its latest calls traced it.
RETRACES, LATEST_CALLS = 5, 10


class _Result(NamedTuple):
    """An array that the function returns: a view of one of the inputs and then the outputs."""

    kind: type
    storage: int
    layout: Layout
    offset: int
    writeable: bool


class _Executable:
    """One signature of a function.

    Its inputs are the arguments' storages and then `closed_over`; `written` are some positions.
    """

    def __init__(self, call: Callable[[list[Any]], Any], arguments: Arguments) -> None:
        own = [clone_storage(storage) for storage in arguments.storages]
        capture = CaptureTrace("jit")

        def follow() -> tuple[dict[int, Array], dict[Storage, Reference]]:
            for storage in own:
                capture.number(storage)
            output = call(self._stand_ins(capture, arguments, own))
            self._results, self._structure = tree.flatten(output)
            arrays = {n: x for n, x in enumerate(self._results) if isinstance(x, Array)}
            storages = [x._storage for x in arrays.values()]
            return arrays, {storage: capture.refer(whole(storage)) for storage in storages}

        arrays, made = capture.run_inside(follow)
        inputs = capture.outside
        fresh = [storage for storage in made if storage not in inputs]
        numbers = {storage: number for number, storage in enumerate(inputs + fresh)}
        for place, x in arrays.items():
            kind = core.result_class(x._layout) if core.is_scalar(x) else type(x)
            self._results[place] = _Result(
                kind, numbers[x._storage], x._layout, x._offset, x._writeable
            )
        self.closed_over = inputs[len(own) :]
        self.written = [n for n, storage in enumerate(inputs) if capture.is_written(storage)]
        self.conditions: list[Callable[[], bool]]
        self.conditions = [*capture.conditions.values(), StorageGuard(self.closed_over)]
        self.updated = capture.updated
        self._streams = sorted(capture.streams, key=id)  # the order in which all threads lock them
        graph = capture.graph(inputs, [made[x] for x in fresh], [inputs[n] for n in self.written])
        self._replay = Replay(graph, self.written)
        if not self._replay.is_atomic:  # an error on the way must find the caller's arrays whole
            self._replay = Replay(graph)

    @staticmethod
    def _stand_ins(capture: CaptureTrace, arguments: Arguments, own: list[Storage]) -> list[Any]:
        leaves, stream = list(arguments.leaves), stream_among(arguments.leaves)
        twins = dict(zip(arguments.storages, own))
        for number, (place, x) in enumerate(arguments.views.items()):
            storage = twins.get(x._storage, x._storage) if arguments.is_exact else own[number]
            given = leaves[place]
            kind = type(given if isinstance(given, Array) else x)
            leaves[place] = core.make(kind, storage, x._layout, x._offset)
            leaves[place]._writeable = core.is_scalar(leaves[place]) or given.flags.writeable
        for place, x in enumerate(leaves):
            if type(x) is float or (isinstance(x, numpy.generic) and x.dtype in ON_DEVICE):
                value = capture.make_variable(fill((), 0, getattr(x, "dtype", FLOAT64), stream))
                leaves[place] = weak(value) if type(x) is float else core.result(value)
        return leaves

    def _locked(self) -> contextlib.AbstractContextManager[Any]:
        if len(self._streams) == 1:
            return self._streams[0].lock
        locks = contextlib.ExitStack()
        for stream in self._streams:
            locks.enter_context(stream.lock)
        return locks

    def __call__(self, arguments: Arguments) -> Any:
        inputs = arguments.storages + self.closed_over
        written = [inputs[number] for number in self.written]
        if written:
            arguments.check_hosts(written)
        with self._locked():  # no other thread may see a state half replaced
            outputs = self._replay(inputs, arguments.scalars, written)
            for stream in self._streams:
                stream.submit()
        if written:
            arguments.write_back(written)
        inputs += outputs[len(written) :]
        results = list(self._results)
        for place, x in enumerate(results):
            if type(x) is _Result:
                found = Value(inputs[x.storage], x.layout, x.offset)
                if x.storage < len(arguments.storages):
                    found = arguments.original(found)
                results[place] = core.make(x.kind, found._storage, found._layout, found._offset)
                results[place]._writeable = x.writeable
            elif isinstance(x, numpy.ndarray):
                results[place] = x.copy()
        return tree.unflatten(self._structure, results)


def _static_arguments(fun: Any, argnums: Any, argnames: Any) -> tuple[set[int], set[str]]:
    """Both the positions and the names, so that an argument may be passed either way."""
    numbers = set(map(operator.index, argnums if isinstance(argnums, Iterable) else [argnums]))
    names = {argnames} if isinstance(argnames, str) else set(argnames)
    try:
        parameters = list(inspect.signature(fun).parameters.values())
    except (TypeError, ValueError):
        return numbers, names
    kinds = {p.kind for p in parameters}
    positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if inspect.Parameter.VAR_KEYWORD not in kinds and names - {p.name for p in parameters}:
        raise ValueError(f"static_argnames has {sorted(names)}, but the function lacks some")
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        if not all(-len(positional) <= n < len(positional) for n in numbers):
            raise ValueError(f"static_argnums has {sorted(numbers)}, but the function lacks some")
        numbers = {n % len(positional) for n in numbers}
    names |= {name for n, name in enumerate(positional) if n in numbers}
    return numbers | {n for n, name in enumerate(positional) if name in names}, names


@stable
class _Compiled:
    def __init__(self, fun: Callable[..., Any], numbers: set[int], names: set[str]) -> None:
        self.fun, self._numbers, self._names = fun, numbers, names
        self._traces: LruCache[Hashable, list[_Executable]] = LruCache(MAX_TRACES)
        self._calls = 0
        self._traced_at: deque[int] | None = deque(maxlen=RETRACES)
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Compiled, (self.fun, self._numbers, self._names)  # traces stay in their process

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if in_progress():
            return self.fun(*args, **kwargs)
        static: dict[Any, Any] = {}
        if self._numbers or self._names:
            static = {n % len(args): args[n] for n in self._numbers if -len(args) <= n < len(args)}
            static |= {name: x for name, x in kwargs.items() if name in self._names}
        free = tuple(None if n in static else x for n, x in enumerate(args)) if static else args
        named = {name: x for name, x in kwargs.items() if name not in static}
        leaves, structure = tree.flatten((free, named) if named else free)
        arguments = Arguments(leaves)
        if innermost(list(arguments.views.values())) or _config.eager():
            return self.fun(*args, **kwargs)

        def call(given: list[Any]) -> Any:
            found = tree.unflatten(structure, given)
            free, others = found if named else (found, {})
            return self.fun(*(static.get(n, x) for n, x in enumerate(free)), **kwargs | others)

        self._calls += 1
        frozen = static_key(tuple(static.items())) if static else None
        shape = structure, bool(named), frozen, preferred_device()
        trace = self._trace(shape, call, arguments)
        if trace.written and arguments.clashes(trace.closed_over, trace.written):
            arguments.exactly(trace.closed_over)
            trace = self._trace(shape, call, arguments)
        if innermost([whole(x) for x in trace.closed_over if x.marks]):
            return self.fun(*args, **kwargs)
        return trace(arguments)

    def _trace(
        self, shape: Any, call: Callable[[list[Any]], Any], arguments: Arguments
    ) -> _Executable:
        key = shape, arguments.key
        for trace in self._traces.get(key) or ():
            if all(holds() for holds in trace.conditions):
                return trace
        trace = _Executable(call, arguments)
        with self._lock:
            self._traces.put(key, [trace, *(self._traces.get(key) or [])[: MAX_VARIANTS - 1]])
        if trace.updated:
            gc.collect()  # a reference cycle alone must not count as keeping one
        if trace.updated:
            warn(
                "an array that was made and updated inside jit has been kept. If it is state, "
                "make it beforehand: each call starts it afresh",
                RuntimeWarning,
            )
        self._warn_if_retracing()
        return trace

    def _warn_if_retracing(self) -> None:
        calls = self._traced_at
        if calls is None or self._calls in calls:
            return
        calls.append(self._calls)
        if len(calls) == RETRACES and self._calls - calls[0] < LATEST_CALLS:
            self._traced_at = None
            warn(
                f"jit keeps retracing {getattr(self.fun, '__name__', 'a function')}. Each new "
                "shape, dtype, integer or other static argument needs a trace; pad the shapes, and "
                "pass a changing integer as an array or a NumPy scalar",
                PerformanceWarning,
            )


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Any:
    """Make a function that runs the Python code of `fun` once, and then replays its kernels.

    It is traced again for each new signature: the arguments' trees, shapes, dtypes and strides,
    and all leaves that are not arrays, floats or NumPy scalars. `fun` cannot read values. It may
    write in place to its arguments and to device arrays that it closes over, and those are read
    afresh at each call. Anything else that it closes over is frozen.

    Args:
        fun: The function. Without it, the result is a decorator.
        static_argnums: The positions of arguments to pass as they are. They must be hashable.
        static_argnames: Likewise, by name.
    """
    if fun is None:
        return functools.partial(
            jit, static_argnums=static_argnums, static_argnames=static_argnames
        )
    if not callable(fun):
        raise TypeError(f"jit needs a function, not {type(fun).__name__}")
    compiled = _Compiled(fun, *_static_arguments(fun, static_argnums, static_argnames))

    @functools.wraps(fun, updated=())
    def replayed(*args: Any, **kwargs: Any) -> Any:
        # A copy of a module has a copy of this closure, in which `fun` is a method of the copy.
        return compiled(args, kwargs) if fun is compiled.fun else fun(*args, **kwargs)

    return replayed
