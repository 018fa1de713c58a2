"""The chain-ladder method completes a large triangle of insurance claims, a column at a time."""

import numpy as np

SMALL = {"periods": 730}
LARGE = {"periods": 3200}
RTOL = 1e-9


def setup(periods):
    rng = np.random.default_rng(28)
    age = np.arange(periods)
    paid = np.cumsum(rng.gamma(2.0, 50.0, (periods, periods)) * np.exp(-4 * age / periods), axis=1)
    paid[age[:, None] + age >= periods] = 0  # the future
    return (paid,)


def run(paid):
    periods = len(paid)
    factors, latest = np.ones(periods - 1), np.empty(periods)
    for age in range(periods - 1):
        known = periods - age - 1
        latest[known] = paid[known, age]
        factors[age] = paid[:known, age + 1].sum() / paid[:known, age].sum()
        paid[known:, age + 1] = factors[age] * paid[known:, age]
    latest[0] = paid[0, -1]
    reserve = paid[:, -1] - latest
    return {"factors": factors, "reserve": reserve, "total": reserve.sum()}
