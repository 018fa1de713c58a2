"""Runs of emulated float64 operations, written as a loop so that their code appears only once.

Drivers inline every call, and an emulated float64 operation is over a hundred instructions. So
inside a WGSL function, each such operation is deferred until its value is needed. All that are
waiting by then share a loop, in which each pass picks its operands and jumps to one copy of the
code.
"""

from collections.abc import Callable

from wgarray._codegen.scalar.tracing import Var, counting
from wgarray._codegen.scalar.value import Expr, hidden_zero, u32
from wgarray._codegen.writer import block, scope, statement

MIN_SAVED = 2  # how many copies of code a loop must save to be worth writing


class Deferred(Expr):
    """The result of a call that is not written until its `code` is needed.

    The operands and the result all have one machine type.
    """

    __slots__ = ("function", "operands", "text")

    def __init__(self, function: Callable[..., Expr], *operands: Expr) -> None:
        self.type = operands[0].type
        self.function = function
        self.operands = operands
        self.text = ""
        scope().deferred.append(self)
        scope().write_deferred = _write

    @property
    def code(self) -> str:  # type: ignore[override]
        if not self.text:
            scope().settle()
        return self.text


def defer(function: Callable[..., Expr], *operands: Expr) -> Expr:
    """Call a function, but inside a WGSL function put that off until its result is needed."""
    return Deferred(function, *operands) if scope().is_function else function(*operands)


def _case(number: int, count: int) -> str:
    return f"case {number}u:" if number < count - 1 else "default:"


def _write(waiting: list[Deferred]) -> None:
    """Write the deferred calls: as a loop if that saves enough code, and otherwise one by one."""
    arities = {x.function: len(x.operands) for x in waiting}
    if len(waiting) - len(arities) < MIN_SAVED:
        for x in waiting:
            x.text = x.function(*x.operands).code
        return
    kind, fresh = waiting[0].type, scope().fresh_name
    inputs = [Expr(kind, fresh()) for _ in range(max(arities.values()))]
    result, choice = fresh(), Var(u32(0))
    for x in waiting:
        x.text = fresh()
    for name in (result, *inputs, *(x.text for x in waiting[:-1])):
        statement(f"var {name}: {kind.name};")
    waiting[-1].text = result
    # The hidden zero keeps the compiler from unrolling the loop again.
    with counting(u32(0), hidden_zero() + len(waiting)) as step:
        with block(f"switch ({step})"):
            for number, x in enumerate(waiting):
                with block(_case(number, len(waiting))):
                    if number:
                        statement(f"{waiting[number - 1]} = {result};")
                    for variable, operand in zip(inputs, x.operands):
                        statement(f"{variable} = {operand};")
                    choice.set(list(arities).index(x.function))
        with block(f"switch ({choice.get()})"):
            for number, (function, arity) in enumerate(arities.items()):
                with block(_case(number, len(arities))):
                    statement(f"{result} = {function(*inputs[:arity])};")
