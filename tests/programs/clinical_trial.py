"""Survival curves and a logistic model, from a table with dates, labels and gaps."""

import io

import numpy as np

SMALL = {"patients": 300}
LARGE = {"patients": 100_000}
RTOL = 1e-8


def setup(patients):
    rng = np.random.default_rng(30)
    arm = rng.choice(["drug", "placebo"], patients)
    age = rng.normal(60, 10, patients).round(1)
    joined = np.datetime64("2021-03-01") + rng.integers(0, 200, patients)
    days = np.ceil(rng.exponential(np.where(arm == "drug", 500, 300) * 60 / age)).astype(int)
    left = joined + np.minimum(days, 400).astype("timedelta64[D]")
    lines = ["arm,age,joined,left,event"]
    for i in range(patients):
        shown = "" if i % 17 == 3 else f"{age[i]:.1f}"
        lines.append(f"{arm[i]},{shown},{joined[i]},{left[i]},{int(days[i] <= 400)}")
    return ("\n".join(lines),)


def survival(days, event):
    times, deaths = np.unique(days[event], return_counts=True)
    at_risk = days.size - np.searchsorted(np.sort(days), times)
    return times, np.cumprod(1 - deaths / at_risk)


def run(text):
    kinds = ["U8", float, "M8[D]", "M8[D]", int]
    table = np.genfromtxt(io.StringIO(text), kinds, delimiter=",", names=True)
    days = np.asarray((table["left"] - table["joined"]) / np.timedelta64(1, "D"))
    event, age = np.array(table["event"], bool), np.array(table["age"])
    np.putmask(age, np.isnan(age), np.nanmean(age))
    results = {}
    for arm in np.unique(table["arm"]):
        times, alive = survival(days[table["arm"] == arm], event[table["arm"] == arm])
        results[f"{arm} mean"] = np.trapezoid(alive, times)
        results[f"{arm} hazard"] = np.polyfit(times, -np.log(alive), 1)
        results[f"{arm} quartile"] = times[np.argmax(alive < 0.75)]

    x = np.column_stack(
        [np.ones(len(age)), (age - age.mean()) / age.std(ddof=1), table["arm"] == "drug"]
    )
    beta = np.zeros(3)
    while True:
        p = 1 / (1 + np.exp(-x @ beta))
        information = (x.T * p * (1 - p)) @ x
        step = np.linalg.lstsq(information, x.T @ (event - p), rcond=None)[0]
        beta += step
        if np.abs(step).max() < 1e-10:
            break
    band = np.select([age < 55, age < 65], ["young", "middle"], default="old")
    ranks = p.argsort(kind="stable").argsort()
    return results | {
        "odds": np.exp(beta),
        "errors": np.sqrt(np.diag(np.linalg.pinv(information))),
        "bands": np.unique_counts(band).counts,
        "ages": np.percentile(age, [25, 50, 75]),
        "auc": (ranks[event].mean() - (event.sum() - 1) / 2) / (~event).sum(),
    }
