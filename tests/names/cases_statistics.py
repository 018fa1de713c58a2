"""Quantiles, reductions that pass over NaN, covariance and histograms."""

METHODS = (
    "inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf",
    "hazen", "weibull", "linear", "median_unbiased", "normal_unbiased",
    "lower", "higher", "midpoint", "nearest",
)  # fmt: skip
ESTIMATORS = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")


def _medians(name):
    return [
        f"np.{name}(n, 1)",
        f"np.{name}(v)",
        f"np.{name}(np.copy(t), (0, -1), None, True, True)",
        f"np.{name}(a, 1, v[:3] / 2)",
        f"np.{name}(a, 2)",
    ]


def _quantiles(name, scale):
    return [
        f"np.{name}(n, {0.3 * scale}, 1)",
        f"np.{name}(np.copy(n), {0.3 * scale}, 1, v[:3] / 2, True, 'hazen')",
        f"np.{name}(n, [0, {0.5 * scale}], 1, None, False, 'inverted_cdf', True, weights=p)",
        f"np.{name}(a, {1.5 * scale})",
    ]


def _nan_folds(name):
    return [f"np.{name}(n)", f"np.{name}(n, 1, None, b[:, :1], True, 2, m)", f"np.{name}(n, 2)"]


def _nan_extremes(name):
    return [f"np.{name}(n)", f"np.{name}(n, 1, b[:, :1], True, 1, m)", f"np.{name}(n, where=m)"]


def _nan_searches(name):
    return [
        f"np.{name}(n)",
        f"np.{name}(n, 1, i[:3, None], keepdims=True)",
        f"np.{name}(n[:1], 0)",
    ]


def _nan_running(name):
    return [f"np.{name}(n)", f"np.{name}(n, 1, None, b)", f"np.{name}(n, 2)"]


def _nan_spreads(name):
    return [
        f"np.{name}(n)",
        f"np.{name}(n, 1, None, None, 2, True, where=m)",
        f"np.{name}(n, 0, out=v[:4] / 2, mean=b[:1], correction=1)",
        f"np.{name}(n, ddof=1, correction=1)",
    ]


CASES = {
    **{name: _medians(name) for name in ("median", "nanmedian")},
    **{name: _quantiles(name, 100) for name in ("percentile", "nanpercentile")},
    "quantile": [
        *_quantiles("quantile", 1),
        *(f"np.quantile(a, [0, 0.125, 0.3, 0.5, 1], 1, method={x!r})" for x in METHODS),
        "np.quantile(t, np.divide(i, 2), (0, 2))",
        "np.quantile(v, 1)",
        "np.quantile(v, 0.5, method='inverted_cdf', weights=i)",
        "np.quantile(v, 0.5, weights=r)",
        "np.quantile(v, 0.5, method='best')",
    ],
    "nanquantile": [*_quantiles("nanquantile", 1), "np.nanquantile(n, [0.5], method='nearest')"],
    **{name: _nan_folds(name) for name in ("nansum", "nanprod")},
    **{name: _nan_extremes(name) for name in ("nanmax", "nanmin")},
    **{name: _nan_searches(name) for name in ("nanargmax", "nanargmin")},
    **{name: _nan_running(name) for name in ("nancumsum", "nancumprod")},
    **{name: _nan_spreads(name) for name in ("nanvar", "nanstd")},
    "nanmean": [
        "np.nanmean(n)",
        "np.nanmean(n, 1, None, b[:, :1] / 2, True, where=m)",
        "np.nanmean(np.divide(n, 2), dtype=int)",
    ],
    "cov": [
        "np.cov(a)",
        "np.cov(v, bias=True)",
        "np.cov(a, b, False, ddof=2, dtype='complex128')",
        "np.cov(v, w, fweights=i, aweights=[1, 2, 0.5, 1, 3])",
        "np.cov(v, fweights=[0.5] * 5)",
        "np.cov(t)",
    ],
    "corrcoef": [
        "np.corrcoef(a)",
        "np.corrcoef(v)",
        "np.corrcoef(v, w, False, dtype='complex128')",
        "np.corrcoef(t)",
    ],
    "bincount": [
        "np.bincount(i)",
        "np.bincount(i, np.asarray(v), 6)",
        "np.bincount(np.asarray(r))",
        "np.bincount(np.negative(i))",
        "np.bincount(i, minlength=-1)",
    ],
    "digitize": [
        "np.digitize(n, r)",
        "np.digitize(a, [2, 1, 1, 0], True)",
        "np.digitize(z, r[::-1])",
        "np.digitize(a, v)",
    ],
    "histogram": [
        "np.histogram(a)",
        "np.histogram(np.real(n), 4, (-1, 1), weights=p)",
        "np.histogram(n, [-2, 0, 0.5, 2], density=True)",
        "np.histogram(a, r)",
        "np.histogram(n, 'auto')",
        "np.histogram(a, 0)",
    ],
    "histogram_bin_edges": [
        *(f"np.histogram_bin_edges(np.real(t), {x!r})" for x in ESTIMATORS),
        "np.histogram_bin_edges(t, 'fd', (0, 2))",
        "np.histogram_bin_edges(a, 'auto', weights=p)",
    ],
    "histogram2d": [
        "np.histogram2d(v, w)",
        "np.histogram2d(v, w, [2, [-20, 0, 20]], [(-2, 2), None], True, i)",
        "np.histogram2d(v, w, r)",
        "np.histogram2d(v, a)",
    ],
    "histogramdd": [
        "np.histogramdd(a, 2)",
        "np.histogramdd([v, w], (2, 3), [(-2, 2), None], True, i)",
        "np.histogramdd(v)",
        "np.histogramdd(a, [2, 2])",
    ],
}
