"""A Kalman filter and smoother that track many targets through missing measurements."""

import numpy as np

SMALL = {"targets": 20, "steps": 15}
LARGE = {"targets": 100_000, "steps": 30}
RTOL = 1e-9


def setup(targets, steps):
    rng = np.random.default_rng(5)
    start = rng.multivariate_normal([0, 0, 1, -1], np.diag([9, 9, 1, 1]), targets)
    seen = start[:, :2] + np.multiply.outer(np.arange(steps) * 0.1, start[:, 2:])
    seen += rng.normal(scale=0.3, size=seen.shape)
    seen[rng.uniform(size=seen.shape[:2]) < 0.1] = np.nan
    return (seen,)


def run(seen):
    dt, one = 0.1, np.identity(2)
    move = np.block([[one, dt * one], [np.zeros((2, 2)), one]])
    noise = 0.05 * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], one)
    look = np.eye(2, 4)
    state = np.zeros((seen.shape[1], 4))
    spread = np.tile(10 * np.eye(4), (len(state), 1, 1))
    states, spreads, likelihood = [], [], 0.0
    for z in seen:
        state, spread = state @ move.T, move @ spread @ move.T + noise
        present = ~np.isnan(z).any(axis=-1)
        surprise = np.nan_to_num(z - state[:, :2])
        s = look @ spread @ look.T + 0.09 * one
        gain = spread @ look.T @ np.linalg.inv(s) * present[:, np.newaxis, np.newaxis]
        state = state + np.matvec(gain, surprise)
        spread = (np.eye(4) - gain @ look) @ spread
        distance = np.vecdot(surprise, np.linalg.solve(s, surprise[..., None]).squeeze(-1))
        likelihood -= 0.5 * np.sum(distance + np.linalg.slogdet(s).logabsdet, where=present)
        states.append(state)
        spreads.append(spread)
    smooth = np.array(states)
    for k in reversed(range(len(seen) - 1)):
        back = spreads[k] @ move.T @ np.linalg.inv(move @ spreads[k] @ move.T + noise)
        smooth[k] += np.einsum("...ij,...j", back, smooth[k + 1] - smooth[k] @ move.T)
    return {
        "smooth": smooth,
        "likelihood": likelihood,
        "error": np.nanmedian(np.hypot(*(smooth[..., :2] - seen).T), axis=0),
        "axes": np.linalg.eigvalsh(spread[:, :2, :2]),
        "heading": np.degrees(np.arctan2(state[:, 3], state[:, 2])) % 360,
    }
