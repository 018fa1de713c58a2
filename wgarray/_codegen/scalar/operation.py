"""A scalar operation as a kernel sees it, which is its code for each kind of dtype."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wgarray._codegen.scalar import casts, native, pairs, routes, softfloat
from wgarray._codegen.scalar.value import Scalar
from wgarray._dtypes import FLOAT16, DType, kind_of

# Importing a machine type registers it.
__all__ = ["ScalarEmitter", "native", "pairs", "routes", "softfloat"]


COMPLEX_COST = 4  # the number of real operations in a typical complex one


def _code_key(dtype: DType) -> str:
    """Return a dtype's kind: "b", "i", "u", "f" or "c" as in NumPy, but "e" for float16."""
    return "e" if dtype == FLOAT16 else kind_of(dtype)


class ScalarEmitter:
    """The code of one scalar operation for each kind of dtype, and its cost.

    `code` maps a string of kinds, such as "iu", to the function that traces the operation for them.
    The kind is that of the first argument. float16 uses the code for "f" unless it has its own, and
    so computes in float32, as in NumPy.

    An operation that is `closed` gives results that fit the dtype without wrapping or rounding.

    `cost` is roughly the number of instructions, for all kinds or by kind. Code that loops must
    claim ten for each pass that it may make, because the limit on a kernel's cost is also what
    keeps it within Mesa's limit on passes.
    """

    __slots__ = ("_code", "_cost", "closed", "name")

    def __init__(
        self,
        name: str,
        code: Mapping[str, Callable[..., Scalar]],
        cost: int | Mapping[str, int] = 1,
        closed: bool = False,
    ) -> None:
        self.name = name
        costs = {"biuf": cost, "c": COMPLEX_COST * cost} if isinstance(cost, int) else cost
        self._cost = {kind: number for kinds, number in costs.items() for kind in kinds}
        self.closed = closed
        self._code = {kind: function for kinds, function in code.items() for kind in kinds}
        if "f" in self._code:
            self._code.setdefault("e", self._code["f"])

    def supports(self, dtype: DType) -> bool:
        return _code_key(dtype) in self._code

    def cost(self, dtype: DType) -> int:
        return self._cost[kind_of(dtype)]

    def emit(self, arguments: Sequence[Scalar], dtype: DType, result: DType) -> Any:
        """Trace the operation for a first argument of `dtype`, and fit its value to `result`."""
        value = self._code[_code_key(dtype)](*arguments)
        return value if self.closed else casts.narrow(value, result)

    def __repr__(self) -> str:
        return self.name
