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
# "thrifty" also replaces these constants of `mirror`. Otherwise uploading several patches would pay
# only for arrays beyond a megabyte, and few short programs would leave a mirror idle so long.
IMPATIENT = {"NOTE_PRICE": 0.0, "PATCH_PRICE": 0.0, "IDLE_TICKS": 2, "IDLE_USES": 1}


def _adopt(figures):
    for field in dataclasses.fields(Policy):
        setattr(policy, field.name, getattr(figures, field.name))


@contextlib.contextmanager
def placement(name):
    """Place work by one of `PLACEMENTS` during a `with` block."""
    home_of()  # the first call reads WGARRAY_PLACEMENT, which must not undo this
    before, constants = dataclasses.replace(policy), {x: vars(mirror)[x] for x in IMPATIENT}
    try:
        _adopt(PLACEMENTS[name])
        vars(mirror).update(IMPATIENT if name == "thrifty" else {})
        yield
    finally:
        _adopt(before)
        vars(mirror).update(constants)
