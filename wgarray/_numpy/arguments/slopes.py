"""Results whose derivatives come from another formula than their values do."""

from __future__ import annotations

from collections.abc import Callable

from wgarray import _orders
from wgarray._array import core
from wgarray._array.ndarray import ndarray
from wgarray._core.trace import requires_grad
from wgarray._core.value import Value
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table


def with_slope(value: ndarray, x: ndarray, slope: Callable[[], ndarray] | None) -> ndarray:
    """Return `value`, whose derivative by each element of `x` is `slope()`, or 1 for None.

    The three have one shape. `slope` is called only if `x` is being differentiated.
    """
    if not (isinstance(x, Value) and requires_grad(x)):  # NumPy holds the dtypes that devices lack
        return value
    axes = _orders.of_layout(value._layout)

    def arranged(y: ndarray) -> MathValue:
        return MathValue.of(views.arrange(y, axes))

    factor = 1 if slope is None else arranged(slope())
    found = table.following(table.constant_copy(arranged(value)), arranged(x), factor)
    return core.like(value, views.restore(found, axes))


def differentiated_as(value: ndarray, twin: ndarray) -> ndarray:
    """Return `value` with the derivatives of `twin`, which is another formula for it."""
    return with_slope(value, twin, None)
