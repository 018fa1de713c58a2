"""D2Q9 lattice Boltzmann flow past a cylinder with bounce-back walls."""

import numpy as np

SMALL = {"nx": 120, "ny": 48, "steps": 40}
LARGE = {"nx": 1200, "ny": 300, "steps": 25}
RTOL = 1e-10

CX = [0, 1, 0, -1, 0, 1, -1, -1, 1]
CY = [0, 0, 1, 0, -1, 1, 1, -1, -1]
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def equilibrium(rho, ux, uy):
    w = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
    cu = 3 * (ux[..., None] * CX + uy[..., None] * CY)
    return rho[..., None] * w * (1 + cu + cu**2 / 2 - 1.5 * (ux**2 + uy**2)[..., None])


def setup(nx, ny, steps):
    y, x = np.indices((ny, nx))
    solid = (x - nx // 4) ** 2 + (y - ny // 2) ** 2 < (ny // 6) ** 2
    f = equilibrium(np.ones((ny, nx)), np.full((ny, nx), 0.08), 0.005 * np.sin(2 * np.pi * x / nx))
    return f, solid, steps


def run(f, solid, steps):
    f = f.copy()
    tau = 0.7
    for _ in range(steps):
        for i, (cx, cy) in enumerate(zip(CX, CY)):
            f[:, :, i] = np.roll(f[:, :, i], (cy, cx), axis=(0, 1))
        bounced = f[solid][:, OPPOSITE]
        rho = f.sum(axis=2)
        ux = np.dot(f, CX) / rho
        uy = np.dot(f, CY) / rho
        f -= (f - equilibrium(rho, ux, uy)) / tau
        f[solid, :] = bounced
    ux[solid] = uy[solid] = 0
    curl = np.roll(uy, -1, 1) - np.roll(uy, 1, 1) - np.roll(ux, -1, 0) + np.roll(ux, 1, 0)
    curl[solid] = np.nan
    return {"rho": rho, "ux": ux, "curl": curl, "mass": f.sum()}
