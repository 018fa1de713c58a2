"""The structural zeros of an exported derivative, which are -0.0 as on the device.

A runtime's Where may drop the sign of a zero, so these functions make it by arithmetic. A zero
that loses its sign counts as computed, and can then give NaN but no wrong number.
"""

from wgarray._onnx.tensors import Tensor, cast, constant, where, widened


def is_structural(x: Tensor) -> Tensor:
    """Return whether each element of a derivative is a structural zero."""
    wide = widened(x)
    return wide.equals(0) & (1 / wide < 0)


def computed(x: Tensor) -> Tensor:
    """Return `x`, but +0.0 for either zero."""
    return where(widened(x).equals(0), 0, x)


def marked(is_absent: Tensor, x: Tensor) -> Tensor:
    """Return a structural zero where a condition holds, and elsewhere `x` as a computed value."""
    wide = widened(x)
    signs = where(is_absent, constant(-1, wide.dtype), 1)
    return cast(where(is_absent | wide.equals(0), 0, wide) * signs, x.dtype)
