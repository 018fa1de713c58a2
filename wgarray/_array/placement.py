"""The placement rule, which runs a small call in NumPy and leaves any other to the device code.

Operators, indexing and a few methods have quicker ways for operands that are already on the host.
Those make the same choice and the same NumPy call, and come here in every other case.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

from wgarray._array.convert import home_named
from wgarray._array.core import Array, classes
from wgarray._array.host_call import (
    Arguments,
    Keywords,
    Operands,
    require_small,
    run_on_host,
    upload_price,
)
from wgarray._array.hosted import (
    PLACED_CLASSES,
    home_of_array,
    is_followed,
    is_on_host,
)
from wgarray._core.device_only import is_device_only
from wgarray._core.home import Gate, Home, home_of
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._core.trace import device_only_scopes
from wgarray._placement import accounts
from wgarray._placement.accounts import Account
from wgarray._placement.conventions import NeedsDevice
from wgarray._placement.loans import checking_once, lenders
from wgarray._placement.mirror import Mirror
from wgarray._placement.rules import HostRule


def place(
    rule: HostRule,
    on_device: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
    on_host: Callable[..., Any] | None = None,
) -> Any:
    """Run a call in NumPy if that is estimated to be cheaper, and otherwise call `on_device`.

    `on_host` takes the place of the rule's function, if that must be bound to an object.
    """
    limit = policy.limit
    if lenders:
        on_device = partial(checking_once, on_device)
    if limit < 0 or (device_only_scopes and is_device_only()):
        return on_device(*args, **kwargs)
    # Most calls that stay on the device show that by their positional arguments.
    absent, size = [], 0
    for x in args[0] if rule.takes_sequence and args and type(args[0]) in (list, tuple) else args:
        if type(x) in PLACED_CLASSES and x._gate.readable is None:
            storage, count = x._storage, x._layout.size
            if type(storage) is Storage:
                if rule.touched is None:
                    if count > limit:
                        return on_device(*args, **kwargs)
                    size = max(size, count)
                if storage.mirror is None:
                    if storage.marks is not None and is_followed(x):
                        return on_device(*args, **kwargs)
                    absent.append(storage)
    if absent and not rule.reads:
        return on_device(*args, **kwargs)
    if absent and not accounts.are_paid(absent) and not _is_dear(rule, args):
        return _rent(rule, on_device, args, kwargs, absent, size)
    try:
        operands = Operands(args, kwargs)
        if (
            operands.is_ready
            and operands.size <= limit
            and rule.is_bounded
            and not (kwargs and "device" in kwargs)
        ):
            home, account = operands.home or home_of(), None
        else:
            home, account = _choose(rule, operands, args, kwargs)
        if account is None and policy.limit >= 0:  # making the first home reads the setting
            with home.lock:
                home.is_busy = True
                return run_on_host(rule, on_host or rule.function, operands, home, args, kwargs)
    except NeedsDevice:
        account = None
        flats = [n for n, x in enumerate(args) if type(x) is classes["flat"]]
        if flats and not any(n in rule.outputs for n in flats):
            copies = [x.copy() if n in flats else x for n, x in enumerate(args)]
            return place(rule, on_device, copies, kwargs, on_host)
    found = on_device(*args, **kwargs)
    if account is not None:
        _share_account(account, [*rule.written(args, kwargs), *_parts(found)])
    return found


def is_rented(x: Array) -> bool:
    """Return whether small work on an array is to run on the device, and be passed to `charge`."""
    storage = x._storage
    account = storage.account
    is_unpaid = account is None or account.charged < account.price
    return is_unpaid and storage.mirror is None and not (device_only_scopes and is_device_only())


def charge(x: Array, other: object, result: Array, size: int) -> None:
    """Charge a call on a rented array and another operand, as `place` would but more quickly."""
    storage = x._storage
    if size > policy.limit or storage.marks is not None:
        return
    if storage.account is None and size > accounts.FREE_WORK and storage.node.layout is x._layout:
        return  # it would be charged nothing, and no slices of it have needed plans
    owing = [storage.account or accounts.account_of(storage)]
    if type(other) in PLACED_CLASSES:
        operand = cast(Array, other)
        if operand._gate.readable is None and operand._storage.mirror is None:
            owing.append(operand._storage.account or accounts.account_of(operand._storage))
    account = accounts.rent(owing, accounts.call_fee(size), size)
    if result is not x or storage.node.layout.size <= policy.limit:
        result._storage.account = account


def _is_huge(gate: Gate) -> bool:
    return isinstance(gate, Mirror) and gate.layout.nbytes > policy.newborn_bytes


def _is_dear(rule: HostRule, args: Arguments) -> bool:
    """Return whether one call on the device might cost as much as a fetch."""
    for x in args:
        if type(x) is classes["array"] and x._gate.writable and _is_huge(x._gate):
            return True  # all of it would have to be uploaded
    return rule.waits is not None and rule.waits(args)


def _rent(
    rule: HostRule,
    on_device: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
    absent: list[Storage],
    size: int,
) -> Any:
    """Run a call on the device, and then charge it. Its result shows its work with no estimate."""
    owing = list(map(accounts.account_of, absent))  # a write would replace its target's account
    before = [account.charged for account in owing]
    found = on_device(*args, **kwargs)
    if rule.touched is not None and before != [account.charged for account in owing]:
        # A kernel's operand was large, but a look-up in a large table is no large use of it.
        size = int(rule.estimate(rule.touched, args, kwargs))
        for account, charged in zip(owing, before if size <= policy.limit else ()):
            account.charged = charged
    result = args[0] if found is None and rule.first_written == 0 else found
    is_single = type(result) in PLACED_CLASSES
    if is_single and found is not None:
        size = max(size, result.size)
    if size <= policy.limit:
        account = accounts.rent(owing, accounts.call_fee(size), size)
        _share_account(account, (result,) if is_single else _parts(found))
    return found


def _choose(
    rule: HostRule, operands: Operands, args: Arguments, kwargs: Keywords
) -> tuple[Home, Account | None]:
    """Return the home of a small call, and the account that is still unpaid, if there is one.

    Raise NeedsDevice for a call that is large, or that only the device may run.
    """
    arrays = operands.arrays
    if not operands.is_ready:
        if any(map(is_followed, arrays)) or len(set(map(home_of_array, arrays))) > 1:
            raise NeedsDevice
        home = home_of_array(arrays[0])
    else:
        home = operands.home or home_of()
    if kwargs and (device := kwargs.get("device")) is not None:
        named = home_named(device)
        if arrays and named is not home:
            raise NeedsDevice
        home = named
    work = operands.size if rule.touched is None else rule.estimate(rule.touched, args, kwargs)
    require_small(work, rule, home, operands)
    absent = () if operands.is_ready else [x._storage for x in arrays if not is_on_host(x)]
    if not rule.reads and not operands.is_ready and not all(map(_has_elements_here, arrays)):
        raise NeedsDevice  # whose code moves no elements either
    if not absent:
        return home, None
    if work > policy.limit:
        raise NeedsDevice
    fee = accounts.call_fee(work, rule.waits is not None and rule.waits(args))
    fee += sum(upload_price(x) for x in arrays if is_on_host(x))
    account = accounts.rent(list(map(accounts.account_of, absent)), fee, work)
    return home, None if account.is_paid else account


def _has_elements_here(x: Array) -> bool:
    """Return whether an array can be bound with no fetch, and without waking a resting mirror."""
    mirror = None if x._gate.readable else x._storage.mirror
    return (x._gate.readable or (mirror and mirror.readable)) is not None


def _parts(found: object) -> Sequence[object]:
    return found if isinstance(found, tuple | list) else (found,)


def _share_account(account: Account, results: Iterable[object]) -> None:
    """Give the small results of a call on the device the account that kept the call there."""
    for x in results:
        if isinstance(x, Array) and x._gate.readable is None:
            storage = x._storage
            if storage.mirror is None and storage.node.layout.size <= policy.limit:
                storage.account = account
