"""Lets `inspect.getsource` find a class that says it is defined in a public module.

Pickles name a class by its `__module__`, so that must be the public module, which never moves.
But `inspect` looks for the class in that module's file. It reads the file through `linecache`, so
the cached lines are extended here with the files that really define the module's classes. The
file's own lines keep their numbers, so tracebacks are not affected. The price is that a class's
line number lies beyond the file's end, and that the source of the whole module has those files too.
"""

import inspect
import linecache
import sys
import typing

# For a public module's file and a defining file, the number of cached lines before the latter.
_starts: dict[tuple[str, str], int] = {}


def set_module(kind: type, module: str) -> None:
    """Set the `__module__` of a class, and keep its source within reach of `inspect`."""
    defining, public = (getattr(sys.modules[x], "__file__", "") for x in (kind.__module__, module))
    if (public, defining) not in _starts:
        lines = linecache.getlines(public)
        _starts[public, defining] = len(lines)
        # An entry with no modification time is never checked against the file.
        linecache.cache[public] = 0, None, lines + linecache.getlines(defining), public
    if fields := inspect.get_annotations(kind):  # they can be resolved only in the defining module
        hints = typing.get_type_hints(kind)
        kind.__annotations__ = {name: hints[name] for name in fields}
    first_line = vars(kind).get("__firstlineno__")  # how Python 3.13 and later find a class
    kind.__module__ = module
    if first_line is not None:
        kind.__firstlineno__ = _starts[public, defining] + first_line  # type: ignore[attr-defined]
