"""`jit`, which traces a function once for each signature and then replays its dispatches."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import operator
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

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
from wgarray._transforms.jit_arguments import JitArguments, static_key

P = ParamSpec("P")
R = TypeVar("R")

MAX_SIGNATURES = 64  # the most signatures whose executables one function keeps
MAX_VARIANTS = 4  # the most executables for one signature, each for a state of the modules it uses
# A function is warned about if it was traced in RETRACES of its latest LATEST_CALLS calls.
RETRACES, LATEST_CALLS = 5, 10


class _ResultView(NamedTuple):
    """How to rebuild an array that the function returns, as a view of a replay's storage."""

    kind: type[Array]
    storage: int  # a position among the replay's inputs and then its new outputs
    layout: Layout
    offset: int
    writeable: bool


class _Executable(Generic[R]):
    """A function, traced and planned for one signature.

    Its inputs are the arguments' storages and then `closed_over`.

    Attributes:
        closed_over: The storages of the closure constants.
        written: The positions of the inputs that the function writes.
        guards: The conditions that must all still hold for this to stand for the function.
        updated: The living storages that the function made as constants and then updated.
    """

    def __init__(self, flat_fun: Callable[[list[object]], R], arguments: JitArguments) -> None:
        own = [clone_storage(storage) for storage in arguments.storages]
        capture = CaptureTrace("jit")

        def traced() -> tuple[dict[int, Array], dict[Storage, Reference]]:
            for storage in own:
                capture.number(storage)
            output = flat_fun(self._traced_leaves(capture, arguments, own))
            self._results, self._out_treedef = tree.flatten(output)
            arrays = {n: x for n, x in enumerate(self._results) if isinstance(x, Array)}
            storages = [x._storage for x in arrays.values()]
            return arrays, {storage: capture.refer(whole(storage)) for storage in storages}

        arrays, outputs = capture.run_inside(traced)
        inputs = capture.outside
        new = [storage for storage in outputs if storage not in inputs]
        numbers = {storage: number for number, storage in enumerate(inputs + new)}
        for position, x in arrays.items():
            kind = core.result_class(x._layout) if core.is_scalar(x) else type(x)
            self._results[position] = _ResultView(
                kind, numbers[x._storage], x._layout, x._offset, x._writeable
            )
        self.closed_over = inputs[len(own) :]
        self.written = [n for n, storage in enumerate(inputs) if capture.is_written(storage)]
        self.guards: list[Callable[[], bool]]
        self.guards = [*capture.conditions.values(), StorageGuard(self.closed_over)]
        self.updated = capture.updated
        self._streams = sorted(capture.streams, key=id)  # the order in which all threads lock them
        graph = capture.graph(inputs, [outputs[x] for x in new], [inputs[n] for n in self.written])
        self._replay = Replay(graph, self.written)
        if not self._replay.is_atomic:  # an error midway must not leave the inputs half overwritten
            self._replay = Replay(graph)

    @staticmethod
    def _traced_leaves(
        capture: CaptureTrace, arguments: JitArguments, own: list[Storage]
    ) -> list[object]:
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
        written = [inputs[number] for number in self.written]
        if written:
            arguments.require_unaliased_host_arrays(written)
        with self._locked():  # no other thread may see some of the writes without the others
            outputs = self._replay(inputs, arguments.scalars, written)
            for stream in self._streams:
                stream.submit()
        if written:
            arguments.write_back(written)
        inputs += outputs[len(written) :]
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
        return tree.unflatten(self._out_treedef, results)


