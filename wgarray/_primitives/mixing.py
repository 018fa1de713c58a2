"""Structural zeros across rules that mix many elements by ordinary arithmetic, as a solve does."""

from collections.abc import Sequence

from wgarray._core.value import Value
from wgarray._dtypes import BOOL
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, evaluate
from wgarray._primitives.reduce import ALL, reduce
from wgarray._primitives.scalar import chain_rule


def all_absent(derivative: Value, axes: Sequence[int]) -> MathValue:
    """Return where a derivative has only structural zeros along some axes, which keep length 1."""
    absent = chain_rule.is_absent(MathValue.of(derivative))
    return MathValue.of(views.unsqueeze(reduce(ALL, absent, tuple(axes)), axes))


def restored(result: Value, absent: Value) -> MathValue:
    """Return a result of ordinary arithmetic as a derivative, absent where its input is."""
    dtype = result.dtype
    return MathValue.of(evaluate(chain_rule.restore, (result, absent), (dtype, BOOL), dtype))


def mixed(result: Value, derivative: Value, axes: Sequence[int]) -> MathValue:
    """Return `restored` of a result that mixes the elements of a derivative along some axes."""
    return restored(result, all_absent(derivative, axes))
