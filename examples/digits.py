"""Train a small classifier on the handwritten digits that come with scikit-learn."""

from sklearn.datasets import load_digits
from tqdm import trange

import wgarray as wg
from wgarray import nn


def loss(model, x, y):
    return nn.losses.cross_entropy(model(x), y)


def train(epochs=30, batch=64, held_out=360):
    """Return the share of held-out images that the trained model gets right."""
    digits, rng = load_digits(), wg.random.default_rng(0)
    order = rng.permutation(len(digits.target))
    images = wg.asarray(digits.data / 16, wg.float32)[order]
    labels = wg.asarray(digits.target)[order]
    train_images, train_labels = images[held_out:], labels[held_out:]

    nn.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = nn.optim.AdamW(model, lr=3e-3)
    progress = trange(epochs, unit="epoch")
    for _ in progress:
        shuffled = rng.permutation(len(train_labels))
        for start in range(0, len(shuffled) - batch + 1, batch):
            rows = shuffled[start : start + batch]
            value, grads = wg.value_and_grad(loss)(model, train_images[rows], train_labels[rows])
            optimizer.step(grads)
        progress.set_postfix(loss=f"{value:.4f}")

    return float((model(images[:held_out]).argmax(axis=1) == labels[:held_out]).mean())


if __name__ == "__main__":
    print(f"{train():.1%} of the held-out images are right")
