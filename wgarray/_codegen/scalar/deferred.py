"""Runs of emulated float64 operations, written as a loop so that their code appears only once.

Drivers inline every call, and an emulated float64 operation is over a hundred instructions. So
inside a WGSL function, each such operation is deferred until its value is needed. All that are
waiting by then share a loop, in which each pass picks its operands and jumps to one copy of the
code.

FXC's time grows with the square of the code, and faster still with the variables that a loop
carries. So for FXC the entry point defers too, and the loop keeps its values in an array.
"""

from collections.abc import Callable

from wgarray._codegen.scalar.tracing import Var, counting, lookup
from wgarray._codegen.scalar.value import Expr, hidden_zero, u32
from wgarray._codegen.writer import block, scope, statement

MIN_SAVED = 2  # how many copies of code a loop must save to be worth writing
MIN_SAVED_IN_ENTRY_POINT = 4  # higher, so that short formulas, which compile quickly, also run so

_Arities = dict[Callable[..., Expr], int]  # the functions that are called, with their arities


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
    """Call a function, but where its code may be shared, wait until its result is needed."""
    waits = scope().is_function or scope().target.through_fxc
    return Deferred(function, *operands) if waits else function(*operands)


def _case(number: int, count: int) -> str:
    return f"case {number}u:" if number < count - 1 else "default:"


def _write(waiting: list[Deferred]) -> None:
    """Write the deferred calls: as a loop if that saves enough code, and otherwise one by one."""
    arities = {x.function: len(x.operands) for x in waiting}
    least = MIN_SAVED if scope().is_function else MIN_SAVED_IN_ENTRY_POINT
    if len(waiting) - len(arities) < least:
        for x in waiting:
            x.text = x.function(*x.operands).code
    elif scope().target.through_fxc:
        _loop_over_array(waiting, arities)
    else:
        _loop_over_variables(waiting, arities)


def _loop_over_array(waiting: list[Deferred], arities: _Arities) -> None:
    """Write a loop whose passes find their function and their operands' cells in tables."""
    kind, array = waiting[0].type, scope().fresh_name("cells")
    for number, x in enumerate(waiting):
        x.text = f"{array}[{number}]"
    texts = [x.text for x in waiting] + [operand.code for x in waiting for operand in x.operands]
    cells = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    statement(f"var {array}: array<{kind.name}, {len(cells)}>;")
    for text, number in list(cells.items())[len(waiting) :]:
        statement(f"{array}[{number}] = {text};")
    with counting(u32(0), hidden_zero() + len(waiting)) as step:
        inputs = []
        for k in range(max(arities.values())):
            places = [cells[x.operands[k].code] if x.operands[k:] else 0 for x in waiting]
            inputs.append(kind.let(f"{array}[{lookup(places, step)}]"))
        choice = lookup([list(arities).index(x.function) for x in waiting], step)
        _call_chosen(choice, arities, inputs, f"{array}[{step}]")


def _loop_over_variables(waiting: list[Deferred], arities: _Arities) -> None:
    """Write a loop that has a case for each call, and so can keep its values in registers."""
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
        _call_chosen(choice.get(), arities, inputs, result)


def _call_chosen(choice: Expr, arities: _Arities, inputs: list[Expr], result: str) -> None:
    """Assign to `result` the value of the function whose position is `choice`."""
    with block(f"switch ({choice})"):
        for number, (function, arity) in enumerate(arities.items()):
            with block(_case(number, len(arities))):
                statement(f"{result} = {function(*inputs[:arity])};")
