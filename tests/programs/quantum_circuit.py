"""A state-vector simulation of a random circuit, with entanglement and sampling."""

from functools import reduce

import numpy as np

SMALL = {"qubits": 6, "layers": 3}
LARGE = {"qubits": 20, "layers": 4}
RTOL = 1e-9


def setup(qubits, layers):
    return (np.random.default_rng(12).uniform(0, 2 * np.pi, (layers, qubits, 2)),)


def apply(gate, state, *targets):
    count = len(targets)
    gate = np.reshape(gate, [2] * 2 * count)
    state = np.tensordot(gate, state, (range(count, 2 * count), targets))
    return np.moveaxis(state, range(count), targets)


def rotation(theta, phi):
    c, s = np.cos(theta / 2), np.sin(theta / 2)
    return np.array([[c, -s], [s, c]]) @ np.diag([1, np.exp(1j * phi)])


def run(angles):
    qubits = angles.shape[1]
    state = reduce(np.kron, [np.array([1, 1], complex) / np.sqrt(2)] * qubits)
    state = state.reshape((2,) * qubits)
    cnot = np.eye(4)[[0, 1, 3, 2]]
    for layer in angles:
        for q, (theta, phi) in enumerate(layer):
            state = apply(rotation(theta, phi), state, q)
        for q in range(qubits - 1):
            state = apply(cnot, state, q, q + 1)
    np.testing.assert_almost_equal(np.vdot(state, state), 1)

    halves = state.reshape(8, -1)
    density = halves @ halves.conj().T
    weights = np.linalg.svd(halves, compute_uv=False) ** 2
    chances = (state * state.conjugate()).real.ravel()
    signs = (-1.0) ** np.bitwise_count(np.arange(chances.size) & 0b101)
    shots = chances.cumsum().searchsorted(np.random.default_rng(1).random(500))
    bits = (shots[:, None] >> np.arange(qubits)) & 1
    return {
        "state": state,
        "entropy": -np.sum(weights * np.log(weights)),
        "zz": signs @ chances,
        "purity": np.real_if_close(np.trace(np.linalg.matrix_power(density, 2))),
        "likeliest": np.sort(np.argpartition(chances, -4)[-4:]),
        "pairs": np.corrcoef(bits, rowvar=False),
    }
