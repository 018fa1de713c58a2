"""The counterpart of `numpy.testing`, whose assertions compare host copies of device arrays."""

import functools as _functools
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy.testing as _testing

from wgarray import tree as _tree
from wgarray._array.convert import to_host as _to_host

if _TYPE_CHECKING:
    from numpy.testing import *  # noqa: F403
else:
    __all__ = list(_testing.__all__)


def __dir__() -> list[str]:
    return list(_testing.__all__)


def __getattr__(name: str) -> _Any:
    """Return NumPy's attribute. An assertion that compares arrays is wrapped to read them first."""
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    original = getattr(_testing, name)
    if not name.startswith("assert_") or not name.endswith(("equal", "close", "less", "ulp")):
        return original

    @_functools.wraps(original)
    def assertion(*args: object, **kwargs: object) -> object:
        __tracebackhide__ = True  # pytest leaves this frame out of its tracebacks
        args, kwargs = _tree.map(_to_host, (args, kwargs))
        return original(*args, **kwargs)

    return assertion
