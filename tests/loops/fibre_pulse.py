"""A light pulse travels along an optical fibre, by the split-step method on a short grid."""

import numpy as np

SMALL = {"steps": 150}
LARGE = {"steps": 3000}
RTOL = 1e-9


def setup(steps):
    t = np.linspace(-12, 12, 256, endpoint=False)
    return t, (1.6 / np.cosh(t)).astype(complex), steps


def run(t, field, steps):
    dz, dt = 3 / steps, t[1] - t[0]
    omega = 2 * np.pi * np.fft.fftfreq(t.size, dt)
    linear = np.exp(dz * (-0.5j * omega**2 + 0.01j * omega**3 - 0.02))
    peaks, widths = np.zeros(steps), []
    for step in range(steps):
        field = np.fft.ifft(linear * np.fft.fft(field))
        power = np.abs(field) ** 2
        field *= np.exp(1j * dz * power)
        peaks[step] = power.max()
        if step % 10 == 0:
            centre = np.average(t, weights=power)
            widths.append(np.sqrt(np.average((t - centre) ** 2, weights=power)))
    return {
        "field": field,
        "spectrum": np.fft.fftshift(np.abs(np.fft.fft(field))),
        "peaks": peaks,
        "widths": np.array(widths),
    }
