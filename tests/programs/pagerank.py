"""PageRank, breadth-first depths and connected components from a skewed edge list."""

import numpy as np

SMALL = {"nodes": 10_000, "edges": 60_000}
LARGE = {"nodes": 500_000, "edges": 4_000_000}
RTOL = 1e-8


def setup(nodes, edges):
    rng = np.random.default_rng(20)
    src = rng.integers(0, nodes, edges)
    dst = (nodes * rng.random(edges) ** 3).astype(np.int64)
    return np.stack([src, dst], axis=1).astype(np.int32), nodes


def run(edges, n):
    edges = edges[edges[:, 0] != edges[:, 1]]
    src, dst = np.divmod(np.unique(edges[:, 0].astype(np.int64) * n + edges[:, 1]), n)
    degree = np.bincount(src, minlength=n)
    dangling = degree == 0
    rank = np.ones(n) / n
    for _ in range(100):
        flow = np.bincount(dst, weights=rank[src] / degree[src], minlength=n)
        updated = 0.15 / n + 0.85 * (flow + rank[dangling].sum() / n)
        change, rank = np.abs(updated - rank).sum(), updated
        if change < 1e-11:
            break

    depth = -np.ones(n, dtype=np.int32)
    depth[degree.argmax()] = 0
    level = 0
    while (frontier := dst[(depth[src] == level) & (depth[dst] < 0)]).size:
        level += 1
        depth[frontier] = level

    label = np.arange(n)
    while True:
        before = label.copy()
        np.minimum.at(label, src, label[dst])
        np.minimum.at(label, dst, label[src])
        label = label[label]
        if (label == before).all():
            break
    return {
        "rank": rank,
        "top": rank.argsort()[::-1][:10],
        "depth": depth,
        "components": len(np.unique(label)),
    }
