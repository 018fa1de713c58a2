"""The rules of reductions and other array primitives where they are hardest to get right."""

import math

import numpy
import pytest

import wgarray as wg
from wgarray import special
from wgarray.nn import functional

INF, NAN, LN2 = math.inf, math.nan, math.log(2)
BALANCE = numpy.array([[1, -1], [-1, 1]])


def running_sum(x):
    return wg.cumprod(x).sum()


# A function, a point, and the gradient and the Hessian there.
EXACT = {
    "prod, one zero": (wg.prod, [0, 2, 3], [6, 0, 0], [[0, 3, 2], [3, 0, 0], [2, 0, 0]]),
    "prod, two zeros": (wg.prod, [0, 0, 3], 0, [[0, 3, 0], [3, 0, 0], [0, 0, 0]]),
    "cumprod": (running_sum, [2, 0, 3], [1, 8, 0], [[0, 4, 0], [4, 0, 2], [0, 2, 0]]),
    "cumprod, unread": (
        lambda x: wg.cumprod(x)[1], [2, 3, NAN], [3, 2, 0], [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
    ),
    "tie": (lambda x: x.min() ** 2, [1, 1], 1, 0.5),
    "infinite tie": (wg.max, [INF, INF, 1], [0.5, 0.5, 0], 0),
    "nanmax": (lambda x: wg.nanmax(x) ** 2, [1, NAN], [2, 0], [[2, 0], [0, 0]]),
    "sort": (lambda x: wg.sort(x)[0] ** 2, [NAN, 1], [0, 2], [[0, 0], [0, 2]]),
    "logaddexp, large": (wg.logaddexp.reduce, [1e8, 1e8], 0.5, BALANCE / 4),
    "logaddexp2, large": (wg.logaddexp2.reduce, [-1e8, -1e8], 0.5, BALANCE * LN2 / 4),
    "logaddexp, no term": (wg.logaddexp.reduce, [0, -INF], [1, 0], 0),
    "hypot": (wg.hypot.reduce, [0, 2], [0, 1], [[0.5, 0], [0, 0]]),
    "max pool": (
        lambda x: functional.max_pool1d(x[None, None], 2).sum() ** 2,
        [1, -INF], [2, 0], [[2, 0], [0, 0]],
    ),
}  # fmt: skip
# Here NaN will do as well, for each number.
TRUE_OR_NAN = {
    "hypot, zero": (lambda x: wg.hypot.reduce(x) ** 2, [0, 0], 0, 2 * numpy.eye(2)),
    "hypot, infinite": (wg.hypot.reduce, [INF, 2], [1, 0], 0),
    "logaddexp, infinite": (wg.logaddexp.reduce, [INF, 1], [1, 0], 0),
    "prod of roots": (lambda x: wg.prod(wg.sqrt(x * wg.ones(2, "f4"))), [0], 1, 0),
    "max of roots": (lambda x: wg.cos(wg.sqrt(x).max()), [0], -0.5, 1 / 12),
}


def derivatives(f, point):
    """Return the gradient and the Hessian, first from forward mode and then from reverse mode."""
    x = wg.array(point, "f4")
    found = wg.jacfwd(f), wg.hessian(f), wg.grad(f), wg.jacrev(wg.grad(f))
    return [numpy.array(derivative(x)) for derivative in found]


@pytest.mark.parametrize("name", EXACT)
def test_true_derivatives(name):
    f, point, *true = EXACT[name]
    for got, want in zip(derivatives(f, point), true * 2):
        numpy.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("name", TRUE_OR_NAN)
def test_no_other_finite_derivatives(name):
    f, point, *true = TRUE_OR_NAN[name]
    for got, want in zip(derivatives(f, point), true * 2):
        assert (~numpy.isfinite(got) | numpy.isclose(got, want)).all(), got


def test_cholesky_has_no_slope_in_the_triangle_that_it_does_not_read():
    def f(a):
        return wg.linalg.cholesky(wg.sqrt(a)).sum()

    for got, want in zip(derivatives(f, [[16, 0], [4, 4]]), derivatives(f, [[16, 1], [4, 4]])):
        assert numpy.isfinite(got).all() and (got == want).all()


@pytest.mark.parametrize("tokens", [2, 8], ids=["formula", "kernels"])
def test_a_query_that_sees_no_key_has_no_derivatives(tokens):
    rows = numpy.random.default_rng(0).standard_normal((tokens, 4), "f4")
    mask = numpy.tri(tokens, k=-1, dtype=bool)

    def attended(x, first=0):
        query, key = rows[first:] * x[0], rows * x[1]
        return (functional.scaled_dot_product_attention(query, key, key, mask[first:]) ** 2).sum()

    without = derivatives(lambda x: attended(x, 1), [1, 0.5])
    for got, want in zip(derivatives(attended, [1, 0.5]), without):
        numpy.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("derivative", [wg.grad, wg.jacfwd])
def test_states_that_cannot_be_reached_leave_the_slopes_of_a_lattice_finite(derivative):
    def best_paths(scores):
        alpha = wg.where(wg.arange(3) == 0, scores[0], -INF)
        for row in scores[1:]:
            moved = wg.concatenate([[-INF], alpha[:-1]])
            alpha = special.logsumexp(wg.stack([alpha, moved]), 0) + row
        return alpha[-1]

    assert derivative(best_paths)(wg.ones((3, 3))).tolist() == numpy.eye(3).tolist()
