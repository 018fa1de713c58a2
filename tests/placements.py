"""The settings of the placement rule under which tests run."""

import contextlib
import dataclasses

from wgarray._core.home import home_of
from wgarray._core.policy import FORCED, Policy, policy
from wgarray._placement import mirror

PLACEMENTS = {
    "auto": Policy(),
    "device": Policy(limit=FORCED),
    # Arrays of a few elements count as large, and the first small use fetches them.
    "restless": Policy(limit=6, newborn_bytes=256, kept_bytes=32, page_bytes=16, wait_price=1.0),
    # More stays on the host, a fetch is due after a few rented calls, and uploads are partial.
    "thrifty": Policy(limit=48, newborn_bytes=1024, kept_bytes=96, page_bytes=16, wait_price=25.0),
}


def _adopt(figures):
    for field in dataclasses.fields(Policy):
        setattr(policy, field.name, getattr(figures, field.name))


@contextlib.contextmanager
def placement(name):
    """Place work by one of `PLACEMENTS` during a `with` block."""
    home_of()  # the first call reads WGARRAY_PLACEMENT, which must not undo this
    before, prices = dataclasses.replace(policy), (mirror.NOTE_PRICE, mirror.PATCH_PRICE)
    try:
        _adopt(PLACEMENTS[name])
        if name == "thrifty":  # or several patches would pay only for arrays beyond a megabyte
            mirror.NOTE_PRICE = mirror.PATCH_PRICE = 0.0
        yield
    finally:
        _adopt(before)
        mirror.NOTE_PRICE, mirror.PATCH_PRICE = prices
