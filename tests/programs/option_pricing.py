"""Black-Scholes prices for an option book and Monte Carlo prices for path-dependent options."""

import math

import numpy as np

SMALL = {"options": 50_000, "paths": 8_000, "dates": 50}
LARGE = {"options": 6_000_000, "paths": 250_000, "dates": 100}
RTOL = 1e-10


def setup(options, paths, dates):
    rng = np.random.default_rng(6)
    strike = rng.uniform(60, 140, options)
    expiry = rng.uniform(0.1, 3, options)
    vol = rng.uniform(0.1, 0.6, options)
    is_call = rng.random(options) < 0.5
    return strike, expiry, vol, is_call, rng.standard_normal((paths, dates))


def normal_cdf(x):
    return 0.5 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def run(strike, expiry, vol, is_call, shocks):
    spot, rate, sigma = 100.0, 0.03, 0.25
    d1 = (np.log(spot / strike) + (rate + vol**2 / 2) * expiry) / (vol * np.sqrt(expiry))
    d2 = d1 - vol * np.sqrt(expiry)
    side = np.where(is_call, 1, -1)
    price = side * (
        spot * normal_cdf(side * d1) - strike * np.exp(-rate * expiry) * normal_cdf(side * d2)
    )
    vega = spot * np.sqrt(expiry / (2 * np.pi)) * np.exp(-(d1**2) / 2)

    z = np.vstack([shocks, -shocks])
    dt = 1 / z.shape[1]
    paths = spot * np.exp(np.cumsum((rate - sigma**2 / 2) * dt + sigma * np.sqrt(dt) * z, axis=1))
    discount = np.exp(-rate)
    asian = discount * np.maximum(paths.mean(axis=1) - 100, 0)
    alive = ~(paths > 135).any(axis=1)
    barrier = discount * alive * (paths[:, -1] - 100).clip(min=0)
    drawdown = (1 - paths / np.maximum.accumulate(paths, axis=1)).max(axis=1)
    return {
        "price": price,
        "vega": vega,
        "asian": asian.mean(),
        "barrier": barrier.mean(),
        "asian_stderr": asian.std(ddof=1) / math.sqrt(len(asian)),
        "drawdown_95": np.quantile(drawdown, 0.95),
        "survivors": int(alive.sum()),
    }
