"""Gaussian process regression by Cholesky with a marginal-likelihood search over length scales."""

import numpy as np

SMALL = {"n": 250, "m": 150}
LARGE = {"n": 2_300, "m": 1_500}
RTOL = 1e-8


def setup(n, m):
    rng = np.random.default_rng(12)
    X = rng.uniform(-3, 3, (n, 2))
    y = np.sinc(X[:, 0] / 2) * np.cos(X[:, 1]) + 0.1 * rng.standard_normal(n)
    return X, y, rng.uniform(-3, 3, (m, 2))


def kernel(A, B, length):
    sq = np.subtract.outer(A[:, 0], B[:, 0]) ** 2 + np.subtract.outer(A[:, 1], B[:, 1]) ** 2
    return np.exp(-0.5 * sq / length**2)


def fit(X, y, length):
    K = kernel(X, X, length)
    K[np.diag_indices_from(K)] += 0.1**2
    L = np.linalg.cholesky(K)
    alpha = np.linalg.solve(L.T, np.linalg.solve(L, y))
    evidence = -0.5 * y @ alpha - np.log(L.diagonal()).sum() - 0.5 * len(y) * np.log(2 * np.pi)
    return evidence, K, L, alpha


def run(X, y, X_new):
    lengths = [0.5, 1.5, 4.0]
    evidence = [fit(X, y, length)[0] for length in lengths]
    best = lengths[np.argmax(evidence)]
    _, K, L, alpha = fit(X, y, best)
    cross = kernel(X, X_new, best)
    v = np.linalg.solve(L, cross)
    variance = 1 - np.einsum("ij,ij->j", v, v)
    return {
        "evidence": np.array(evidence),
        "length": best,
        "mean": cross.T @ alpha,
        "std": np.sqrt(variance),
        "logdet": np.linalg.slogdet(K).logabsdet,
    }
