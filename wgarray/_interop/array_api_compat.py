"""A patch that tells array-api-compat which of wgarray's arrays cannot be written.

The standard has no way to ask, so its `is_writeable_array` says yes for every library that it does
not know. array-api-extra's `at`, and through it SciPy, would then write to a device scalar or a
read-only view, where for NumPy's they write to a copy.
"""

import functools
import sys
from collections.abc import Callable
from typing import TypeVar

ArrayType = TypeVar("ArrayType")

# SciPy, scikit-learn and others hold their own copies of these, under their own packages.
PACKAGES = ("array_api_compat", "array_api_extra")
PATCHED_FUNCTION = "is_writeable_array"

_modules_seen = 0  # the length of `sys.modules` when it was last searched


def _patched(
    original: Callable[[object], bool],
    array_type: type[ArrayType],
    is_writeable: Callable[[ArrayType], bool],
) -> Callable[[object], bool]:
    @functools.wraps(original)
    def answer(x: object) -> bool:
        return is_writeable(x) if isinstance(x, array_type) else original(x)

    answer.knows_wgarray = True  # type: ignore[attr-defined]
    return answer


def patch_is_writeable_array(
    array_type: type[ArrayType], is_writeable: Callable[[ArrayType], bool]
) -> None:
    """Make every loaded copy of `is_writeable_array` ask `is_writeable` about one type of array.

    Its answers for other arrays do not change. Copies that are already patched are left alone.
    """
    global _modules_seen
    if len(sys.modules) == _modules_seen:
        return
    modules = sys.modules.copy()
    for name, module in modules.items():
        if any(package in name for package in PACKAGES):
            original = getattr(module, "__dict__", {}).get(PATCHED_FUNCTION)
            if original is not None and not hasattr(original, "knows_wgarray"):
                setattr(module, PATCHED_FUNCTION, _patched(original, array_type, is_writeable))
    _modules_seen = len(modules)
