"""Dynamic time warping of two gait recordings, filled in cell by cell and then traced back."""

import numpy as np

SMALL = {"n": 64}
LARGE = {"n": 300}
RTOL = 1e-10


def setup(n):
    rng = np.random.default_rng(21)
    t, s = np.linspace(0, 1, n), np.linspace(0, 1, n + n // 8)
    template = np.sin(6 * np.pi * t) * np.exp(-t)
    walk = np.sin(6 * np.pi * s**1.3) * np.exp(-s) + rng.normal(scale=0.05, size=s.size)
    return template, walk


def run(template, walk):
    n, m = len(template), len(walk)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            gap = abs(template[i - 1] - walk[j - 1])
            cost[i, j] = gap + min(cost[i - 1, j - 1], cost[i - 1, j], cost[i, j - 1])

    i, j, path = n, m, []
    while i > 0 and j > 0:
        path.append((i - 1, j - 1))
        move = np.argmin([cost[i - 1, j - 1], cost[i - 1, j], cost[i, j - 1]])
        if move != 2:
            i -= 1
        if move != 1:
            j -= 1
    path = np.array(path[::-1])
    return {
        "distance": cost[n, m] / len(path),
        "path": path,
        "residual": template[path[:, 0]] - walk[path[:, 1]],
    }
