"""The error for a conversion to the host that would lose a derivative.

Compiled code may raise an error of its own in place of it. NumPy does for `host[0] = x`, and blames
a sequence. So the latest such error is kept, and a transform raises it in place of the other.
"""

import threading
import traceback
from collections.abc import Callable
from typing import TypeVar

from wgarray._errors import user_line, with_user_line

T = TypeVar("T")

_REMEDY = (
    "keep it in wgarray's arrays and functions, and cast it with astype. To read it without its "
    "derivative, use wgarray.stop_gradient, or return it with has_aux=True"
)


class _Latest(threading.local):
    """The message of this thread's latest refusal, and the user's line that it names."""

    message = ""
    line: tuple[str, int] | None = None


_latest = _Latest()


def lost_derivative(what: str) -> TypeError:
    """Return the error for making `what` from a value that is being differentiated."""
    problem = f"{what} of a value that is being differentiated would lose its derivative"
    _latest.line = user_line()
    _latest.message = with_user_line(problem, _REMEDY, _latest.line)
    return TypeError(_latest.message)


def with_refusals_restored(work: Callable[[], T]) -> T:
    """Call `work`. If compiled code has replaced the error of a lost derivative, raise that."""
    _latest.line = None
    try:
        return work()
    except Exception as error:
        lines = [(x.f_code.co_filename, n) for x, n in traceback.walk_tb(error.__traceback__)]
        if _latest.line not in lines or str(error) == _latest.message:
            raise
        raise TypeError(_latest.message).with_traceback(error.__traceback__) from None
