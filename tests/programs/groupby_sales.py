"""Group-by, join, ranking and pivot over a sales ledger without a dataframe library."""

import numpy as np

SMALL = {"rows": 100_000, "customers": 2_000}
LARGE = {"rows": 4_000_000, "customers": 200_000}
RTOL = 1e-10


def setup(rows, customers):
    rng = np.random.default_rng(16)
    ids = 10**12 + 7919 * rng.permutation(customers)
    region = rng.integers(0, 8, customers, dtype=np.int8)
    return ids, region, rng.choice(ids, rows), rng.integers(0, 365, rows), rng.lognormal(3, 1, rows)


def run(ids, region, buyer, day, amount):
    keys, first, group, counts = np.unique(
        buyer, return_index=True, return_inverse=True, return_counts=True
    )
    totals = np.zeros(len(keys))
    np.add.at(totals, group, amount)
    last_day = np.full(len(keys), -1)
    np.maximum.at(last_day, group, day)

    order = np.argsort(buyer, kind="stable")
    starts = np.flatnonzero(np.r_[True, buyer[order][1:] != buyer[order][:-1]])
    largest = np.maximum.reduceat(amount[order], starts)
    spread = np.sqrt(
        np.add.reduceat((amount - (totals / counts)[group])[order] ** 2, starts) / counts
    )

    timeline = np.lexsort((day, buyer))
    visit = np.empty_like(timeline)
    visit[timeline] = np.arange(len(buyer)) - np.repeat(starts, counts)

    by_id = ids.argsort()
    buyer_region = region[by_id[np.searchsorted(ids, buyer, sorter=by_id)]]
    quarter = np.digitize(day, [90, 181, 273])
    pivot = np.zeros((8, 4))
    np.add.at(pivot, (buyer_region, quarter), amount)
    top = keys[np.argsort(-totals)[:20]]
    return {
        "keys": keys,
        "first_day": day[first],
        "totals": totals,
        "last_day": last_day,
        "largest": largest,
        "spread": spread,
        "visit": visit,
        "pivot": pivot,
        "top": top,
        "top_share": amount[np.isin(buyer, top)].sum() / amount.sum(),
        "lapsed": np.setdiff1d(ids, buyer[day > 340]),
    }
