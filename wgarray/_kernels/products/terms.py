"""Sums of products in any dtype, for the kernels that add one term at a time."""

from typing import NamedTuple

from wgarray._codegen.scalar import casts
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, constant, multiply_add
from wgarray._dtypes import DType, is_bool
from wgarray._kernels.reduce import Reducer


class Terms(NamedTuple):
    """How a kernel multiplies pairs of values, and adds up the products.

    Attributes:
        dtype: The dtype of the factors and of the sums.
        total: What adds two sums, and the sum of no terms.
        product: What multiplies if a factor is a derivative. Other terms are multiply-adds.
        is_swapped: Whether `product` takes the second factor first.
    """

    dtype: DType
    total: Reducer
    product: ScalarEmitter | None = None
    is_swapped: bool = False

    def zero(self) -> Scalar:
        """Return the sum of no terms."""
        found: Scalar = constant(self.total.identity, self.dtype)
        return found

    def add(self, first: Scalar, second: Scalar) -> Scalar:
        """Return the sum of two sums."""
        found: Scalar = self.total.combine.emit([first, second], self.dtype, self.dtype)
        return found

    def add_product(self, so_far: Scalar, x: Scalar, y: Scalar) -> Scalar:
        """Return `so_far + x * y`."""
        if self.product is not None:
            pair = [y, x] if self.is_swapped else [x, y]
            return self.add(so_far, self.product.emit(pair, self.dtype, self.dtype))
        if isinstance(so_far, Complex) and isinstance(x, Complex) and isinstance(y, Complex):
            return Complex(
                multiply_add(x.im, -y.im, multiply_add(x.re, y.re, so_far.re)),
                multiply_add(x.im, y.re, multiply_add(x.re, y.im, so_far.im)),
            )
        assert isinstance(so_far, Expr) and isinstance(x, Expr) and isinstance(y, Expr)
        if is_bool(self.dtype):
            return so_far | x & y
        return casts.narrow(multiply_add(x, y, so_far), self.dtype)
