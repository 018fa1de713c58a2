"""The text of the WGSL function being written, and what the device it is for can do."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from wgarray._dtypes import FLOAT64, DType, component

# An emulated float64 operation is about 100 instructions, but a native routine's cost already
# counts several for each operation.
EMULATION_COST = 40


class Target(NamedTuple):
    """All that generated code may depend on. The defaults describe core WebGPU."""

    int64: bool = False
    float64: bool = False
    fused_float32: bool = False  # whether `fma` rounds once
    fused_float64: bool = False
    converts_halves: bool = False  # whether it packs and unpacks float16 just as NumPy does
    inlines_parameters: bool = False  # whether the driver may recompile with their values
    in_parts: bool = False  # whether a dispatch may run just a range of the workgroups
    immediate_bytes: int = 0
    workgroup_bytes: int = 16 << 10
    max_bindings: int = 8
    binding_bytes: int = 128 << 20
    window_bytes: int = 128 << 20
    max_bytes: int = 256 << 20

    def slowdown(self, dtype: DType) -> int:
        """What one instruction of a dtype counts for."""
        return EMULATION_COST if component(dtype) == FLOAT64 and not self.float64 else 1

    def windows(self, nbytes: int) -> int:
        """How many bindings an array of this size takes."""
        return 1 if nbytes <= self.binding_bytes else -(-nbytes // self.window_bytes)


class Scope:
    """A function body under construction."""

    def __init__(self, target: Target, is_routine: bool) -> None:
        self.target = target
        self.is_routine = is_routine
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
def writing(target: Target, is_routine: bool = False) -> Iterator[Scope]:
    """Send statements to a new function body."""
    body = Scope(target, is_routine)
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
