"""Principal components by SVD, cross-checked by the covariance spectrum and a randomised sketch."""

import numpy as np

SMALL = {"n": 2_000, "dim": 60, "rank": 6}
LARGE = {"n": 40_000, "dim": 600, "rank": 20}
RTOL = 1e-9


def setup(n, dim, rank):
    rng = np.random.default_rng(9)
    factors = rng.normal(size=(n, rank)) * np.geomspace(10, 2, rank)
    X = factors @ rng.normal(size=(rank, dim)) + rng.normal(size=(n, dim)) + 5
    return X, rng.normal(size=(dim, rank + 8)), rank


def run(X, probe, rank):
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    U, s, Vt = np.linalg.svd(Z, full_matrices=False)
    biggest = np.abs(Vt[:rank]).argmax(axis=1)
    components = Vt[:rank] * np.sign(Vt[range(rank), biggest])[:, None]
    explained = s**2 / np.sum(s**2)
    approximation = U[:, :rank] @ np.diag(s[:rank]) @ Vt[:rank]

    values, vectors = np.linalg.eigh(np.cov(Z, rowvar=False))
    values, vectors = values[::-1], vectors[:, ::-1]
    projector = vectors[:, :rank].dot(vectors[:, :rank].T)

    Q, _ = np.linalg.qr(Z @ (Z.T @ (Z @ probe)))
    sketched = np.linalg.svd(Q.T @ Z, compute_uv=False)[:rank]
    return {
        "components": components,
        "scores": Z @ components.T,
        "explained": explained,
        "needed_for_90": int(np.searchsorted(explained.cumsum(), 0.9)) + 1,
        "residual": np.linalg.norm(Z - approximation, "fro"),
        "eigenvalues": values,
        "projector": projector,
        "sketched": sketched,
    }
