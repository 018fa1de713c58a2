"""A bucket model of snow, soil and river flow, which iterates over daily weather records."""

import numpy as np

SMALL = {"days": 5000}
LARGE = {"days": 90_000}
RTOL = 1e-10


def setup(days):
    rng = np.random.default_rng(22)
    season = np.cos(2 * np.pi * np.arange(days) / 365.25)
    rain = rng.gamma(0.7, 9, days) * (rng.random(days) < 0.4)
    return rain, 7 - 11 * season + rng.normal(scale=3, size=days)


def run(rain, temperature):
    capacity, snow, soil, ground = 150.0, 0.0, 75.0, 20.0
    flow = np.zeros_like(rain)
    for day, (water, degrees) in enumerate(zip(rain, temperature)):
        if degrees < 0:
            snow += water
            water = 0.0
        else:
            melt = min(snow, 2.5 * degrees)
            snow -= melt
            water = water + melt
            soil -= 0.2 * degrees * soil / capacity
        runoff = water * (soil / capacity) ** 2
        soil += water - runoff
        ground = 0.94 * ground + 0.6 * runoff
        flow[day] = 0.4 * runoff + 0.06 * ground

    low, spell, droughts = 0.5 * flow.mean(), 0, []
    for q in flow:
        if q < low:
            spell += 1
        elif spell:
            droughts.append(spell)
            spell = 0
    years = flow[: len(flow) // 365 * 365].reshape(-1, 365)
    return {
        "flow": flow,
        "floods": np.array([year.max() for year in years]),
        "droughts": np.array(droughts),
    }
