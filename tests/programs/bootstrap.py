"""Bootstrap intervals, a permutation test and a jackknife drawn from a seeded generator."""

import numpy as np

SMALL = {"n": 300, "resamples": 1_000}
LARGE = {"n": 4_000, "resamples": 10_000}
RTOL = 1e-9


def setup(n, resamples):
    rng = np.random.default_rng(28)
    before = rng.gamma(3, 2, n)
    return before, 0.6 * before + rng.gamma(2, 1.35, n), resamples


def run(before, after, resamples):
    rng = np.random.default_rng(2024)
    n = before.size
    picks = rng.integers(0, n, size=(resamples, n))
    a, b = before[picks], after[picks]
    medians = np.median(b - a, axis=1)
    trimmed = np.sort(a, axis=1)[:, n // 10 : -(n // 10)].mean(axis=1)
    r = ((a * b).mean(1) - a.mean(1) * b.mean(1)) / (a.std(1) * b.std(1))
    low, high = np.percentile(medians, [2.5, 97.5])

    pooled = rng.permuted(np.tile(np.hstack([before, after]), (resamples, 1)), axis=1)
    null = pooled[:, n:].mean(axis=1) - pooled[:, :n].mean(axis=1)
    observed = after.mean() - before.mean()
    p_value = (np.sum(np.abs(null) >= abs(observed)) + 1) / (resamples + 1)

    folds = np.array_split(np.arange(n), 20)
    jackknife = np.array([np.var(np.delete(before, fold), ddof=1) for fold in folds])
    density, edges = np.histogram(np.arctanh(r), bins=25, density=True)
    return {
        "low": low,
        "high": high,
        "trimmed_se": trimmed.std(ddof=1),
        "p_value": p_value,
        "jackknife": jackknife,
        "density": density,
        "edges": edges,
    }
