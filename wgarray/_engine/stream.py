"""A stream: the pending operations of one device, and the flush that runs them.

Python may raise KeyboardInterrupt at any call. So a flush first prepares its dispatches, which
changes nothing, and then commits them: it queues all at once, and updates the nodes by a step that
is safe to repeat.
"""

import gc
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, NoReturn, Protocol, TypeVar, TypeVarTuple, cast

from wgarray import _config
from wgarray._core.home import home_of
from wgarray._core.memo import Memo
from wgarray._core.node import Node
from wgarray._core.primitive import LEAF
from wgarray._core.storage import Storage
from wgarray._dtypes import FLOAT64
from wgarray._engine import retry
from wgarray._engine.backlog import Postponed, has_room, most_bytes
from wgarray._engine.cut import choose_cut
from wgarray._engine.late_errors import LateErrors
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.plan_cache import PlanCache
from wgarray._engine.probes import describe_target
from wgarray._engine.program import Program, Words
from wgarray._errors import (
    CALLED_BY_HANDLER,
    DeviceError,
    PerformanceWarning,
    copy_of,
    run_to_completion,
    warn,
)
from wgarray._layouts import Layout
from wgarray._lru import LruCache
from wgarray._runtime.adapters import Device
from wgarray._runtime.allocator import Lease
from wgarray._runtime.interface import Command, Runtime
from wgarray._types import Bytes

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
Line = tuple[str, int]  # a file of the user's, and a line in it
Prepared = tuple[list[Lease], list[Command]]  # the buffers and the commands of a plan's run

MAX_WEIGHT = 1024  # the total `Op.weight` beyond which a stream flushes itself
MAX_ELEMENTS = (1 << 32) - (1 << 20)  # leaves room for the spare invocations of a dispatch
MAX_CONSTANTS = 64


class Refusal(NamedTuple):
    """The error that a stream raises instead of taking work."""

    kind: type[Exception]
    message: str
    lasts: bool = True  # False refuses only the next call


_BUSY = Refusal(RuntimeError, CALLED_BY_HANDLER)


class Observer(Protocol):
    """What a profile puts on a stream, to learn which line each dispatch belongs to."""

    def lines(self, nodes: Sequence[Node]) -> list[Line]:
        """Return the user's line that made each of some pending nodes."""

    def starting(self, name: str, wgsl: str, line: Line) -> None:
        """Note that a dispatch is being queued."""


