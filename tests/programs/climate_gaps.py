"""Climatology, anomalies, percentiles and gap filling for gridded temperatures with missing
values.
"""

import warnings

import numpy as np

SMALL = {"years": 10, "nlat": 18, "nlon": 36}
LARGE = {"years": 40, "nlat": 90, "nlon": 180}
RTOL = 1e-9


def setup(years, nlat, nlon):
    rng = np.random.default_rng(17)
    lat = np.linspace(-85, 85, nlat)
    month = np.arange(12 * years).reshape(-1, 1, 1)
    season = 10 * np.sin(2 * np.pi * month / 12) * (lat / 90)[:, None]
    field = 30 * np.cos(np.radians(lat))[:, None] + season + 0.003 * month
    field = field + rng.normal(size=(12 * years, nlat, nlon))
    field[rng.random(field.shape) < 0.1] = np.nan
    field[:, 2:4, 5:9] = np.nan
    return field, lat


def run(field, lat):
    months, nlat, nlon = field.shape
    with warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        climatology = np.nanmean(field.reshape(-1, 12, nlat, nlon), axis=0)
        anomaly = field - np.tile(climatology, (months // 12, 1, 1))
        sigma = np.nanstd(anomaly, axis=0, ddof=1)
        bands = np.nanpercentile(anomaly, [5, 50, 95], axis=0)
        extremes = np.nanmax(field, axis=0) - np.nanmin(field, axis=0)
        valid = np.isfinite(anomaly)
        hot = (anomaly > 2 * sigma).sum(axis=0) / valid.sum(axis=0)
    weights = np.cos(np.deg2rad(lat))[:, None] * valid
    series = np.nansum(anomaly * weights, axis=(1, 2)) / weights.sum(axis=(1, 2))
    last_seen = np.where(~np.isnan(field), np.arange(months)[:, None, None], 0)
    np.maximum.accumulate(last_seen, axis=0, out=last_seen)
    filled = np.take_along_axis(field, last_seen, axis=0)
    warmest = np.unravel_index(np.nanargmax(anomaly), anomaly.shape)
    return {
        "sigma": sigma,
        "bands": bands,
        "range": extremes,
        "hot_fraction": hot,
        "series": series,
        "filled": np.nan_to_num(filled, nan=-99.0),
        "warmest": np.array(warmest),
        "zonal_median": np.nanmedian(field, axis=(0, 2)),
    }
