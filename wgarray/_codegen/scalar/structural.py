"""Structural zeros, which a tangent or a cotangent holds as -0.0.

A derivative is structurally zero where nothing flows: in the branch that `where` did not pick, or
in an element that was never read. Such a zero masks an infinite slope, and a computed zero must
not. The sign tells them apart at no cost in memory. It also suits addition, since a sum is -0.0
only if all its terms are. Each part of a complex number has its own sign.
"""

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.value import Expr, select


def is_structural(x: Expr) -> Expr:
    """Return whether a derivative is a structural zero."""
    return x.bits() == 1 << x.type.width - 1


def computed(x: Expr) -> Expr:
    """Return `x`, but +0.0 for either zero."""
    return select(real.is_zero(x), 0, x)


def marked(is_absent: Expr, x: Expr) -> Expr:
    """Return a structural zero where a condition holds, and elsewhere `x` as a computed value."""
    return select(is_absent, -0.0, computed(x))
