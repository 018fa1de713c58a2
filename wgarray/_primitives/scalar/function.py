"""An entry of the scalar table: one elementwise function's code for each dtype, and its slopes.

An entry gives its code by kind of dtype, as `ScalarEmitter` describes, and then its partial
derivative by each argument. A partial is a number, None for zero, or a function of `MathValue`s.
The names of that function's parameters say which residuals it needs: x, y and z are the arguments,
and out is the result. A function with no partials cannot be differentiated.

A zero that a partial computes is an ordinary number, and gives NaN beside an infinite slope. Only
None, a False in a boolean partial, and a zero in a `Share` are structural, and mask one.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.value import Scalar

if TYPE_CHECKING:
    from wgarray._core.value import Value
    from wgarray._primitives.elementwise import HostScalar, MathValue

# The value of a partial derivative. None stands for zero.
Derivative: TypeAlias = "MathValue | Wirtinger | Share | Carried | float | None"
Partial: TypeAlias = "Callable[..., Derivative] | Derivative"

ARGUMENT_NAMES = ("x", "y", "z")


class Wirtinger(NamedTuple):
    """The derivatives by z and by its conjugate, of a function that is not holomorphic."""

    by_z: MathValue | float | None
    by_conjugate: MathValue | float | None


class Share(NamedTuple):
    """A partial derivative that is zero just where the function did not pick the argument."""

    share: MathValue


class Carried(NamedTuple):
    """A partial derivative that is itself a tangent or a cotangent, with structural zeros."""

    derivative: MathValue


class ScalarFunction(ScalarEmitter):
    """A scalar function with its derivatives. Calling it with a `MathValue` applies it.

    Attributes:
        partials: The partial derivative by each argument.
        needs: For each partial, the names of the values that it is a function of.
        returns: Whether the result has the "same" dtype as the arguments, is a "bool", or has
            the dtype of their "real" parts.
    """

    __slots__ = ("needs", "partials", "returns")

    def __init__(
        self,
        name: str,
        code: Mapping[str, Callable[..., Scalar]],
        *partials: Partial,
        cost: int | Mapping[str, int] = 1,
        closed: bool = False,
        returns: Literal["same", "bool", "real"] = "same",
    ) -> None:
        super().__init__(name, code, cost, closed or returns == "bool")
        self.partials = partials
        self.returns = returns
        self.needs = [
            tuple(inspect.signature(p).parameters) if callable(p) else () for p in partials
        ]

    def __call__(self, *arguments: Value | HostScalar) -> MathValue:
        # `MathValue` is built on the table, so it cannot be imported here.
        for x in arguments:
            if hasattr(x, "apply"):
                return x.apply(self, arguments)
        raise TypeError(f"{self.name} needs a MathValue among its arguments")
