"""Sums, extremes and running totals."""

CASES = {
    "sum": [
        "np.sum(a)",
        "np.sum(t, (0, -1), keepdims=True)",
        "np.sum(a, 0, 'float32', initial=3, where=m)",
        "np.sum(a, axis=1, out=v[:3])",
        "np.sum(a, 2)",
    ],
}
