"""Handing an array's elements to other libraries: as a loan, or as a copy."""

from __future__ import annotations

import numpy

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import download, download_in_order
from wgarray._array.core import Array, is_scalar
from wgarray._array.hosted import bind, home_of_array, is_followed
from wgarray._core.home import Home
from wgarray._core.lost_derivatives import lost_derivative
from wgarray._core.policy import policy
from wgarray._core.trace import capturing, drop_optional_marks, is_traced, requires_grad
from wgarray._core.value import Value
from wgarray._engine.transfers import HOST_COPY_BYTES
from wgarray._placement import loans
from wgarray._placement.accounts import READ_PRICE, account_of
from wgarray._placement.loans import Region
from wgarray._placement.mirror import view_at, whole_layout
from wgarray._types import HostArray

PART_RATIO = 4  # a view is lent by itself only if its storage is this many times as large


def _require_readable(x: Array) -> None:
    """Raise unless NumPy may be given the elements of an array."""
    if x._gate.readable is None and requires_grad(x) and not is_traced(x):
        raise lost_derivative("a NumPy array")


def copy_out(x: Array) -> HostArray:
    """Return a NumPy array that has the elements of `x`, and shares nothing with it."""
    _require_readable(x)
    return download_in_order(x)


def lend(
    x: Array,
    *,
    is_pinned: bool = False,
    reaches_beyond: bool = False,
    is_lasting: bool = False,
    may_write: bool = True,
) -> HostArray:
    """Return a NumPy array whose writes reach `x`, until wgarray next writes `x`.

    A scalar gives a copy. So does an array under a transform that no write could reach, and that
    copy is read-only.

    Args:
        x: The array.
        is_pinned: Whether the borrower may keep just an address, so that its end cannot be seen.
        reaches_beyond: Whether the borrower may use elements of the storage that `x` does not view.
        is_lasting: Whether the loan is one of a script's own views, such as a masked array. It then
            shows wgarray's writes too, rather than being cut loose.
        may_write: Whether the borrower may write, if `x` can be written.
    """
    writeable = may_write and x._writeable
    if is_scalar(x) or not x.size:
        found = copy_out(x)
        found.flags.writeable = is_scalar(x) or x._writeable
        return found
    if is_followed(x):
        drop_optional_marks(x._storage)
    if capturing() is not None or is_followed(x):
        return _read_only_copy(x, reaches_beyond)
    home = home_of_array(x)
    with home.lock:
        home.is_busy, storage = True, x._storage
        if not (reaches_beyond or is_lasting) and _is_small_part(x):
            elements = download(Value(storage, x._layout, x._offset))
            found = home.exclusively([storage], lambda: loans.lend_part(x, elements, writeable))
        else:
            bind(x)
            reach = (
                Region(whole_layout(storage), 0) if reaches_beyond else Region(x._layout, x._offset)
            )
            view = None if is_lasting else reach
            found = home.exclusively([storage], lambda: loans.lend_whole(x, writeable, view))
        if is_pinned:
            storage.loan.pinned[id(found.base)] = found
    if len(loans.lenders) > 2:
        loans.evict_old_lenders()
    return found


def _is_small_part(x: Array) -> bool:
    """Return whether to lend a view by itself, rather than fetch its whole storage."""
    storage = x._storage
    if storage.mirror is not None:
        return False
    nbytes = whole_layout(storage).nbytes
    if nbytes <= max(HOST_COPY_BYTES, PART_RATIO * x.size * x.dtype.itemsize):
        return False
    account = account_of(storage)
    account.charged += READ_PRICE
    is_due = policy.limit >= 0 and account.is_paid
    is_plain = _layouts.is_injective(x.shape, x._layout.strides)
    return is_plain and not is_due and loans.has_room_for_a_part(storage)


def _read_only_copy(x: Array, reaches_beyond: bool) -> HostArray:
    _require_readable(x)
    if reaches_beyond:
        memory = download(Value(x._storage, whole_layout(x._storage)))
        found = view_at(memory, x._layout, x._offset)
    else:
        found = download_in_order(x)
    found.flags.writeable = False
    return found


def lent_memory(x: Array) -> HostArray | None:
    """Return the place of `x` in the memory of its loan, or None if it has none. Do not read it."""
    loan = _loan_of(x)
    return None if loan is None or not x.size else view_at(loan.memory, x._layout, x._offset)


def _loan_of(x: Array) -> loans.Loan | None:
    return None if type(x._gate) is Home else getattr(x._storage, "loan", None)


def view_of_lender(host: HostArray, x: Array) -> Array | None:
    """Return the view of `x` that a view of its loan stands for, if wgarray can express it."""
    loan = _loan_of(x)
    is_lent = loan is not None and numpy.may_share_memory(host, loan.memory)
    view = loans.region_of(host, loan.memory) if loan and is_lent else None
    if view is None:
        return None
    writeable = host.flags.writeable and _layouts.is_injective(host.shape, view.layout.strides)
    return core.view(x, Value(x._storage, *view), writeable)
