"""A scalar operation as a kernel sees it: code for each kind of dtype."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wgarray._dtypes import FLOAT16, DType
from wgarray._kernels.scalar import casts, native
from wgarray._kernels.scalar.value import Scalar

__all__ = ["Operation", "native"]  # importing the machine types registers them


def kind_of(dtype: DType) -> str:
    """One of "b", "i", "u", "f" and "c" as in NumPy, or "e" for float16."""
    return "e" if dtype == FLOAT16 else dtype.kind


class Operation:
    """`code` maps strings of kinds to the function that traces the operation for them.

    The kind is that of the first argument. float16 uses the code for "f" unless it has its own:
    it computes in float32, as in NumPy. `cost` is roughly the number of instructions. An operation
    that is `closed` gives results that fit the dtype without wrapping or rounding.
    """

    __slots__ = ("_code", "closed", "cost", "name")

    def __init__(
        self,
        name: str,
        code: Mapping[str, Callable[..., Any]],
        cost: int = 1,
        closed: bool = False,
    ) -> None:
        self.name = name
        self.cost = cost
        self.closed = closed
        self._code = {kind: function for kinds, function in code.items() for kind in kinds}
        if "f" in self._code:
            self._code.setdefault("e", self._code["f"])

    def supports(self, dtype: DType) -> bool:
        return kind_of(dtype) in self._code

    def emit(self, arguments: Sequence[Scalar], dtype: DType, result: DType) -> Any:
        value = self._code[kind_of(dtype)](*arguments)
        return value if self.closed else casts.narrow(value, result)

    def __repr__(self) -> str:
        return self.name
