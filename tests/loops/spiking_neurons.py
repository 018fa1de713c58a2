"""A small network of integrate-and-fire neurons, stepped with masks and lists of indices."""

import numpy as np

SMALL = {"steps": 300}
LARGE = {"steps": 6000}
RTOL = 1e-10


def setup(steps):
    rng = np.random.default_rng(27)
    cells = 120
    weights = rng.integers(1, 9, (cells, cells)) / 8 * (rng.random((cells, cells)) < 0.15)
    weights[96:] *= -4  # the inhibitory cells
    return weights, rng.uniform(14, 26, cells), rng.choice(cells, 6, replace=False), steps


def run(weights, drive, electrodes, steps):
    rest, threshold, leak = -65.0, -50.0, 0.05
    voltage = np.full(len(drive), rest)
    refractory, spikes = np.zeros(len(drive), dtype=int), np.zeros(len(drive), dtype=int)
    recording, raster = np.empty((steps, len(electrodes))), []
    for step in range(steps):
        awake = refractory == 0
        voltage[awake] += leak * (rest + drive[awake] - voltage[awake])
        refractory[~awake] -= 1
        fired = np.where(voltage > threshold)[0]
        if len(fired) > 0:
            voltage += weights[fired].sum(axis=0) * awake
            voltage[fired] = rest
            refractory[fired] = 3
            spikes[fired] += 1
            raster.append(fired)
        voltage[voltage < -80] = -80
        recording[step] = voltage[electrodes]
    return {
        "recording": recording,
        "raster": np.concatenate(raster),
        "silent": np.flatnonzero(spikes == 0),
        "busiest": np.sort(spikes)[-10:],
    }
