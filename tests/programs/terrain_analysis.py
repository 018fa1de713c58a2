"""Slope, shading, drainage and land classes from an elevation model with voids."""

import numpy as np

SMALL = {"side": 48}
LARGE = {"side": 2048}
RTOL = 1e-9
VOID = -9999


def setup(side):
    rng = np.random.default_rng(14)
    ky, kx = np.ix_(np.fft.fftfreq(side), np.fft.rfftfreq(side))
    spectrum = np.exp(2j * np.pi * rng.random((side, kx.size))) / (np.hypot(kx, ky) + 0.01) ** 2
    height = np.fft.irfft2(spectrum)
    height = np.interp(height, (height.min(), height.max()), (-50, 900))
    height.flat[rng.choice(height.size, side, replace=False)] = VOID
    return (height,)


def run(height):
    z = np.where(height == VOID, np.nan, height)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(z, 1, "edge"), (3, 3))
    np.copyto(z, np.nanmean(windows, axis=(-2, -1)), where=np.isnan(z))
    dy, dx = np.gradient(z, 30.0, edge_order=2)
    slope, aspect = np.arctan(np.hypot(dx, dy)), np.arctan2(-dx, dy)
    sun, bearing = np.deg2rad([45, 315])
    shade = np.sin(sun) * np.cos(slope) + np.cos(sun) * np.sin(slope) * np.cos(bearing - aspect)

    steps = np.array(list(np.ndindex(3, 3))) - 1
    walled = np.pad(z, 1, constant_values=np.inf)
    around = [walled[1 + i : 1 + i + z.shape[0], 1 + j : 1 + j + z.shape[1]] for i, j in steps]
    way = steps[np.argmin(around, axis=0)]
    rows, columns = np.ogrid[: z.shape[0], : z.shape[1]]
    sink = np.ravel_multi_index((rows + way[..., 0], columns + way[..., 1]), z.shape).ravel()
    while not np.array_equal(sink, sink[sink]):
        sink = sink[sink]
    basins = np.bincount(sink)

    cover = np.piecewise(z, [z < 0, z > 600], [0, lambda h: 0.1 + 60 / h, 1])
    table, *_ = np.histogram2d(z.ravel(), np.rad2deg(slope).ravel(), [5, [0, 10, 25, 45, 90]])
    blocks = z.reshape(8, len(z) // 8, 8, -1).swapaxes(1, 2)
    land = np.ma.masked_less(z[::4, ::4], 0)
    return {
        "shade": shade,
        "basins": np.trim_zeros(np.sort(basins)),
        "cover": cover,
        "table": table,
        "relief": np.ptp(blocks, axis=(2, 3)),
        "land": land.mean(),
        "summit": np.array(np.unravel_index(np.nanargmax(z), z.shape)),
        "zones": np.digitize(z, np.quantile(z, np.r_[0.2:0.9:0.2])).astype("u1"),
        "profile": np.apply_along_axis(lambda row: row.max() - np.median(row), 1, z[:4]),
    }
