"""Functions, variables and control flow for traced code."""

import contextlib
import functools
import inspect
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, cast

from wgarray import _dtypes
from wgarray._codegen.scalar.value import Expr, HostReal, MachineType, machine, rebuild
from wgarray._codegen.target import Target
from wgarray._codegen.writer import block, declare, scope, statement, writing
from wgarray._dtypes import is_float, kind_of

Function = TypeVar("Function", bound=Callable[..., Any])
Held = TypeVar("Held", bound=Expr | tuple[object, ...])


class Var(Generic[Held]):
    """A mutable WGSL variable that holds an `Expr`, or a tuple of them."""

    def __init__(self, first: Held) -> None:
        self._kind: Any = Expr if isinstance(first, Expr) else type(first)
        self._cells = [Expr(x.type, scope().fresh_name("m")) for x in _leaves(first)]
        for cell, x in zip(self._cells, _leaves(first)):
            statement(f"var {cell}: {cell.type.name} = {x};")

    def get(self) -> Held:
        """Return the present contents, which a later `set` does not change."""
        waiting = scope().assignments
        values = [waiting[x.code] if x.code in waiting else x.type.let(x.code) for x in self._cells]
        return cast(Held, values[0]) if self._kind is Expr else rebuild(self._kind, values)

    def set(self, value: Held | HostReal | Sequence[object]) -> None:
        body = scope()
        for cell, x in zip(self._cells, _leaves(value)):
            body.assignments.pop(cell.code, None)
            # The updates of many accumulators can then share one copy of their code.
            if body.target.through_fxc and any(x is waiting for waiting in body.deferred):
                cell.like(x)  # this checks its type
                body.assignments[cell.code] = x
            else:
                statement(f"{cell} = {cell.like(x)};")


def _leaves(value: object) -> list[Any]:
    """Return the items of nested tuples as a flat list."""
    if isinstance(value, tuple):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


def when(condition: Expr) -> contextlib.AbstractContextManager[None]:
    """Run a block conditionally. Values made inside it leave it only through a `Var`."""
    return block(f"if ({condition})")


def otherwise() -> contextlib.AbstractContextManager[None]:
    """Run a block as the `else` of the `when` that has just ended."""
    return block("else")


def loop() -> contextlib.AbstractContextManager[None]:
    """Repeat a block until a `leave_if` in it ends the loop.

    All the loops of one invocation together must stay under about 30,000 passes, because Mesa 22
    silently ends them at 65,535. A reduction may call a scalar function 256 times.
    """
    return block("loop")


def leave_if(condition: Expr) -> None:
    """Leave the innermost loop if a condition holds."""
    scope().assign_all()
    statement(f"if ({condition}) {{ break; }}")


@contextlib.contextmanager
def counting(start: Expr, stop: Expr | int, step: Expr | int = 1) -> Iterator[Expr]:
    """Repeat a block for each value of a range."""
    name = scope().fresh_name("index")
    stop, step = start.like(stop), start.like(step)
    if not scope().target.through_fxc:
        with block(f"for (var {name} = {start}; {name} < {stop}; {name} += {step})"):
            yield Expr(start.type, name)
        return
    # Once a value is compared with the index of a loop that only some invocations run, FXC takes
    # it to differ between them, and refuses a barrier in any loop that it bounds. A difference
    # hides the comparison. FXC also takes half as long over a loop that is left at its end.
    is_over = f"max({name}, {stop}) - {name} == 0"
    statement(f"var {name} = {start};")
    with block(f"if (!({is_over}))"), loop():
        yield Expr(start.type, name)
        statement(f"{name} += {step};")
        leave_if(Expr(machine(_dtypes.BOOL), is_over))


