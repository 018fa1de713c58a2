"""Refusing a draw on the host, or another thread's write, in a loop or under `vmap`."""

import threading
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

from wgarray._array.core import Array
from wgarray._core.storage import discard_mirror
from wgarray._core.trace import capturing
from wgarray._errors import TracingError, with_user_line
from wgarray._interop.numpy import global_random_state
from wgarray._transforms.guards.facts import draw_state, host_draw_error
from wgarray._transforms.guards.reach import GENERATORS, is_or_makes_worker, reached_objects
from wgarray._transforms.stale_views import refusing_stale_views

P = ParamSpec("P")
R = TypeVar("R")


def _refusing_shared_writes(
    name: str, function: Callable[P, R], reached: list[object]
) -> Callable[P, R]:
    """Return a version of a loop's function that raises if it writes an array from outside.

    The function uses another thread. That works just once, so neither its own writes nor its reads
    of the function's would be repeated at each step.
    """
    storages = [x._storage for x in reached if isinstance(x, Array)]

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        for storage in storages:
            discard_mirror(storage)
        before = [storage.node for storage in storages]
        found, capture = function(*args, **kwargs), capturing()
        is_written = any(storage.node is not node for storage, node in zip(storages, before))
        if is_written or (capture is not None and capture.has_written_closure()):
            problem = f"{name} uses another thread, and an array from outside is written"
            raise TracingError(with_user_line(problem, "do that work in the calling thread"))
        return found

    return call


def refusing_host_effects(
    name: str, function: Callable[P, R], arguments: Iterable[object] = ()
) -> Callable[P, R]:
    """Return a version of a function that raises TracingError if it has drawn on the host.

    It also raises if it leaves a view stale, or, in a loop, shares writes with another thread.
    """
    reached = list(reached_objects(function, arguments))
    function = refusing_stale_views(name, function, arguments)
    if name != "vmap" and any(map(is_or_makes_worker, reached)):
        function = _refusing_shared_writes(name, function, reached)
    if threading.active_count() == 1:  # libraries draw from it, and no other thread can
        reached.append(global_random_state())
    generators = [] if capturing() else [x for x in reached if isinstance(x, GENERATORS)]
    if not generators:
        return function

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        states = list(filter(None, map(draw_state, generators)))
        found = function(*args, **kwargs)
        if not all(state.holds() for state in states):
            raise host_draw_error(name)
        return found

    return call
