"""An 8-bit photo pipeline: grey, median filter, equalise, Sobel, gamma table and overlay."""

import numpy as np

SMALL = {"height": 240, "width": 322}
LARGE = {"height": 3000, "width": 4002}
RTOL = 1e-12


def setup(height, width):
    rng = np.random.default_rng(15)
    y, x = np.mgrid[:height, :width]
    base = 60 + 70 * ((x // 40 + y // 30) % 2) + 40 * x // width
    image = (base[..., None] + rng.integers(0, 40, (height, width, 3))).astype(np.uint8)
    image[rng.random((height, width)) < 0.02] = 255
    return (image,)


def run(image):
    grey = (
        (image.astype(np.uint16) * np.array([77, 150, 29], np.uint16)).sum(axis=-1) >> 8
    ).astype(np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(grey, 1, mode="edge"), (3, 3))
    clean = np.median(windows, axis=(-2, -1)).astype(np.uint8)

    cdf = np.bincount(clean.ravel(), minlength=256).cumsum()
    darkest = cdf[cdf > 0][0]
    equalise = ((cdf - darkest).clip(0) * 255 // (cdf[-1] - darkest)).astype(np.uint8)
    flat = equalise[clean]

    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(flat, 1, mode="symmetric"), (3, 3))
    gx = np.einsum("ijkl,kl->ij", patches, sobel)
    gy = np.tensordot(patches, sobel.T, axes=2)
    edges = gx**2 + gy**2 > 400**2

    gamma = np.round(255 * (np.arange(256) / 255) ** 0.6).astype("uint8")
    overlay = np.take(gamma, np.dstack([flat] * 3))
    overlay[edges] = (255, 0, 0)
    h, w = flat.shape
    thumbnail = flat[: h - h % 4, : w - w % 4].reshape(h // 4, 4, w // 4, 4).mean(axis=(1, 3))
    return {
        "bgr": np.ascontiguousarray(np.rot90(overlay)[..., ::-1]),
        "thumbnail": thumbnail,
        "mask_bits": np.packbits(edges, axis=1),
        "wrapped_difference": grey - clean,
        "histogram": np.histogram(flat, bins=16, range=(0, 256))[0],
    }
