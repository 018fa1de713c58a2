"""Pseudo-spectral two-dimensional Navier-Stokes with dealiasing on a grid that is not a power
of two.
"""

import numpy as np

SMALL = {"n": 96, "steps": 15}
LARGE = {"n": 960, "steps": 20}
RTOL = 1e-10


def setup(n, steps):
    x = np.linspace(0, 2 * np.pi, n, endpoint=False)
    X, Y = np.meshgrid(x, x)
    return np.sin(X) * np.cos(2 * Y) + 0.6 * np.cos(3 * X + Y + 0.4) + 0.3 * np.sin(
        5 * Y - 2 * X
    ), steps


def run(w, steps):
    n = w.shape[0]
    kx = np.fft.rfftfreq(n, 1 / n)[None, :]
    ky = np.fft.fftfreq(n, 1 / n)[:, None]
    k2 = kx**2 + ky**2
    inv_k2 = np.divide(1, k2, out=np.zeros_like(k2), where=k2 > 0)
    keep = (abs(kx) < n // 3 - 0.5) & (abs(ky) < n // 3 - 0.5)
    dt, nu = 1 / n, 1e-3
    decay = np.exp(-nu * k2 * dt)

    def tendency(w_hat):
        psi = w_hat * inv_k2
        u, v = np.fft.irfft2(1j * ky * psi), np.fft.irfft2(-1j * kx * psi)
        wx, wy = np.fft.irfft2(1j * kx * w_hat), np.fft.irfft2(1j * ky * w_hat)
        return -np.fft.rfft2(u * wx + v * wy) * keep

    w_hat = np.fft.rfft2(w)
    for _ in range(steps):
        first = tendency(w_hat)
        second = tendency(decay * (w_hat + dt * first))
        w_hat = decay * (w_hat + 0.5 * dt * first) + 0.5 * dt * second
    w = np.fft.irfft2(w_hat, s=w.shape)
    shell = np.rint(np.sqrt(k2)).astype(int)
    spectrum = (
        np.bincount(shell.ravel(), weights=((w_hat * w_hat.conj()).real * inv_k2).ravel()) / n**4
    )
    autocorrelation = np.fft.fftshift(np.fft.ifft2(np.abs(np.fft.fft2(w)) ** 2).real) / w.size
    return {"vorticity": w, "spectrum": spectrum, "autocorrelation": autocorrelation}
