"""Fit a hidden Markov model by Baum-Welch in log space, then decode with Viterbi."""

import numpy as np

SMALL = {"sequences": 8, "length": 20}
LARGE = {"sequences": 20_000, "length": 50}
RTOL = 1e-9
STATES, SYMBOLS = 3, 5


def setup(sequences, length):
    rng = np.random.default_rng(9)
    seen = (rng.poisson(0.4, (sequences, length)).cumsum(1) % SYMBOLS).astype(np.uint8)
    return seen, rng.dirichlet([3] * STATES, STATES), rng.dirichlet(np.ones(SYMBOLS), STATES)


def run(seen, moves, emits):
    count, length = seen.shape
    trail = np.empty(0)
    for _ in range(2):
        log_moves, evidence = np.log(moves), np.log(emits).T[seen]
        ahead = np.full((count, length, STATES), -np.inf)
        behind = np.zeros_like(ahead)
        ahead[:, 0] = evidence[:, 0] - np.log(STATES)
        for t in range(1, length):
            ahead[:, t] = np.logaddexp.reduce(ahead[:, t - 1, :, None] + log_moves, axis=1)
            ahead[:, t] += evidence[:, t]
            later = np.expand_dims(evidence[:, -t] + behind[:, -t], 1)
            np.logaddexp.reduce(log_moves + later, axis=2, out=behind[:, -t - 1])
        total = np.logaddexp.reduce(ahead[:, -1], -1)[:, None, None]
        trail = np.append(trail, total.sum())
        posterior = np.exp(ahead + behind - total)
        pairs = ahead[:, :-1, :, None] + log_moves + (evidence + behind - total)[:, 1:, None]
        moves = np.exp(pairs).sum(axis=(0, 1))
        emits = np.stack([posterior[seen == k].sum(0) for k in range(SYMBOLS)], axis=1)
        for matrix in (moves, emits):
            np.divide(matrix, matrix.sum(1)[:, None], out=matrix, where=matrix > 0)

    best, came_from = evidence[:, 0], np.zeros((length, count, STATES), dtype=np.intp)
    for t in range(1, length):
        options = best[..., None] + log_moves
        came_from[t] = options.argmax(1)
        best = np.take_along_axis(options, came_from[t][:, None], 1)[:, 0] + evidence[:, t]
    path = [best[0].argmax()]
    for t in range(length - 1, 0, -1):
        path.insert(0, came_from[t, 0, path[0]])
    return {
        "trail": trail,
        "moves": moves,
        "emits": emits,
        "path": np.array(path),
        "names": np.array([("low", "mid", "high")[state] for state in path]),
        "best": np.amax(best, axis=1),
    }
