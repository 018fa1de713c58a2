"""Checkerboard Metropolis sweeps of the Ising model, at several temperatures at once."""

import numpy as np

SMALL = {"side": 32, "sweeps": 20}
LARGE = {"side": 1024, "sweeps": 20}
RTOL = 1e-12


def setup(side, sweeps):
    np.random.seed(3)
    return np.random.choice([-1, 1], (4, side, side)).astype(np.int8), sweeps


def neighbours(spins):
    return sum(np.roll(spins, step, axis) for step in (1, -1) for axis in (1, 2))


def run(spins, sweeps):
    rng = np.random.default_rng(8)
    beta = 1 / np.array([1.5, 2.0, 2.27, 3.5])[:, None, None]
    black = np.indices(spins.shape[1:]).sum(axis=0) % 2 == 0
    history = []
    for _ in range(sweeps):
        for colour in (black, ~black):
            cost = 2 * spins * neighbours(spins)
            flip = colour & (rng.random(spins.shape) < np.exp(-beta * cost))
            spins[flip] *= -1
        history.append([abs(lattice.mean()) for lattice in spins])
    history = np.array(history)
    power = np.abs(np.fft.fft2(spins)) ** 2
    correlation = np.fft.fftshift(np.fft.ifft2(power).real, axes=(1, 2)) / spins[0].size
    binder = 1 - np.mean(history**4, 0) / (3 * np.mean(history**2, 0) ** 2)
    return {
        "spins": spins,
        "history": history,
        "binder": binder,
        "correlation": correlation,
        "energy": -np.einsum("tij,tij->t", spins, neighbours(spins), dtype=np.int64) / 2,
    }
