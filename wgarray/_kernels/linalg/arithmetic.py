"""Arithmetic on values that are real or complex, so that one factorisation kernel serves both.

The operands of a function are all real or all complex, unless its docstring says otherwise.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from wgarray._codegen.scalar import complexes, real
from wgarray._codegen.scalar.tracing import Var, counting
from wgarray._codegen.scalar.value import (
    Complex,
    Expr,
    Scalar,
    constant,
    multiply_add,
    smaller,
)
from wgarray._codegen.shader import Shared
from wgarray._codegen.target import Target
from wgarray._dtypes import DType, is_complex

PASSES_AHEAD = 4  # the passes that `loading_ahead` loads for, unless it is told otherwise
BUNDLE = 4  # the real columns of `bundle_for`, where arithmetic is native


def bundle_for(target: Target, dtype: DType) -> int:
    """Return how many columns a thread group takes at once, so that they share loads and waits."""
    return 1 if target.slowdown(dtype) > 1 else BUNDLE >> is_complex(dtype)


def parts(x: Scalar) -> list[Expr]:
    """Return the real part, and then the imaginary part if there is one."""
    return list(x) if isinstance(x, Complex) else [x]


def from_parts(values: Sequence[Expr]) -> Scalar:
    """Return the number that has these `parts`."""
    return Complex(*values) if len(values) == 2 else values[0]


def map_parts(function: Callable[..., Expr], *numbers: Scalar) -> Scalar:
    """Apply a function to the real parts, and to the imaginary parts if there are any."""
    return from_parts([function(*values) for values in zip(*map(parts, numbers))])


def real_part(x: Scalar) -> Expr:
    return x.re if isinstance(x, Complex) else x


def from_real(x: Expr, dtype: DType) -> Scalar:
    """Return a real number, with an imaginary part of zero if `dtype` is complex."""
    return Complex(x, x.like(0)) if is_complex(dtype) else x


def from_real_like(x: Expr, like: Scalar) -> Scalar:
    """Return a real number, with an imaginary part of zero if `like` is complex."""
    return Complex(x, x.like(0)) if isinstance(like, Complex) else x


def shared_numbers(dtype: DType, length: int) -> Shared[Scalar]:
    """Declare an array of real or complex numbers in workgroup memory."""
    return Shared(constant(0, dtype), length)


def conjugate(x: Scalar) -> Scalar:
    return Complex(x.re, -x.im) if isinstance(x, Complex) else x


def negative(x: Scalar) -> Scalar:
    return Complex(-x.re, -x.im) if isinstance(x, Complex) else -x


def multiply(x: Scalar, y: Scalar) -> Scalar:
    """Return x * y by the textbook formula, which takes no care against overflow."""
    if not isinstance(x, Complex):
        return x * real_part(y)
    re, im = parts(y)
    return Complex(x.re * re - x.im * im, x.re * im + x.im * re)


def divide(x: Scalar, y: Scalar) -> Scalar:
    """Return x / y. The divisor of a complex number may be real."""
    if isinstance(y, Complex):
        return complexes.divide(Complex(*parts(x)), y)
    return map_parts(lambda part: real.divide(part, y), x)


def division_by(y: Scalar) -> Callable[[Scalar], Scalar]:
    """Return a function that divides by `y`, for use on many numbers."""
    if isinstance(y, Complex):
        return lambda x: divide(x, y)
    return functools.partial(map_parts, real.division_by(y))


def add_product(total: Scalar, x: Scalar, y: Scalar) -> Scalar:
    """Return total + x * y. The terms with the imaginary part of x are added first."""
    if not isinstance(x, Complex):
        return multiply_add(x, real_part(y), real_part(total))
    (total_re, total_im), (re, im) = parts(total), parts(y)
    return Complex(
        multiply_add(x.re, re, multiply_add(-x.im, im, total_re)),
        multiply_add(x.re, im, multiply_add(x.im, re, total_im)),
    )


def add_product_real_first(total: Scalar, x: Scalar, y: Scalar) -> Scalar:
    """Return total + x * y. It differs from `add_product` only in how a complex result rounds."""
    if not isinstance(x, Complex):
        return add_product(total, x, y)
    (total_re, total_im), (re, im) = parts(total), parts(y)
    return Complex(
        multiply_add(x.im, -im, multiply_add(x.re, re, total_re)),
        multiply_add(x.im, re, multiply_add(x.re, im, total_im)),
    )


def add_square(total: Expr, x: Scalar) -> Expr:
    """Return total + abs(x) ** 2, where `total` is real."""
    for part in parts(x):
        total = multiply_add(part, part, total)
    return total


@contextlib.contextmanager
def loading_ahead(
    load: Callable[[Expr], Sequence[Scalar]],
    start: Expr,
    stop: Expr,
    step: Expr | int = 1,
    depth: int = PASSES_AHEAD,
) -> Iterator[tuple[Expr, list[Scalar]]]:
    """Repeat a block for each k of a range, and give it k and the numbers of `load(k)`.

    The loads for `depth` passes are made together, so a serial loop waits for memory only once in
    that many. The block must not store what a later pass loads. The outer loop adds up to half as
    many passes again, for which the margin in `MAX_PASSES` has room.
    """
    with counting(start, stop, step * depth) as first:
        ks = [first, *(smaller(first + step * ahead, stop - 1) for ahead in range(1, depth))]
        queue = [[Var(x) for x in load(k)] for k in ks]
        with counting(first, smaller(first + step * depth, stop), step) as k:
            loaded = [x.get() for x in queue[0]]
            for cells, following in itertools.pairwise(queue):
                for cell, later in zip(cells, following):
                    cell.set(later.get())
            yield k, loaded
