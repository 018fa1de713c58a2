"""Tells array-api-compat which arrays cannot be written.

The standard has no way to ask, so its `is_writeable_array` says yes for every library that it does
not know. array-api-extra's `at`, and through it SciPy, would then write to a device scalar or a
read-only view, where for NumPy's they write to a copy.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from wgarray._array.core import Array, is_scalar

# SciPy, scikit-learn and others hold their own copies of these, under their own packages.
PACKAGES = ("array_api_compat", "array_api_extra")
QUESTION = "is_writeable_array"

_modules_seen = 0


def _informed(theirs: Callable[[Any], bool]) -> Callable[[Any], bool]:
    @functools.wraps(theirs)
    def answer(x: Any) -> bool:
        return x._writeable and not is_scalar(x) if isinstance(x, Array) else theirs(x)

    answer.knows_wgarray = True  # type: ignore[attr-defined]
    return answer


def inform_consumers() -> None:
    """Reach the copies imported since the last call. Answers for other arrays do not change."""
    global _modules_seen
    if len(sys.modules) == _modules_seen:
        return
    modules = sys.modules.copy()
    for name, module in modules.items():
        if any(package in name for package in PACKAGES):
            theirs = getattr(module, "__dict__", {}).get(QUESTION)
            if theirs is not None and not hasattr(theirs, "knows_wgarray"):
                setattr(module, QUESTION, _informed(theirs))
    _modules_seen = len(modules)
