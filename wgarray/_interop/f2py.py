"""Keeping the wrappers that f2py makes, such as SciPy's of LAPACK, from overwriting their inputs.

By default such a wrapper copies NumPy's own array before Fortran overwrites it. It takes the
conversion of any other array for a new copy, unless that is read-only. So a loan may be writable
only where the borrower is seen to be something else, or has been told to overwrite.
"""

import functools
import operator
import re
from types import FrameType

from wgarray._interop.bytecode import CallSite
from wgarray._interop.calls import UNKNOWN, call_site, evaluate

# A call by one of these names is taken for a plain conversion, whatever they are attributes of.
# The last is that of `dtype.type`.
_CONVERSIONS = frozenset((
    "array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "__array__",
    "type",
))  # fmt: skip
# These advance an iterator, which may be a `map` of a wrapper.
_CONSUMERS = frozenset((
    "list", "tuple", "set", "dict", "deque", "next", "sum", "min", "max", "sorted", "any", "all",
    "extend", "reduce",
))  # fmt: skip


def is_plain_conversion(caller: FrameType | None) -> bool:
    """Return whether a frame is calling `asarray`, or another of NumPy's names like it."""
    site = call_site(caller)
    return site is not None and _name(site) in _CONVERSIONS


def _name(site: CallSite) -> str | None:
    return site.function.last_name if site.function else None


@functools.lru_cache(64)
def _signature(doc: str) -> tuple[list[str], set[str]]:
    """Return a wrapper's parameters, and those that it keeps by default, from its docstring."""
    names = re.findall(r"\w+", doc.partition("(")[2].partition(")")[0])
    return names, set(re.findall(r"overwrite_(\w+) : input int, optional\s+Default: 0", doc))


def _is_kept(x: object, doc: str, site: CallSite, caller: FrameType) -> bool:
    """Return whether a direct call of a wrapper may expect an argument to stay as it is."""
    names, kept = _signature(doc)
    given = dict(zip(names, site.positional)) | site.keywords
    if not given:  # the arguments are unpacked
        return bool(kept) or "overwrite_" in doc
    values = {name: evaluate(expression, caller) for name, expression in given.items()}
    is_seen = any(value is x for value in values.values())
    for name, value in values.items():
        allowed = values.get(f"overwrite_{name}", name not in kept)
        if value is (x if is_seen else UNKNOWN) and not (isinstance(allowed, int) and allowed):
            return True
    return False


def needs_protection(x: object, caller: FrameType | None) -> bool:
    """Return whether the conversion of `x` that a frame has caused must be read-only."""
    site = call_site(caller)
    if site is None or caller is None or (name := _name(site)) in _CONVERSIONS:
        return False
    if site.function is None or name in _CONSUMERS:
        return site.passed.isdisjoint(_CONVERSIONS)
    function = called = evaluate(site.function, caller)
    if name == "__call__" or function is operator.call or type(function) is operator.methodcaller:
        return True  # it passes the call on
    while type(function) is functools.partial:
        function = function.func
    if type(function).__name__ != "fortran":
        return function is UNKNOWN
    doc = function.__doc__ or ""
    return _is_kept(x, doc, site, caller) if function is called else "overwrite_" in doc
