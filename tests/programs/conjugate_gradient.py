"""Matrix-free preconditioned conjugate gradients for an implicit diffusion step, run to a
tolerance.
"""

import numpy as np

SMALL = {"n": 96}
LARGE = {"n": 2200}
RTOL = 1e-8


def setup(n):
    rng = np.random.default_rng(11)
    return 0.4 + rng.random((n, n)), rng.normal(size=n * n)


def run(absorption, b):
    def apply(vector):
        u = vector.reshape(absorption.shape)
        out = (4 + absorption) * u
        out[1:] -= u[:-1]
        out[:-1] -= u[1:]
        out[:, 1:] -= u[:, :-1]
        out[:, :-1] -= u[:, 1:]
        return out.ravel()

    jacobi = 1 / (4 + absorption).flatten()
    x = np.zeros_like(b)
    r = b - apply(x)
    p = jacobi * r
    rz = np.dot(r, p)
    target = 1e-10 * np.linalg.norm(b)
    residuals = []
    for iteration in range(1, 200):
        Ap = apply(p)
        alpha = rz / p.dot(Ap)
        x += alpha * p
        r -= alpha * Ap
        residuals.append(np.linalg.norm(r))
        if residuals[-1] < target:
            break
        z = jacobi * r
        rz, rz_old = np.vdot(r, z), rz
        p = z + (rz / rz_old) * p
    return {
        "x": x,
        "iterations": iteration,
        "early_residuals": np.log10(residuals[:10]),
        "solved": bool(np.allclose(apply(x), b, atol=1e-7)),
    }
