"""Sums, extremes and running totals."""


def _folds(name):
    return [
        f"np.{name}(a)",
        f"np.{name}(t, (0, -1), keepdims=True)",
        f"np.{name}(a, 0, 'float32', initial=3, where=m)",
        f"np.{name}(a, axis=1, out=v[:3])",
        f"np.{name}(a, 2)",
    ]


def _extremes(name):
    return [
        f"np.{name}(n, 1, keepdims=True)",
        f"np.{name}(a, 0, v[:4], initial=1, where=m)",
        f"np.{name}(a, where=m)",
    ]


def _truths(name):
    return [f"np.{name}(a)", f"np.{name}(a, 1, m[:, :1], True, where=m)", f"np.{name}(a, (0, 0))"]


def _searches(name):
    return [f"np.{name}(n)", f"np.{name}(a, 1, i[:3, None], keepdims=True)", f"np.{name}(a, (0,))"]


def _spreads(name):
    return [
        f"np.{name}(a)",
        f"np.{name}(a, 1, None, None, 1, True, where=m)",
        f"np.{name}(a, 0, out=v[:4] / 2, mean=b[:1], correction=1)",
        f"np.{name}(a, dtype='complex128')",
        f"np.{name}(a, ddof=1, correction=1)",
    ]


def _running(name):
    return [f"np.{name}(a)", f"np.{name}(a, 1, None, b)", f"np.{name}(z, 1, 'float32')"]


def _standard_running(name):
    return [
        f"np.{name}(v, include_initial=True)",
        f"np.{name}(a, axis=1, dtype=None, out=b)",
        f"np.{name}(a)",
    ]


CASES = {
    **{name: _folds(name) for name in ("sum", "prod")},
    **{name: _extremes(name) for name in ("max", "min", "amax", "amin")},
    **{name: _truths(name) for name in ("all", "any")},
    **{name: _searches(name) for name in ("argmax", "argmin")},
    **{name: _spreads(name) for name in ("var", "std")},
    **{name: _running(name) for name in ("cumsum", "cumprod")},
    **{name: _standard_running(name) for name in ("cumulative_sum", "cumulative_prod")},
    "ptp": ["np.ptp(n)", "np.ptp(a, 1, b[:, :1], True)", "np.ptp(a, 2)"],
    "count_nonzero": [
        "np.count_nonzero(n)",
        "np.count_nonzero(a, 1, keepdims=True)",
        "np.count_nonzero(a, 2)",
    ],
    "mean": [
        "np.mean(a)",
        "np.mean(a, 1, 'float32', None, True, where=m)",
        "np.mean(a, 0, out=v[:4] / 2)",
        "np.mean(a, 2)",
        "np.mean(z, 0)",
    ],
    "average": [
        "np.average(a, returned=True)",
        "np.average(t, (2, 1), np.transpose(p), True, keepdims=True)",
        "np.average(a, weights=v)",
        "np.average(v, weights=[0] * 5)",
    ],
    "diff": [
        "np.diff(a)",
        "np.diff(a, 2, 0, z, b)",
        "np.diff(v, 0)",
        "np.diff(v, -1)",
        "np.diff(z)",
    ],
}
