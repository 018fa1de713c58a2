"""Elementwise functions from WGSL expressions."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array import core
from wgarray._array.convert import as_dtype, stream_among, to_device
from wgarray._array.ufunc import is_host_scalar
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, constant
from wgarray._codegen.shader import Shader, build
from wgarray._codegen.writer import UserCode, declare, scope
from wgarray._core.value import Value
from wgarray._custom import checks
from wgarray._dtypes import DType, is_float
from wgarray._engine.apply import stream_for
from wgarray._engine.stream import Stream
from wgarray._errors import KernelError, user_line
from wgarray._primitives.elementwise import cast, evaluate, fill
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.table import ScalarFunction

COST = 60  # a guess, like that of one transcendental function
MAX_INPUTS = 15

_serials = itertools.count()


@wgsl_function
def _accurate(name: str, x: Expr, y: Expr) -> Any:
    operation = getattr(table, re.sub("^a", "arc", name).replace("pow", "power"))
    return operation.emit([x, y][: len(operation.partials)], x.dtype, x.dtype)


def _declare_accurate(name: str, like: Expr) -> str:
    """Declare the package's own version of a builtin under a name, and return that."""
    lines = scope().lines
    _accurate(name, like, like)
    inner = re.search(r"= (\w+)\(", lines.pop())[1]  # type: ignore[index]
    parameters, second = ("x: f64, y: f64", "y") if name in ("atan2", "pow") else ("x: f64", "x")
    declare(f"fn accurate_{name}({parameters}) -> f64 {{ return {inner}(x, {second}); }}")
    return f"accurate_{name}"


class _Expression:
    def __init__(self, expression: str, names: list[str], helpers: str, dtype: Any) -> None:
        parameters = ", ".join(f"{name}: T" for name in names)
        self._text = (
            f"{helpers}\nfn expression({parameters}) -> T {{ return T(\n{expression}\n); }}"
        )
        self._remake = functools.partial(
            elementwise, expression, names, helpers=helpers, dtype=dtype
        )
        self._names, self._origin = names, user_line()
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._serial = next(_serials)
        self._operation = ScalarFunction("a custom expression", {"iuf": self._emit}, cost=COST)
        self._checked: set[tuple[Stream, DType]] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._remake, ()

    def _emit(self, *arguments: Expr) -> Expr:
        """Everything that the text declares is renamed, since other kernels may fuse with it."""
        kind, text = arguments[0].type, checks.without_comments(self._text)
        suffix = f"_{self._serial}_{kind.name}"
        own = re.findall(r"\b(?:fn|const|struct|alias|var<private>)\s+(\w+)", text)
        # Members keep their names, since they are used after a dot.
        text = re.sub(
            r"struct\s+\w+\s*{[^}]*}", lambda x: re.sub(r"(\w+\s*:)", r"#.\1", x[0]), text
        )
        text = re.sub(rf"(?<![\w.])({'|'.join(own)})\b", rf"\1{suffix}", text).replace("#.", "")
        text = re.sub(r"(?<![\w.])T\b", kind.name, text)
        if kind.name == "f64":
            builtins = checks.calls(checks.SINGLE_ONLY)
            text = builtins.sub(lambda found: _declare_accurate(found[1], arguments[0]), text)
        declare(UserCode(f"// Written by a user.\n{text}"))
        found = kind.let(f"expression{suffix}({', '.join(map(str, arguments))})")
        return kind.keep(found.code) if is_float(kind.dtype) else found  # type: ignore[attr-defined]

    def _check(self, stream: Stream, dtype: DType) -> None:
        """A fault found at the flush would blame the wrong line, and spoil fused neighbours."""
        kind = checks.wgsl_type(dtype, stream)
        text = f"{self._text}\nalias T = {kind};"
        checks.refuse_unsafe_builtins(text, self._origin, floats=kind != "f64")
        if re.search(r"@|var\s*<\s*(?!private|function)", checks.without_comments(text)):
            raise checks.invalid(self._origin, "an expression has no bindings; use wgarray.kernel")

        def trial(_: Shader) -> None:
            self._emit(*[constant(1, dtype)] * len(self._names))

        hint = ""
        try:
            stream.run_locked(stream.runtime.validate, text)
            hint = "; in float64, each transcendental builtin takes one f64, or f32(...)"
            stream.run_locked(stream.runtime.validate, build(stream.target, (), trial).text)
        except KernelError as error:
            raise checks.invalid(self._origin, f"{error}{hint}") from None
        self._checked.add((stream, dtype))

    def __call__(self, *args: Any) -> Any:
        if len(args) != len(self._names):
            raise TypeError(
                f"the kernel takes {', '.join(self._names)}, but got {len(args)} values"
            )
        stream = stream_among(args)
        given = [x if is_host_scalar(x) else to_device(x, None, stream) for x in args]
        dtype = self._dtype or numpy.result_type(*map(core.promoted_as, given))
        if (stream, dtype) not in self._checked:
            self._check(stream, dtype)
        given = [cast(x, dtype) if isinstance(x, Value) else x for x in given]
        arrays = [x for x in given if isinstance(x, Value)]
        if not arrays:
            given[0] = fill((), given[0], dtype, stream)
        found = evaluate(self._operation, given, (dtype,) * len(given), dtype)
        target = stream_for([found]).target
        bindings = sum(target.windows(x._storage.node.layout.nbytes) for x in (*arrays, found))
        if bindings > target.max_bindings:
            raise ValueError(f"this device can bind {target.max_bindings} arrays in one kernel")
        return core.result(found)


def elementwise(
    expression: str, inputs: str | Sequence[str] = "x", *, helpers: str = "", dtype: Any = None
) -> Callable[..., Any]:
    """Make a function that broadcasts and fuses like a ufunc, from a WGSL expression.

    The inputs and the result have one type, which the WGSL may call `T`. Give the function a
    derivative with `custom_vjp` or `custom_jvp`.

    Args:
        expression: For example, `"x / (1 + abs(y))"`.
        inputs: The names of the arguments, as a sequence or in one string.
        helpers: WGSL functions and constants that the expression uses.
        dtype: The dtype to work in. By default the arguments are promoted as in NumPy.
    """
    names = re.split(r"[\s,]+", inputs.strip()) if isinstance(inputs, str) else list(inputs)
    if not all(isinstance(text, str) for text in (expression, helpers, *names)):
        raise TypeError("the expression, its inputs and the helpers must be strings of WGSL")
    if not 0 < len(names) <= MAX_INPUTS or not all(name.isidentifier() for name in names):
        raise ValueError(f"inputs must be 1 to {MAX_INPUTS} names, not {inputs!r}")
    return _Expression(expression, names, helpers, dtype)
