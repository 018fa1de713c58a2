"""The loss plot that the training examples save."""

from matplotlib.figure import Figure

import wgarray as wg


def plot_losses(losses, title, path):
    """`losses` are device scalars, one for each step."""
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(wg.stack(losses).tolist(), linewidth=0.8)
    axes.set(title=title, xlabel="step", ylabel="cross-entropy")
    figure.savefig(path, dpi=130)