class Stream:
    """The operations that wait to run on one device, in program order.

    Attributes:
        lock: The lock of its home. It guards the nodes, their owners and the runtime.
        max_bytes: The size of the largest array that lies in one buffer.
        nodes: The pending nodes.
        backlog: The programs that come before those nodes, and wait for their shaders.
        weight: The sum of their operations' weights.
        refusal: Why the stream takes no work just now, or None.
        constants: The small uploads that came lately, by their layout and bytes.
        latest_results: The `owner` of each node that the latest flush stored.
        uploaded_bytes: How much has been uploaded since that flush.
        page: The part of a large node that was last read for one element's sake: the node, the
            position of the first byte, and the bytes.
    """

    def __init__(self, device: Device, runtime: Runtime) -> None:
        self.device = device
        self.home = home_of(device)
        self.runtime = runtime
        self.eager = _config.eager()
        self.target = describe_target(device, runtime)
        self.max_bytes = runtime.limits.max_bytes
        self.max_weight = 0 if self.eager else MAX_WEIGHT
        self.owes_emulation_warning = not self.target.float64
        self.plans = PlanCache(self.target, runtime)
        self.late_errors = LateErrors(runtime)
        self.observer: Observer | None = None
        self.lock = self.home.lock
        self.nodes: list[Node] = []
        self.backlog: tuple[Postponed, ...] = ()
        self.weight = 0
        self.refusal: Refusal | None = None
        self.constants: LruCache[tuple[Layout, bytes], Storage]
        self.constants = LruCache(MAX_CONSTANTS)
        self.latest_results: list[Callable[[], Storage | None]] = []
        self.uploaded_bytes = 0
        self.page: tuple[weakref.ref[Node], int, Bytes] | None = None

    def check_size(self, layout: Layout) -> None:
        """Raise an error if an array of this layout has more elements than kernels can number."""
        if layout.size > MAX_ELEMENTS:
            if layout.nbytes >= 1 << 63:
                raise ValueError("array is too big; its size in bytes overflows a 64-bit integer")
            raise MemoryError(
                f"an array of shape {layout.shape} has {layout.size:,} elements, but the limit "
                f"for one array is {MAX_ELEMENTS:,}. Split it into chunks with Dask: see "
                "docs/scaling.md"
            )

    def one_buffer_error(self, work: str, nbytes: int) -> MemoryError:
        """Return the error for some work whose kernels would need too large a buffer."""
        return MemoryError(
            f"{work} needs {nbytes:,} bytes in one buffer, but a buffer on {self.device.name} "
            f"holds at most {self.max_bytes:,}. Work on parts of the array"
        )

    def require_one_buffer(self, layout: Layout, name: str) -> None:
        """Raise MemoryError, which names an operation, unless an array fits in one buffer."""
        if layout.nbytes > self.max_bytes:
            work = f"{name} with an array of shape {layout.shape} and dtype {layout.dtype}"
            raise self.one_buffer_error(work, layout.nbytes)

    def release_constant(self, node: Node) -> None:
        """Stop sharing a node with later uploads, so that a write need not copy it first."""
        if node.host is not None:
            self.constants.discard((node.layout, node.host.tobytes()))

    def warn_if_emulated(self, layouts: tuple[Layout, ...]) -> None:
        """Give the warning about slow float64 if any of the layouts needs emulation."""
        if any(self.target.slowdown(layout.dtype) > 1 for layout in layouts):
            self.owes_emulation_warning = False
            cause = "offers no float64"
            if "f64" in self.target.avoids and FLOAT64 in self.device.native_dtypes:
                cause = "has float64 that failed a probe"
                if "f64" in _config.avoided():
                    cause = "has float64 that WGARRAY_AVOID turns off"
            warn(
                f"{self.device.name} ({self.device.backend}) {cause}, so wgarray "
                "emulates it exactly in integer arithmetic; float32 would be much faster here",
                PerformanceWarning,
            )

    @property
    def is_running(self) -> bool:
        """Whether the holder of the lock is in the middle of work that uses the runtime."""
        return self.refusal is _BUSY

    def require_idle(self) -> None:
        """Refuse a signal handler or a finaliser that has come in the middle of some work."""
        if self.refusal is _BUSY:
            self.refuse()

    def refuse(self) -> NoReturn:
        """Raise the present refusal."""
        assert self.refusal is not None
        kind, message, lasts = self.refusal
        if not lasts:
            self.refusal = None
        raise kind(message)

    def run_locked(self, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Call a function that uses the runtime under the lock, and explain driver errors."""
        with self.lock:
            if self.refusal is not None:
                self.refuse()
            try:
                self.refusal = _BUSY
                return work(*arguments)
            except Exception as error:
                if (explained := self.runtime.explain(error)) is error:
                    raise
                raise explained from None
            finally:
                self.refusal = None
                if (loss := self.runtime.loss) is not None:
                    self.refusal = Refusal(DeviceError, loss)

    def run_on(self, storages: Iterable[Storage], work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Do `run_locked` for work that needs some storages' nodes, and cannot upload them."""
        with self.lock:
            for storage in storages:
                if type(storage) is not Storage:
                    storage.node  # noqa: B018  # asking for the node uploads the host's elements
            return self.run_locked(work, *arguments)

    def flush(self) -> None:
        """Start all pending work, without waiting for it."""
        self.run_locked(self.start, 0)

    def flush_prefix(self) -> None:
        """Start the older part of a stream that has passed its weight."""
        self.flush_when_compiled(len(self.nodes) - choose_cut(self.nodes))

    def flush_when_compiled(self, spared: int = 0) -> None:
        """Plan all but the last `spared` nodes, and start them unless that means waiting.

        The call that led here may be a write, which has already happened. So a lack of memory is
        left for the next call to raise.
        """
        if self.eager:
            self.synchronize()
            return
        failure = self.run_locked(self.start, spared, self.observer is None)
        if isinstance(failure, MemoryError) and not retry.is_relieved(self):
            self.refusal = Refusal(MemoryError, str(failure), lasts=False)

    def submit(self) -> None:
        """Start the work that has been committed, and leave the pending nodes as they are."""
        self.run_locked(self.runtime.submit)

    def synchronize(self) -> None:
        """Run all pending work, wait for it, and raise any error that no read has raised."""
        self.run_locked(self._finish)

    def clear_caches(self) -> None:
        """Forget the plans, shaders and constants, so that work runs as in a new process."""
        with self.lock:
            self.plans.clear()
            self.runtime.clear_caches()
            self.free_cached_arrays()

    # The remaining methods must be called through `run_locked`.

    def start(self, spared: int, may_postpone: bool = False) -> BaseException | None:
        """Start all but the last `spared` nodes, and return the first failure among them."""
        failure = self._run(spared, may_postpone)
        if self.backlog and not self.runtime.pool.is_within_limit(most_bytes(self.backlog)):
            failure = self._run(spared)  # a lack of memory must not come to light later
        self.runtime.submit()
        return failure

    def start_backlog(self, may_wait: bool = True) -> bool:
        """Start the postponed programs. If one fails, make the rest pending and return False."""
        while self.backlog and (may_wait or self.backlog[0].loaded.is_compiled()):
            program, loaded, *_ = self.backlog[0]
            try:
                leases, commands = self._prepare(program, loaded)
            except Exception as error:
                if self._diagnose(error, partial(self._prepare, program, loaded)) is None:
                    raise
                self._make_pending([x for postponed in self.backlog for x in postponed.recipes])
                return False
            settle = partial(self._give_memory, program, loaded, leases, self.backlog[1:])
            self.runtime.enqueue(commands, settle)
            if self.backlog:
                self.runtime.submit()
            del leases, settle  # the next program may reuse the buffers
        return True

    def leases(self, nodes: Sequence[Node]) -> list[Lease]:
        """Queue all pending work, and return the memory of some owned nodes.

        If one of the nodes has failed, this raises its error.
        """
        if self.nodes or self.backlog:
            self._run(0)
        found = []
        for node in nodes:
            if type(node.data) is not Lease:
                return self._retry_leases(nodes)
            found.append(node.data)
        return found

    def free_cached_arrays(self) -> None:
        """Let go of the arrays that are kept only for speed, or by reference cycles."""
        self.constants.clear()
        Memo.forget_all()
        gc.collect()

    def with_room(self, allocate: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Call a function. If the device has no memory for it, free some and call it again."""
        try:
            return allocate(*arguments)
        except MemoryError:
            pass
        self._run(0)
        self.free_cached_arrays()
        return allocate(*arguments)

    def prepare_checks(
        self,
        loaded: LoadedPlan,
        words: Words,
        inputs: Sequence[Node],
        results: Iterable[Node],
        thread: int | None = None,
    ) -> int:
        """Give a plan's checks their bits and its results their doubts, and return the first bit.

        No download may come between this and the commit. If `thread` is given, the checks are its,
        whichever thread recorded them.
        """
        errors, first = self.late_errors, 0
        if checks := loaded.plan.dependence.checks:
            owners = [
                (words.item(n - 1), words.item(n) if thread is None else thread) for n in checks
            ]
            first = errors.reserve(owners)
        if errors.is_active:
            for node, doubt in zip(results, loaded.doubts.spread(errors, inputs, first)):
                node.doubt = doubt
        return first

    def commit(
        self,
        loaded: LoadedPlan,
        commands: list[Command],
        lines: Sequence[Line],
        settle: Callable[[], None],
    ) -> None:
        """Queue a plan's commands, and run `settle` to its end, perhaps twice.

        `lines` has the user's line for each of the plan's operations, if there is an observer.
        """
        if self.observer is not None:
            for dispatch in loaded.plan.dispatches:
                self.observer.starting(
                    dispatch.name, dispatch.source.text, lines[dispatch.position]
                )
        self.runtime.enqueue(commands, settle)
        if self.home.large_mirrors:
            self.home.age_mirrors()

    def _finish(self) -> None:
        failure = self._run(0)
        self.late_errors.synchronize()
        if failure is not None:
            raise copy_of(failure)

    def _retry_leases(self, nodes: Sequence[Node]) -> list[Lease]:
        self._requeue(nodes)
        self.start(0)
        for node in nodes:
            if isinstance(node.data, BaseException):
                raise copy_of(node.data)
        return cast("list[Lease]", [node.data for node in nodes])

    def _run(self, spared: int, may_postpone: bool = False) -> BaseException | None:
        """Queue all but the last `spared` nodes, and return the first failure among them."""
        if self.backlog:
            may_stay = may_postpone and has_room(self.backlog, self.uploaded_bytes)
            if not may_stay and len(self.nodes) > spared:
                self._attempt(spared, True)  # so that all compile at once; a failure recurs below
            may_postpone &= self.start_backlog(may_wait=not may_stay)
        if len(self.nodes) == spared or (failure := self._attempt(spared, may_postpone)) is None:
            return None
        self.start_backlog()
        if isinstance(failure, MemoryError):
            self.free_cached_arrays()
        self._requeue([x for node in self.nodes[: len(self.nodes) - spared] for x in node.inputs])
        return self._run_in_halves(spared)

    def _run_in_halves(self, spared: int) -> BaseException | None:
        """Bisect a flush that failed, until a single node is left to keep the error.

        Smaller parts also need less memory.
        """
        failure = self._attempt(spared)
        count = len(self.nodes) - spared
        if failure is None:
            return None
        if count > 1:
            first = self._run_in_halves(spared + count - count // 2)
            second = self._run_in_halves(spared)
            return first or second
        node, kept = self.nodes[0], failure
        if isinstance(failure, MemoryError):
            kept = retry.RetryableMemoryError(str(failure), node)
        node.op, node.inputs, node.data = LEAF, (), kept
        del self.nodes[0]
        self._weigh()
        return failure

    def _requeue(self, wanted: Sequence[Node]) -> None:
        """Make the wanted nodes that lacked memory pending again, ahead of all others."""
        self._make_pending(retry.recipes(wanted))

    def _make_pending(self, recipes: list[retry.Recipe]) -> None:
        """Put some nodes ahead of the pending ones. They include all those of the backlog."""
        nodes = [node for node, _, _ in recipes] + self.nodes

        def settle() -> None:
            for node, op, inputs in recipes:
                node.op, node.inputs, node.data = op, inputs, None
            self.nodes[:], self.backlog = nodes, ()
            self._weigh()

        run_to_completion(settle)

    def _attempt(self, spared: int, may_postpone: bool = False) -> BaseException | None:
        """Queue all but the last `spared` nodes as one plan, or change nothing and return why."""
        nodes = self.nodes
        count = len(nodes) - spared
        later = nodes[count:]
        program = Program(
            nodes[:count], {x for node in later for x in node.inputs} if later else ()
        )
        nodes[:count] = program.nodes  # dead nodes let go of their inputs' buffers
        for node in program.inputs:
            if isinstance(node.data, BaseException):
                return node.data
        try:
            loaded, prepared = self._plan(program, may_postpone)
        except Exception as error:
            failure = self._diagnose(error, partial(self._plan, program, may_postpone))
            if failure is None:
                raise
            return failure
        if prepared is None:
            self._postpone(program, loaded, later)
            return None
        leases, commands = prepared
        lines = () if self.observer is None else self.observer.lines(program.nodes)
        self.commit(loaded, commands, lines, partial(self._retire, program, loaded, leases, later))
        return None

    def _plan(self, program: Program, may_postpone: bool) -> tuple[LoadedPlan, Prepared | None]:
        """Return a program's plan, with its buffers and commands unless it is to be postponed."""
        loaded = self.plans.find(program)
        if may_postpone and (self.backlog or not loaded.is_compiled()):
            return loaded, None
        return loaded, self._prepare(program, loaded)

    def _prepare(self, program: Program, loaded: LoadedPlan) -> Prepared:
        leases = loaded.reserve(cast("list[Lease]", [node.data for node in program.inputs]))
        results = (program.nodes[position] for position, _ in loaded.plan.results)
        first_bit = self.prepare_checks(loaded, program.words, program.inputs, results)
        return leases, loaded.commands(program.words, leases, first_bit)

    def _diagnose(self, error: Exception, repeat: Callable[[], object]) -> BaseException | None:
        """Return the failure for the nodes to keep, or None if the error is not their fault."""
        explained = self.runtime.explain(error)
        if self.runtime.loss is not None or isinstance(error, RecursionError):
            return None
        if explained is error and not isinstance(error, MemoryError):
            try:  # an error that a signal handler raised will not come again
                repeat()
            except Exception as again:
                return copy_of(error) if type(again) is type(error) else None
            return None
        return copy_of(explained)

    def _postpone(self, program: Program, loaded: LoadedPlan, later: list[Node]) -> None:
        """Add a program to the backlog, and leave all else as a commit would."""
        recipes = [(node, node.op, node.inputs) for node in program.nodes]
        backlog = *self.backlog, Postponed(program, loaded, recipes, self.uploaded_bytes)

        def settle() -> None:
            self.backlog = backlog
            self._make_leaves(program, loaded, later)

        run_to_completion(settle)
        self.home.age_mirrors()

    def _retire(
        self, program: Program, loaded: LoadedPlan, leases: list[Lease], later: list[Node]
    ) -> None:
        """Turn the nodes of a committed program into leaves. It is safe to repeat this."""
        self._give_memory(program, loaded, leases, ())
        self._make_leaves(program, loaded, later)

    def _give_memory(
        self, program: Program, loaded: LoadedPlan, leases: list[Lease], rest: tuple[Postponed, ...]
    ) -> None:
        nodes, self.backlog = program.nodes, rest
        for position, slot in loaded.plan.results:
            nodes[position].data = leases[slot]

    def _make_leaves(self, program: Program, loaded: LoadedPlan, later: list[Node]) -> None:
        nodes = program.nodes
        for node in nodes:
            node.op, node.inputs = LEAF, ()
        self.nodes[:] = later
        self.latest_results = [nodes[position].owner for position, _ in loaded.plan.results]
        self.uploaded_bytes = 0
        self._weigh()

    def _weigh(self) -> None:
        self.weight = sum([node.op.weight for node in self.nodes]) if self.nodes else 0
