"""Refusing a write under a transform to an array whose view on the host the function may read.

A masked array or a matrix shows a transform's writes only once the transform has returned.
"""

from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

import numpy

from wgarray._core.storage import Storage
from wgarray._errors import TracingError, with_user_line
from wgarray._placement.loans import lasting
from wgarray._transforms.guards.reach import reached_objects

P = ParamSpec("P")
R = TypeVar("R")


def _viewed_storages(function: object, arguments: Iterable[object]) -> list[Storage]:
    """Return the storages that have a lasting borrower which a call may use."""
    roots = [(x, root) for x, weak in list(lasting.items()) if (root := weak()) is not None]
    reached = reached_objects(function, arguments) if roots else ()
    views = [numpy.asarray(x) for x in reached if issubclass(type(x), numpy.ndarray)]
    return [x for x, root in roots if any(numpy.may_share_memory(y, root) for y in views)]


def require_unviewed(
    name: str, written: Iterable[Storage], function: object, arguments: Iterable[object]
) -> None:
    """Raise TracingError if a call may use a view on the host of a storage that it writes."""
    lent = {x for x in written if x in lasting}
    if lent and not lent.isdisjoint(_viewed_storages(function, arguments)):
        raise _stale_view_error(name)


def _stale_view_error(name: str) -> TracingError:
    problem = (
        f"inside {name}, an array is written while a masked array, a matrix or another view of it "
        "on the host is in use, which would keep the old values"
    )
    return TracingError(with_user_line(problem, "read and write to the array itself there"))


def refusing_stale_views(
    name: str, function: Callable[P, R], arguments: Iterable[object] = ()
) -> Callable[P, R]:
    """Return a version of a function that raises if it writes an array whose view it may use."""
    storages = _viewed_storages(function, arguments) if lasting else ()
    if not storages:
        return function

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        before = [storage.node for storage in storages]
        found = function(*args, **kwargs)
        if any(storage.node is not node for storage, node in zip(storages, before)):
            raise _stale_view_error(name)
        return found

    return call
