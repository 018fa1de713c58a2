"""A long trace is deblurred by a fixed number of BiCGSTAB steps, whose lengths are read only at
the end.
"""

import numpy as np

SMALL = {"n": 2**17, "steps": 4}
LARGE = {"n": 2**20, "steps": 6}
RTOL = 1e-8


def setup(n, steps):
    rng = np.random.default_rng(30)
    return rng.laplace(size=n), rng.uniform(0.2, 0.4, n), steps


def run(trace, echo, steps):
    def blur(x):
        return x + echo * np.roll(x, 7) - 0.25 * np.roll(x, -2)

    x = np.zeros_like(trace)
    r, p = trace.copy(), trace.copy()
    rho, lengths = trace @ r, []
    for _ in range(steps):
        v = blur(p)
        alpha = rho / (trace @ v)
        s = r - alpha * v
        t = blur(s)
        omega = (t @ s) / (t @ t)
        x += alpha * p + omega * s
        r = s - omega * t
        rho, previous = trace @ r, rho
        p = r + (rho / previous) * (alpha / omega) * (p - omega * v)
        lengths.append((alpha, omega))
    return {
        "reflectivity": x,
        "lengths": np.array(lengths),
        "residual": np.linalg.norm(r) / np.linalg.norm(trace),
    }
