"""Makes each task on a `distributed` worker finish its own device work, and raise its own errors.

Left lazy, an error would come from the next read: in another task, or while a chunk is being sent.
"""

import contextlib
from typing import Any

from distributed import WorkerPlugin
from distributed.utils import offload

from wgarray import tree
from wgarray._array.core import Array
from wgarray._devices import synchronize
from wgarray._engine.late_errors import this_thread
from wgarray._engine.open_devices import open_streams
from wgarray._errors import copy_of


def _require_computed(result: Any) -> None:
    """A value that failed in an earlier flush keeps its error for whoever reads it."""
    try:
        leaves = tree.leaves(result)
    except RecursionError:  # it contains itself
        return
    for x in leaves:
        if isinstance(x, Array) and isinstance(x._storage.node.data, BaseException):
            raise copy_of(x._storage.node.data)


class _Finishing:
    """Stands in for a task."""

    def __init__(self, task: Any) -> None:
        self._task = task

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)

    def __repr__(self) -> str:
        return repr(self._task)

    def __call__(self, inputs: Any) -> Any:
        try:
            result = self._task(inputs)
        except Exception:
            with contextlib.suppress(Exception):  # or the next task would get the blame
                synchronize()
            raise
        if open_streams():
            synchronize()
            _require_computed(result)
        return result


def _stand_by() -> None:
    this_thread.is_bystander = True


class FinishTasks(WorkerPlugin):
    name = "wgarray"

    async def setup(self, worker: Any) -> None:
        self._worker = worker
        # These two threads read chunks to send or spill them, even while a task is running.
        _stand_by()
        await offload(_stand_by)

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        if finish == "executing":
            state = self._worker.state.tasks[key]
            if not (isinstance(state.run_spec, _Finishing) or state.run_spec.is_coro):
                state.run_spec = _Finishing(state.run_spec)
