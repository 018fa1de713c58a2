"""Recover a hidden heat source from a plate's temperature, through an unchanged NumPy solver.

python examples/heat_source.py [plot.png]
"""

import sys

from matplotlib.figure import Figure

import wgarray as np

SIDE, STEPS, ROUNDS = 64, 40, 150


def solve(source):
    """The temperature after a while. It updates in place, and knows nothing of gradients."""
    u = np.zeros_like(source)
    inside = u[1:-1, 1:-1]
    for _ in range(STEPS):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        inside += 0.2 * (around - 4 * inside) + source[1:-1, 1:-1] / STEPS
    return u


def misfit(source, measured):
    return ((solve(source) - measured) ** 2).sum()


@np.jit
def improve(source, velocity, measured):
    """One step of descent with momentum. A source cannot be negative."""
    value, gradient = np.value_and_grad(misfit)(source, measured)
    velocity[...] = 0.9 * velocity - 0.8 * gradient
    np.maximum(source + velocity, 0, out=source)
    return value


def main(path):
    y, x = np.ogrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    ring, bar = (
        abs(np.hypot(x + 0.3, y + 0.2) - 0.35) < 0.07,
        np.maximum(abs(x - 0.5) * 4, abs(y)) < 0.5,
    )
    truth = (ring | bar).astype("float32")
    measured = solve(truth) + 0.002 * np.random.default_rng(0).standard_normal(
        truth.shape, "float32"
    )

    source, velocity = np.zeros_like(truth), np.zeros_like(truth)
    for number in range(ROUNDS):
        value = improve(source, velocity, measured)
        if number % 30 == 0:
            print(f"round {number:3}: misfit {value:.4f}")
    print(f"correlation with the truth: {np.corrcoef(source.ravel(), truth.ravel())[0, 1]:.3f}")

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    images = {"True source": truth, "Measured temperature": measured, "Recovered source": source}
    for axes, (title, image) in zip(figure.subplots(1, 3), images.items()):
        axes.imshow(image, cmap="inferno")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "heat_source.png")
