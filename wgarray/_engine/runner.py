"""The pending operations of one device, the flush that runs them, and what a failure leaves.

Python may raise KeyboardInterrupt at any call. So a flush first prepares its dispatches, which
changes nothing, and then commits them: it queues all at once, and updates the nodes by a step that
is safe to repeat.
"""

import copy
import gc
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar

from wgarray import _config
from wgarray._engine import starved
from wgarray._engine.cut import choose_cut
from wgarray._engine.plan import Plan
from wgarray._engine.program import Options, Program
from wgarray._engine.target import describe
from wgarray._errors import DeviceError, surely
from wgarray._graph import Memo, Node, Storage
from wgarray._runtime.adapters import Device
from wgarray._runtime.context import Context
from wgarray._runtime.driver import Command
from wgarray._runtime.pool import Lease

T = TypeVar("T")

MAX_WEIGHT = 1024  # of the pending operations; see `Op.weight`
MAX_PLANS = 512
MAX_VARIANTS = 4  # plans with one key that assume different things about offsets


class Refusal(NamedTuple):
    """Why a device takes no work just now."""

    kind: type[Exception]
    message: str
    lasts: bool = True  # or else only the next call is refused


_BUSY = Refusal(
    RuntimeError,
    "wgarray was called from a signal handler or a finaliser while it was running work; "
    "set a flag there, and use the arrays afterwards",
)


def fresh(failure: BaseException) -> BaseException:
    """A copy to raise or to keep. A traceback would keep its frames' arrays alive."""
    return MemoryError(*failure.args) if isinstance(failure, MemoryError) else copy.copy(failure)


