"""NumPy's chapter on statistics: averages, quantiles, correlations and histograms."""
