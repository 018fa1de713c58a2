"""Finds the large arrays of NumPy's own type that the user's variables hold."""

import dis
import inspect
import itertools
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import NamedTuple

import numpy

from wgarray._dtypes import ON_DEVICE, DType
from wgarray._report import Line
from wgarray._types import HostArray

LARGE_BYTES = 1 << 20
MAX_ITEMS = 16  # of each list, tuple or dict
MAX_SHARE = 0.005  # looking takes at most this share of the time

_READERS_OF_LOCALS = frozenset({"locals", "vars", "exec", "eval"})


class PlainArray(NamedTuple):
    """A large NumPy array, and the variable of some code in which it was seen."""

    name: str  # such as `x`, or `data['x']`
    variable: str
    shape: tuple[int, ...]
    dtype: DType
    nbytes: int
    code: CodeType | None
    seen_at: int

    def line(self) -> Line | None:
        """Return the line that last assigned the variable before it was seen, if there is one."""
        if self.code is None:
            return None
        stores = [
            x.positions.lineno or 0
            for x in dis.get_instructions(self.code)
            if x.opname.startswith("STORE_")
            and x.opname != "STORE_ATTR"
            and self.variable in (x.argval if isinstance(x.argval, tuple) else (x.argval,))
            and x.positions is not None
        ]
        if self.variable in self.code.co_varnames[: self.code.co_argcount]:
            stores.append(self.code.co_firstlineno)
        earlier = [line for line in stores if line <= self.seen_at]
        found = max(earlier, default=min(stores, default=0))
        return (self.code.co_filename, found) if found else None


def _contents(name: str, value: object) -> Iterator[tuple[str, HostArray]]:
    """Give the NumPy arrays in a variable, with their names. This runs none of the user's code."""
    if type(value) is numpy.ndarray:
        yield name, value
    elif type(value) is dict or type(value) is list or type(value) is tuple:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in list(itertools.islice(items, MAX_ITEMS)):
            if type(item) is numpy.ndarray and type(key) in (str, int):
                yield f"{name}[{key!r}]", item


def _variables(frame: FrameType) -> Mapping[str, object]:
    """Return the variables of one of this thread's frames, and leave no trace of that.

    Before Python 3.13, a function keeps the dict that `f_locals` fills, which would keep dead
    arrays alive. So the dict is emptied, and is not asked for if other code could notice.
    """
    code = frame.f_code
    if not code.co_flags & inspect.CO_OPTIMIZED:
        return frame.f_globals if code.co_name == "<module>" else {}
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    if sys.gettrace() or sys.getprofile() or not _READERS_OF_LOCALS.isdisjoint(code.co_names):
        return {}
    kept = frame.f_locals
    found = dict(kept)
    if sys.getrefcount(kept) == 3:  # the frame's, this function's and the argument
        kept.clear()
    return found


class ArrayFinder:
    """Looks through variables now and then, and keeps no array alive.

    Attributes:
        found: The arrays, by their code and name. Each is under the first name that it was seen by.
    """

    def __init__(self, is_own: Callable[[str], bool]) -> None:
        self.found: dict[tuple[CodeType | None, str], PlainArray] = {}
        self._is_own = is_own
        self._known: weakref.WeakValueDictionary[int, HostArray] = weakref.WeakValueDictionary()
        self._next_visit = 0.0

    def look_in(self, variables: Mapping[str, object], code: CodeType | None, line: int) -> None:
        """Note the large arrays among the variables of some code, which has reached a line."""
        for variable, value in list(variables.items()):
            for name, x in _contents(variable, value):
                if x.nbytes >= LARGE_BYTES and x.dtype in ON_DEVICE and id(x) not in self._known:
                    self._known[id(x)] = x
                    array = PlainArray(name, variable, x.shape, x.dtype, x.nbytes, code, line)
                    self.found[code, name] = array

    def look_at(self, frame: FrameType) -> None:
        """Note the large arrays in one of this thread's frames, if it is the user's."""
        if self._is_own(frame.f_code.co_filename):
            self.look_in(_variables(frame), frame.f_code, frame.f_lineno or 0)

    def look_along(self, frame: FrameType) -> None:
        """Look at each frame of this thread's stack, from the outside in."""
        stack = [frame]
        while (caller := stack[-1].f_back) is not None:
            stack.append(caller)
        for x in reversed(stack):
            self.look_at(x)

    def visit(self, frame: FrameType) -> None:
        """Look along this thread's stack, unless that was done a moment ago."""
        began = time.perf_counter()
        if began >= self._next_visit:
            self._next_visit = began + 1  # a signal may bring another visit during this one
            self.look_along(frame)
            self._next_visit = began + (time.perf_counter() - began) / MAX_SHARE
