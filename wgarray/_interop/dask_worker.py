"""A plugin that makes each task on a `distributed` worker finish its device work before it ends.

The task then raises its own errors. If its work were left pending, an error would come only when
its result is read: in another task, or while a chunk is being sent.
"""

import contextlib
from collections.abc import Callable, Hashable
from typing import Any

from distributed import Worker, WorkerPlugin

from wgarray import tree
from wgarray._array.core import Array
from wgarray._array.hosted import is_on_host
from wgarray._devices import synchronize
from wgarray._engine.late_errors import require_sound
from wgarray._engine.open_devices import open_streams
from wgarray._errors import copy_of


def _require_computed(result: object) -> None:
    """Raise the error of any array in a result that an earlier flush failed to compute."""
    try:
        leaves = tree.leaves(result)
    except RecursionError:  # the result contains itself
        return
    for x in leaves:
        if isinstance(x, Array) and not is_on_host(x):
            data = x._storage.node.data
            if isinstance(data, BaseException):
                raise copy_of(data)
            require_sound(x._storage.node)


class _FinishingTask:
    """A wrapper of a task, which waits for the device after the task has run."""

    def __init__(self, task: Callable[[object], object]) -> None:
        self._task = task

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)

    def __repr__(self) -> str:
        return repr(self._task)

    def __call__(self, inputs: object) -> object:
        try:
            result = self._task(inputs)
        except Exception:
            with contextlib.suppress(Exception):  # a late error must not reach the next task
                synchronize()
            raise
        if open_streams():
            synchronize()
            _require_computed(result)
        return result


class FinishTasks(WorkerPlugin):
    """A plugin that wraps each task as it starts, by replacing its private `run_spec`."""

    name = "wgarray"

    async def setup(self, worker: Worker) -> None:
        self._worker = worker

    def transition(self, key: Hashable, start: str, finish: str, **kwargs: object) -> None:
        if finish == "executing":
            state = self._worker.state.tasks[key]
            if not (isinstance(state.run_spec, _FinishingTask) or state.run_spec.is_coro):
                state.run_spec = _FinishingTask(state.run_spec)
