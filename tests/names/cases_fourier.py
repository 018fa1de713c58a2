"""`numpy.fft`. Few lengths occur, since each costs a compile."""

CASES = {
    "fft.fftfreq": [
        "np.fft.fftfreq(5)",
        "np.fft.fftfreq(4, d=0.5)",
        "np.fft.fftfreq(0)",
        "np.fft.fftfreq(np.sum([2, 3]))",
        "np.fft.fftfreq(2.0)",
    ],
    "fft.rfftfreq": ["np.fft.rfftfreq(5)", "np.fft.rfftfreq(4, d=0.5)", "np.fft.rfftfreq(2.0)"],
    "fft.fftshift": [
        "np.fft.fftshift(t)",
        "np.fft.fftshift(a, axes=0)",
        "np.fft.fftshift(a, np.sum([0, 1]))",
        "np.fft.fftshift(a, (0, 2))",
    ],
    "fft.ifftshift": [
        "np.fft.ifftshift(v)",
        "np.fft.ifftshift(t, axes=(1, -1))",
        "np.fft.ifftshift(a, 2)",
    ],
}

for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    CASES[f"fft.{name}"] = [
        f"np.fft.{name}(a)",
        f"np.fft.{name}(np.transpose(a), 4, 0, 'ortho')",
        f"np.fft.{name}(a, n=4, norm='forward', out=np.fft.{name}(b, 4))",
        f"np.fft.{name}(a, 0)",
        f"np.fft.{name}(a, axis=2)",
        f"np.fft.{name}(a, norm='unit')",
    ]

for name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"):
    CASES[f"fft.{name}"] = [
        f"np.fft.{name}(s)",
        f"np.fft.{name}(a, (4, 4), (0, 1), 'ortho')",
        f"np.fft.{name}(s, axes=(1, 0), out=np.fft.{name}(h, axes=(1, 0)))",
        f"np.fft.{name}(a, (4,), (0, 1))",
        f"np.fft.{name}(a, axes=(0, 2))",
    ]

CASES["fft.fft"] += ["np.fft.fft(a, out=m)", "np.fft.fft(a, 5, out=m)"]
