"""Heat spreading through a plate with one hot edge. Ordinary NumPy: nothing here knows of a GPU."""

import numpy as np


def simulate(n=520, steps=100):
    x = np.linspace(0, 1, n)
    u = 20 + 60 * np.exp(-((x[:, None] - 0.4) ** 2 + (x - 0.6) ** 2) / 0.01)
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u[0] = 100.0
        u[-1] = u[-2]
    return u
