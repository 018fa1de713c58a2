"""The modes and frozen sets that a jitted function switches, which each replay switches again.

A training step often begins with `model.train()`, or freezes one network while it trains another.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

from wgarray import tree
from wgarray._modules.base import ModuleBase
from wgarray._modules.traversal import walk

T = TypeVar("T")

# By the id of a module and the name of a flag: the module, and the flag's first value or None.
_Log: TypeAlias = dict[tuple[int, str], tuple[ModuleBase, object]]
_log: ContextVar[_Log | None] = ContextVar("switches", default=None)


def note_switch(module: ModuleBase, name: str) -> None:
    """Note that a module's mode or frozen set is about to be set."""
    if (log := _log.get()) is not None:
        log.setdefault((id(module), name), (module, vars(module).get(name)))


def _all_modules(arguments: object) -> list[ModuleBase]:
    entries = (x for root in tree._modules_in(arguments) for x in walk(root))
    return [x.item for x in entries if isinstance(x.item, ModuleBase)]


class Switches:
    """What one trace has switched, in the modules among its arguments and in those outside it."""

    def __init__(self) -> None:
        self._log: _Log = {}
        self._positions: dict[int, int] = {}  # of the modules in the arguments, by id
        self._outside: list[tuple[ModuleBase, str, object]] = []
        self._in_arguments: list[tuple[int, str, object]] = []

    def record(self, work: Callable[[], T], arguments: object) -> T:
        """Call a function that has been given copies of some arguments."""
        self._positions = {id(x): n for n, x in enumerate(_all_modules(arguments))}
        outer = _log.get()
        try:
            _log.set(self._log)
            return work()
        finally:
            _log.set(outer)

    def take_back(self, is_outside: Callable[[object], bool]) -> None:
        """Undo the switches outside, so that they do not count as changes which need a trace."""
        for (key, name), (module, first) in self._log.items():
            last = vars(module).get(name)
            if last == first:
                continue
            if key in self._positions:
                self._in_arguments.append((self._positions[key], name, last))
            elif is_outside(module):
                self._outside.append((module, name, last))
                vars(module).pop(name) if first is None else vars(module).update({name: first})
        self._log.clear()

    def __bool__(self) -> bool:
        return bool(self._outside or self._in_arguments)

    def repeat(self, arguments: object) -> None:
        """Make the switches for one call."""
        for module, name, value in self._outside:
            vars(module)[name] = value
        modules = _all_modules(arguments) if self._in_arguments else []
        for position, name, value in self._in_arguments:
            vars(modules[position])[name] = value
