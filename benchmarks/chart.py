"""The chart of whole programs, from the figures of `everything.py`."""

from typing import Any

import matplotlib
from matplotlib.figure import Figure

WIN, LOSS = "#2a7ab0", "#d1603d"


def draw(figures: dict[str, Any], path: str) -> None:
    rows = figures["programs"]["programs"]
    peers = [x for x in ("CuPy", "NumPy") if any(x.lower() in row for row in rows.values())]
    size = 5 * len(peers), 1 + 0.22 * len(rows)
    figure = Figure(figsize=size, layout="constrained", facecolor="white")
    for axes, peer in zip(figure.subplots(1, len(peers), squeeze=False)[0], peers):
        times = {name: (x.get(peer.lower(), {}), x["wgarray"]) for name, x in rows.items()}
        speeds = sorted((a["warm"] / b["warm"], n) for n, (a, b) in times.items() if "warm" in a)
        ratios, colours = [x for x, _ in speeds], [WIN if x >= 1 else LOSS for x, _ in speeds]
        bars = axes.barh(
            [name for _, name in speeds], [x - 1 for x in ratios], left=1, color=colours
        )
        axes.bar_label(bars, [f"{x:.2g}" if x < 10 else f"{x:.0f}" for x in ratios], padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", title=f"Speed as a multiple of {peer}'s")
        axes.set(xlim=(min(ratios, default=1) / 2, max(ratios, default=1) * 3), xticks=[])
        axes.minorticks_off()
    figure.suptitle(f"Whole programs, warm, on an {figures['device'].split(' (')[0]}")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.endswith("svg") else None
        )