def lookup(table: Sequence[float], index: Expr, dtype: _dtypes.DType = _dtypes.UINT32) -> Expr:
    """Read a table of constants at an index, which must be in bounds."""
    kind = machine(dtype)
    if is_float(dtype):
        patterns = [int(dtype.type(x).view(f"u{dtype.itemsize}")) for x in table]
        return kind.from_bits(lookup(patterns, index, kind.unsigned.dtype))
    items = ", ".join(str(kind.constant(x)) for x in table)
    name = f"table_{zlib.crc32(items.encode()):08x}"
    declare(f"var<private> {name} = array<{kind.name}, {len(table)}>({items});")
    return kind.let(f"{name}[{index}]")


class _Traced(NamedTuple):
    """A WGSL function that was traced for some argument types."""

    name: str
    declarations: dict[str, None]  # its text, and that of all that it uses, as an ordered set
    result: object  # the result with each `Expr` replaced by its `MachineType`


def _types_of(value: object) -> object:
    """Replace each `Expr` in nested tuples by its machine type."""
    if isinstance(value, tuple):
        return rebuild(type(value), [_types_of(part) for part in value])
    return value.type if isinstance(value, Expr) else value


def _with_exprs(types: object, make: Callable[[MachineType], Expr]) -> object:
    """Replace each machine type in nested tuples by the `Expr` that `make` gives for it."""
    if isinstance(types, tuple):
        return rebuild(type(types), [_with_exprs(part, make) for part in types])
    return make(types) if isinstance(types, MachineType) else types


def _wgsl_name(function: Callable[..., object], types: tuple[object, ...]) -> str:
    """Return a function's name in WGSL, from its module, its own name and its argument types."""
    words = [
        f"{kind_of(x.dtype)}{x.width}" if isinstance(x, MachineType) else str(x)
        for x in _leaves(types)
    ]
    module = function.__module__.rpartition(".")[2]
    words = [module, function.__name__.strip("_"), *(words[:1] if len(set(words)) == 1 else words)]
    return re.sub(r"\W", "_", "_".join(words).replace("-", "m"))


@functools.cache
def _trace(function: Callable[..., object], target: Target, types: tuple[object, ...]) -> _Traced:
    """Write the WGSL function for some argument types."""
    name = _wgsl_name(function, types)
    parameters: list[Expr] = []

    def parameter(stem: str, kind: MachineType) -> Expr:
        parameters.append(Expr(kind, f"{stem}_{len(parameters)}"))
        return parameters[-1]

    with writing(target, is_function=True) as body:
        stems = inspect.signature(function).parameters
        arguments = [_with_exprs(x, functools.partial(parameter, s)) for x, s in zip(types, stems)]
        result = function(*arguments)
        values = _leaves(result)
        if isinstance(result, Expr):
            returned = result.type.name
            statement(f"return {result};")
        else:
            returned = f"{name}_result"
            fields = ", ".join(f"f{i}: {x.type.name}" for i, x in enumerate(values))
            declare(f"struct {returned} {{ {fields} }}")
            statement(f"return {returned}({', '.join(map(str, values))});")
        signature = ", ".join(f"{x}: {x.type.name}" for x in parameters)
        declare("\n".join([f"fn {name}({signature}) -> {returned} {{", *body.lines, "}"]))
    return _Traced(name, body.declarations, _types_of(result))


def wgsl_function(function: Function) -> Function:
    """Make each call of a function into a call of a WGSL function, traced once for its types.

    The arguments and the result are `Expr`s, or tuples of them. Any other argument is a constant
    for which the WGSL function is specialised. Arguments must be passed by position. The names of
    the function, its module and its parameters all appear in the shader.
    """

    @functools.wraps(function)
    def call(*arguments: object) -> object:
        body = scope()
        traced = _trace(function, body.target, _types_of(arguments))
        body.declarations.update(traced.declarations)
        text = (
            f"{traced.name}({', '.join(x.code for x in _leaves(arguments) if isinstance(x, Expr))})"
        )
        if isinstance(traced.result, MachineType):
            return traced.result.let(text)
        name = body.fresh_name()
        statement(f"let {name} = {text};")
        fields = iter(range(len(_leaves(traced.result))))
        return _with_exprs(traced.result, lambda kind: Expr(kind, f"{name}.f{next(fields)}"))

    return cast(Function, call)
