"""The higher-order op through which transforms see a decomposition, and its jvp rules.

The iterations read values back, so no transform can follow them. Each decomposition is instead one
op with a formula for its tangents, which reverse mode transposes. Every array here is a stack,
whose first axis runs over the matrices.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from wgarray import _layouts
from wgarray._array.core import wrap
from wgarray._array.ndarray import ndarray
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.value import Value
from wgarray._dtypes import DType, is_complex
from wgarray._engine.apply import invoke
from wgarray._layouts import Layout, Shape
from wgarray._numpy.creation import from_shape, matrices
from wgarray._numpy.indexing import diagonals
from wgarray._numpy.linalg.matrix_stacks import adjoint
from wgarray._numpy.linalg.placement import keeping_products
from wgarray._numpy.manipulation import joining
from wgarray._numpy.sorting import searching
from wgarray._primitives import views
from wgarray._primitives.elementwise import copy
from wgarray._primitives.linalg import lu

if TYPE_CHECKING:
    from wgarray._transforms.batch_trace import BatchTrace

Jvp: TypeAlias = tuple[Sequence[ndarray], Sequence[ndarray]]  # the primals and their tangents


class Decomposition(HigherOrderOp):
    """A higher-order op that maps a stack of matrices to a list of stacks.

    Args:
        compute: Computes the results from a stack whose values can be read.
        results: The shape that each result has for one matrix, and its dtype.
        rule: The jvp rule. `rule(self, a, da)` returns the results and their tangents.
    """

    has_plain_jvp = True

    def __init__(
        self,
        compute: Callable[[ndarray], Sequence[ndarray]],
        results: Sequence[tuple[Shape, DType]],
        rule: Callable[[Decomposition, ndarray, ndarray], Jvp],
    ) -> None:
        self._compute, self._results, self._rule = compute, results, rule

    def __call__(self, a: Value) -> list[ndarray]:
        return [wrap(x) for x in invoke(self, [a])]

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return [
            _layouts.dense((inputs[0].shape[0], *shape), dtype) for shape, dtype in self._results
        ]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        return [copy(x) for x in keeping_products(lambda: self._compute(wrap(inputs[0])))]

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        size, count, *matrix = inputs[0].shape
        found = self(views.reshape(inputs[0], (size * count, *matrix))) if size else None
        found = found or [
            from_shape.zeros_like(wrap(inputs[0]), d, shape=(0, *s)) for s, d in self._results
        ]
        return [views.reshape(x, (size, count, *x.shape[1:])) for x in found], [True] * len(found)

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Any]
    ) -> tuple[list[Value], list[Value | None]]:
        results, changes = self._rule(self, wrap(inputs[0]), wrap(tangents[0]))
        return [copy(x) for x in results], [copy(x) for x in changes]


def _diagonal(x: ndarray) -> ndarray:
    return diagonals.diagonal(x, axis1=1, axis2=2)


def _on_diagonal(x: ndarray) -> ndarray:
    """Return a mask that is true on the diagonal of the square matrices `x`."""
    return wrap(lu.identity(x)) != 0


def _over_gaps(x: ndarray, values: ndarray) -> ndarray:
    """Return `x[i, j] / (values[j] - values[i])` for each matrix, with zero on the diagonal."""
    on_diagonal, gaps = _on_diagonal(x), values[:, None, :] - values[:, :, None]
    return searching.where(on_diagonal, 0, x * (1 / searching.where(on_diagonal, 1, gaps)))


def hermitian_from_lower(x: ndarray) -> ndarray:
    """Return the Hermitian matrices that the lower triangles of `x` define."""
    return searching.where(
        _on_diagonal(x), x.real, matrices.tril(x, -1) + adjoint(matrices.tril(x, -1))
    )


def _completed(basis: ndarray, change: ndarray) -> ndarray:
    """Return the tangent of a square basis, given the tangent `change` of its first columns.

    Any completion of those columns is as good as another, so the others turn as little as they can.
    """
    k = change.shape[2]
    if k == basis.shape[2]:
        return change
    others = -basis[:, :, :k] @ (adjoint(change) @ basis[:, :, k:])
    return joining.concatenate([change, others], axis=2)


def qr_rule(qr: Decomposition, a: ndarray, da: ndarray) -> Jvp:
    """Return Q and R, and their tangents."""
    whole_q, whole_r = qr(a)
    k = min(a.shape[1:])
    q, r = whole_q[:, :, :k], whole_r[:, :k]
    divided = wrap(lu.solve(r[:, :, :k].mT, da[:, :, :k].mT)[0]).mT
    inner = adjoint(q) @ divided
    turn = matrices.tril(inner, -1) - adjoint(matrices.tril(inner, -1))
    if is_complex(a.dtype):  # R keeps a real diagonal
        turn += searching.where(_on_diagonal(inner), inner - inner.real, 0)
    dr = from_shape.zeros_like(whole_r)
    dr[:, :k] = matrices.triu(adjoint(q) @ da - turn @ r)
    return [whole_q, whole_r], [_completed(whole_q, q @ (turn - inner) + divided), dr]


def eigh_rule(eigh: Decomposition, a: ndarray, da: ndarray) -> Jvp:
    """Return the eigenvalues and eigenvectors, and their tangents."""
    values, vectors = eigh(a)
    inner = adjoint(vectors) @ hermitian_from_lower(da) @ vectors
    return [values, vectors], [_diagonal(inner).real, vectors @ _over_gaps(inner, values)]


def svd_rule(svd: Decomposition, a: ndarray, da: ndarray) -> Jvp:
    """Return U, S and Vh, and their tangents."""
    whole_u, values, whole_vh = svd(a)
    k, whole_v = values.shape[1], adjoint(whole_vh)
    u, v, across, down = whole_u[:, :, :k], whole_v[:, :, :k], values[:, None], values[:, :, None]
    inner = adjoint(u) @ da @ v
    left, right = (_over_gaps(x + adjoint(x), values**2) for x in (inner * across, inner * down))
    if is_complex(a.dtype):
        left += searching.where(_on_diagonal(inner), (inner - inner.real) * (1 / across), 0)
    du, dv = u @ left, v @ right
    if a.shape[1] > k:
        du += (da @ v - u @ inner) * (1 / across)
    if a.shape[2] > k:
        dv += (adjoint(da) @ u - v @ adjoint(inner)) * (1 / across)
    tangents = _completed(whole_u, du), _diagonal(inner).real, adjoint(_completed(whole_v, dv))
    return [whole_u, values, whole_vh], tangents


def singular_values_rule(svd: Decomposition, _: Decomposition, a: ndarray, da: ndarray) -> Jvp:
    """Return the singular values and their tangents. `svd` is the op that gives U and Vh too."""
    u, values, vh = svd(a)
    return [values], [(u.conj() * (da @ adjoint(vh))).real.sum(1)]


def pinv_rule(pinv: Decomposition, a: ndarray, da: ndarray) -> Jvp:
    """Return the pseudo-inverse and its tangent, on the assumption that the rank is constant.

    Unlike the SVD's rule, this holds where singular values are equal.
    """
    (p,) = pinv(a)
    left, right = p @ adjoint(p) @ adjoint(da), adjoint(da) @ (adjoint(p) @ p)
    return [p], [left - (left @ a) @ p + right - p @ (a @ right) - (p @ da) @ p]
