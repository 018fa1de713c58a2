"""`elementwise`, which makes a function like a ufunc from a WGSL expression."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array import core
from wgarray._array.convert import as_dtype, stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import is_host_scalar
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, constant
from wgarray._codegen.shader import Shader, build
from wgarray._codegen.writer import UserCode, declare, scope
from wgarray._core.value import Value
from wgarray._custom import checks, syntax
from wgarray._dtypes import DType, is_float
from wgarray._engine.apply import stream_for
from wgarray._engine.stream import Stream
from wgarray._errors import KernelError, user_line
from wgarray._primitives.elementwise import cast, evaluate, fill
from wgarray._primitives.scalar import transcendental
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._types import ArrayLike, DTypeLike

COST = 60  # a guess at an expression's instructions: about those of a transcendental function
MAX_INPUTS = 15  # the most operands that one operation can have

_serials = itertools.count()


@wgsl_function
def _accurate(name: str, x: Expr, y: Expr) -> Expr:
    """Compute a transcendental builtin with wgarray's own code. Unary ones ignore `y`."""
    operation = getattr(transcendental, re.sub("^a", "arc", name).replace("pow", "power"))
    return operation.emit([x, y][: len(operation.partials)], x.dtype, x.dtype)


def _declare_accurate(name: str, like: Expr) -> str:
    """Declare wgarray's own f64 version of a builtin, and return the name to call instead."""
    lines = scope().lines
    _accurate(name, like, like)
    inner = re.search(r"= (\w+)\(", lines.pop())[1]  # type: ignore[index]
    parameters, second = ("x: f64, y: f64", "y") if name in ("atan2", "pow") else ("x: f64", "x")
    declare(f"fn accurate_{name}({parameters}) -> f64 {{ return {inner}(x, {second}); }}")
    return f"accurate_{name}"


class _ExpressionFunction:
    """An elementwise function that `wgarray.elementwise` made from a WGSL expression."""

    def __init__(
        self, expression: str, names: list[str], helpers: str, dtype: DTypeLike | None
    ) -> None:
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

    def __reduce__(self) -> tuple[object, ...]:
        return self._remake, ()

    def _emit(self, *arguments: Expr) -> Expr:
        """Add the user's WGSL to the kernel that is being written, and return a call of it.

        All that the WGSL declares is renamed, since other expressions may be fused into the same
        kernel.
        """
        kind, text = arguments[0].type, syntax.without_comments(self._text)
        suffix = f"_{self._serial}_{kind.name}"
        own = re.findall(r"\b(?:fn|const|struct|alias|var<private>)\s+(\w+)", text)
        # The members of structs keep their names, so "#." hides them from the renaming.
        text = re.sub(
            r"struct\s+\w+\s*{[^}]*}", lambda x: re.sub(r"(\w+\s*:)", r"#.\1", x[0]), text
        )
        text = re.sub(rf"(?<![\w.])({'|'.join(own)})\b", rf"\1{suffix}", text).replace("#.", "")
        text = re.sub(r"(?<![\w.])T\b", kind.name, text)
        if kind.name == "f64":
            builtins = checks.call_pattern(checks.FLOAT32_ONLY)
            text = builtins.sub(lambda found: _declare_accurate(found[1], arguments[0]), text)
        declare(UserCode(f"// Written by a user.\n{text}"))
        found = kind.let(f"expression{suffix}({', '.join(map(str, arguments))})")
        return kind.keep(found.code) if is_float(kind.dtype) else found  # type: ignore[attr-defined]

    def _check(self, stream: Stream, dtype: DType) -> None:
        """Validate the WGSL for a dtype on a device, and raise KernelError if it is bad.

        Left until the flush, the error would blame the wrong line, and would also fail the
        operations that were fused with this one.
        """
        kind = checks.wgsl_type(dtype, stream)
        text = f"{self._text}\nalias T = {kind};"
        checks.refuse_unsafe_builtins(text, self._origin, floats=kind != "f64")
        if re.search(r"@|var\s*<\s*(?!private|function)", syntax.without_comments(text)):
            raise checks.invalid_wgsl(
                self._origin, "an expression has no bindings; use wgarray.kernel"
            )

        def trial(_: Shader) -> None:
            self._emit(*[constant(1, dtype)] * len(self._names))

        hint = ""
        try:
            stream.run_locked(stream.runtime.validate, text)
            hint = "; in float64, each transcendental builtin takes one f64, or f32(...)"
            stream.run_locked(stream.runtime.validate, build(stream.target, (), trial).text)
        except KernelError as error:
            raise checks.invalid_wgsl(self._origin, f"{error}{hint}") from None
        self._checked.add((stream, dtype))

    def __call__(self, *args: ArrayLike) -> ndarray:
        if len(args) != len(self._names):
            raise TypeError(
                f"the kernel takes {', '.join(self._names)}, but got {len(args)} values"
            )
        stream = stream_among(args)
        given: list[Any] = [x if is_host_scalar(x) else to_device(x, None, stream) for x in args]
        dtype = self._dtype or numpy.result_type(*map(core.promoted_as, given))
        if (stream, dtype) not in self._checked:
            self._check(stream, dtype)
        given = [cast(x, dtype) if isinstance(x, Value) else x for x in given]
        arrays = [x for x in given if isinstance(x, Value)]
        if not arrays:
            given[0] = fill((), given[0], dtype, stream)
        found = evaluate(self._operation, given, (dtype,) * len(given), dtype)
        target = stream_for([found]).target
        sizes = [x._storage.node.layout.nbytes for x in (*arrays, found)]
        # A loop over an array in several buffers is cut up, so that each array needs one binding.
        bindings = len(sizes) if max(sizes) > target.max_bytes else sum(map(target.windows, sizes))
        checks.refuse_too_many_bindings(bindings, stream)
        return core.result(found)


def elementwise(
    expression: str,
    inputs: str | Sequence[str] = "x",
    *,
    helpers: str = "",
    dtype: DTypeLike | None = None,
) -> Callable[..., ndarray]:
    """Make a function that broadcasts and fuses like a ufunc, from a WGSL expression.

    The inputs and the result have one type, which the WGSL may call `T`. The function works under
    `jit` and `vmap`. Give it a derivative with `custom_vjp` or `custom_jvp`.

    Args:
        expression: WGSL that computes one element of the result from one of each input.
        inputs: The names of the inputs, as a sequence, or in one string with commas or spaces.
        helpers: WGSL functions and constants that the expression uses.
        dtype: The dtype to work in. By default the arguments are promoted as in NumPy.

    Returns:
        A function that takes an array or a number for each input, by position, and returns an
        array. Calling it raises `KernelError` if the WGSL is not valid.

    Examples:
        >>> import wgarray as np
        >>> distance = np.elementwise("abs(x - y)", "x, y")
        >>> print(distance(np.array([1, 2, 5], dtype="float32"), 2))
        [1. 0. 3.]
    """
    names = re.split(r"[\s,]+", inputs.strip()) if isinstance(inputs, str) else list(inputs)
    if not all(isinstance(text, str) for text in (expression, helpers, *names)):
        raise TypeError("the expression, its inputs and the helpers must be strings of WGSL")
    if not 0 < len(names) <= MAX_INPUTS or not all(name.isidentifier() for name in names):
        raise ValueError(f"inputs must be 1 to {MAX_INPUTS} names, not {inputs!r}")
    return _ExpressionFunction(expression, names, helpers, dtype)
