"""Poisson's equation on an L-shaped plate, with linear triangles."""

import numpy as np

SMALL = {"n": 8}
LARGE = {"n": 56}
RTOL = 1e-9


def setup(n):
    x, y = np.mgrid[-1 : 1 : (n + 1) * 1j, -1 : 1 : (n + 1) * 1j]
    points = np.c_[x.ravel(), y.ravel()]
    corner = np.arange(x.size).reshape(x.shape)[:-1, :-1].flatten()
    cells = np.r_["0,2", corner[:, None] + [0, n + 1, 1], corner[:, None] + [1, n + 1, n + 2]]
    cells = np.delete(cells, np.where((points[cells].mean(1) > 0).all(1))[0], axis=0)
    used, cells = np.unique(cells, return_inverse=True)
    return points[used], cells.reshape(-1, 3)


def run(points, cells):
    corners = np.concatenate([np.ones((*cells.shape, 1)), points[cells]], axis=-1)
    area = np.fabs(np.linalg.det(corners)) / 2
    slopes = np.linalg.inv(corners)[:, 1:]
    local = np.einsum("e,edi,edj->eij", area, slopes, slopes, optimize=True)
    stiffness = np.zeros((len(points),) * 2)
    np.add.at(stiffness, (cells[:, :, None], cells[:, None, :]), local)
    assert np.allclose(stiffness, stiffness.T)
    source = np.vectorize(lambda x, y: 1.0 if x < y else 2.0)(
        *(points[cells].mean(1) + [0.01, 0]).T
    )
    load = np.bincount(cells.flat, weights=np.repeat(area * source / 3, 3))

    sides = np.sort(cells[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))
    sides, shared = np.unique(sides, axis=0, return_counts=True)
    free = np.setdiff1d(np.arange(len(points)), sides[shared == 1])
    u = np.zeros(len(points))
    u[free] = np.linalg.solve(stiffness[np.ix_(free, free)], load[free])
    flux = np.linalg.norm((slopes * u[cells][:, None]).sum(-1), axis=1)
    rows, columns = np.nonzero(np.triu(abs(stiffness) > 1e-9))
    return {
        "u": u,
        "flux": flux,
        "mean_flux": np.average(flux, weights=area),
        "free": free,
        "energy": u.dot(stiffness).dot(u),
        "bandwidth": np.ptp(columns - rows),
    }
