"""The polynomial functions."""

CASES = {
    "poly": ["np.poly(v)", "np.poly([1j, -1j, 2])", "np.poly([1j, 2])", "np.poly(a)"],
    "polyadd": ["np.polyadd(v, w[:2])", "np.polyadd(z, v)", "np.polyadd(a, v)"],
    "polysub": ["np.polysub(v[:3], w)", "np.polysub(v, a)"],
    "polymul": [
        "np.polymul(v, w)",
        "np.polymul([0, 0, 1, 2], z)",
        "np.polymul([0, 0], v)",
        "np.polymul(a, v)",
    ],
    "polydiv": [
        "np.polydiv(v, r[:3])",
        "np.polydiv(r[:2], r)",
        "np.polydiv([1, 3, 2], [1, 1])",
        "np.polydiv(v, [])",
    ],
    "polyder": [
        "np.polyder(v)",
        "np.polyder(v, m=2)",
        "np.polyder(v, 0)",
        "np.polyder(v, 7)",
        "np.polyder(v, -1)",
    ],
    "polyint": [
        "np.polyint(v)",
        "np.polyint(v, 2, k=w)",
        "np.polyint(v, m=3, k=z)",
        "np.polyint(v, 3, [1, 2])",
        "np.polyint(v, -1)",
    ],
    "polyval": [
        "np.polyval(v, a)",
        "np.polyval([1, -2, 0.5], z)",
        "np.polyval(v, 2)",
        "np.polyval(a, v[:4])",
        "np.polyval(np.poly1d([1, 2]), v)",
        "np.polyval(z, v)",
    ],
    "polyfit": [
        "np.polyfit(i, v, 1)",
        "np.polyfit([-1, 0, 2], a, 1, w=r[:3], cov=True)",
        "np.polyfit(i, v, deg=2, rcond=1e-9, full=True)",
        "np.polyfit(i, v, 1, cov='unscaled')",
        "np.polyfit([0, 1], v[:2], 1, cov=True)",
        "np.polyfit(i, v, -1)",
        "np.polyfit(i, a, 1)",
        "np.polyfit(i, v, 1, w=a)",
    ],
    "roots": ["np.roots(r)", "np.roots([0, 1, -3, 2, 0])", "np.roots(a)"],
}
