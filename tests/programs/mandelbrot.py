"""Escape-time Mandelbrot image with boolean-mask updates and smooth colouring."""

import numpy as np

SMALL = {"width": 300, "height": 200, "iterations": 30}
LARGE = {"width": 4000, "height": 3000, "iterations": 30}
RTOL = 1e-7


def setup(width, height, iterations):
    y, x = np.ogrid[-1.19 : 1.21 : height * 1j, -1.97 : 0.73 : width * 1j]
    return x + 1j * y, iterations


def run(c, iterations):
    z = np.zeros_like(c)
    escaped_at = np.zeros(c.shape, dtype=int)
    active = np.ones(c.shape, dtype=bool)
    for i in range(1, iterations + 1):
        z[active] = z[active] ** 2 + c[active]
        gone = active & (np.abs(z) > 4)
        escaped_at[gone] = i
        active &= ~gone
        if not active.any():
            break
    smooth = np.zeros(c.shape)
    smooth[~active] = escaped_at[~active] + 1 - np.log2(np.log(abs(z[~active])))
    rows, cols = np.nonzero(active)
    return {
        "escaped_at": escaped_at,
        "smooth": smooth,
        "inside_fraction": np.count_nonzero(active) / active.size,
        "bounding_box": np.array([rows.min(), rows.max(), cols.min(), cols.max()]),
    }