def _static_arguments(
    fun: Callable[..., object], argnums: int | Iterable[int], argnames: str | Iterable[str]
) -> tuple[set[int], set[str]]:
    """Return both the positions and the names of the static arguments, so either way is static."""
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
class _Compiled(Generic[R]):
    """A jitted function's cache of executables. `numbers` and `names` are its static arguments."""

    def __init__(self, fun: Callable[..., R], numbers: set[int], names: set[str]) -> None:
        self.fun, self._numbers, self._names = fun, numbers, names
        self._executables: LruCache[Hashable, list[_Executable[R]]] = LruCache(MAX_SIGNATURES)
        self._calls = 0
        # The numbers of the latest calls that traced the function, or None once it has warned.
        self._traced_at: deque[int] | None = deque(maxlen=RETRACES)
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[object, ...]:
        return _Compiled, (self.fun, self._numbers, self._names)  # executables are not pickled

    def __call__(self, args: tuple[object, ...], kwargs: dict[str, object]) -> R:
        """Replay the function, or just call it if another transform must see its operations."""
        if in_progress():
            return self.fun(*args, **kwargs)
        static: dict[int | str, object] = {}
        if self._numbers or self._names:
            static = {n % len(args): args[n] for n in self._numbers if -len(args) <= n < len(args)}
            static |= {name: x for name, x in kwargs.items() if name in self._names}
        dynamic = tuple(None if n in static else x for n, x in enumerate(args)) if static else args
        named = {name: x for name, x in kwargs.items() if name not in static}
        leaves, treedef = tree.flatten((dynamic, named) if named else dynamic)
        arguments = JitArguments(leaves)
        if innermost(list(arguments.views.values())) or _config.eager():
            return self.fun(*args, **kwargs)

        def flat_fun(traced: list[object]) -> R:
            rebuilt = tree.unflatten(treedef, traced)
            dynamic, others = rebuilt if named else (rebuilt, {})
            return self.fun(*(static.get(n, x) for n, x in enumerate(dynamic)), **kwargs | others)

        self._calls += 1
        static_values = static_key(tuple(static.items())) if static else None
        call_key = treedef, bool(named), static_values, preferred_device()
        executable = self._find_or_trace(call_key, flat_fun, arguments)
        closed_over, written = executable.closed_over, executable.written
        if written and arguments.writes_to_alias(closed_over, written):
            arguments.keep_aliasing(closed_over)
            executable = self._find_or_trace(call_key, flat_fun, arguments)
        if innermost([whole(x) for x in executable.closed_over if x.marks]):
            return self.fun(*args, **kwargs)
        return executable(arguments)

    def _find_or_trace(
        self, call_key: Hashable, flat_fun: Callable[[list[object]], R], arguments: JitArguments
    ) -> _Executable[R]:
        """Return the executable for a signature, which is `call_key` and the leaves' key."""
        key = call_key, arguments.key
        for executable in self._executables.get(key) or ():
            if all(holds() for holds in executable.guards):
                return executable
        executable = _Executable(flat_fun, arguments)
        with self._lock:
            older = (self._executables.get(key) or [])[: MAX_VARIANTS - 1]
            self._executables.put(key, [executable, *older])
        if executable.updated:
            gc.collect()  # an array that only a reference cycle holds has not been kept
        if executable.updated:
            warn(
                "an array that was made and updated inside jit has been kept. If it is state, "
                "make it beforehand: each call starts it afresh",
                RuntimeWarning,
            )
        self._warn_if_retracing()
        return executable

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


@overload
def jit(
    fun: Callable[P, R],
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[P, R]: ...
@overload
def jit(
    fun: None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def jit(
    fun: Callable[..., object] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[..., Any]:
    """Make a function that runs the Python code of `fun` once, and then replays its kernels.

    `fun` is traced again for each new signature: the arguments' trees, shapes, dtypes and strides,
    and the value of each leaf that is not an array, a float or a NumPy scalar. It cannot read
    values. It may write in place to its arguments and to device arrays that it closes over, and
    those are read afresh at each call. Anything else that it closes over is frozen when it is
    traced. Under another transform, `fun` is just called, so put `jit` outermost.

    Args:
        fun: The function to compile. Without it, the result is a decorator.
        static_argnums: The positions of the arguments that `fun` gets as they are. They must be
            hashable, and each new value is a new signature.
        static_argnames: The names of such arguments.

    Returns:
        A function with the arguments and the result of `fun`.

    Examples:
        >>> import wgarray as np
        >>> @np.jit
        ... def double(x):
        ...     print("tracing")
        ...     return x + x
        >>> x = np.array([1, 2, 3], dtype="float32")
        >>> print(double(double(x)))
        tracing
        [ 4.  8. 12.]
    """
    if fun is None:
        return functools.partial(
            jit, static_argnums=static_argnums, static_argnames=static_argnames
        )
    if not callable(fun):
        raise TypeError(f"jit needs a function, not {type(fun).__name__}")
    compiled = _Compiled(fun, *_static_arguments(fun, static_argnums, static_argnames))

    @functools.wraps(fun, updated=())
    def jitted(*args: object, **kwargs: object) -> object:
        # A copy of a module has a copy of this closure, in which `fun` is a method of the copy.
        return compiled(args, kwargs) if fun is compiled.fun else fun(*args, **kwargs)

    return jitted
