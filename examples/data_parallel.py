"""Data-parallel training: each worker keeps a shard of the data, and gives its gradient.

python examples/data_parallel.py [DEVICE ...]    # one worker for each; by default, each GPU
"""

import sys

from distributed import Client

import wgarray as wg
from wgarray import nn
from wgarray.dask import local_cluster


def problem():
    """A model, and points to sort into those inside a sphere and those outside."""
    nn.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
    x = wg.random.default_rng(0).standard_normal((1001, 4), "float32")
    return model, x, ((x**2).sum(1) > 3.4).astype("int32")


def loss(model, x, y):
    return nn.losses.cross_entropy(model(x), y)


def on_shard(model, x, y):
    return wg.value_and_grad(loss)(model, x, y)


def scatter(client, x, y):
    """For each worker, its part of the data and that part's weight."""
    workers = list(client.nthreads())
    parts = zip(wg.array_split(x, len(workers)), wg.array_split(y, len(workers)))
    return [
        (client.scatter(part, workers=[worker]), len(part[0]) / len(x))
        for worker, part in zip(workers, parts)
    ]


def averaged(client, model, shards):
    """The loss and gradient of all the data."""
    sent = client.scatter([model], broadcast=True, hash=False)[0]
    results = client.gather([client.submit(on_shard, sent, *part) for part, _ in shards])
    weights = [weight for _, weight in shards]
    return wg.tree.map(lambda *parts: sum(w * x for w, x in zip(weights, parts)), *results)


def main():
    model, x, y = problem()
    optimizer = nn.optim.Adam(model, lr=0.03)
    with local_cluster(sys.argv[1:] or None) as cluster, Client(cluster) as client:
        shards = scatter(client, x, y)
        for step in range(1, 101):
            value, gradient = averaged(client, model, shards)
            optimizer.step(gradient)
            if step % 20 == 0:
                print(f"step {step}: loss {value:.4f}")
    print(f"accuracy on {len(shards)} worker(s): {(model(x).argmax(1) == y).mean():.1%}")


if __name__ == "__main__":
    main()
