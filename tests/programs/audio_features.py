"""A mel spectrogram, pitch and an envelope from 16-bit sound."""

import numpy as np

SMALL = {"seconds": 1}
LARGE = {"seconds": 600}
RTOL = 1e-8
RATE, FRAME, HOP = 8000, 256, 64


def setup(seconds):
    t = np.linspace(0, seconds, RATE * seconds, endpoint=False)
    tone = np.sin(2 * np.pi * (220 * t + 3 * np.sin(5 * t))) + 0.3 * np.sign(np.sin(900 * t + 0.1))
    hiss = np.random.RandomState(2).standard_normal(t.size)
    return (np.int16(np.rint(12000 * tone + 900 * hiss)),)


def mel_filters(count):
    mels = np.linspace(0, 2595 * np.log10(1 + RATE / 1400), count + 2)
    knots = 700 * (10 ** (mels / 2595) - 1)
    bins = np.fft.rfftfreq(FRAME, 1 / RATE)
    return np.vstack([np.interp(bins, knots[i : i + 3], [0, 1, 0]) for i in range(count)])


def run(samples):
    x = samples / np.iinfo(samples.dtype).max
    x = np.append(x[0], x[1:] - 0.97 * x[:-1])
    taps = np.sinc(0.5 * (np.arange(31) - 15)) * np.kaiser(31, 6)
    x = np.convolve(x, taps / taps.sum(), mode="same")
    padded = np.pad(x, FRAME // 2, mode="reflect")
    places = np.arange(FRAME) + HOP * np.arange(1 + len(x) // HOP).reshape(-1, 1)
    spectrum = np.fft.rfft(padded[places] * np.hanning(FRAME))
    with np.errstate(divide="ignore"):
        decibels = 10 * np.log10(np.abs(spectrum) ** 2 @ mel_filters(12).T)
    np.maximum(decibels, decibels.max() - 80, out=decibels)

    rebuilt = np.zeros_like(padded)
    np.add.at(rebuilt, places, np.fft.irfft(spectrum))
    lags = np.correlate(x[:1000], x[:1000], "full")[999:]
    period = 20 + np.argmax(lags[20:200])
    weights = np.zeros(len(x))
    weights[0] = weights[len(x) // 2] = 1
    weights[1 : len(x) // 2] = 2
    analytic = np.fft.ifft(np.fft.fft(x) * weights)
    return {
        "decibels": decibels,
        "rebuilt": rebuilt,
        "pitch": RATE / period,
        "cycle": x[period : 2 * period],
        "envelope": abs(analytic),
        "phase": np.unwrap(np.angle(analytic[:2000])),
        "crossings": np.count_nonzero(np.diff(np.signbit(x))),
    }
