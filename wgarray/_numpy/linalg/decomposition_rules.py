"""How transforms see a decomposition: as one routine with a formula for its tangents.

The iterations read values, so no transform can follow them. All arrays here are stacks of matrices.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.core import wrap
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.value import Value
from wgarray._dtypes import DType, is_complex
from wgarray._engine.apply import invoke
from wgarray._layouts import Layout, Shape
from wgarray._numpy.linalg.solvers import adjoint
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, copy
from wgarray._primitives.linalg import lu
from wgarray._primitives.scalar import table


class Decomposition(HigherOrderOp):
    """Called on a stack of matrices, it gives a list of stacks.

    Args:
        compute: Gives those from a stack with values.
        kinds: The shape of one matrix's share of each, and its dtype.
        rule: `rule(self, a, da)` gives them and their tangents.
    """

    def __init__(
        self,
        compute: Callable[[Any], Sequence[Any]],
        kinds: Sequence[tuple[Shape, DType]],
        rule: Callable[..., Any],
    ) -> None:
        self._compute, self._kinds, self._rule = compute, kinds, rule

    def __call__(self, a: Any) -> list[Any]:
        return [wrap(x) for x in invoke(self, [a])]

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return [_layouts.dense((inputs[0].shape[0], *shape), dtype) for shape, dtype in self._kinds]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        return [copy(x) for x in self._compute(wrap(inputs[0]))]

    def batch(
        self, trace: Any, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        size, count, *matrix = inputs[0].shape
        found = self(views.reshape(inputs[0], (size * count, *matrix))) if size else None
        found = found or [
            numpy.zeros_like(wrap(inputs[0]), d, shape=(0, *s)) for s, d in self._kinds
        ]
        return [views.reshape(x, (size, count, *x.shape[1:])) for x in found], [True] * len(found)

    def jvp(self, inputs: Sequence[Value], tangents: Sequence[Any]) -> Any:
        found = self._rule(self, wrap(inputs[0]), wrap(tangents[0]))
        return [[copy(x) for x in part] for part in found]


def _scaled(x: Any, factors: Any) -> Any:
    """A product in which zero stays zero, even where the derivative does not exist."""
    return wrap(table.scale(MathValue.of(x), MathValue.of(factors).astype(x.dtype)))


def _diagonal(x: Any) -> Any:
    return numpy.diagonal(x, axis1=1, axis2=2)


def _on_diagonal(x: Any) -> Any:
    return wrap(lu.identity(x)) != 0


def _over_gaps(x: Any, values: Any) -> Any:
    """x[i, j] / (values[j] - values[i]), and zero on the diagonal."""
    on_diagonal, gaps = _on_diagonal(x), values[:, None, :] - values[:, :, None]
    return _scaled(x, numpy.where(on_diagonal, 0, 1 / numpy.where(on_diagonal, 1, gaps)))


def hermitian_from_lower(x: Any) -> Any:
    return numpy.where(_on_diagonal(x), x.real, numpy.tril(x, -1) + adjoint(numpy.tril(x, -1)))


def _completed(basis: Any, change: Any) -> Any:
    """The tangent of a square basis, from that of its first columns.

    Any completion is as good as another, so the other columns turn as little as they can.
    """
    k = change.shape[2]
    if k == basis.shape[2]:
        return change
    others = -basis[:, :, :k] @ (adjoint(change) @ basis[:, :, k:])
    return numpy.concatenate([change, others], axis=2)


def qr_rule(qr: Decomposition, a: Any, da: Any) -> Any:
    whole_q, whole_r = qr(a)
    k = min(a.shape[1:])
    q, r = whole_q[:, :, :k], whole_r[:, :k]
    divided = wrap(lu.solve(r[:, :, :k].mT, da[:, :, :k].mT)[0]).mT
    inner = adjoint(q) @ divided
    turn = numpy.tril(inner, -1) - adjoint(numpy.tril(inner, -1))
    if is_complex(a.dtype):  # R keeps a real diagonal
        turn += numpy.where(_on_diagonal(inner), inner - inner.real, 0)
    dr = numpy.zeros_like(whole_r)
    dr[:, :k] = numpy.triu(adjoint(q) @ da - turn @ r)
    return [whole_q, whole_r], [_completed(whole_q, q @ (turn - inner) + divided), dr]


def eigh_rule(eigh: Decomposition, a: Any, da: Any) -> Any:
    values, vectors = eigh(a)
    inner = adjoint(vectors) @ hermitian_from_lower(da) @ vectors
    return [values, vectors], [_diagonal(inner).real, vectors @ _over_gaps(inner, values)]


def svd_rule(svd: Decomposition, a: Any, da: Any) -> Any:
    whole_u, values, whole_vh = svd(a)
    k, whole_v = values.shape[1], adjoint(whole_vh)
    u, v, across, down = whole_u[:, :, :k], whole_v[:, :, :k], values[:, None], values[:, :, None]
    inner = adjoint(u) @ da @ v
    left, right = (_over_gaps(x + adjoint(x), values**2) for x in (inner * across, inner * down))
    if is_complex(a.dtype):
        left += _scaled(numpy.where(_on_diagonal(inner), inner - inner.real, 0), 1 / across)
    du, dv = u @ left, v @ right
    if a.shape[1] > k:
        du += _scaled(da @ v - u @ inner, 1 / across)
    if a.shape[2] > k:
        dv += _scaled(adjoint(da) @ u - v @ adjoint(inner), 1 / across)
    tangents = _completed(whole_u, du), _diagonal(inner).real, adjoint(_completed(whole_v, dv))
    return [whole_u, values, whole_vh], tangents


def singular_values_rule(svd: Decomposition, _: Decomposition, a: Any, da: Any) -> Any:
    u, values, vh = svd(a)
    return [values], [(u.conj() * (da @ adjoint(vh))).real.sum(1)]


def pinv_rule(pinv: Decomposition, a: Any, da: Any) -> Any:
    """For a constant rank. Unlike the SVD's, it holds where singular values are equal."""
    (p,) = pinv(a)
    left, right = p @ adjoint(p) @ adjoint(da), adjoint(da) @ (adjoint(p) @ p)
    return [p], [left - (left @ a) @ p + right - p @ (a @ right) - (p @ da) @ p]
