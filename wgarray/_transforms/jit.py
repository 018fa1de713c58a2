"""`jit`, which traces a function once for each signature and then replays its dispatches."""

from __future__ import annotations

import functools
import inspect
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from wgarray import _config, tree
from wgarray._core.trace import in_progress, innermost
from wgarray._engine.apply import whole
from wgarray._errors import PerformanceWarning, TracingError, warn
from wgarray._lru import LruCache
from wgarray._modules.treedef import origins_in
from wgarray._modules.wrapped import keeps_parts
from wgarray._names import stable
from wgarray._placement.loans import lasting
from wgarray._runtime.adapters import preferred_device
from wgarray._transforms.jit_arguments import JitArguments, static_key
from wgarray._transforms.jit_executable import Executable, JitCall
from wgarray._transforms.stale_views import require_unviewed

P = ParamSpec("P")
R = TypeVar("R")

MAX_SIGNATURES = 64  # the most signatures whose executables one function keeps
MAX_VARIANTS = 4  # the most executables for one signature, each for a state of its surroundings
# A function is warned about if it was traced in RETRACES of its latest LATEST_CALLS calls.
RETRACES, LATEST_CALLS = 5, 10

_marks = operator.attrgetter("marks")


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

    _unguarded = "_executables", "_calls", "_traced_at", "_cause", "_process", "_lock"

    def __init__(self, fun: Callable[..., R], numbers: set[int], names: set[str]) -> None:
        self.fun, self._numbers, self._names = fun, numbers, names
        self._executables: LruCache[Hashable, list[Executable[R]]] = LruCache(MAX_SIGNATURES)
        self._calls = 0
        # The numbers of the latest calls that traced the function, or None once it has warned.
        self._traced_at: deque[int] | None = deque(maxlen=RETRACES)
        # After a trace: what it did that cannot be replayed, and what had changed before it.
        self._cause: tuple[str | None, object] | None = None
        self._process, self._lock = os.getpid(), threading.RLock()

    def __reduce__(self) -> tuple[object, ...]:
        return _Compiled, (self.fun, self._numbers, self._names)  # executables are not pickled

    def __call__(self, args: tuple[object, ...], kwargs: dict[str, object]) -> R:
        """Replay the function, or just call it if another transform must see its operations."""
        if in_progress():
            return self.fun(*args, **kwargs)
        static: dict[int | str, object] = {}
        dynamic, named = args, kwargs
        if self._numbers or self._names:
            static = {n % len(args): args[n] for n in self._numbers if -len(args) <= n < len(args)}
            static |= {name: x for name, x in kwargs.items() if name in self._names}
            dynamic = tuple([None if n in static else x for n, x in enumerate(args)])
            named = {name: x for name, x in kwargs.items() if name not in static}
        given = (dynamic, named) if named else dynamic
        leaves, treedef = tree.flatten(given)
        arguments = JitArguments(given, leaves)
        if innermost(list(arguments.views.values())) or _config.eager():
            return self.fun(*args, **kwargs)

        self._calls += 1
        static_values = static_key(tuple(static.items())) if static else None
        call_key: Hashable = treedef, bool(named), static_values, preferred_device()
        call = self.fun, kwargs, static, treedef
        executable = self._find_or_trace(call_key, arguments, call)
        closed_over, written = executable.closed_over, executable.written
        if written and arguments.writes_to_alias(closed_over, written):
            executable.abandon()
            arguments.keep_aliasing(closed_over)
            executable = self._find_or_trace(call_key, arguments, call)
            closed_over = executable.closed_over
        if any(map(_marks, closed_over)) and innermost([whole(x) for x in closed_over if x.marks]):
            executable.abandon()
            return self.fun(*args, **kwargs)
        if executable.written and lasting:
            inputs = arguments.storages + closed_over
            try:
                written = executable.written
                require_unviewed("jit", [inputs[n] for n in written], self.fun, (args, kwargs))
            except TracingError:
                executable.abandon()
                raise
        result = executable(arguments)
        if self._cause is not None:
            self._warn_if_retracing()
        return result

    def _find_or_trace(
        self, call_key: Hashable, arguments: JitArguments, call: JitCall[R]
    ) -> Executable[R]:
        """Return the executable for `call_key`, the leaves' key and the modules' origins."""
        key = call_key, arguments.key
        found = self._for_key(key, arguments, call)
        if found.origins and found.origins != (origins := origins_in(call[3])):
            return found.for_origins(origins) or self._for_key((key, origins), arguments, call)
        return found

    def _for_key(self, key: Hashable, arguments: JitArguments, call: JitCall[R]) -> Executable[R]:
        for executable in self._executables.get(key) or ():
            if executable.guard.holds():
                return executable
        if self._process != os.getpid():  # a thread of the parent may have held the lock
            self._process, self._lock = os.getpid(), threading.RLock()
        with self._lock:  # what a trace writes has no value meanwhile, so other threads must wait
            return self._revise(key, arguments) or self._trace(key, arguments, call)

    def _revise(self, key: Hashable, arguments: JitArguments) -> Executable[R] | None:
        """Return a kept executable whose surroundings have changed only harmlessly, if any."""
        variants = self._executables.get(key) or []
        for executable in variants:
            if (revised := executable.revised(arguments)) is not None:
                self._executables.put(key, [revised if x is executable else x for x in variants])
                return revised
        return None

    def _trace(self, key: Hashable, arguments: JitArguments, call: JitCall[R]) -> Executable[R]:
        """Trace the function, and keep the executable if later calls may replay it."""
        variants = self._executables.get(key) or []
        culprit = variants[0].guard.culprit() if variants else None
        executable = Executable(call, arguments)
        self._drop_outdated(but=key)
        if executable.unrepeatable is None:
            self._executables.put(key, [executable, *variants[: MAX_VARIANTS - 1]])
        self._cause = executable.unrepeatable, culprit
        return executable

    def _drop_outdated(self, but: Hashable) -> None:
        """Drop the executables that keep arrays alive which their surroundings have given up."""
        for key in filter(functools.partial(operator.ne, but), self._executables.keys()):
            variants = self._executables.get(key) or []
            kept = [x for x in variants if not x.guard.holds_old_arrays()]
            if len(kept) < len(variants):
                self._executables.put(key, kept)

    def _warn_if_retracing(self) -> None:
        calls, (effect, culprit) = self._traced_at, self._cause or (None, None)
        self._cause = None
        if calls is None or self._calls in calls:
            return
        calls.append(self._calls)
        if len(calls) < RETRACES or self._calls - calls[0] >= LATEST_CALLS:
            return
        self._traced_at = None
        if effect is not None:
            advice = f"It cannot be replayed, since it {effect}; do that outside the function"
        elif culprit is not None:
            advice = (
                f"It reads {culprit}, which keeps changing; pass that as an argument, or keep it "
                "in a device array and write to that in place"
            )
        else:
            advice = (
                "Each new shape, dtype, integer or other static argument needs a trace, as does "
                "a module with other buffers; pad the shapes, and pass a changing integer as an "
                "array or a NumPy scalar"
            )
        name = getattr(self.fun, "__name__", "a function")
        warn(f"jit keeps retracing {name}. {advice}", PerformanceWarning)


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
@keeps_parts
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
    those are read afresh at each call. It is also traced again when anything else that it read has
    changed, such as a global, an attribute or a NumPy array. A call that changes such a thing is
    not replayed. Under another transform, `fun` is just called, so put `jit` outermost.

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
        return compiled(args, kwargs)

    return jitted
