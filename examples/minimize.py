"""Relax a cluster of 13 atoms with SciPy's L-BFGS, on gradients from the GPU."""

import numpy
from scipy.optimize import minimize

import wgarray as np


def energy(coordinates):
    """The Lennard-Jones potential."""
    atoms = coordinates.reshape(-1, 3)
    i, j = np.triu_indices(len(atoms), 1)
    sixth = ((atoms[i] - atoms[j]) ** 2).sum(axis=1) ** -3
    return 4 * (sixth**2 - sixth).sum()


def main():
    golden = (1 + 5**0.5) / 2
    corners = [np.roll([0, a, b], k) for a in (-1, 1) for b in (-golden, golden) for k in range(3)]
    start = 0.6 * np.vstack([np.zeros(3), *corners]) + np.random.default_rng(0).normal(
        0, 0.05, (13, 3)
    )

    both = np.jit(np.value_and_grad(energy))

    def objective(x):  # SciPy's compiled code needs NumPy's own arrays
        value, gradient = both(x)
        return float(value), numpy.asarray(gradient)

    found = minimize(objective, numpy.asarray(start).ravel(), jac=True, method="L-BFGS-B")
    print(f"energy {found.fun:.4f} after {found.nfev} evaluations, from {energy(start):.4f}")


if __name__ == "__main__":
    main()
