#!/usr/bin/env python3
"""Draws the plots of docs/performance.md from the benchmark's CSV: bench/plot.py docs/figures"""

import csv
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

Row = dict[str, str]

OURS, WRONG, OTHER = "#0b62a4", "#c8401e", "#777777"


def read(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def case(row: Row) -> str:
    return f"{row['op']} {row['m']}x{row['n']}x{row['k']}"


def draw_rows(rows: list[Row], axes: Axes) -> None:
    """The rate against m. Each library is shown at its best route."""
    styles = {
        "narrowblas": ("narrowblas", OURS, "o-"),
        "onednn": ("oneDNN int8", WRONG, "s-"),
        "openblas": ("OpenBLAS f32", OTHER, "^-"),
        "blis": ("BLIS f32", "#b0b0b0", "v-"),
    }
    ours = [row for row in rows if row["impl"] == "narrowblas"]
    ms = [int(row["m"]) for row in ours]
    for impl, (name, colour, line) in styles.items():
        own = [row for row in rows if row["impl"] == impl]
        if not own:
            continue
        rates = [max(float(row["gops"]) for row in own if int(row["m"]) == m) for m in ms]
        outputs = sum(int(row["m"]) * int(row["n"]) for row in own)
        wrong = sum(int(row["wrong_outputs"]) for row in own) / outputs
        verdict = f", {wrong:.3%} wrong" if wrong else "" if "f32" in name else ", exact"
        axes.plot(ms, rates, line, color=colour, markersize=4, label=name + verdict)
    limits = [float(row["gops"]) / float(row["share_of_limit"]) for row in ours]
    axes.plot(ms, limits, "k:", label="reading B at m = 1, else the multiply peak")
    axes.set_xscale("log", base=2)
    ticks = [m for m in ms if m.bit_count() == 1]
    axes.set_xticks(ticks, [str(m) for m in ticks])
    axes.set_ylim(bottom=0)
    axes.set_xlabel("m, rows of activations")
    axes.set_ylabel("GOPS")
    first = ours[0]
    axes.set_title(f"int8, m x {first['n']} x {first['k']}, one thread, {first['kernel']}")
    axes.grid(alpha=0.25)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, fontsize=8, frameon=False)


def draw_ratios(rows: list[Row], peers: list[Row], title: str, axes: Axes) -> None:
    """How many times faster narrowblas is than the best of the peers, for each case they have."""
    best: dict[str, Row] = {}
    for peer in sorted(peers, key=lambda row: -float(row["seconds"])):
        best[case(peer)] = peer
    ours = [row for row in rows if row["impl"] == "narrowblas" and case(row) in best]
    ratios = [float(best[case(row)]["seconds"]) / float(row["seconds"]) for row in ours]
    labels = [f"{ratio:.1f}x {best[case(row)]['impl']}" for row, ratio in zip(ours, ratios)]
    colours = [OURS if ratio >= 1 else WRONG for ratio in ratios]
    bars = axes.barh([case(row) for row in ours], [r - 1 for r in ratios], left=1, color=colours)
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(min(0.9, min(ratios) / 2), max(ratios) ** 1.45)
    axes.set_xticks([])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.tick_params(axis="y", labelsize=8)
    axes.set_title(title, fontsize=10)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
    draw_rows(read(folder / "rows-avx2.csv"), left)
    draw_rows(read(folder / "rows.csv"), right)
    figure.savefig(folder / "rows.png", dpi=100)

    rows = read(folder / "families.csv")
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 6), layout="constrained")
    # At small m the BLAS libraries' AVX2 kernels can beat their AVX-512 ones.
    both = rows + read(folder / "families-avx2.csv")
    floats = [row for row in both if row["impl"] != "narrowblas"]
    draw_ratios(rows, floats, "Speed over the same product in dense f32", left)
    draw_ratios(rows, read(folder / "originals.csv"), "Speed over the program replaced", right)
    figure.savefig(folder / "families.png", dpi=100)


if __name__ == "__main__":
    main()
