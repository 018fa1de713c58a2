"""The Bloch equations for one spin through a radio pulse, by fourth-order Runge-Kutta."""

import numpy as np

SMALL = {"steps": 250}
LARGE = {"steps": 5000}
RTOL = 1e-9


def setup(steps):
    return np.array([0.0, 0.0, 1.0]), np.linspace(0, 5, steps + 1)


def run(start, times):
    t1, t2, detuning = 8.0, 3.0, 1.5

    def slope(t, m):
        pulse = 4.4 * np.exp(-(((t - 0.6) / 0.2) ** 2)) + 8.9 * np.exp(-(((t - 2.5) / 0.2) ** 2))
        mx, my, mz = m
        return np.array(
            [
                detuning * my - mx / t2,
                pulse * mz - detuning * mx - my / t2,
                (1 - mz) / t1 - pulse * my,
            ]
        )

    history = np.empty((len(times), 3))
    history[0] = m = start
    for k in range(len(times) - 1):
        t, h = times[k], times[k + 1] - times[k]
        k1 = slope(t, m)
        k2 = slope(t + h / 2, m + h / 2 * k1)
        k3 = slope(t + h / 2, m + h / 2 * k2)
        k4 = slope(t + h, m + h * k3)
        m = m + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        history[k + 1] = m
    signal = np.hypot(history[:, 0], history[:, 1])
    return {"history": history, "peak_time": times[signal.argmax()], "length": np.linalg.norm(m)}
