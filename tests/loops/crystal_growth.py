"""A million crystals grow in a cooled vessel. Each large step alternates with many small ones, for
the temperatures of the vessel and its controller.
"""

import numpy as np

SMALL = {"minutes": 2}
LARGE = {"minutes": 24}
RTOL = 1e-9


def setup(minutes):
    return np.random.default_rng(29).lognormal(0, 0.25, 1_000_000), minutes


def run(radius, minutes):
    # Heat flows between the liquor, the wall, the jacket and the thermometer.
    exchange = np.array(
        [[-0.4, 0.4, 0, 0], [1.5, -3.5, 2, 0], [0, 0.8, -0.8, 0], [5, 0, 0, -5]], dtype=float
    )
    temperatures, solute, integral, dt = np.full(4, 60.0), 2.0, 0.0, 0.01
    mass, log = np.mean(radius * radius * radius), []
    for minute in range(minutes):
        excess = solute - 1.8 * np.exp(0.02 * (temperatures[0] - 60))
        radius += 0.05 * excess * np.sqrt(radius)
        grown = np.mean(radius * radius * radius) - mass
        mass += grown
        solute -= 0.3 * grown

        for tick in range(100):
            error = 60 - 0.5 * (minute + tick * dt) - temperatures[3]
            integral += dt * error
            change = exchange @ temperatures
            change[0] += 2 * grown
            change[2] += max(-20.0, min(3 * error + 0.4 * integral, 20.0))
            temperatures += dt * change
        log.append([temperatures[0], solute, mass])
    return {"log": np.array(log), "temperatures": temperatures, "sample": radius[::1000]}
