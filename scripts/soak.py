"""Check that memory stays flat in a long job.

    python scripts/soak.py training [--steps 100000]    # a small network, with and without jit
    python scripts/soak.py shapes [--steps 100000]      # a shape that never comes twice

The first third of the steps fills the caches; for the shapes it must be 10,000 steps or more. If a
measure later passes its greatest value in that warm-up by more than its slack, the status is 1.
"""

import argparse
import functools
import gc
import math
import os
import sys
from collections.abc import Iterator

import numpy

import wgarray as wg
from wgarray import nn
from wgarray._engine.open_devices import stream_of

SAMPLES = 60
FEW_ROWS = 4
CHECK_EVERY = 50  # steps between reads of a result, so that work also piles up unread

# The growth allowed after the warm-up, as a share and an amount. Caches peak at different times,
# and a rare shape may still need a kernel or a buffer.
SLACK = {
    "Python blocks": (0.03, 0),
    "peak resident bytes": (0.03, 0),
    "device bytes in use": (0, 0),
    "device bytes pooled": (0.25, 0),
    "compiles": (0, 4),
    "unbounded cache entries": (0, 0),
}


def training(steps: int) -> Iterator[None]:
    nn.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 2)
    )
    optimizer = nn.optim.AdamW(model, lr=0.01)
    schedule = nn.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def loss(model: nn.Module, x: wg.ndarray, y: wg.ndarray) -> wg.ndarray:
        return nn.losses.cross_entropy(model(x), y)

    def step(x: wg.ndarray, y: wg.ndarray) -> wg.ndarray:
        value, gradient = wg.value_and_grad(loss)(model, x, y)
        optimizer.step(gradient)
        schedule.step()
        return value

    compiled, rng = wg.jit(step), numpy.random.default_rng(0)
    for number in range(steps):
        x = rng.standard_normal((32, 4), "float32")
        y = (x[:, 0] * x[:, 1] > 0).astype("int32")
        value = (compiled if number % 4 else step)(wg.asarray(x), wg.asarray(y))
        if number % CHECK_EVERY == 0 and not math.isfinite(value):
            sys.exit(f"the loss is {value} at step {number}")
        yield


def _mixture(np, x):
    """Views, a write, a fused loop, a reduction and a product, exact on small whole numbers."""
    x[1:, :, ::2] += x[:-1, :, ::2]
    rows = np.maximum(x - 2, 0).reshape(len(x), -1)
    return (rows @ x.reshape(len(x), -1).T).max(1)


def shapes(steps: int) -> Iterator[None]:
    rng, side = numpy.random.default_rng(0), math.ceil(steps ** (1 / 3))
    # Products of few rows take a path of their own, whose caches must fill in the warm-up too.
    codes = sorted(rng.permutation(side**3)[:steps], key=lambda code: code >= FEW_ROWS * side**2)
    for number, code in enumerate(codes):
        shape = [2 + int(n) for n in numpy.unravel_index(code, (side,) * 3)]
        host = rng.integers(4, size=shape, dtype="int8").astype("float32")
        found = _mixture(wg, wg.asarray(host))
        wg.flush()  # or a result that is dropped unread would never be computed
        if number % CHECK_EVERY == 0 and found.tolist() != _mixture(numpy, host).tolist():
            sys.exit(f"a wrong result for the shape {shape}")
        yield


def peak_resident_bytes() -> int:
    """It includes the driver's own memory. Windows does not report it this way."""
    if sys.platform == "win32":
        return 0
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def unbounded_cache_entries() -> int:
    kind = type(functools.cache(len))
    memos = [x for x in gc.get_objects() if type(x) is kind and x.__module__.startswith("wgarray")]
    return sum(info.currsize for x in memos if (info := x.cache_info()).maxsize is None)


def measure() -> dict[str, int]:
    wg.synchronize()
    gc.collect()
    stats, pool = wg.stats(), stream_of().runtime.pool
    return {
        "peak resident bytes": peak_resident_bytes(),
        "device bytes in use": stats["bytes_in_use"],
        "device bytes pooled": pool._idle_bytes,
        "compiles": stats["compiles"],
        "unbounded cache entries": unbounded_cache_entries(),
    }


def soak(job: Iterator[None], steps: int) -> list[str]:
    """Run a job, print each measure's peak in the warm-up and after, and name those that grew."""
    samples, marks = [], {steps * n // SAMPLES for n in range(1, SAMPLES + 1)}
    blocks = 0  # followed at every step, since some caches empty themselves when full
    for done, _ in enumerate(job, 1):
        blocks = max(blocks, sys.getallocatedblocks())
        if done in marks:
            samples.append(measure() | {"Python blocks": blocks})
    warm, grown = len(samples) // 3, []
    print(f"{'':24}{'warm-up':>14}{'after':>14}")
    for name, (share, amount) in SLACK.items():
        values = [sample[name] for sample in samples]
        before, after = max(values[:warm]), max(values[warm:])
        print(f"{name:24}{before:14,}{after:14,}")
        if after > before * (1 + share) + amount:
            grown.append(name)
    return grown


def main() -> None:
    jobs = {"training": training, "shapes": shapes}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--steps", type=int, default=100_000)
    options = parser.parse_args()
    if options.steps < SAMPLES:
        parser.error(f"--steps must be at least {SAMPLES}")
    os.environ["WGARRAY_PLACEMENT"] = "device"  # or these small steps would hardly use it
    if grown := soak(jobs[options.job](options.steps), options.steps):
        sys.exit(f"these grew: {', '.join(grown)}")


if __name__ == "__main__":
    main()
