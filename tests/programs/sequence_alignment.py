"""Align DNA reads to a reference, and count its k-mers."""

import numpy as np

SMALL = {"length": 3000, "reads": 12}
LARGE = {"length": 200_000, "reads": 64}
RTOL = 1e-12


def setup(length, reads):
    rng = np.random.default_rng(21)
    genome = "".join(rng.choice(list("ACGT"), length, p=[0.3, 0.2, 0.2, 0.3]))
    pieces = [genome[start : start + 30] for start in rng.integers(0, length - 30, reads)]
    return genome, [piece[:11] + "G" + piece[13:] + "A" for piece in pieces]


def encode(text):
    table = np.full(256, 255, dtype=np.uint8)
    table[np.frombuffer(b"ACGT", dtype=np.uint8)] = range(4)
    return table[np.frombuffer(text.encode(), dtype=np.uint8)]


def run(genome, reads):
    reference, queries = encode(genome), np.stack([encode(read) for read in reads])
    scores = np.where(np.eye(4, dtype=bool), 2, -3)
    gaps = 2 * np.arange(len(reference) + 1)
    row = np.zeros((len(queries), len(reference) + 1), int)
    for column in queries.T:
        best = np.maximum(row[:, :-1] + scores[column][:, reference], row[:, 1:] - 2)
        best = np.insert(best.clip(min=0), 0, 0, axis=1)
        row = np.maximum.accumulate(best + gaps, axis=1) - gaps

    words = np.lib.stride_tricks.sliding_window_view(reference, 4) @ 4 ** np.arange(3, -1, -1)
    counts = np.bincount(words, minlength=256)
    common = np.argsort(counts, kind="stable")[::-1][:3]
    letters = np.array(list("ACGT"))[np.transpose(np.unravel_index(common, (4,) * 4))]
    share = counts[counts > 0] / counts.sum()
    edges = np.flatnonzero(np.diff(reference, prepend=9, append=9))
    return {
        "ends": row.argmax(1),
        "scores": row.max(1),
        "counts": counts,
        "common": np.array(["".join(word) for word in letters]),
        "entropy": -np.dot(share, np.log2(share)),
        "longest_run": np.ediff1d(edges).max(),
        "gc": np.convolve(np.isin(reference, (1, 2)), np.ones(50) / 50, "valid"),
        "packed": np.packbits(np.unpackbits(reference[:, None], axis=1)[:, -2:]),
    }
