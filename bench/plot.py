#!/usr/bin/env python3
"""Draws the README's chart from its table: bench/plot.py docs/figures/headlines.csv"""

import csv
import sys
from pathlib import Path

import matplotlib.pyplot as plt

COLUMNS = {
    "avx2": ("AVX2, on AMD Zen 3", "#0b62a4"),
    "avx512": ("AVX-512, on AMD Zen 5", "#9cc3e0"),
}
BAR_HEIGHT = 0.4


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    table = Path(sys.argv[1])
    with table.open(newline="", encoding="utf-8-sig") as file:
        jobs = list(csv.DictReader(file))

    figure, axes = plt.subplots(figsize=(9, 1 + 0.42 * len(jobs)), layout="constrained")
    for side, (column, (label, colour)) in enumerate(COLUMNS.items()):
        measured = {place: float(job[column]) for place, job in enumerate(jobs) if job[column]}
        places = [place + (side - 0.5) * BAR_HEIGHT for place in measured]
        bars = axes.barh(places, list(measured.values()), BAR_HEIGHT, color=colour, label=label)
        axes.bar_label(bars, fmt="%.3g", padding=3, fontsize=8)
    labels = [f"{job['job']}\nagainst {job['peer']}" for job in jobs]
    axes.set_yticks(range(len(jobs)), labels, fontsize=8)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.06, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("times as fast as the best peer, on one core")
    axes.legend(frameon=False)
    figure.savefig(table.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
