"""Lloyd's k-means with farthest-point seeding on overlapping Gaussian blobs."""

import numpy as np

SMALL = {"n": 5_000, "dim": 8, "k": 6, "iterations": 15}
LARGE = {"n": 500_000, "dim": 32, "k": 32, "iterations": 15}
RTOL = 1e-10


def setup(n, dim, k, iterations):
    rng = np.random.default_rng(8)
    centres = rng.normal(scale=1.5, size=(k, dim))
    return centres[rng.integers(k, size=n)] + rng.normal(size=(n, dim)), k, iterations


def run(X, k, iterations):
    seeds = [X[0]]
    nearest = np.full(len(X), np.inf)
    for _ in range(k - 1):
        nearest = np.minimum(nearest, ((X - seeds[-1]) ** 2).sum(axis=1))
        seeds.append(X[nearest.argmax()])
    centres = np.array(seeds)
    norms = (X * X).sum(axis=1, keepdims=True)
    labels = np.full(len(X), -1)
    for _ in range(iterations):
        dist = norms - 2 * X @ centres.T + (centres**2).sum(axis=1)
        previous, labels = labels, np.argmin(dist, axis=1)
        if np.array_equal(labels, previous):
            break
        for j in range(k):
            members = X[labels == j]
            if len(members):
                centres[j] = members.mean(axis=0)
    inertia = dist[np.arange(len(X)), labels].sum()
    return {
        "centres": centres,
        "labels": labels,
        "inertia": float(inertia),
        "sizes": np.bincount(labels, minlength=k),
    }
