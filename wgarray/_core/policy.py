"""The sizes and prices by which work is placed on the host or the device.

They are constants and never timings, so one program on one device is always placed alike. Prices
are in microseconds, and were measured on an H100.
"""

import dataclasses

from wgarray import _config

SMALL_WORK = 1 << 15  # the elements at which a GPU starts to beat NumPy
FORCED = -1  # the `limit` under which no work is small


@dataclasses.dataclass(slots=True)
class Policy:
    """The figures of the placement rule. Tests lower them, so that arrays keep moving.

    Attributes:
        limit: The most elements that small work touches, or `FORCED`.
        newborn_bytes: A new array of host data, or of one value, waits on the host up to this size.
        kept_bytes: A larger host copy is dropped when unused, and only its changes are uploaded.
        page_bytes: The unit in which those changes are noted.
        wait_price: The price of a fetch, apart from its bytes. It exceeds that of one read-back,
            so that reading a value does not by itself bring the values beside it to the host.
    """

    limit: int = SMALL_WORK
    newborn_bytes: int = 2 << 20
    kept_bytes: int = 256 << 10
    page_bytes: int = 16 << 10
    wait_price: float = 400.0

    def read_environment(self) -> None:
        """Force all work onto the device if WGARRAY_PLACEMENT says so."""
        if _config.placement() == "device":
            self.limit = FORCED


policy = Policy()
