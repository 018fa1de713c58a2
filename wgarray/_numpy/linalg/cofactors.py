"""The cofactors of square matrices, which are the slopes of their determinants.

They are finite at a singular matrix, so they are not found as the determinant times the inverse.
Nothing here reads a value back. Every array is a stack, whose first axis runs over the matrices.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy

from wgarray._array.core import wrap
from wgarray._array.ndarray import ndarray
from wgarray._numpy.creation import from_shape
from wgarray._numpy.indexing import diagonals
from wgarray._numpy.linalg.decomposition_rules import Decomposition, Jvp
from wgarray._numpy.linalg.matrix_stacks import identities, index_grid, zeros_beside
from wgarray._numpy.linalg.pivots import product_of_pivots
from wgarray._numpy.manipulation.rearranging import roll
from wgarray._numpy.sorting.searching import where
from wgarray._primitives.elementwise import stopped
from wgarray._primitives.linalg import lu

# No cofactor exceeds the largest. A ratio above this shows that all of them were rounding errors.
MOST_RATIO = 16


class _Direct(Decomposition):
    """A function of matrices with a rule of its own, which unlike an iteration `jit` can trace."""

    inline = True


def with_cofactor_slopes(compute: Callable[[ndarray], ndarray], a: ndarray) -> ndarray:
    """Return the determinants `compute(a)`, with the cofactors as their derivatives."""

    def rule(det: Decomposition, a: ndarray, da: ndarray) -> Jvp:
        return det(a), [(_cofactors(a, lambda x: det(x)[0]) * da).sum((1, 2))]

    return _Direct(lambda x: [compute(x)], [((), a.dtype)], rule)(a)[0]


def _cofactors(a: ndarray, det: Callable[[ndarray], ndarray]) -> ndarray:
    """Return the matrices of cofactors. Those of small matrices are written out, and so fuse."""
    n = a.shape[1]
    if n == 1:
        return from_shape.ones_like(a)
    if n == 2:
        rows, columns = index_grid(a, 2, 2)
        return where(rows == columns, a[:, ::-1, ::-1], -a[:, ::-1, ::-1])
    if n == 3:
        (p, q), (r, s) = ([roll(a, (i, j), (1, 2)) for j in (-1, -2)] for i in (-1, -2))
        return p * s - q * r

    def rule(op: Decomposition, a: ndarray, da: ndarray) -> Jvp:
        (found,) = op(a)
        return [found], [_adjugate_tangent(a, da, _largest(abs(wrap(stopped(found)))), det).mT]

    return _Direct(lambda x: [_adjugate(x).mT], [((n, n), a.dtype)], rule)(a)[0]


def _largest(x: ndarray) -> ndarray:
    """Return a mask that is true at the first largest element of each matrix."""
    rows, columns = index_grid(x, *x.shape[1:])
    place = x.reshape(len(x), x.shape[1] * x.shape[2]).argmax(1).astype(rows.dtype)
    return rows * x.shape[2] + columns == place[:, None, None]


def _triangular_adjugate(u: ndarray) -> ndarray:
    """Return the adjugates of upper triangles, by joining diagonal blocks in pairs.

    The adjugate of [[A, B], [0, C]] is [[adj A det C, -adj A B adj C], [0, det A adj C]], which
    needs no division.
    """
    count, n = u.shape[:2]
    size = 1 << (n - 1).bit_length()
    padded = identities(u, size, size)
    padded[:, :n, :n] = u
    dets = diagonals.diagonal(padded, axis1=1, axis2=2)[:, :, None, None]
    found = from_shape.ones_like(dets)
    while (half := found.shape[2]) < size:
        pairs = size // (2 * half)
        blocks = padded.reshape(count, pairs, 2 * half, pairs, 2 * half)
        corners = diagonals.diagonal(blocks, axis1=1, axis2=3).transpose(0, 3, 1, 2)
        first, second = found[:, ::2], found[:, 1::2]
        found = zeros_beside(u, count, pairs, 2 * half, 2 * half)
        found[..., :half, :half] = first * dets[:, 1::2]
        found[..., half:, half:] = second * dets[:, ::2]
        found[..., :half, half:] = -(first @ corners[..., :half, half:] @ second)
        dets = dets[:, ::2] * dets[:, 1::2]
    return found[:, 0, :n, :n]


def _adjugate(a: ndarray) -> ndarray:
    """Return the adjugates, as adj(U) M det(P), where the elimination M makes M A = U."""
    u, steps, signs = map(wrap, lu.triangular_form(a))
    pivots = diagonals.diagonal(u, axis1=1, axis2=2)[:, :, None]
    # Each row is divided by its pivot, so that the triangle's determinants are all 0 or 1.
    scales = where(pivots == 0, 1, pivots)
    rows, columns = index_grid(a, *a.shape[1:])
    unit = where(rows == columns, (pivots != 0).astype(a.dtype), u / scales)
    # The products of all scales but one are taken relative to the greatest, which keeps the range.
    is_least = _largest(-abs(scales))
    least = where(is_least, scales, 0).sum(1, keepdims=True)
    greatest = product_of_pivots(where(is_least, 1, scales)[:, :, 0] * signs)
    return _triangular_adjugate(unit) @ (least / scales * steps) * greatest[:, None, None]


def _adjugate_tangent(
    a: ndarray, da: ndarray, is_largest: ndarray, det: Callable[[ndarray], ndarray]
) -> ndarray:
    """Return the tangent of the adjugates, given the place of each matrix's largest cofactor.

    Let R be the inverse of what is left without that row and column, and c be that cofactor. Then
    the adjugate is c (x y + s R), where A x and y A are zero apart from one element, s. No terms
    of its tangent cancel as s goes to zero. The result may be NaN if the rank is below n - 1.
    """
    in_row, in_column = is_largest.any(2, keepdims=True), is_largest.any(1, keepdims=True)
    minor = where(in_row | in_column, is_largest.astype(a.dtype), a)
    row, column = where(in_row, a, 0).sum(1, keepdims=True), where(in_column, a, 0).sum(2)
    inverse = where(in_column.mT, 0, wrap(lu.solve(minor, lu.identity(a))[0]))
    # Near the rank n - 2, a product with the inverse would not give vectors that A annihilates.
    x = wrap(lu.solve(minor, where(in_row, 1, -column[:, :, None]))[0])
    y = wrap(lu.solve(minor.mT, where(in_column, 1, -row).mT)[0]).mT
    outer = x * y
    is_sound = abs(wrap(stopped(outer))).max((1, 2), keepdims=True) < MOST_RATIO
    cofactor = det(minor)[:, None, None] * where(is_sound, 1, numpy.float32(math.nan))
    both = outer + (row @ x) * inverse
    trace = (inverse.mT * da).sum((1, 2), keepdims=True)
    found = trace * both + (y @ da @ x) * inverse - x * (y @ da @ inverse) - inverse @ da @ both
    return cofactor * found
