"""Four-index integral transformation, a second-order energy and a matrix-product-state norm by
einsum.
"""

import numpy as np

SMALL = {"orbitals": 14, "occupied": 4, "bond": 16, "sites": 12}
LARGE = {"orbitals": 76, "occupied": 16, "bond": 400, "sites": 30}
RTOL = 1e-10


def setup(orbitals, occupied, bond, sites):
    rng = np.random.default_rng(18)
    B = rng.normal(size=(2 * orbitals, orbitals, orbitals)) / orbitals
    B = B + B.swapaxes(1, 2)
    C = np.eye(orbitals) + 0.1 * rng.normal(size=(orbitals, orbitals))
    levels = np.concatenate(
        [np.linspace(-2, -0.5, occupied), np.linspace(0.3, 3, orbitals - occupied)]
    )
    return B, C, levels, occupied, rng.normal(size=(sites, bond, 2, bond))


def run(B, C, levels, occupied, mps):
    eri = np.einsum("Lpq,Lrs->pqrs", B, B, optimize=True)
    density = 2 * np.einsum("pi,qi", C[:, :occupied], C[:, :occupied])
    fock = np.einsum("pqrs,rs->pq", eri, density) - 0.5 * np.einsum("prqs,rs->pq", eri, density)
    mo = np.einsum("pi,qj,pqrs,rk,sl->ijkl", C, C, eri, C, C, optimize="greedy")
    o, v = slice(occupied), slice(occupied, None)
    ovov = mo[o, v, o, v]
    gap = levels[o, None] - levels[None, v]
    amplitudes = ovov / np.add.outer(gap, gap)
    energy = np.einsum("iajb,iajb->", amplitudes, 2 * ovov - ovov.transpose(0, 3, 2, 1))

    environment = np.eye(mps.shape[1])
    log_norm = 0.0
    for site in mps:
        half = np.tensordot(environment, site, axes=(1, 0))
        environment = np.tensordot(site, half, axes=([0, 1], [0, 1]))
        scale = np.trace(environment)
        environment /= scale
        log_norm += np.log(scale)
    return {
        "fock": fock,
        "energy": energy,
        "coulomb": np.einsum("iijj->ij", mo),
        "log_norm": log_norm,
        "environment": environment,
        "traces": np.einsum("...ii", B),
    }
