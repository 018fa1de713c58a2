"""What a user might have saved. When a format changes, keep the old folders and write a new one:

python tests/compatibility/stored.py tests/compatibility/version2
"""

import pathlib
import pickle
import sys

import numpy

import wgarray as wg
from wgarray import nn

DTYPES = ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"]
INPUTS = numpy.arange(12, dtype="f4").reshape(4, 3) % 5


def arrays(np):
    found = {f"as_{np.dtype(x)}": np.arange(6).reshape(2, 3).astype(x) for x in DTYPES}
    return found | {"view": found["as_int32"][::-1, 1:].T, "empty": np.ones((0, 2))}


def parts():
    """A training run, whose state is in these and in `nn.get_rng_state`."""
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.25), nn.Linear(4, 1))
    optimizer = nn.optim.AdamW(model, lr=0.05)
    schedule = nn.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
    scaler = nn.amp.GradScaler(init_scale=4.0, growth_interval=3)
    return {"model": model, "optimizer": optimizer, "schedule": schedule, "scaler": scaler}


def train(model, optimizer, schedule, scaler):
    """Two steps. Returns the model's state."""
    for _ in range(2):
        scaler.step(optimizer, wg.grad(lambda m: scaler.scale((m(INPUTS) ** 2).mean()))(model))
        scaler.update()
        schedule.step()
    # The gradient of a bias before a normalisation is rounding error, which Adam magnifies.
    state = model.state_dict()
    return {name: x for name, x in state.items() if name not in ("0.bias", "1.running_mean")}


def generators():
    found = [wg.random.device_rng(1), wg.random.default_rng(2), wg.random.RandomState(3)]
    for generator in found:
        generator.random(3)
    return found


def write(folder):
    def dump(x, name):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(x, 4))

    folder.mkdir(exist_ok=True)
    found = arrays(wg)
    dump(found | {"scalar": found["as_float32"].max()}, "arrays")
    wg.save(folder / "view.npy", found["view"])
    wg.savez_compressed(folder / "arrays.npz", **found)
    dump(
        [(copy, twin.random(4).tolist()) for copy, twin in zip(generators(), generators())],
        "generators",
    )
    nn.manual_seed(0)
    run = parts()
    train(**run)
    state = {name: part.state_dict() for name, part in run.items()}
    nn.save(state | {"random": nn.get_rng_state()}, folder / "run.safetensors")
    nn.save(run["model"], folder / "model.safetensors")
    dump((run, nn.get_rng_state()), "run")
    wg.savez(folder / "two_steps_later.npz", **train(**run))


if __name__ == "__main__":
    write(pathlib.Path(sys.argv[1]))
