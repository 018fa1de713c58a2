"""Rent, then buy: the accounts that decide when elements are fetched from the device.

Small work on elements that only the device has runs there, and is charged to their account. Once
the charges reach the price of a fetch, the next small use fetches them. So a program never spends
much more than twice what the better choice would have cost. Prices are in microseconds.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wgarray._core.policy import policy
from wgarray._core.storage import Storage

CALL_PRICE = 8.0  # what the device adds to a call on a few elements
FREE_WORK = 4096  # the elements on which NumPy would take that long
READ_PRICE = 150.0
WAITING_CALL_PRICE = 500.0  # a call that has to read a value back, such as indexing by a mask
PLAN_PRICE = 800.0  # a call on a shape that needs a new plan
UPLOAD_PRICE = 20.0
UPLOADED_PER_MICROSECOND = 16_000  # bytes
FETCHED_PER_MICROSECOND = 8_000  # bytes

# A loop meets a few sizes again and again. Each size beyond that many is taken to need a plan.
USUAL_SIZES = 6
REMEMBERED_SIZES = 256


def fetch_price(nbytes: int) -> float:
    """Return the price of bringing some bytes to the host."""
    return policy.wait_price + nbytes / FETCHED_PER_MICROSECOND


class Account:
    """The charges for small uses of one storage on the device.

    The results of those uses share the account. So reading them counts against their source, and a
    chain of small results comes to the host as a whole.

    Attributes:
        markup: The factor by which earlier fetches, which did not last, have raised the price.
        price: The charges at which a fetch is due.
        charged: The charges since the latest large use.
    """

    __slots__ = ("_sizes", "charged", "markup", "price")

    def __init__(self, nbytes: int, markup: float = 1.0) -> None:
        self.markup = markup
        self.price = markup * fetch_price(nbytes)
        self.charged = 0.0
        self._sizes: set[float] = set()

    @property
    def is_paid(self) -> bool:
        return self.charged >= self.price

    def charge(self, fee: float, size: float) -> None:
        """Add the fee for one use of `size` elements, and the price of a plan if it needs one."""
        if size not in self._sizes:
            if len(self._sizes) >= USUAL_SIZES:
                fee += PLAN_PRICE
            if len(self._sizes) < REMEMBERED_SIZES:
                self._sizes.add(size)
        self.charged += fee


def account_of(storage: Storage) -> Account:
    """Return the account of a storage that is on the device, opening one if need be."""
    if storage.account is None:
        storage.account = Account(storage.node.layout.nbytes)
    return storage.account


def call_fee(work: float, waits: bool = False) -> float:
    """Return how much more a call on this many elements costs on the device than on the host."""
    if work >= FREE_WORK:
        return 0.0
    return WAITING_CALL_PRICE if waits else CALL_PRICE - work * (CALL_PRICE / FREE_WORK)


def are_paid(storages: Iterable[Storage]) -> bool:
    """Return whether a fetch is due for each of some storages."""
    for storage in storages:
        account = storage.account
        if account is None or account.charged < account.price:
            return False
    return True


def rent(owing: Sequence[Account], fee: float, work: float) -> Account:
    """Charge one small call to some accounts, and return the one that is furthest from paid."""
    least = owing[0]
    least.charge(fee, work)
    if len(owing) > 2 or owing[-1] is not least:
        for account in owing[1:] if len(owing) == 2 else list(dict.fromkeys(owing))[1:]:
            account.charge(fee, work)
            if account.charged * least.price < least.charged * account.price:
                least = account
    return least
