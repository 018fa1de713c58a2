"""Train a convolutional network on the handwritten digits that come with scikit-learn.

    python examples/digits_cnn.py [--epochs N] [--plot FILE]

It needs the `demo` and `examples` extras.
"""

import argparse

from plots import plot_losses
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import wgarray as wg
from wgarray import nn


def stage(inputs, outputs):
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def loss(model, x, y):
    return nn.losses.cross_entropy(model(x), y)


def train(epochs):
    """The share of held-out images that the trained model gets right, and each step's loss."""
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype("float32")
    parts = train_test_split(images, digits.target, test_size=360, random_state=0)
    images, held_images, labels, held_labels = map(wg.asarray, parts)

    nn.manual_seed(0)
    head = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 16, 10))
    model = nn.Sequential(stage(1, 16), stage(16, 32), head)
    batches = nn.batches(images, labels, batch_size=64, drop_last=True)
    optimizer = nn.optim.AdamW(model, lr=1e-2)
    schedule = nn.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(batches))

    @wg.jit
    def step(x, y):
        value, grads = wg.value_and_grad(loss)(model, x, y)
        optimizer.step(grads)
        schedule.step()
        return value

    losses, progress = [], trange(epochs, unit="epoch")
    for _ in progress:
        losses += [step(x, y) for x, y in batches]
        progress.set_postfix(loss=f"{losses[-1]:.4f}")
    return float((model.eval()(held_images).argmax(axis=1) == held_labels).mean()), losses


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--plot", default="digits_loss.png")
    options = parser.parse_args()
    accuracy, losses = train(options.epochs)
    plot_losses(losses, "A convolutional network on the digits", options.plot)
    print(f"{accuracy:.1%} of the held-out images are right; the loss is plotted in {options.plot}")


if __name__ == "__main__":
    main()
