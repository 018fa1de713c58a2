"""Metropolis sampling of an enzyme's Michaelis-Menten constants, one random draw at a time."""

import numpy as np

SMALL = {"samples": 300}
LARGE = {"samples": 5000}
RTOL = 1e-9


def setup(samples):
    rng = np.random.default_rng(24)
    substrate = np.geomspace(0.05, 20, 24)
    return substrate, 3 * substrate / (1.2 + substrate) + rng.normal(scale=0.1, size=24), samples


def run(substrate, rate, samples):
    def log_posterior(theta):
        top, half, noise = np.exp(theta)
        misfit = (rate - top * substrate / (half + substrate)) / noise
        return -0.5 * np.sum(misfit**2) - rate.size * theta[2] - 0.125 * theta @ theta

    rng = np.random.default_rng(2024)
    theta, widths = np.array([1.0, 0.0, -2.0]), np.array([0.03, 0.1, 0.3])
    current = log_posterior(theta)
    chain, accepted = np.zeros((samples, 3)), np.zeros(3, dtype=int)
    for step in range(samples):
        which = rng.integers(3)
        proposal = theta.copy()
        proposal[which] += widths[which] * rng.normal()
        proposed = log_posterior(proposal)
        if np.log(rng.random()) < proposed - current:
            theta, current = proposal, proposed
            accepted[which] += 1
        chain[step] = theta
    kept = np.exp(chain[samples // 4 :])
    return {
        "mean": kept.mean(axis=0),
        "interval": np.percentile(kept, [5, 95], axis=0),
        "accepted": accepted,
    }
