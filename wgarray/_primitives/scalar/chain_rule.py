"""The scalar functions of tangents and cotangents, which keep their structural zeros.

`_codegen/scalar/structural.py` says what those are. Adding derivatives and moving them keeps them
too, but any other arithmetic may lose one, or make one up.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from wgarray._codegen.scalar import casts, complexes, real
from wgarray._codegen.scalar.structural import computed, is_structural, marked
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, select
from wgarray._dtypes import FLOAT16, DType, component, is_complex
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.function import Carried, Partial, ScalarFunction, Share, Wirtinger

CONVERSION = "convert_derivative"  # the start of the name of each function from `conversion`


def structural_zero(dtype: DType) -> float | complex:
    """Return the number that stands for a structural zero."""
    return complex(-0.0, -0.0) if is_complex(dtype) else -0.0


def _negative(x: Expr) -> Expr:
    return marked(is_structural(x), -x)


def _product(
    name: str, is_absent: Callable[[Expr, Expr], Expr], by_derivative: Partial
) -> ScalarFunction:
    """Return the entry for a derivative times a factor, with no term where `is_absent` holds."""

    def term(x: Expr, y: Expr) -> Expr:
        return marked(is_absent(x, y), x * y)

    def half_term(x: Expr, y: Expr) -> Expr:  # rounding may give a zero, so it comes first
        return marked(is_absent(x, y), casts.narrow(x * y, FLOAT16))

    def terms(x: Complex, y: Complex) -> Complex:
        return Complex(
            term(x.re, y.re) + _negative(term(x.im, y.im)), term(x.re, y.im) + term(x.im, y.re)
        )

    code: dict[str, Callable[..., Scalar]] = {"f": term, "e": half_term, "c": terms}
    return ScalarFunction(name, code, by_derivative, lambda x: Carried(x), closed=True, cost=3)


# The products of a derivative with a slope, with a `Share`, and with another derivative.
by_slope = _product("chain", lambda x, _: is_structural(x), lambda y: y)
by_share = _product(
    "chain_share", lambda x, y: is_structural(x) | real.is_zero(y), lambda y: Share(y)
)
by_derivative = _product(
    "chain_both", lambda x, y: is_structural(x) | is_structural(y), lambda y: Carried(y)
)


def _of_parts(name: str, code: Callable[[Expr], Expr]) -> ScalarFunction:
    """Return the entry for a function that changes only the signs of zeros."""
    return ScalarFunction(name, {"f": code, "c": lambda x: Complex(*map(code, x))}, 1, closed=True)


# `plain` makes every zero an ordinary +0.0, and `seed` makes every zero structural.
plain = _of_parts("plain", computed)
seed = _of_parts("seed", lambda x: select(real.is_zero(x), -0.0, x))
conjugate = ScalarFunction(
    "chain_conjugate",
    {"c": lambda x: Complex(x.re, _negative(x.im))},
    Wirtinger(None, 1),
    closed=True,
)
# A function of its own, since kernels are cached by their reducers, and -0.0 equals 0.0.
add = ScalarFunction("add", {"f": lambda x, y: x + y, "c": complexes.add}, 1, 1)
is_absent = ScalarFunction(
    "is_structural",
    {"f": is_structural, "c": lambda x: is_structural(x.re) & is_structural(x.im)},
    returns="bool",
)


def _restored(x: Expr, absent: Expr) -> Expr:
    return marked(absent & (real.is_zero(x) | real.is_nan(x)), x)


# This takes the result of ordinary arithmetic on derivatives, and whether all that went into it
# were structural zeros. Then a linear function gives zero or NaN, and the zero is structural.
restore: ScalarFunction = ScalarFunction(
    "restore_structure",
    {"f": _restored, "c": lambda x, absent: Complex(*(_restored(part, absent) for part in x))},
    lambda out: table.logical_not(is_absent(out)),
    None,
    closed=True,
    cost=3,
)


@functools.cache
def conversion(source: DType, dtype: DType) -> ScalarFunction:
    """Return the function that converts a derivative to another dtype.

    Unlike with a cast, no underflow gives a structural zero, and a new imaginary part is one.
    """

    def part(x: Expr) -> Expr:
        found = casts.cast(x, component(source), component(dtype))
        assert isinstance(found, Expr)
        return marked(is_structural(x), found)

    def code(x: Scalar) -> Scalar:
        first = part(x.re if isinstance(x, Complex) else x)
        if not is_complex(dtype):
            return first
        return Complex(first, part(x.im) if isinstance(x, Complex) else first.like(-0.0))

    return ScalarFunction(f"{CONVERSION}_{source}_{dtype}", {"fc": code}, 1, closed=True)
