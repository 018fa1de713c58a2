"""The WGSL function that is being written, to which traced code appends its statements."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

from wgarray._codegen.target import Target
from wgarray._dtypes import DType

if TYPE_CHECKING:
    from wgarray._codegen.scalar.deferred import Deferred
    from wgarray._codegen.scalar.value import MachineType

_machines: dict[Target, dict[DType, "MachineType"]] = {}


class UserCode(str):
    """WGSL that a user wrote. A shader that declares any is compiled with wgpu's bounds checks."""


class Scope:
    """The body of one WGSL function while it is being written. `scope()` returns the current one.

    Attributes:
        target: The device that the code is for.
        machines: The machine types of that target that have been needed so far, by dtype.
        is_function: Whether this is a function that others call, rather than the entry point.
        deferred: The values whose statements are yet to be written.
        write_deferred: Writes the statements of such values. It is set when one is deferred.
        assignments: The deferred values that variables are to take, by the variables' names.
        lines: The statements so far.
        depth: The number of levels by which the next statement is indented.
        declarations: The module-level text that the body needs, as an ordered set.
        builtins: The uint32 built-in values that the entry point needs beyond the usual ones.
    """

    def __init__(self, target: Target, is_function: bool) -> None:
        self.target = target
        self.machines = _machines.setdefault(target, {})
        self.is_function = is_function
        self.deferred: list[Deferred] = []
        self.write_deferred: Callable[[list[Deferred]], None]
        self.assignments: dict[str, Deferred] = {}
        self.lines: list[str] = []
        self.depth = 1
        self.declarations: dict[str, None] = {}
        self.builtins: dict[str, None] = {}
        self._names = 0

    def settle(self) -> None:
        """Write the statements of all deferred values, and the assignments that wait for them."""
        waiting, self.deferred = self.deferred, []
        assignments, self.assignments = self.assignments, {}
        if waiting:
            self.write_deferred(waiting)
        for name, value in assignments.items():
            statement(f"{name} = {value};")

    def assign_all(self) -> None:
        """Bring all variables up to date, before control may pass elsewhere."""
        if self.assignments:
            self.settle()

    def fresh_name(self, stem: str = "v") -> str:
        """Return a name that nothing else in this function has."""
        self._names += 1
        return f"{stem}{self._names}"

    def let(self, expression: str) -> str:
        """Write a statement that names some WGSL, and return that name."""
        self._names += 1
        name = f"v{self._names}"
        self.lines.append(f"{'    ' * self.depth}let {name} = {expression};")
        return name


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
    """Append one line to the current function."""
    body = scope()
    body.lines.append("    " * body.depth + text)


def declare(text: str) -> None:
    """Add module-level text to the shader, once."""
    scope().declarations[text] = None


@contextlib.contextmanager
def block(header: str) -> Iterator[None]:
    """Write `header { ... }` around the statements of a `with` block."""
    body = scope()
    body.settle()
    statement(header + " {")
    body.depth += 1
    yield
    body.assign_all()
    body.deferred.clear()
    body.depth -= 1
    statement("}")


@cache
def wgsl_file(name: str) -> str:
    """Return the text of one of the fixed files in the `wgsl` folder."""
    return (resources.files(__package__) / "wgsl" / f"{name}.wgsl").read_text()