class Runner:
    """Nodes in program order. `lock` guards them, their owners and the device's queue."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.eager = _config.eager()
        self.context = Context(device)
        self.target = describe(device, self.context)
        self.lock = threading.RLock()
        self.refusal: Refusal | None = None
        self.nodes: list[Node] = []
        self.weight = 0
        self.max_weight = 0 if self.eager else MAX_WEIGHT
        self.plans_made = 0
        self.observer: Any = None  # a profile's
        self._options = Options()
        self._plans: dict[tuple[Any, ...], list[Plan]] = {}
        self._results: list[Callable[[], Storage | None]] = []  # the latest plan's, by owner
        self._uploaded = 0  # bytes, since the latest plan
        self._fault_possible = False

    def configure(self, options: Options) -> None:
        with self.lock:
            self._options = options
            self._plans.clear()

    def refuse(self) -> NoReturn:
        assert self.refusal is not None
        kind, message, lasts = self.refusal
        if not lasts:
            self.refusal = None
        raise kind(message)

    def exclusively(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do something with the device. All use of the context goes through here."""
        driver = self.context.queue.driver
        with self.lock:
            if self.refusal is not None:
                self.refuse()
            try:
                self.refusal = _BUSY
                return work(*arguments)
            except Exception as error:
                if (explained := self.context.explain(error)) is error:
                    raise
                raise explained from None
            finally:
                self.refusal = None
                if driver.loss is not None:
                    self.refusal = Refusal(DeviceError, driver.loss)

    def relieve(self) -> None:
        """Run enough of an overweight tape.

        The call that led here may be a write, which has happened. So a lack of memory is left for
        the next call to raise.
        """
        failure = self.exclusively(self._start, len(self.nodes) - choose_cut(self.nodes))
        if isinstance(failure, MemoryError):
            self.refusal = Refusal(MemoryError, str(failure), lasts=False)

    def flush(self) -> None:
        """Start all pending work, without waiting for it."""
        self.exclusively(self._start, 0)

    def submit(self) -> None:
        """Start the work that has been committed."""
        self.exclusively(self.context.queue.submit)

    def _start(self, spared: int) -> BaseException | None:
        failure = self._run(spared)
        self.context.queue.submit()
        return failure

    def leases(self, nodes: Sequence[Node]) -> list[Lease]:
        """Queue all pending work, and then give the memory of some owned nodes."""
        if self.nodes:
            self._run(0)
        found = [node.data for node in nodes]
        for data in found:
            if type(data) is not Lease:
                return self._leases_again(nodes)
        return found

    def _leases_again(self, nodes: Sequence[Node]) -> list[Lease]:
        self._revive(nodes)
        self._start(0)
        for node in nodes:
            if isinstance(node.data, BaseException):
                raise fresh(node.data)
        return [node.data for node in nodes]

    def free_caches(self) -> None:
        """Let go of the arrays that are kept only for speed, or by reference cycles."""
        Memo.forget_all()
        gc.collect()

    def with_room(self, allocate: Callable[..., T], *arguments: Any) -> T:
        """Call a function, and if the device has no memory for it, make some and call it again."""
        try:
            return allocate(*arguments)
        except MemoryError:
            pass
        self._run(0)
        self.free_caches()
        return allocate(*arguments)

    def make_plan(self, program: Program) -> Plan:
        self.plans_made += 1
        return Plan(program, self.target, self.context, self._options)

    def commit(
        self, plan: Plan, commands: list[Command], lines: Any, settle: Callable[[], None]
    ) -> None:
        """Queue a plan's commands, and see that `settle` runs to its end, perhaps twice.

        `lines` are the user's, for each of the plan's operations.
        """
        queue = self.context.queue
        if plan.reports:
            self._fault_possible = True
        if self.observer is not None:
            self.observer.starting(plan.kernels, lines)
        try:
            queue.pending += commands
            settle()
        except BaseException:
            settle()
            raise
        queue.keep_up()

    def _run(self, spared: int) -> BaseException | None:
        """Queue all but the last `spared` nodes. Returns the first failure that a node keeps."""
        if len(self.nodes) == spared or (failure := self._attempt(spared)) is None:
            return None
        if isinstance(failure, MemoryError):
            self.free_caches()
        self._revive([x for node in self.nodes[: len(self.nodes) - spared] for x in node.inputs])
        return self._salvage(spared)

    def _salvage(self, spared: int) -> BaseException | None:
        """Smaller parts need less memory, and confine a failure to its readers."""
        failure = self._attempt(spared)
        count = len(self.nodes) - spared
        if failure is None:
            return None
        if count > 1:
            first, second = self._salvage(spared + count - count // 2), self._salvage(spared)
            return first or second
        node = self.nodes[0]
        kept = starved.Starved(str(failure), node) if isinstance(failure, MemoryError) else failure
        node.op, node.inputs, node.data = None, (), kept
        del self.nodes[0]
        self._weigh()
        return failure

    def _revive(self, wanted: Sequence[Node]) -> None:
        found = starved.recipes(wanted)
        nodes = [node for node, _, _ in found] + self.nodes

        def settle() -> None:
            for node, op, inputs in found:
                node.op, node.inputs, node.data = op, inputs, None
            self.nodes[:] = nodes

        surely(settle)

    def _attempt(self, spared: int) -> BaseException | None:
        """Queue all but the last `spared` nodes as one plan, or else change nothing."""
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
            plan, leases, commands = self._prepare(program)
        except Exception as error:
            failure = self._diagnose(error, program)
            if failure is None:
                raise
            return failure
        lines = None if self.observer is None else self.observer.lines(program.nodes)
        self.commit(plan, commands, lines, partial(self._retire, program, plan, leases, later))
        return None

    def _prepare(self, program: Program) -> tuple[Plan, list[Lease], list[Command]]:
        plan = self._plan(program)
        leases = plan.reserve([node.data for node in program.inputs], self.context)
        return plan, leases, plan.commands(program.words, leases, self.context)

    def _diagnose(self, error: Exception, program: Program) -> BaseException | None:
        """The failure for the nodes to keep, or None if the error is not their fault."""
        explained = self.context.explain(error)
        if self.context.queue.driver.loss is not None or isinstance(error, RecursionError):
            return None
        if explained is error and not isinstance(error, MemoryError):
            try:  # what a signal handler raised will not come again
                self._prepare(program)
            except Exception as again:
                return fresh(error) if type(again) is type(error) else None
            return None
        return fresh(explained)

    def _plan(self, program: Program) -> Plan:
        variants = self._plans.get(program.key)
        if variants is None:
            if len(self._plans) >= MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            variants = self._plans[program.key] = []
        for plan in variants:
            if plan.guard.holds(program.words):
                return plan
        variants[:] = [self.make_plan(program), *variants[: MAX_VARIANTS - 1]]
        return variants[0]

    def _retire(self, program: Program, plan: Plan, leases: list[Lease], later: list[Node]) -> None:
        nodes = program.nodes
        for position, register in plan.results:
            nodes[position].data = leases[register]
        for node in nodes:
            node.op, node.inputs = None, ()
        self.nodes[:] = later
        self._results = [nodes[position].owner for position, _ in plan.results]
        self._uploaded = 0
        self._weigh()

    def _weigh(self) -> None:
        self.weight = sum([node.op.weight for node in self.nodes]) if self.nodes else 0
