"""Train a small transformer to predict the next byte of a text file, and let it write.

    python examples/train_text.py FILE [--steps N] [--width N] [--plot FILE] [--save FILE]

It needs the `demo` and `examples` extras.
"""

import argparse
import pathlib

from gpt2 import GPT2, decoder
from plots import plot_losses
from tqdm import trange

import wgarray as wg
from wgarray import nn
from wgarray.nn.optim import lr_scheduler


def loss(model, windows):
    logits = model(windows[:, :-1])
    return nn.losses.cross_entropy(logits.reshape(-1, 256), windows[:, 1:].reshape(-1))


def train(model, text, steps, batch, lr):
    """Each step's loss."""
    data, rng = wg.asarray(list(text), "int32"), wg.random.device_rng(0)
    matrices = [x for x in model.parameters() if x.ndim > 1]
    vectors = [x for x in model.parameters() if x.ndim == 1]
    optimizer = nn.optim.AdamW([{"params": matrices}, {"params": vectors, "weight_decay": 0}], lr)
    warm = steps // 20 + 1
    stages = [
        lr_scheduler.LinearLR(optimizer, 0.1, total_iters=warm),
        lr_scheduler.CosineAnnealingLR(optimizer, steps),
    ]
    schedule = lr_scheduler.SequentialLR(optimizer, stages, [warm])

    @wg.jit
    def step():
        starts = rng.integers(len(data) - model.length, size=(batch, 1), dtype="int32")
        windows = data[starts + wg.arange(model.length + 1, dtype="int32")]
        value, grads = wg.value_and_grad(loss)(model, windows)
        optimizer.step(nn.optim.clip_grad_norm(grads, 1.0)[0])
        schedule.step()
        return value

    losses, progress = [], trange(steps, unit="step")
    for number in progress:
        losses.append(step())
        if number % 10 == 0:  # reading a value waits for the device
            progress.set_postfix(loss=f"{losses[-1]:.3f}")
    return losses


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=pathlib.Path)
    sizes = {"steps": 1000, "batch": 32, "length": 128, "width": 128, "layers": 4}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--plot", default="text_loss.png")
    parser.add_argument("--save", help="write the weights to this safetensors file")
    options = parser.parse_args()
    text = options.file.read_bytes()
    if len(text) <= options.length:
        parser.error(f"the file must have more than {options.length} bytes")

    nn.manual_seed(0)
    model = GPT2(256, options.length, options.width, heads=4, layers=options.layers)
    losses = train(model, text, options.steps, options.batch, options.lr)
    plot_losses(losses, f"A transformer on {options.file.name}", options.plot)
    if options.save:
        nn.save(model, options.save)
    prompt = list(text[: options.length // 4])
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}; see {options.plot}")
    print(bytes(prompt + decoder(model.eval(), options.length)(prompt)).decode(errors="replace"))


if __name__ == "__main__":
    main()
