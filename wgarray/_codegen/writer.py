"""The text of the WGSL function being written, and what the device it is for can do."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from importlib import resources
from typing import Any

from wgarray._codegen.target import Target


class UserCode(str):
    """WGSL that a user wrote. A shader that declares any is compiled with wgpu's bounds checks."""


class Scope:
    """A function body under construction."""

    def __init__(self, target: Target, is_function: bool) -> None:
        self.target = target
        self.is_function = is_function
        self.deferred: list[Any] = []  # values whose statements are yet to be written; see `batch`
        self.write_deferred: Callable[[list[Any]], None]
        self.lines: list[str] = []
        self.depth = 1
        self.declarations: dict[str, None] = {}  # module-level text that the body needs
        self._names = 0

    def settle(self) -> None:
        waiting, self.deferred = self.deferred, []
        if waiting:
            self.write_deferred(waiting)

    def fresh_name(self, stem: str = "v") -> str:
        self._names += 1
        return f"{stem}{self._names}"


_current: ContextVar[Scope] = ContextVar("scope")
scope = _current.get


@contextlib.contextmanager
def writing(target: Target, is_function: bool = False) -> Iterator[Scope]:
    """Send statements to a new function body."""
    body = Scope(target, is_function)
    token = _current.set(body)
    try:
        yield body
    finally:
        _current.reset(token)


def statement(text: str) -> None:
    body = scope()
    body.lines.append("    " * body.depth + text)


def declare(text: str) -> None:
    """Add module-level text to the shader, once."""
    scope().declarations[text] = None


@contextlib.contextmanager
def block(header: str) -> Iterator[None]:
    body = scope()
    body.settle()
    statement(header + " {")
    body.depth += 1
    yield
    body.deferred.clear()
    body.depth -= 1
    statement("}")


@cache
def wgsl_file(name: str) -> str:
    return (resources.files(__package__) / "wgsl" / f"{name}.wgsl").read_text()
