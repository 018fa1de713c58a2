"""Signal handlers that use an array in the middle of one of its moves."""

import contextlib
import gc
import itertools
import sys

import pytest
from faults.test_interrupts import PACKAGE
from sides import assert_both_sides, placed  # noqa: F401
from test_host_interrupts import MOVES, start

import wgarray as wg


def handled(work, at, handler):
    """Call `handler` at the point of `work` numbered `at`, and return whether it came so far."""
    points = itertools.count()

    def watch(frame, event, _):
        is_point = event in ("call", "c_return") and frame.f_code.co_filename.startswith(PACKAGE)
        if is_point and next(points) == at:
            handler()

    gc.disable()
    try:
        sys.setprofile(watch)
        work()
    finally:
        sys.setprofile(None)
        gc.enable()
    return next(points) > at


# Each handler changes at most the first element, which no move does.
HANDLERS = {
    "reads on the host": lambda x: x[:2].tolist(),
    "reads on the device": lambda x: x * 2,
    "writes on the host": lambda x: x.__setitem__(0, 9),
    "writes on the device": lambda x: wg.copyto(x, 9, where=wg.arange(x.size) == 0),
}
# Under any placement, a write on the device may undo a handler's write to the same array.
CASES = [
    x
    for x in itertools.product(MOVES, HANDLERS)
    if x[0] != "write on the device" or "reads" in x[1]
]


@pytest.mark.parametrize("stride", [11, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "use"), CASES)
def test_a_handler_is_served_or_refused(name, use, stride):
    for at in itertools.count(0, stride):
        x, move, before, want = start(name)

        def handler(x=x, before=before, want=want):
            with contextlib.suppress(RuntimeError):
                HANDLERS[use](x)
                before[0] = want[0] = 9 * use.startswith("writes")

        try:
            came = handled(lambda x=x, move=move: move(x), at, handler)
        except RuntimeError as error:  # the handler took back an array that had just been uploaded
            assert use == "writes on the host" and "signal handler" in str(error)
            came, want = True, before
        assert_both_sides(x, want)
        if not came:
            break
